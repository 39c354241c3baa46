"""Random kernels, checked against NumPy and against NVIDIA's back end."""
