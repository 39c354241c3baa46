"""Julia kernels, from Python."""
