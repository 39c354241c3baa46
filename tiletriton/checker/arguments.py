"""What a whole launch did to its arrays: those that overlap, and those that it left unwritten."""

from __future__ import annotations

import itertools

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tiletriton.abi.arguments import Array, arrays_in
from tiletriton.checker.findings import Kind, Note
from tiletriton.checker.history import WRITE
from tiletriton.checker.inspection import Inspection
from tiletriton.checker.sites import Use
from tiletriton.executor.memory import Buffer
from tiletriton.executor.table import Data

#: NumPy's search for a common element may take exponential time.
_MOST_WORK = 100_000


def _users(launch: Inspection) -> dict[Buffer, list[Use]]:
    """The accesses that may go through each array."""
    buffers = iter([each for each in launch.memory.buffers if each.array])
    return {
        next(buffers): [use for use in launch.sites.uses.values() if position in use.arrays]
        for position, value in enumerate(launch.values)
        for _ in arrays_in(value)
    }


def _laid_out(flat: Data, array: Array) -> Data:
    return as_strided(flat, array.shape, [each * flat.itemsize for each in array.strides])


def _overlap_partly(first: Buffer, second: Buffer) -> bool:
    """Two views of just the same memory are how a kernel is run in place."""
    assert first.array and second.array
    a, b = first.array, second.array
    if not (a.pointer < b.pointer + b.span and b.pointer < a.pointer + a.span):
        return False
    if not (a.span and b.span) or (a.pointer, a.span) == (b.pointer, b.span):
        return False
    x, y = (_laid_out(z.data.view(f"u{z.itemsize}"), c) for z, c in ((first, a), (second, b)))
    try:
        return bool(np.shares_memory(x, y, _MOST_WORK))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return False


def check_overlaps(launch: Inspection) -> None:
    users = {buffer: uses for buffer, uses in _users(launch).items() if uses}
    for pair in itertools.combinations(users, 2):
        written, other = sorted(pair, key=lambda each: not any(x.writes for x in users[each]))
        store = next((use for use in users[written] if use.writes), None)
        if store and _overlap_partly(written, other):
            one, two = launch.name(written.name), launch.name(other.name)
            distance = written.data.ctypes.data - other.data.ctypes.data
            where = f"{abs(distance):,} bytes {'before' if distance < 0 else 'after'} it"
            launch.report(
                Kind.OVERLAP,
                Note(
                    store.location,
                    f"{one} is written, and partly overlaps {two}: it starts {where}",
                ),
                Note(users[other][0].location, f"{two} is used here"),
            )


def check_outputs(launch: Inspection) -> None:
    """An output is an array that the kernel stores to, and does not read."""
    for buffer, uses in _users(launch).items():
        array = buffer.array
        if not (array and array.span and uses) or any(x.reads or x.is_atomic for x in uses):
            continue
        history, first = launch.races.histories.of(buffer, buffer.itemsize)
        stamps = history.stamps.get(WRITE, [np.zeros(first + buffer.cells, bool)])[0]
        if (missed := _laid_out(stamps[first:], array) == 0).any():
            place = [int(n) + launch.base for n in np.unravel_index(missed.argmax(), array.shape)]
            text = (
                f"{missed.sum():,} of the {missed.size:,} elements of {launch.name(buffer.name)} "
                f"are left unwritten, the first at {place}"
            )
            launch.report(Kind.UNWRITTEN, Note(uses[0].location, text))
