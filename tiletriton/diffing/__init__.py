"""Compares two kernels by what they compute, whatever their names and the order of their ops."""
