"""Triton's `tt` dialect: the MLIR bindings, and a typed builder over them."""
