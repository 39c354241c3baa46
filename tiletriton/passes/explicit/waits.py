"""Makes dots asynchronous: each is awaited only when its result is read, or its block ends.

Dots end in the order in which they started, so a wait says how many of the latest may go on. In a
loop that only accumulates, a turn's dots go on into the next turn.
"""

from __future__ import annotations

from tiletriton.analysis.graph import FlowGraph
from tiletriton.analysis.loops import dots_in
from tiletriton.analysis.manager import Analyses
from tiletriton.analysis.overlap import only_accumulates
from tiletriton.analysis.streams import holds, reads
from tiletriton.ir.control import body_of, carried
from tiletriton.ir.core import Block, Op, Value
from tiletriton.ir.traits import Trait
from tiletriton.passes.emit import Emitter


class Waits:
    """Rewrites the function. `shared` has the values that lie in shared memory."""

    def __init__(self, analyses: Analyses, shared: dict[Value, Op]) -> None:
        body, users = analyses.function.body, analyses[FlowGraph].users
        self._dots, self._shared = body.find(Trait.DOT), shared
        #: A dot may add to one that is under way.
        self._chained = {
            acc.op
            for dot in self._dots
            if (acc := dot.operand("acc")).op in self._dots and users[acc] == [dot]
            if analyses[FlowGraph].homes[acc] is analyses[FlowGraph].homes[dot]
        }
        #: The loops that leave each turn's dots under way.
        self.trailing = {
            op for op in body.walk() if only_accumulates(analyses, op) and self._can_trail(op)
        }
        #: The wait that ends a dot, or the last dots of such a loop.
        self.ends: dict[Op, Op] = {}
        self._place(body)

    def _can_trail(self, loop: Op) -> bool:
        """The next turn would overwrite an operand in registers, or one that was stored."""
        is_stored = any(op.name == "shared_store" for op in body_of(loop).ops)
        return not is_stored and all(op.operand("lhs") in self._shared for op in dots_in(loop))

    def _place(self, block: Block) -> None:
        ops, block.ops = block.ops, []
        running: list[Op] = []
        successors = dict(zip(block.arguments[::-1], ops[-1].inputs[::-1], strict=False))
        for op in ops:
            emit = Emitter(block.ops, op.location)
            awaited = [n for n, dot in enumerate(running) if self._awaits(op, dot, successors)]
            if awaited:
                ended, running = running[: awaited[-1] + 1], running[awaited[-1] + 1 :]
                self._wait(emit, ended, len(running))
            block.ops.append(op)
            if op.has(Trait.DOT):
                running.append(op)
            elif op in self.trailing:
                self._trail(op, emit)
            elif not op.has(Trait.COMBINER):
                for region in op.regions:
                    self._place(region)

    def _awaits(self, op: Op, dot: Op, successors: dict[Value, Value]) -> bool:
        if op.has(Trait.TERMINATOR) or op.has(Trait.FENCE):
            return True
        if op.regions and holds(op, [*self._dots, *self._shared.values()]):
            return True
        if successors.get(dot.operand("lhs")) in op.results:
            return True
        return dot not in self._chained and dot.result in reads(op)

    def _wait(self, emit: Emitter, dots: list[Op], pending: int) -> None:
        results = [dot.result for dot in dots if dot not in self._chained]
        self.ends |= dict.fromkeys(dots, _pass_through_wait(emit, results, pending))

    def _trail(self, loop: Op, emit: Emitter) -> None:
        body, dots = body_of(loop), dots_in(loop)
        sums = [each.result for each in carried(loop) if each.following.op in dots]
        end = body.ops.pop()
        self._wait(Emitter(body.ops, end.location), dots, len(dots))
        body.ops.append(end)
        self.ends[loop] = _pass_through_wait(emit, sums, 0)


def _pass_through_wait(emit: Emitter, values: list[Value], pending: int) -> Op:
    """The wait becomes the definition of the values, so that nothing can read them before it."""
    early = [Value(value.type, value.op) for value in values]
    for value, stand_in in zip(values, early, strict=True):
        assert value.op is not None
        value.op.results[value.op.results.index(value)] = stand_in
    wait = Op("dot_wait", {"values": early}, [], {"pending": pending}, location=emit.location)
    emit.ops.append(wait.adopt(values))
    return wait
