"""The two ways in which consumer groups share a block's work, and what each needs of the others."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from typing import NamedTuple

from tiletriton.analysis.streams import holds
from tiletriton.ir.control import body_of
from tiletriton.ir.core import Block, Op, Value
from tiletriton.ir.traits import Trait
from tiletriton.ir.types import INDEX
from tiletriton.passes.emit import Emitter, copy_op
from tiletriton.passes.explicit.protocol import Consumer, flipped
from tiletriton.passes.explicit.rings import Barriers


class Links(NamedTuple):
    """The barriers between the groups, where they need them."""

    #: Groups that take tiles in turn hand each other the right to take slots.
    dots: Barriers | None
    #: For the accesses that the kernel orders.
    accesses: Barriers | None


class Group(Consumer):
    def join(self, number: int, links: Links) -> None:
        self.number, self.links = number, links

    def initial(self) -> dict[Hashable, int]:
        return super().initial() | dict.fromkeys(filter(None, self.links), 0)

    def op(self, op: Op, emit: Emitter) -> None:
        if op.has(Trait.FENCE):
            emit.op("store_wait", [], {"written": True})
        super().op(op, emit)

    def await_phase(self, barriers: Barriers, index: int, emit: Emitter) -> None:
        self.wait(barriers, emit.constant(index, INDEX), self.counters[barriers], emit)
        self.counters[barriers] = flipped(self.counters[barriers], emit)


class RowGroup(Group):
    """It has some rows of every tile. At a barrier, it meets the others."""

    def op(self, op: Op, emit: Emitter) -> None:
        super().op(op, emit)
        if op.has(Trait.FENCE) and (meeting := self.links.accesses):
            self.arrive(meeting, emit.constant(0, INDEX), emit)
            self.await_phase(meeting, 0, emit)


class TurnGroup(Group):
    """It has every other turn of the loop over tiles, and only counts the loads of the rest.

    A barrier shows just the parity of its phase, so a group may wait for its first tile only when
    the other has taken its last. Its epilogue then runs under the other's dots.
    """

    def share(self, loop: Op, ordered: Collection[Op]) -> None:
        body, links = body_of(loop), self.links
        #: The batons that are taken before an op, and those that are passed on after one.
        self.takes: dict[Op, list[Barriers]] = {}
        self.passes: dict[Op, list[Barriers]] = {}
        own = Block([], body.ops[:-1])
        renamed: dict[Value, Value] = {}
        skipped = Block([], [copy_op(op, renamed) for op in own.ops])
        pairs = zip(own.walk(), skipped.walk(), strict=True)
        self._skipped = {copy: self.streams.get(op) for op, copy in pairs}
        for region in (own, skipped):
            Emitter(region.ops, loop.location).end("yield", [])
        assert links.dots is not None
        self._around(own, self.streams, links.dots, self.takes, first=True)
        self._around(own, self.streams, links.dots, self.passes, first=False)
        if links.accesses:
            self._around(own, ordered, links.accesses, self.takes, first=True)
            own.ops.insert(-1, last := Op("barrier", location=loop.location))
            self.passes[last] = [links.accesses]
        self._choice = Op("if", None, [], None, [own, skipped], loop.location)
        body.ops[:-1] = [self._choice]

    def _around(
        self,
        block: Block,
        wanted: Collection[Op],
        baton: Barriers,
        table: dict[Op, list[Barriers]],
        *,
        first: bool,
    ) -> None:
        """List the first or the last of the wanted ops on every path, or a stand-in."""
        found = [op for op in block.ops if holds(op, wanted)]
        if not found:
            stand_in = Emitter([], block.terminator.location)
            stand_in.undefined([INDEX])
            block.ops.insert(0 if first else -1, stand_in.ops[0])
            found = stand_in.ops
        op = found[0 if first else -1]
        if op.has(Trait.BRANCH):
            for region in op.regions:
                self._around(region, wanted, baton, table, first=first)
        else:
            table.setdefault(op, []).append(baton)

    def initial(self) -> dict[Hashable, int]:
        """The first group has the first turn, and holds the batons."""
        batons = dict.fromkeys(filter(None, self.links), 1 - self.number)
        return super().initial() | batons | {"turn": self.number}

    def after(self, op: Op, emit: Emitter) -> None:
        for baton in self.passes.get(op, ()):
            self.arrive(baton, emit.constant(1 - self.number, INDEX), emit)
        super().after(op, emit)

    def op(self, op: Op, emit: Emitter) -> None:
        for baton in self.takes.get(op, ()):
            self.await_phase(baton, self.number, emit)
        if op is self._choice:
            turn = self.counters["turn"]
            op.operands["condition"] = [emit.less(turn, emit.constant(1, INDEX), unsigned=True)]
            self.counters["turn"] = flipped(turn, emit)
        if op not in self._skipped:
            super().op(op, emit)
        elif stream := self._skipped[op]:
            self.advance(stream.ring, emit)
            emit.ops.append(op)
        elif op.name == "dot_wait":
            emit.ops += [Op("undef").adopt([x]) for x in op.results]
        elif not (op.is_store or op.has(Trait.FENCE)):
            super().op(op, emit)
