"""Puts a barrier wherever a token orders two accesses that may touch one element.

Tile IR's block is one logical thread. Triton spreads it over many, and orders nothing in global
memory between them.
"""

from __future__ import annotations

from typing import NamedTuple

from tiletriton.analysis.memory_order import MemoryOrder
from tiletriton.ir.control import body_of
from tiletriton.ir.core import Block, Op
from tiletriton.ir.traits import Trait
from tiletriton.passes.emit import rebuilding
from tiletriton.passes.unit import Unit


class _Effect(NamedTuple):
    """Of an op, or of a whole loop. Both are sets of accesses."""

    awaits: int
    leaves_pending: int


class _Pending(NamedTuple):
    """Sets of accesses: of this iteration of the innermost loop, and of those before it."""

    own: int = 0
    earlier: int = 0


def run(unit: Unit) -> bool:
    body, placement = unit.function.body, _Placement(unit.analyses[MemoryOrder])
    for loop in reversed(body.find(Trait.LOOP)):
        placement.add_loop(loop)
    placement.follow(body, _Pending(), placement.guarded)
    for op, emit in rebuilding(body) if placement.guarded else ():
        if op in placement.guarded:
            emit.op("barrier", [], None)
        emit.ops.append(op)
    return bool(placement.guarded)


class _Placement:
    """A loop starts with nothing pending that it awaits, so each is settled once, by itself.

    One barrier before a loop is cheaper than one in it, and leaves it free to be pipelined.
    """

    def __init__(self, order: MemoryOrder) -> None:
        self._order = order
        self._loops: dict[Op, _Effect] = {}
        #: The ops that need a barrier before them.
        self.guarded: set[Op] = set()

    def add_loop(self, loop: Op) -> None:
        """An iteration starts with what the last one left pending. Inner loops come first."""
        body, entering, awaits = body_of(loop), 0, 0
        while (leaving := self._iteration(body, entering, set())) & ~entering:
            entering |= leaving
        for op in body.walk():
            awaits |= self._order.awaited_by(op)
        self._loops[loop] = _Effect(awaits, self._iteration(body, entering, self.guarded))

    def _iteration(self, body: Block, entering: int, guarded: set[Op]) -> int:
        leaving = self.follow(body, _Pending(0, entering), guarded)
        return leaving.own | leaving.earlier

    def follow(self, block: Block, pending: _Pending, guarded: set[Op]) -> _Pending:
        """Take the accesses since the last barrier to the end of a block."""
        for op in block.ops:
            if self._must_wait(op, pending):
                guarded.add(op)
                pending = _Pending()
            if op.has(Trait.BRANCH):
                taken, other = (self.follow(region, pending, guarded) for region in op.regions)
                pending = _Pending(taken.own | other.own, taken.earlier | other.earlier)
            added = self._loops[op].leaves_pending if op in self._loops else self._order.set_of(op)
            pending = pending._replace(own=pending.own | added)
        return pending

    def _must_wait(self, op: Op, pending: _Pending) -> bool:
        order, (own, earlier) = self._order, pending
        if op in self._loops:
            return bool(self._loops[op].awaits & (own | earlier))
        if order.awaited_by(op) & own and order.conflicts_within(op) & own:
            return True
        return bool(order.awaited_by(op) & earlier and order.conflicts_across(op) & earlier)
