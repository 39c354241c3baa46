"""Runs unmodified programs: under the shim, with the CPU standing in where there is no GPU."""
