"""Arguments, and the devices that run kernels: CUDA, HIP and the CPU executor."""
