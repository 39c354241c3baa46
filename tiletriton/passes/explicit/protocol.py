"""Writes the waits and arrivals by which the roles hand tiles and turns to one another.

Every role runs the kernel's own control flow, and so meets the loads in one order. The producer
fills a slot for each, and a consumer takes it, so neither can wait for what the other will only do
later: all that a fill needs is the release of a slot that was taken before.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping

from tiletriton.ir.control import body_of, carry
from tiletriton.ir.core import Block, Op, Value
from tiletriton.ir.traits import Trait
from tiletriton.ir.types import INDEX
from tiletriton.passes.emit import Emitter
from tiletriton.passes.explicit.rings import Barriers, Memory, Ring, Stream, readers
from tiletriton.passes.explicit.waits import Waits


class Counting:
    """Rewrites a block, with counters that it threads through the branches and loops."""

    def __init__(self, memory: Memory, streams: Mapping[Op, Stream]) -> None:
        self.memory, self.streams = memory, streams
        self.counters: dict[Hashable, Value] = {}

    def rewrite(self, body: Block) -> None:
        start = Emitter([], body.terminator.location)
        self.counters = {name: start.constant(n, INDEX) for name, n in self.initial().items()}
        self.block(body)
        body.ops[:0] = start.ops

    def initial(self) -> dict[Hashable, int]:
        return {(ring, name): 0 for ring in self.memory.rings for name in ("slot", "lap")}

    def block(self, block: Block) -> None:
        ops, block.ops = block.ops, []
        for op in ops:
            self.op(op, Emitter(block.ops, op.location))

    def op(self, op: Op, emit: Emitter) -> None:
        if op.has(Trait.LOOP):
            self._loop(op)
        elif op.has(Trait.BRANCH):
            self._branch(op)
        emit.ops.append(op)

    def _loop(self, loop: Op) -> None:
        before = self.counters
        arguments = {name: Value(INDEX) for name in before}
        self.counters = dict(arguments)
        self.block(body_of(loop))
        self.counters = {
            name: value
            if (following := self.counters[name]) is arguments[name]
            and not self._is_read(loop, following)
            else carry(loop, value, arguments[name], following)
            for name, value in before.items()
        }

    def _is_read(self, loop: Op, value: Value) -> bool:
        return any(value in op.inputs for op in body_of(loop).walk())

    def _branch(self, branch: Op) -> None:
        before, sides = self.counters, []
        for region in branch.regions:
            self.counters = dict(before)
            self.block(region)
            sides.append(self.counters)
        self.counters = dict(before)
        for name in before:
            if sides[0][name] is not sides[1][name]:
                for region, side in zip(branch.regions, sides, strict=True):
                    region.terminator.operands["values"].append(side[name])
                branch.results.append(Value(INDEX, branch))
                self.counters[name] = branch.results[-1]

    def advance(self, ring: Ring, emit: Emitter) -> tuple[Value, Value]:
        """Step to a ring's next slot, and return the present one with the parity of its lap."""
        slot, lap = self.counters[ring, "slot"], self.counters[ring, "lap"]
        following = emit.unsigned("addi", slot, emit.constant(1, INDEX))
        stays = emit.less(following, emit.constant(ring.depth, INDEX), unsigned=True)
        first = emit.constant(0, INDEX)
        self.counters[ring, "slot"] = emit.select(stays, following, first)
        self.counters[ring, "lap"] = emit.select(stays, lap, flipped(lap, emit))
        return first if ring.depth == 1 else slot, lap

    def wait(self, barriers: Barriers, index: Value, phase: Value, emit: Emitter) -> None:
        """Until the phase of this parity has ended. A new barrier has just ended one of 1."""
        named = {"barriers": self.memory.barriers.index(barriers)}
        emit.op("mbarrier_wait", [], named, index=index, phase=phase)

    def arrive(self, barriers: Barriers, index: Value, emit: Emitter) -> None:
        """A negative index names no barrier."""
        emit.op(
            "mbarrier_arrive", [], {"barriers": self.memory.barriers.index(barriers)}, index=index
        )

    def describe(self, stream: Stream) -> dict[str, object]:
        return {"ring": self.memory.rings.index(stream.ring), "transposed": stream.is_transposed}


def flipped(parity: Value, emit: Emitter) -> Value:
    return emit.unsigned("xori", parity, emit.constant(1, INDEX))


class Producer(Counting):
    def op(self, op: Op, emit: Emitter) -> None:
        if op.is_store or op.has(Trait.FENCE):
            return
        super().op(op, emit)
        if stream := self.streams.get(op):
            slot, lap = self.advance(stream.ring, emit)
            self.wait(stream.ring.free, slot, flipped(lap, emit), emit)
            if stream.ring.slot.is_multicast:
                # The second block only announces the bytes, and must not do so a lap too early.
                self.wait(stream.ring.full, slot, flipped(lap, emit), emit)
            emit.op("ring_fill", [], self.describe(stream), index=slot, source=op.result)


class Consumer(Counting):
    """Takes each tile where the kernel loads it, and frees it when its last reader has ended."""

    def __init__(
        self,
        memory: Memory,
        streams: Mapping[Op, Stream],
        body: Block,
        shared: dict[Value, Op],
        waits: Waits,
    ) -> None:
        super().__init__(memory, streams)
        self._slots: dict[Op, Value] = {}
        #: After an op, the loads whose tiles it was the last to read.
        self._releases: dict[Op, list[Op]] = {}
        #: The loads whose tiles are still read in the next turn, and the wait after their loop.
        self._trailing: dict[Op, Op] = {}
        self._read = {
            shared[op.operand("source")] for op in body.walk() if op.name == "shared_load"
        }
        loops = {body_of(loop): loop for loop in waits.trailing}
        for block in body.blocks():
            for load in (op for op in block.ops if op in streams):
                ends = (waits.ends.get(op, op) for op in readers(block, load, shared))
                last = max(ends, key=block.ops.index)
                self._releases.setdefault(last, []).append(load)
                if block in loops and last.name == "dot_wait":
                    self._trailing[load] = waits.ends[loops[block]]
                    self._releases.setdefault(self._trailing[load], []).append(load)

    def initial(self) -> dict[Hashable, int]:
        return super().initial() | dict.fromkeys(self._trailing, -1)

    def op(self, op: Op, emit: Emitter) -> None:
        if stream := self.streams.get(op):
            self._take(op, stream, emit)
        else:
            super().op(op, emit)
        self.after(op, emit)

    def after(self, op: Op, emit: Emitter) -> None:
        for load in self._releases.get(op, ()):
            slot = self._slots[load]
            if load in self._trailing:
                held = emit.constant(-1, INDEX) if op is self._trailing[load] else slot
                slot, self.counters[load] = self.counters[load], held
            if load in self._read:
                emit.op("proxy_fence", [], None)
            self.arrive(self.streams[load].ring.free, slot, emit)

    def _take(self, load: Op, stream: Stream, emit: Emitter) -> None:
        slot, lap = self.advance(stream.ring, emit)
        self._slots[load] = slot
        self.wait(stream.ring.full, slot, lap, emit)
        if stream.ring.slot.is_copied:
            emit.op("proxy_fence", [], None)
        emit.op("ring_slot", [], self.describe(stream), index=slot).adopt([load.result])
