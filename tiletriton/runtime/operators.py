"""What a launch must know of the PyTorch operator or compiled function that it is made in."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

#: PyTorch is only working out an operator's shapes. Its tensors are fake, and launches do nothing.
tracing: ContextVar[bool] = ContextVar("tracing", default=False)
#: The addresses of the storages that the operator has promised not to change.
read_only: ContextVar[frozenset[int]] = ContextVar("read_only", default=frozenset())


def is_compiling() -> bool:
    """Whether `torch.compile` is reading the caller, and would go on to read all of tiletriton."""
    return "torch._dynamo" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling()


def eagerly(function: Callable[..., None], /, *args: Any, **keywords: Any) -> None:
    """Break the graph, and make the call as it is."""
    sys.modules["torch._dynamo"].graph_break(msg="a launch outside a tiletriton.torch_op")
    sys.modules["torch"].compiler.disable(function)(*args, **keywords)
