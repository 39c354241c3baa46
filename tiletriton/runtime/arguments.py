"""A launch's arguments in flat form: their checks, and the facts that code may rely on."""

from __future__ import annotations

import numbers
import operator
import struct
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tiletriton.analysis.parameters import Formal, Interface
from tiletriton.errors import ArgumentError
from tiletriton.plan import Fact, Specialization
from tiletriton.runtime.arrays import VECTOR_BYTES, Array, Place
from tiletriton.runtime.dtypes import NUMBERS, NUMPY
from tiletriton.tileir.types import I1, Number, Pointer

Grid = tuple[int, int, int]

#: Tile IR's limit along x, and the GPUs' along y and z.
GRID_LIMITS = ((1 << 24) - 1, 65535, 65535)
_SMALL = 1 << 31
_NO_FACT = Fact()
_LARGEST_F32 = float(np.finfo(np.float32).max)


class ArrayList(NamedTuple):
    """A pointer to a table that has, for each array, its address, shape and strides."""

    arrays: tuple[Array, ...]

    def table(self, addresses: Sequence[int]) -> bytes:
        rows = [(at, *a.shape, *a.strides) for at, a in zip(addresses, self.arrays, strict=True)]
        return np.array(rows, np.uint64).tobytes()


class Bits(NamedTuple):
    """A scalar that is already encoded, and that no code may specialize on."""

    pattern: int


class Seed:
    """Stands for a new random 32-bit number at every launch."""


#: One argument for the device. Scalars are bit patterns by now.
Flat = int | Array | ArrayList | Seed
#: One that keeps no array alive: an array is its address.
Slot = int | ArrayList | Seed


def slot_of(value: Flat) -> Slot:
    if isinstance(value, ArrayList):
        return ArrayList(tuple(each._replace(owner=None) for each in value.arrays))
    return value.pointer if isinstance(value, Array) else value


@dataclass
class Call:
    """The arguments of one launch, as a front end has flattened them."""

    #: Decides the bytecode.
    signature: Hashable = None
    values: list[object] = field(default_factory=list)
    arrays: list[Array] = field(default_factory=list)
    #: For the positions of extents and strides, the elements in one vector access.
    vector_widths: dict[int, int] = field(default_factory=dict)

    def add_array(self, array: Array, index_bits: int) -> None:
        """Append the pointer, the shape and the strides."""
        check_indexable(array, index_bits)
        self.arrays.append(array)
        self.values.append(array)
        for size in (*array.shape, *array.strides):
            self.vector_widths[len(self.values)] = VECTOR_BYTES // array.itemsize
            self.values.append(size)

    @property
    def place(self) -> Place | None:
        """Where the arrays live. Those that are only described, or empty, go anywhere."""
        real = [array for array in self.arrays if array.place]
        places = {array.place for array in real if array.span} or {a.place for a in real[:1]}
        if len(places) > 1:
            names = " and ".join(sorted(map(str, places)))
            raise ArgumentError(f"the arrays are on different devices: {names}")
        return next(iter(places), None)


def check_indexable(array: Array, index_bits: int) -> None:
    if max((*array.shape, *array.strides), default=0) >> index_bits - 1:
        raise ArgumentError(
            f"an array of shape {array.shape} and strides {array.strides} needs 64-bit indices: "
            "annotate the parameter with ct.IndexedWithInt64"
        )


def parse_grid(grid: Any) -> Grid:
    try:
        sizes = [operator.index(n) for n in (grid if isinstance(grid, tuple | list) else [grid])]
    except TypeError:
        raise ArgumentError(f"a grid is one to three integers, not {grid!r}") from None
    if len(sizes) > len(GRID_LIMITS):
        raise ArgumentError(f"a grid has at most 3 dimensions, not {len(sizes)}")
    for axis, (size, limit) in enumerate(zip(sizes, GRID_LIMITS, strict=False)):
        if not 1 <= size <= limit:
            raise ArgumentError(f"grid dimension {axis} is {size}; it must be from 1 to {limit}")
    x, y, z = (*sizes, 1, 1, 1)[:3]
    return x, y, z


def encode(call: Call, interface: Interface) -> tuple[list[Flat], Specialization]:
    """Check a call against the kernel's parameters."""
    if len(call.values) != len(interface.formals):
        raise ArgumentError(
            f"{interface.name} takes {len(interface.formals)} flat arguments "
            f"({', '.join(str(formal.type) for formal in interface.formals)}), "
            f"but got {len(call.values)}",
            interface.location,
        )
    flat, facts = [], []
    for position, (value, formal) in enumerate(zip(call.values, interface.formals, strict=True)):
        try:
            flat.append(_encode(value, formal.type))
        except ArgumentError as error:
            where = f"flat argument {position} of {interface.name}"
            raise ArgumentError(f"{where}: {error.message}", interface.location) from None
        facts.append(
            _fact(value, formal, call.vector_widths.get(position)) if formal.used else _NO_FACT
        )
    small = all(max((array.span, *array.shape)) < _SMALL for array in call.arrays)
    return flat, Specialization(tuple(facts), small)


def _encode(value: object, kind: Number | Pointer) -> Flat:
    if isinstance(kind, Pointer):
        if not isinstance(value, Array | ArrayList):
            raise ArgumentError(f"expected an array of {kind.pointee}, got {type(value).__name__}")
        is_packed = (
            isinstance(value, Array) and value.itemsize == 1 and kind.pointee.name not in NUMPY
        )
        if isinstance(value, Array) and NUMBERS[value.dtype] != kind.pointee and not is_packed:
            raise ArgumentError(f"expected an array of {kind.pointee}, got one of {value.dtype}")
        return value
    return value if isinstance(value, Seed) else scalar_bits(value, kind)


def scalar_bits(value: object, kind: Number) -> int:
    if type(value) is float and kind.name == "f32" and abs(value) <= _LARGEST_F32:
        return int.from_bytes(struct.pack("<f", value), "little")
    if isinstance(value, Bits):
        return value.pattern & (1 << 8 * kind.size) - 1
    if isinstance(value, int | np.integer | np.bool_) and not kind.is_float:
        # Tile IR's integers have no sign, so either reading of the bits will do.
        lowest = 0 if kind == I1 else -(1 << kind.bits - 1)
        if not lowest <= int(value) < 1 << kind.bits:
            raise ArgumentError(f"{value} is out of range for {kind}")
        return int(value) & (1 << kind.bits) - 1
    if _is_real(value) and kind.is_float and kind.name in NUMPY:
        try:
            with np.errstate(over="ignore"):
                return int.from_bytes(np.array(value, NUMPY[kind.name]).tobytes(), "little")
        except OverflowError:
            raise ArgumentError(f"the number is out of range for {kind}") from None
    raise ArgumentError(f"expected a scalar of type {kind}, got {type(value).__name__.lower()}")


def _is_real(value: object) -> bool:
    is_known = isinstance(value, np.generic) and value.dtype.name in NUMBERS
    return is_known or isinstance(value, numbers.Real)


def _fact(value: object, formal: Formal, vector_width: int | None) -> Fact:
    """Few enough classes that a kernel is not compiled again for every new size."""
    if isinstance(value, Array):
        return Fact(None, value.itemsize if value.pointer % VECTOR_BYTES else VECTOR_BYTES)
    if not isinstance(value, int | np.integer) or not isinstance(formal.type, Number):
        return _NO_FACT
    if formal.type.is_float or formal.type.bits < 32:
        return _NO_FACT
    divisors = {VECTOR_BYTES, *formal.divisors}
    if vector_width or formal.is_size:
        if value in (0, 1):
            return Fact(int(value))
        divisors.update([vector_width] if vector_width else [2, 4, 8])
    return Fact(None, max((n for n in divisors if n < _SMALL and not int(value) % n), default=1))
