"""Writes a kernel as `@triton.jit` source that a person can read, run and keep."""
