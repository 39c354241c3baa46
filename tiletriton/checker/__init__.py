"""Finds the bugs of a kernel by running it on the CPU executor, with shadows and histories."""
