"""Finds a kernel's fastest configuration by trial, without touching the user's arrays."""
