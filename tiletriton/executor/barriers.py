"""Finds missing barriers.

A phase is one block's run from a barrier to the next, when its threads are unordered. Accesses are
only listed, and their elements are worked out once two of them might conflict.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tiletriton.base.errors import KernelError
from tiletriton.executor.memory import Access, Buffer
from tiletriton.executor.table import Data

_CONFLICTS = {
    Access.LOAD: (Access.STORE, Access.ATOMIC),
    Access.STORE: (Access.STORE, Access.ATOMIC, Access.LOAD),
    Access.ATOMIC: (Access.STORE, Access.LOAD),
}
#: Gives the row in the batch, and the element of the buffer, for each active lane.
Lanes = Callable[[], tuple[Data, Data]]


@dataclass
class _Entry:
    lanes: Lanes
    rows: Data
    #: For every block of the watch, as they were.
    phases: Data
    #: When the buffer's elements were marked with it, if they have been.
    time: int = 0

    def keys(self, buffer: Buffer) -> Data:
        rows, cells = self.lanes()
        return self.phases[self.rows[rows]] * buffer.cells + cells


class Watch:
    """The accesses of one batch since each block's last barrier."""

    def __init__(self, blocks: int) -> None:
        self._phases = np.arange(blocks)
        self._pending: dict[tuple[Buffer, Access], list[_Entry]] = defaultdict(list)

    def barrier(self, rows: Data) -> None:
        if len(rows) == len(self._phases):
            self._pending.clear()
            return
        self._phases = phases = self._phases.copy()
        phases[rows] += len(phases)
        for entries in self._pending.values():
            entries[:] = [x for x in entries if (x.phases[x.rows] == phases[x.rows]).any()]

    def note(self, buffer: Buffer, access: Access, rows: Data, lanes: Lanes) -> None:
        entry, cells = _Entry(lanes, rows, self._phases), None
        for kind in _CONFLICTS[access]:
            if earlier := self._pending.get((buffer, kind)):
                cells = lanes()[1] if cells is None else cells
                if _may_touch(buffer, kind, earlier, cells) and _touches(buffer, earlier, entry):
                    raise KernelError(
                        f"missing barrier: this {access.value} touches elements of {buffer.name} "
                        f"that the block {'read' if kind is Access.LOAD else 'wrote'} earlier, "
                        "and no token orders the two"
                    )
        if cells is not None and (earlier := self._pending[buffer, access]) and earlier[-1].time:
            entry.time = buffer.mark(access, cells)
        self._pending[buffer, access].append(entry)


def _may_touch(buffer: Buffer, kind: Access, entries: list[_Entry], cells: Data) -> bool:
    """Whether any block has touched one of the elements since the first of `entries`."""
    first = len(entries)
    while first and not entries[first - 1].time:
        first -= 1
    for entry in entries[first:]:
        entry.time = buffer.mark(kind, entry.lanes()[1])
    return buffer.is_marked(kind, cells, since=entries[0].time)


def _touches(buffer: Buffer, entries: list[_Entry], entry: _Entry) -> bool:
    earlier = np.concatenate([each.keys(buffer) for each in entries])
    return bool(np.isin(entry.keys(buffer), earlier).any())
