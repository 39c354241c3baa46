"""What one block has to do, loop by loop, whatever its schedule."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field

from tiletriton.analysis.axes import count_of
from tiletriton.analysis.effects import Origins
from tiletriton.analysis.estimates import Estimates
from tiletriton.analysis.manager import Analyses
from tiletriton.analysis.uniformity import Uniformity
from tiletriton.ir.control import body_of
from tiletriton.ir.core import Block, Op, Value
from tiletriton.ir.traits import Trait

#: Instructions for one element, where that is not one.
_INSTRUCTIONS = {
    **dict.fromkeys(("divf", "sqrt", "exp", "divi", "remi"), 8),
    **dict.fromkeys(("exp2", "rsqrt"), 3),
    **dict.fromkeys(("log", "log2", "tanh", "sin", "cos", "tan", "sinh", "cosh"), 20),
    **dict.fromkeys(("fpowf", "fpowi", "atan2", "remf"), 50),
    **dict.fromkeys(("assume", "reshape", "bitcast"), 0),
}
#: Of the integer ops on a tile, most are folded into addresses and done once for a wide access.
_INDEX_SHARE = 1 / 8
#: No block repeats anything this often. The guesses for deeply nested loops would overflow.
_ENDLESS = 2.0**50


@dataclass
class Phase:
    """One iteration of a loop, or the rest of the kernel, without the loops inside."""

    loop: Op | None
    #: How often a block runs it, and how often for each time that it enters the loop.
    repeats: float
    trips: float
    #: For each number of elements, the instructions that each takes.
    instructions: dict[int, float] = field(default_factory=lambda: defaultdict(float))
    accesses: list[Op] = field(default_factory=list)
    #: The loads, in groups that can be under way together.
    rounds: list[list[Op]] = field(default_factory=list)
    dots: list[Op] = field(default_factory=list)
    #: The reductions and scans.
    exchanges: list[Op] = field(default_factory=list)
    barriers: int = 0


class Work:
    def __init__(self, analyses: Analyses) -> None:
        self._analyses = analyses
        self.phases: list[Phase] = []
        self._add_phase(analyses.function.body, Phase(None, 1, 1))

    @property
    def elements(self) -> float:
        """Of all ops together."""
        return sum(
            x.repeats * sum(n * each for n, each in x.instructions.items()) for x in self.phases
        )

    @property
    def cached(self) -> set[Op]:
        """The loads that are the same in all blocks, and those of a second pass over an array."""
        found: set[Op] = set()
        passed: set[int] = set()
        for phase in self.phases:
            loads = {x: self._analyses[Origins].of_access(x) for x in phase.accesses if x.is_load}
            for load, arrays in loads.items():
                where = [load.address, *load.operands.get("index", ())]
                if arrays <= passed or self._analyses[Uniformity].is_uniform(*where):
                    found.add(load)
            passed.update(*loads.values() if phase.loop else ())
        return found

    def _add_phase(self, block: Block, phase: Phase) -> None:
        self.phases.append(phase)
        self._add_block(block, phase, set())

    def _add_block(self, block: Block, phase: Phase, in_flight: set[Value]) -> None:
        """`in_flight` has what depends on the present round of loads. Nothing loads across a
        barrier, such as those of a reduction."""
        for op in block.ops:
            is_waiting = not in_flight.isdisjoint(x for x in op.inputs if not x.is_token)
            if op.has(Trait.READS):
                if is_waiting or not in_flight:
                    phase.rounds.append([])
                    in_flight.clear()
                phase.rounds[-1].append(op)
            if is_waiting or op.has(Trait.READS):
                in_flight.update(op.results)
            if op.has(Trait.BRANCH):
                longer = max(op.regions, key=lambda region: sum(1 for _ in region.walk()))
                self._add_block(longer, phase, in_flight)
            elif op.has(Trait.LOOP):
                trips = self._analyses[Estimates].trips(op)
                self._add_phase(body_of(op), Phase(op, min(phase.repeats * trips, _ENDLESS), trips))
            else:
                _count(op, phase)
            if op.has(Trait.LOOP) or op.has(Trait.COMBINER) or op.has(Trait.FENCE):
                in_flight.clear()


def _count(op: Op, phase: Phase) -> None:
    if op.is_access:
        phase.accesses.append(op)
        phase.instructions[op.payload.tile.count] += 1
    elif op.has(Trait.DOT):
        phase.dots.append(op)
    elif op.has(Trait.COMBINER):
        phase.exchanges.append(op)
        phase.instructions[count_of(op.inputs[0])] += len(body_of(op).ops) - 1
    elif op.has(Trait.FENCE):
        phase.barriers += 1
    elif op.results and not op.has(Trait.CHEAP) and not op.result.is_token:
        count, each = count_of(op.result), _INSTRUCTIONS.get(op.name, 1)
        is_fast = op.attributes.get("flush_to_zero") or op.attributes.get("rounding") == "approx"
        is_index = count > 1 and all(x.is_integer or x.is_address for x in (op.result, *op.inputs))
        share = _INDEX_SHARE if is_index else 1
        phase.instructions[count] += share * (math.sqrt(each) if is_fast else each)
