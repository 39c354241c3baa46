"""Whether compiled code fits its chip. Triton leaves these checks to its loader, which we skip."""

from __future__ import annotations

from enum import Enum
from typing import TYPE_CHECKING, NamedTuple

from tiletriton.base.targets import NVIDIA

if TYPE_CHECKING:
    from tiletriton.backends.triton.compilation import Compilation


class Resource(Enum):
    #: Over the limit, the whole kernel compiles to a `trap`.
    TENSOR_MEMORY = "columns of tensor memory"
    SHARED_MEMORY = "bytes of shared memory"
    REGISTERS = "registers for one block"


class Excess(NamedTuple):
    resource: Resource
    needed: int
    available: int


def first_excess(compilation: Compilation) -> Excess | None:
    """Runs only the stages that it needs, so code that doesn't fit is mostly never assembled."""
    target = compilation.target
    if (columns := compilation.allocated("tmem_size")) > target.tensor_memory:
        return Excess(Resource.TENSOR_MEMORY, columns, target.tensor_memory)
    if (size := compilation.allocated("shared")) > target.shared_memory:
        return Excess(Resource.SHARED_MEMORY, size, target.shared_memory)
    binary = compilation.binary()
    # AMD's code generator is told the block's size, and keeps to it.
    if target.vendor == NVIDIA and binary.registers > target.registers_for(binary.threads):
        return Excess(Resource.REGISTERS, binary.registers * binary.threads, target.register_file)
    return None
