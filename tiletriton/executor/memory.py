"""The executor's address space, with its checks of bounds and alignment."""

from __future__ import annotations

import ctypes
import functools
import math
from enum import Enum
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tiletriton.abi.arguments import Array
from tiletriton.base.errors import KernelError
from tiletriton.executor.table import Data

#: Each buffer has a range of addresses to itself, so an address tells which one was meant.
RANGE_BITS = 44
_MARGIN = 1 << RANGE_BITS - 2
#: In a larger buffer, elements this far apart share a mark.
_MOST_MARKS = 1 << 28


class Access(Enum):
    LOAD = "load"
    STORE = "store"
    ATOMIC = "atomic"


class Buffer:
    def __init__(
        self, name: str, data: Data, start: int, itemsize: int, writable: bool, array: Array | None
    ) -> None:
        self.name, self.data, self.start, self.itemsize = name, data, start, itemsize
        self.writable, self.array = writable, array
        self.cells = len(data) // itemsize + 1
        self._views: dict[np.dtype[Any], Data] = {}
        self._marks: dict[Access, Data] = {}
        self._time = 0

    def view(self, dtype: np.dtype[Any]) -> Data:
        """Element 0 is at the first address in the buffer that is aligned for `dtype`."""
        if dtype not in self._views:
            data = self.data[-self.start % dtype.itemsize :]
            self._views[dtype] = data[: len(data) - len(data) % dtype.itemsize].view(dtype)
        return self._views[dtype]

    @functools.cached_property
    def members(self) -> Data | None:
        """For a view with gaps, whether each element of its span belongs to it."""
        if (array := self.array) is None:
            return None
        axes = [(n, step) for n, step in zip(array.shape, array.strides, strict=True) if step]
        shape, strides = [n for n, _ in axes], [step for _, step in axes]
        moving = array._replace(shape=tuple(shape), strides=tuple(strides))
        if not array.span or (math.prod(shape) == self.cells - 1 and not moving.may_overlap):
            return None
        members = np.zeros(self.cells, bool)
        as_strided(members, shape, strides)[...] = True
        return members

    def holds(self, low: int, high: int, size: int) -> bool:
        return self.start <= low and high + size <= self.start + len(self.data)

    def indices(self, addresses: Data, size: int, access: Access) -> Data:
        """Check a vector of addresses, and give their places in a `view`."""
        what, low, high = f"this {access.value}", int(addresses.min()), int(addresses.max())
        if not self.holds(low, high, size):
            stray = (low if low < self.start else high) - self.start
            raise KernelError(
                f"{what} is out of bounds: it reaches element {stray // self.itemsize} of "
                f"{self.name}, which spans {len(self.data) // self.itemsize}"
            )
        if int(np.bitwise_or.reduce(addresses)) % size:
            raise KernelError(f"{what} in {self.name} is not aligned to {size} bytes")
        if access is not Access.LOAD and not self.writable:
            raise KernelError(f"{what} writes to {self.name}, which is read-only")
        offsets = addresses - self.start
        for byte in range(0, size, self.itemsize) if self.members is not None else ():
            self._check_members((offsets + byte) // self.itemsize, what)
        return offsets >> size.bit_length() - 1

    def _check_members(self, cells: Data, what: str) -> None:
        assert self.array and self.members is not None
        if not (inside := self.members[cells]).all():
            raise KernelError(
                f"{what} is out of bounds: it reaches offset {cells[inside.argmin()]} of "
                f"{self.name}, which lies in a gap of that view, with shape {self.array.shape} and "
                f"strides {self.array.strides}"
            )

    def mark(self, access: Access, cells: Data) -> int:
        """Note that some block has touched these elements, and give the time of that."""
        if access not in self._marks:
            self._marks[access] = np.zeros(min(self.cells, _MOST_MARKS), np.int32)
        self._time += 1
        self._marks[access][cells & _MOST_MARKS - 1] = self._time
        return self._time

    def is_marked(self, access: Access, cells: Data, since: int) -> bool:
        return bool(self._marks[access][cells & _MOST_MARKS - 1].max(initial=0) >= since)


class Memory:
    def __init__(self) -> None:
        self.buffers: list[Buffer] = []
        #: Count the changes to memory, and the accesses that may be waiting for one.
        self.changes = 0
        self.polls = 0

    def add(
        self,
        name: str,
        data: Data,
        itemsize: int = 1,
        skew: int = 0,
        *,
        writable: bool = True,
        array: Array | None = None,
    ) -> int:
        """Map an array of bytes, and return its address."""
        start = (len(self.buffers) + 1 << RANGE_BITS) + _MARGIN + skew
        self.buffers.append(Buffer(name, data, start, itemsize, writable, array))
        return start

    def add_array(self, name: str, array: Array, *, writable: bool) -> int:
        """Map a host array in place. Its address keeps the alignment of the real one."""
        memory = memoryview((ctypes.c_char * array.span).from_address(array.pointer))
        data, skew = np.frombuffer(memory, np.uint8), array.pointer % 4096
        return self.add(name, data, array.itemsize, skew, writable=writable, array=array)

    def buffer_at(self, address: int) -> Buffer | None:
        number = address >> RANGE_BITS
        return self.buffers[number - 1] if 0 < number <= len(self.buffers) else None
