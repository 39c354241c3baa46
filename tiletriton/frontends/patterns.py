"""A kernel's arguments as data, so that an exported kernel needs no front end.

These records, and their names, are part of the export format.
"""

from __future__ import annotations

import enum
from dataclasses import dataclass

import numpy as np

from tiletriton.errors import ArgumentError
from tiletriton.plan import Fact
from tiletriton.runtime.dtypes import dtype_name


@dataclass(frozen=True)
class ArrayPattern:
    """Flattens to its address, shape and strides. Strides count elements."""

    dtype: str
    shape: tuple[Fact, ...]
    strides: tuple[Fact, ...]
    #: In bytes.
    alignment: int
    index_bits: int
    #: Two indices may name one element.
    may_overlap: bool


@dataclass(frozen=True)
class AddressPattern:
    """An array that flattens to its address alone."""


@dataclass(frozen=True)
class ListPattern:
    """Flattens to a table of arrays, and its length."""

    element: ArrayPattern


@dataclass(frozen=True)
class ScalarPattern:
    #: None leaves the type to the bytecode.
    dtype: str | None = None


@dataclass(frozen=True)
class ConstantPattern:
    """Takes no slot."""

    #: From `constant_text`.
    text: str


@dataclass(frozen=True)
class TuplePattern:
    """A tuple or a dataclass, which flattens in order."""

    items: tuple[Pattern, ...]


Pattern = (
    ArrayPattern | AddressPattern | ListPattern | ScalarPattern | ConstantPattern | TuplePattern
)


@dataclass(frozen=True)
class CallPattern:
    arguments: tuple[Pattern, ...]
    #: The bit patterns of a closure's captured scalars, which come first.
    captured: tuple[int, ...] = ()
    #: A random 32-bit number comes last.
    seed: bool = False


def constant_text(value: object) -> str:
    """Spells a constant. A dtype, an enum's member or a function is the same as its name."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, bool | int | float | str | None):
        return str(value)
    if isinstance(value, tuple):
        return f"({', '.join(map(constant_text, value))})"
    try:
        return dtype_name(value)
    except ArgumentError:
        return str(getattr(value, "__name__", value))
