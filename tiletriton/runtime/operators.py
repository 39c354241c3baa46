"""What a launch must know of the PyTorch operator that it is made in, if any."""

from __future__ import annotations

from contextvars import ContextVar

#: PyTorch is only working out an operator's shapes. Its tensors are fake, and launches do nothing.
tracing: ContextVar[bool] = ContextVar("tracing", default=False)
#: The addresses of the storages that the operator has promised not to change.
read_only: ContextVar[frozenset[int]] = ContextVar("read_only", default=frozenset())
