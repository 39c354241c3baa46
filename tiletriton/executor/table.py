"""The table of op implementations, and how TTIR values are held.

Blocks run in batches, so a value is an array with a first axis for the blocks, and then the axes of
its type. An axis along which it does not vary may have length 1. Integers are signed, and pointers
are int64.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from tiletriton.base.dtypes import NUMPY
from tiletriton.executor.syntax import Node
from tiletriton.ttir.types import Shape, Type

Data = Any
Function = Callable[..., Data]
#: Reads an op's attributes once, and returns the function that computes it.
Implementation = Callable[[Node], Function]
_I = TypeVar("_I", bound=Implementation)

#: Ops that only compute, and ops whose function also takes the running batch.
PURE: dict[str, Implementation] = {}
EFFECTFUL: dict[str, Implementation] = {}

UNSIGNED = {size: np.dtype(f"uint{8 * size}") for size in (1, 2, 4, 8)}


def implements(table: dict[str, Implementation], *names: str) -> Callable[[_I], _I]:
    def register(implementation: _I) -> _I:
        table.update(dict.fromkeys(names, implementation))
        return implementation

    return register


def dtype_of(kind: Type) -> np.dtype[Any]:
    return NUMPY["i64" if kind.is_pointer else kind.element]


def from_bits(bits: int, kind: Type) -> Data:
    dtype = dtype_of(kind)
    return np.array(bits % (1 << 8 * dtype.itemsize), UNSIGNED[dtype.itemsize], ndmin=1).view(dtype)


def unsigned(value: Data) -> Data:
    return value.view(UNSIGNED[value.dtype.itemsize])


def stretched(value: Data, shape: Shape, blocks: int = 0) -> Data:
    """With every axis of `shape` at its full length, and a row for each of `blocks` if given."""
    full = (blocks or len(value), *shape)
    return value if value.shape == full else np.broadcast_to(value, full)


def remembering(function: Function) -> Function:
    """Skips a call with the very objects of the last, as for what all batches have in common."""
    last: tuple[tuple[Data, ...], Data] = (), None

    def call(*operands: Data) -> Data:
        nonlocal last
        known, result = last
        if not (known and all(map(operator.is_, known, operands))):
            last = operands, (result := function(*operands))
        return result

    return call
