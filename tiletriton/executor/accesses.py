"""Loads, stores and atomics of a batch. Each makes all of its checks before it changes memory."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tiletriton.base.errors import KernelError
from tiletriton.executor.batch import Batch
from tiletriton.executor.compact import Repeated, Shifted, dense
from tiletriton.executor.memory import RANGE_BITS, Access, Buffer
from tiletriton.executor.table import Data, Function, remembering, stretched
from tiletriton.ttir.types import Shape

#: Fewer lanes are checked one by one sooner than their pattern is found.
_FEWEST_FOR_WINDOWS = 512


class Part(NamedTuple):
    """The active lanes of an access that fall in one buffer."""

    buffer: Buffer
    #: Places in the buffer's `view` for the access's type.
    indices: Data
    #: Places in the flattened tiles of the batch. None for all of them.
    lanes: Data

    def pick(self, flat: Data) -> Data:
        return flat if self.lanes is None else flat[self.lanes]


class _Box(NamedTuple):
    """Offsets that are a strided view of memory. All are in bytes."""

    first: int
    reach: int
    strides: tuple[int, ...]


def _box(offsets: Data, shape: Shape, size: int) -> _Box | None:
    tile = stretched(offsets, shape)[0]
    first, corner = int(tile.flat[0]), np.eye(len(shape), dtype=int)
    strides = [int(tile[tuple(corner[axis] % n)]) - first for axis, n in enumerate(shape)]
    steps = np.ix_(*(np.arange(n) * each for n, each in zip(shape, strides, strict=True)))
    if any(not 0 <= each < 1 << RANGE_BITS or each % size for each in strides):
        return None
    reach = int(tile.flat[-1]) - first
    return _Box(first, reach, tuple(strides)) if (tile == sum(steps, first)).all() else None


def _windows(elements: Data, box: _Box, shape: Shape, size: int) -> Data:
    """The tile that starts at each element."""
    strides = [each // size * elements.itemsize for each in (size, *box.strides)]
    count = len(elements) - box.reach // size
    return np.ndarray((count, *shape), elements.dtype, elements, 0, strides)


def _active(mask: Data | None) -> Data | None:
    return None if mask is None or mask.all() else mask


class Site:
    """One op that accesses tiles of a shape and a type."""

    def __init__(self, shape: Shape, dtype: np.dtype[Any], *, is_float: bool) -> None:
        self.shape, self.dtype, self._count = shape, dtype, int(np.prod(shape))
        self._may_repeat = is_float and self._count >= _FEWEST_FOR_WINDOWS
        self._box = remembering(partial(_box, shape=shape, size=dtype.itemsize))

    def flat(self, batch: Batch, value: Data) -> Data:
        return stretched(value, self.shape, len(batch)).reshape(-1)

    def load(self, batch: Batch, pointers: Data, mask: Data = None, other: Data = None) -> Data:
        mask = _active(mask)
        if whole := self._whole_tiles(batch, pointers, mask, Access.LOAD):
            windows, starts = whole
            if mask is None and self._may_repeat and len(starts) > 2:
                places, choices = np.unique(starts, return_inverse=True)
                if len(places) < len(starts):
                    return Repeated(windows[places], choices)
            loaded = windows[starts]
        else:
            loaded = np.zeros(len(batch) * self._count, self.dtype)
            for buffer, indices, lanes in self.resolve(batch, pointers, mask, Access.LOAD):
                loaded[slice(None) if lanes is None else lanes] = buffer.view(self.dtype)[indices]
            loaded = loaded.reshape(len(batch), *self.shape)
        if mask is None:
            return loaded
        return np.where(mask, loaded, np.zeros(1, self.dtype) if other is None else other)

    def store(self, batch: Batch, pointers: Data, value: Data, mask: Data = None) -> None:
        mask, memory = _active(mask), batch.launch.memory
        if mask is None and (whole := self._whole_tiles(batch, pointers, None, Access.STORE)):
            windows, starts = whole
            windows[np.broadcast_to(starts, len(batch))] = value
            memory.changes += 1
        else:
            self.write(batch, self.resolve(batch, pointers, mask, Access.STORE), value)

    def write(self, batch: Batch, parts: list[Part], value: Data) -> None:
        for part in parts:
            part.buffer.view(self.dtype)[part.indices] = part.pick(self.flat(batch, value))
            batch.launch.memory.changes += 1

    def update(self, batch: Batch, parts: list[Part], function: Function, *operands: Data) -> Data:
        """An atomic. It gives the old values."""
        memory, old = batch.launch.memory, np.zeros(len(batch) * self._count, self.dtype)
        memory.polls += 1
        for part in parts:
            elements = part.buffer.view(self.dtype)
            values = [part.pick(self.flat(batch, each)) for each in operands]
            found = _take_turns(elements, part.indices, function, values)
            memory.changes += found.tobytes() != elements[part.indices].tobytes()
            old[slice(None) if part.lanes is None else part.lanes] = found
        return old.reshape(len(batch), *self.shape)

    def resolve(self, batch: Batch, pointers: Data, mask: Data, access: Access) -> list[Part]:
        """Check each active lane, also against the block's earlier accesses."""
        parts = self.locate(batch, pointers, mask, access)
        for part in parts:
            if part.buffer.writable:
                batch.watch.note(part.buffer, access, batch.rows, partial(self._cells, part))
        return parts

    def locate(self, batch: Batch, pointers: Data, mask: Data, access: Access) -> list[Part]:
        addresses, lanes = self._lanes(batch, pointers, _active(mask))
        if not addresses.size:
            return []
        groups = [(addresses, lanes)]
        if addresses.min() >> RANGE_BITS != addresses.max() >> RANGE_BITS:
            numbers = addresses >> RANGE_BITS
            chosen = [np.flatnonzero(numbers == each) for each in np.unique(numbers)]
            groups = [(addresses[x], x if lanes is None else lanes[x]) for x in chosen]
        parts = []
        for group, places in groups:
            if (buffer := batch.launch.memory.buffer_at(int(group[0]))) is None:
                raise KernelError(f"this {access.value} at {group.min():#x} is outside every array")
            parts.append(Part(buffer, buffer.indices(group, self.dtype.itemsize, access), places))
        return parts

    def rows(self, part: Part) -> Data:
        """The block of each lane."""
        lanes = np.arange(len(part.indices)) if part.lanes is None else part.lanes
        return lanes >> self._count.bit_length() - 1

    def _lanes(self, batch: Batch, pointers: Data, mask: Data) -> tuple[Data, Data]:
        addresses = self.flat(batch, dense(pointers))
        if mask is None:
            return addresses, None
        lanes = np.flatnonzero(self.flat(batch, mask))
        return addresses[lanes], lanes

    def _cells(self, part: Part) -> tuple[Data, Data]:
        size, buffer = self.dtype.itemsize, part.buffer
        if size == buffer.itemsize:
            return self.rows(part), part.indices
        return self.rows(part), (part.indices * size + -buffer.start % size) // buffer.itemsize

    def _whole_tiles(
        self, batch: Batch, pointers: Data, mask: Data, access: Access
    ) -> tuple[Data, Data] | None:
        """Windows on a buffer and each block's among them, if no lane can be at fault."""
        is_worth_it = type(pointers) is Shifted and len(batch) * self._count >= _FEWEST_FOR_WINDOWS
        if not is_worth_it or (box := self._box(pointers.offsets)) is None:
            return None
        size, starts = self.dtype.itemsize, pointers.bases.reshape(-1) + box.first
        low, high = int(starts.min()), int(starts.max()) + box.reach
        buffer = batch.launch.memory.buffer_at(low)
        if not (buffer and buffer.itemsize == size and buffer.holds(low, high, size)):
            return None
        if int(np.bitwise_or.reduce(starts)) % size or not (
            buffer.writable or access is Access.LOAD
        ):
            return None
        starts = starts - buffer.start >> size.bit_length() - 1
        if buffer.members is not None:
            inside = _windows(buffer.members, box, self.shape, size)[starts]
            if not (inside if mask is None else inside | ~mask).all():
                return None
        if buffer.writable:

            def cells() -> tuple[Data, Data]:
                addresses, lanes = self._lanes(batch, pointers, mask)
                return self._cells(Part(buffer, (addresses - buffer.start) // size, lanes))

            batch.watch.note(buffer, access, batch.rows, cells)
        return _windows(buffer.view(self.dtype), box, self.shape, size), starts


def _take_turns(elements: Data, indices: Data, function: Function, values: list[Data]) -> Data:
    """Apply the lanes that share an element in their order, and give what each one found."""
    if len(indices) == 1 or (indices[1:] > indices[:-1]).all():
        elements[indices] = function(old := elements[indices], *values)
        return old
    order, old = np.argsort(indices, kind="stable"), np.empty(len(indices), elements.dtype)
    cells, starts, counts = np.unique(indices[order], return_index=True, return_counts=True)
    if isinstance(function, np.ufunc) and len(cells) < counts.max():
        for cell, lanes in zip(cells, np.split(order, starts[1:]), strict=True):
            terms = np.concatenate([elements[cell : cell + 1], values[0][lanes]])
            running = function.accumulate(terms, dtype=terms.dtype)
            old[lanes], elements[cell] = running[:-1], running[-1]
        return old
    while len(cells):
        lanes = order[starts]
        old[lanes] = before = elements[cells]
        elements[cells] = function(before, *(each[lanes] for each in values))
        more = counts > 1
        cells, starts, counts = cells[more], starts[more] + 1, counts[more] - 1
    return old
