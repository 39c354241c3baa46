"""The primitive encodings of the bytecode, read with bounds checks."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import TypeVar

from tiletriton.base.errors import BytecodeError
from tiletriton.ir.limits import MAX_ENTRIES

_T = TypeVar("_T")


def pick(items: Sequence[_T], index: int, what: str) -> _T:
    """`items[index]`, for an index that came from the bytecode."""
    if not 0 <= index < len(items):
        raise BytecodeError(f"corrupt bytecode: there is no {what} number {index}")
    return items[index]


class Cursor:
    """A position in a run of bytes."""

    def __init__(self, data: bytes | memoryview) -> None:
        self.data = memoryview(data)
        self.position = 0

    @property
    def remaining(self) -> int:
        return len(self.data) - self.position

    def take(self, size: int) -> memoryview:
        start, end = self.position, self.position + size
        if end > len(self.data):
            raise BytecodeError("the bytecode is truncated or corrupt: it ends too early")
        self.position = end
        return self.data[start:end]

    def byte(self) -> int:
        return self.take(1)[0]

    def varint(self, bits: int = 64) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.byte()
            value |= (byte & 0x7F) << shift
            if byte < 0x80 and not value >> bits:
                return value
        raise BytecodeError("corrupt bytecode: an integer is longer than 64 bits")

    def signed_varint(self) -> int:
        # cuTile.jl takes a float's 64 bits for unsigned, so the sign makes 65.
        value = self.varint(65)
        return ~(value >> 1) if value & 1 else value >> 1

    def count(self) -> int:
        """The length of a list, which can't exceed the bytes that remain."""
        count = self.varint()
        if count > self.remaining:
            raise BytecodeError("the bytecode is truncated or corrupt: a list overruns its section")
        if count > MAX_ENTRIES:
            raise BytecodeError(
                f"a list in the bytecode is over the limit of {MAX_ENTRIES} entries"
            )
        return count

    def align(self, alignment: int) -> None:
        self.take(-self.position % max(alignment, 1))

    def integers(self, width: int, *, aligned: bool = False) -> tuple[int, ...]:
        """A counted list of signed little-endian integers."""
        count = self.count()
        if aligned:
            self.align(width)
        data = self.take(count * width)
        return tuple(
            int.from_bytes(data[start : start + width], "little", signed=True)
            for start in range(0, len(data), width)
        )

    def table(self, width: int) -> list[memoryview]:
        """The rest of a section, as a list of offsets and the entries that they point at."""
        offsets = self.integers(width, aligned=True)
        data = self.take(self.remaining)
        bounds = list(pairwise((*offsets, len(data))))
        if any(not 0 <= start <= end for start, end in bounds):
            raise BytecodeError("corrupt bytecode: a table's offsets are out of order")
        return [data[start:end] for start, end in bounds]
