"""The front ends, which turn a kernel and its arguments into bytecode and a flat call."""
