"""The shared memory of an explicit schedule: rings of tiles, and the barriers between the roles.

A ring's slots are filled and taken in one order. Each has a `full` barrier, on which the producer's
copy arrives, and a `free` one, on which its readers do. A role keeps its place in a ring as a slot
and the parity of its laps.
"""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass, field
from typing import NamedTuple

from tiletriton.analysis.contiguity import long_axes
from tiletriton.analysis.streams import Streams, holds, looped_ops, reads
from tiletriton.base.elements import Number
from tiletriton.ir.core import Block, Op, Value

#: The threads of a warp group.
GROUP = 128


class Slot(NamedTuple):
    """A matrix as it lies in shared memory, with its rows contiguous."""

    element: Number
    shape: tuple[int, int]
    #: It comes by `cp.async`, and not by TMA.
    is_copied: bool
    #: In a cluster, 1 for the axis of which each of the two blocks has half.
    halves: tuple[int, ...]

    @property
    def is_multicast(self) -> bool:
        return self.halves == (0, 0)


@dataclass(eq=False)
class Barriers:
    length: int
    #: The arrivals that end a phase.
    count: int
    #: Both blocks of a cluster arrive, `count` times each, and only the first one waits.
    is_common: bool = False


@dataclass(eq=False)
class Ring:
    slot: Slot
    full: Barriers
    free: Barriers

    @property
    def depth(self) -> int:
        return self.full.length


@dataclass
class Memory:
    """Ops name rings and barriers by their places in these lists."""

    rings: list[Ring] = field(default_factory=list)
    barriers: list[Barriers] = field(default_factory=list)

    def add_barriers(self, length: int, count: int, *, is_common: bool = False) -> Barriers:
        self.barriers.append(Barriers(length, count, is_common))
        return self.barriers[-1]


class Stream(NamedTuple):
    """A load, as one of a ring's."""

    ring: Ring
    #: The tile's first long axis is the contiguous one.
    is_transposed: bool


def in_shared_memory(body: Block, loads: Container[Op]) -> dict[Value, Op]:
    """Each value that lies in shared memory, with the load or `shared_store` that put it there."""
    found: dict[Value, Op] = {}
    for op in body.walk():
        if op in loads or op.name == "shared_store":
            found[op.result] = op
        elif op.name != "shared_load" and (source := op.optional("source")) in found:
            found[op.result] = found[source]
    return found


def readers(block: Block, load: Op, shared: dict[Value, Op]) -> list[Op]:
    """The ops of the load's block that read its tile, themselves or in their regions."""
    views = {value for value, origin in shared.items() if origin is load}
    return [op for op in block.ops if not views.isdisjoint(reads(op))]


def assign_rings(
    body: Block, slots: dict[Op, Slot], memory: Memory, stages: int, count: int
) -> dict[Op, Ring]:
    """Loads share a ring unless one's tile may be held while the other's is taken, so a role holds
    one slot of a ring at a time. A ring of the loops of dots has `stages` slots, and others one."""
    shared = in_shared_memory(body, slots)
    overlaps: set[tuple[Op, Op]] = set()
    for block in body.blocks():
        for load in (op for op in block.ops if op in slots):
            start, end = (block.ops.index(op) for op in (load, readers(block, load, shared)[-1]))
            during = [*block.ops[start : end + 1], *(op for op in block.ops if op in slots)]
            overlaps.update((load, x) for x in slots if any(holds(op, [x]) for op in during))
    groups: list[list[Op]] = []
    for load in (op for op in body.walk() if op in slots):
        for group in groups:
            is_clear = all(overlaps.isdisjoint([(load, x), (x, load)]) for x in group)
            if is_clear and slots[group[0]] == slots[load]:
                group.append(load)
                break
        else:
            groups.append([load])
    looped = looped_ops(body)
    rings: dict[Op, Ring] = {}
    for group in groups:
        slot, depth = slots[group[0]], 1 if looped.isdisjoint(group) else stages
        full = memory.add_barriers(depth, GROUP if slot.is_copied else 1)
        free = memory.add_barriers(depth, count, is_common=slot.is_multicast)
        memory.rings.append(Ring(slot, full, free))
        rings |= dict.fromkeys(group, memory.rings[-1])
    return rings


def slot_for(load: Op, streams: Streams, ctas: int) -> Slot:
    """The blocks of a cluster divide the dots' columns."""
    shape, axis = load.result.tile.shape, streams.loads[load]
    [other] = (each for each in long_axes(shape) if each != axis)
    halves = {-1: (0, 1), -2: (1, 0), None: (0, 0)}[streams.sides["rhs"].get(load)]
    matrix = shape[other], shape[axis]
    return Slot(load.result.number, matrix, load in streams.copied, halves if ctas > 1 else ())
