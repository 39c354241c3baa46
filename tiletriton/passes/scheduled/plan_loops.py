"""Lets Triton pipeline or flatten a loop only where that is sound, and in a form that is.

Its pipeliner moves loads to earlier iterations whatever they must follow. It also computes with the
bounds, as its flattening does, and neither expects a range to be inverted or near the type's ends.
"""

from __future__ import annotations

from tiletriton.analysis.lookahead import can_stage
from tiletriton.analysis.loops import dots_in
from tiletriton.analysis.pipelining import shares_an_accumulator
from tiletriton.analysis.ranges import Range, Ranges
from tiletriton.ir.control import body_of, bounds_of, is_innermost
from tiletriton.ir.core import Op
from tiletriton.ir.traits import Trait
from tiletriton.passes.counting import recount, trip_count
from tiletriton.passes.emit import Emitter, rebuilding
from tiletriton.passes.unit import Unit

#: Triton looks up to twice the deepest pipeline ahead.
_MOST_STEPS_AHEAD = 64


def run(unit: Unit) -> bool:
    body, ranges = unit.function.body, unit.analyses[Ranges]
    loops = body.find(Trait.COUNTED)
    flattened = {op for loop in loops if loop.attributes["flatten"] for op in body_of(loop).ops}
    #: The loops that get a new counter, and whether their count may need its sign bit.
    recounted: dict[Op, bool] = {}
    has_changed = False
    for loop in filter(is_innermost, loops):
        stages = loop.attributes["stages"] or (unit.schedule.stages if dots_in(loop) else 1)
        if stages > 1 and not _may_pipeline(unit, loop):
            loop.attributes["stages"] = stages = 1
            has_changed = True
        lower, upper, _ = (ranges[bound] for bound in bounds_of(loop))
        may_invert = loop in flattened and lower.greatest > upper.least
        if may_invert or ((stages > 1 or loop in flattened) and _may_wrap(loop, ranges)):
            recounted[loop] = lower.least < 0 or loop.attributes["unsigned"]
    for op, emit in rebuilding(body) if recounted else ():
        if op in recounted:
            _count_trips(op, emit, is_long=recounted[op])
        emit.ops.append(op)
    return has_changed or bool(recounted)


def _may_pipeline(unit: Unit, loop: Op) -> bool:
    """Triton mixes up a shared accumulator in tensor memory, and fails on one under a branch."""
    is_branched = any(dot not in body_of(loop).ops for dot in dots_in(loop))
    if (unit.target.tensor_memory or is_branched) and shares_an_accumulator(unit.analyses, loop):
        return False
    return can_stage(unit.analyses, loop)


def _may_wrap(loop: Op, ranges: Ranges) -> bool:
    # The lowering gives a counter at least 32 bits.
    quarter = 1 << max(loop.operand("lower").number.bits, 32) - 2
    bounds = Range(0 if loop.attributes["unsigned"] else -quarter // 2, quarter)
    return not (
        all(ranges[loop.operand(group)].is_within(bounds) for group in ("lower", "upper"))
        and ranges[loop.operand("step")].is_within(Range(1, quarter // 2 // _MOST_STEPS_AHEAD))
    )


def _count_trips(loop: Op, emit: Emitter, *, is_long: bool) -> None:
    """Make the loop run from 0 to its number of iterations. A long one may need the sign bit."""
    lower, _, step = bounds_of(loop)
    recount(loop, emit, lower, step, trip_count(loop, emit))
    # No loop lives to run 2⁶³ times.
    loop.attributes["unsigned"] = is_long and lower.number.bits < 64
