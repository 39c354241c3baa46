"""Private copies of the memory that a kernel writes, laid out like the user's."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tiletriton.abi.arguments import Array, ArrayList, Flat, Seed, arrays_in
from tiletriton.base.dtypes import NUMBERS, NUMPY
from tiletriton.tuning.accesses import Accesses
from tiletriton.tuning.tolerance import agree, deviation
from tiletriton.tuning.workbench import Bytes, Workbench

#: A copy's address equals the original's modulo this.
_PAGE = 4096
#: Bytes after a copy that are compared too, to catch a store that runs on.
_MARGIN = 256
#: NaN in nearly every float type. An output that a candidate leaves unwritten then shows, even
#: where the user's array holds the right result already.
_POISON = 0xFF
_SEED = 0x5EED5EED


@dataclass
class Region:
    """A stretch of the user's memory that overlapping arrays share."""

    start: int
    size: int = 0
    is_read: bool = False
    outputs: list[Array] = field(default_factory=list)
    copy: int = 0
    owner: object = None

    def allocate(self, bench: Workbench) -> None:
        address, self.owner = bench.allocate(_PAGE + self.size + _MARGIN)
        self.copy = address + (self.start - address) % _PAGE

    def view(self, data: Bytes, array: Array) -> np.ndarray[Any, Any]:
        strides = [stride * array.itemsize for stride in array.strides]
        dtype = NUMPY.get(NUMBERS[array.dtype].name, f"u{array.itemsize}")
        return np.ndarray(array.shape, dtype, data, array.pointer - self.start, strides)


def _arrays(values: Sequence[Flat]) -> Iterator[tuple[int, Array]]:
    for position, value in enumerate(values):
        yield from ((position, each) for each in arrays_in(value) if each.span)


def regions_of(values: Sequence[Flat], accesses: Accesses) -> list[Region]:
    regions: list[Region] = []
    for position, array in sorted(_arrays(values), key=lambda pair: pair[1].pointer):
        if not regions or array.pointer >= regions[-1].start + regions[-1].size:
            regions.append(Region(array.pointer))
        region = regions[-1]
        region.size = max(region.size, array.pointer + array.span - region.start)
        region.is_read |= position in accesses.read
        if position in accesses.written:
            region.outputs.append(array)
    return regions


def relocated(values: Sequence[Flat], regions: Sequence[Region]) -> list[Flat]:
    """With the arrays that lie in these regions moved to their copies."""

    def moved(array: Array) -> Array:
        for region in regions:
            if 0 <= (offset := array.pointer - region.start) < region.size:
                return array._replace(pointer=region.copy + offset, owner=region.owner)
        return array

    def changed(value: Flat) -> Flat:
        if isinstance(value, ArrayList):
            return ArrayList(tuple(map(moved, value.arrays)))
        if isinstance(value, Array):
            return moved(value)
        return _SEED if isinstance(value, Seed) else value

    return list(map(changed, values))


class Sandbox:
    """`values` are the arguments for trials. Memory that is only read needs no copy."""

    def __init__(self, bench: Workbench, values: Sequence[Flat], accesses: Accesses) -> None:
        self.bench, self.accesses = bench, accesses
        self._regions = [region for region in regions_of(values, accesses) if region.outputs]
        for region in self._regions:
            region.allocate(bench)
        #: They keep alive what the copies are restored from.
        self._originals = values
        self.values = relocated(values, self._regions)

    def restore(self) -> None:
        """Undo the last run, where the next one could tell."""
        for region in self._regions:
            if region.is_read:
                self.bench.copy(region.copy, region.start, region.size)

    def poison(self) -> None:
        for region in self._regions:
            self.bench.fill(region.copy, _POISON, region.size + _MARGIN)

    def contents(self) -> list[Bytes]:
        return [self.bench.fetch(region.copy, region.size + _MARGIN) for region in self._regions]

    def holds(self, expected: Sequence[Bytes], agree: Callable[[Any, Any], bool] = agree) -> bool:
        """Whether the outputs are close to these contents, and every other byte is equal."""
        for region, found, wanted in zip(self._regions, self.contents(), expected, strict=True):
            if np.array_equal(found, wanted):
                continue
            pairs = [(region.view(found, a), region.view(wanted, a)) for a in region.outputs]
            if not all(agree(*pair) for pair in pairs):
                return False
            for ours, theirs in pairs:
                bits = f"u{ours.itemsize}"
                ours.view(bits)[...] = theirs.view(bits)
            if not np.array_equal(found, wanted):
                return False
        return True

    def deviation(self, expected: Sequence[Bytes]) -> float:
        """How far the outputs are from these contents."""
        return max(
            deviation(region.view(found, array), region.view(wanted, array))
            for region, found, wanted in zip(self._regions, self.contents(), expected, strict=True)
            for array in region.outputs
        )
