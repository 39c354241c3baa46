"""Which blocks last touched each element of memory. Arrays that overlap share one history."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from tiletriton.checker.clocks import BLOCK_SHIFT
from tiletriton.executor.memory import Buffer
from tiletriton.executor.table import Data

#: Whether an access writes, and whether it is atomic.
Manner = tuple[bool, bool]
WRITE: Manner = True, False


class History:
    """For each manner, the stamp of the last access, and of the last by some other block."""

    def __init__(self, cells: int) -> None:
        self._cells = cells
        self.stamps: dict[Manner, tuple[Data, ...]] = {}

    @functools.cached_property
    def agreed(self) -> Data:
        """Whether several blocks have written the value that an element holds."""
        return np.zeros(self._cells, bool)

    @functools.cached_property
    def messages(self) -> Data:
        """What an atomic that reads the element learns."""
        return np.empty(self._cells, object)

    def conflicting(self, manner: Manner) -> Iterator[tuple[Manner, Data]]:
        for other, arrays in self.stamps.items():
            if (manner[0] or other[0]) and not (manner[1] and other[1]):
                yield from ((other, each) for each in arrays)

    def add(self, manner: Manner, cells: Data, stamps: Data) -> None:
        if manner not in self.stamps:
            count = 1 if manner == WRITE else 2
            self.stamps[manner] = tuple(np.zeros(self._cells, np.int64) for _ in range(count))
        last, *others = self.stamps[manner]
        before = last[cells] if others else stamps
        last[cells] = stamps
        for other in others:
            winners = last[cells] >> BLOCK_SHIFT
            for losers in before, stamps:
                lost = (losers != 0) & (losers >> BLOCK_SHIFT != winners)
                other[cells[lost]] = losers[lost]


class Histories:
    def __init__(self, buffers: Sequence[Buffer]) -> None:
        #: For each buffer, the range of host addresses that it shares with those that overlap it.
        self._regions: dict[Buffer, list[int]] = {}
        self._histories: dict[tuple[int, int], History] = {}
        region = [0, 0]
        for buffer in sorted(buffers, key=_address):
            if (start := _address(buffer)) >= region[1]:
                region = [start, start]
            region[1] = max(region[1], start + len(buffer.data))
            self._regions[buffer] = region

    def of(self, buffer: Buffer, size: int) -> tuple[History, int]:
        """The history of accesses of one size, and where the buffer starts in it."""
        start, end = self._regions[buffer]
        if (start, size) not in self._histories:
            self._histories[start, size] = History((end - start) // size + 2)
        return self._histories[start, size], -(-_address(buffer) // size) - start // size


def _address(buffer: Buffer) -> int:
    return int(buffer.data.ctypes.data)
