"""Deals the iterations of a loop to several blocks, where none depends on another.

A hand-made persistent kernel has one block on a multiprocessor, which waits at every reduction
with nothing else to run. Several blocks fill each other's waits.
"""

from __future__ import annotations

from dataclasses import replace

from tiletriton.analysis.effects import is_plain
from tiletriton.analysis.manager import Analyses
from tiletriton.analysis.memory_order import MemoryOrder
from tiletriton.analysis.ranges import Ranges
from tiletriton.ir.control import body_of, bounds_of, counter_of
from tiletriton.ir.core import Bounded, Op, Value
from tiletriton.ir.traits import Trait
from tiletriton.ir.types import INDEX
from tiletriton.passes.canonical.dce import clean_up
from tiletriton.passes.counting import recount, trip_count
from tiletriton.passes.emit import Emitter
from tiletriton.passes.slicing import as_index
from tiletriton.passes.unit import Unit
from tiletriton.schedule.cuts import hands_to_deal


def run(unit: Unit) -> bool:
    loop = _independent_loop(unit.analyses)
    if loop is None or (parts := hands_to_deal(unit.analyses, unit.target, unit.options, loop)) < 2:
        return False
    body, counter, emit = unit.function.body, counter_of(loop), Emitter([], loop.location)
    (lower, _, step), known = bounds_of(loop), unit.analyses[Ranges][counter]
    part = as_index(emit, emit.op("get_part", [INDEX], {"count": parts}).result, counter.tile)
    do, count = emit.unsigned, emit.constant(parts, counter.type)
    whole = trip_count(loop, emit)
    has_one_more = emit.less(part, do("remi", whole, count), unsigned=True)
    least = do("divi", whole, count)
    trips = emit.select(has_one_more, do("addi", least, emit.constant(1, counter.type)), least)

    # The new counter's arithmetic would hide the range of the old one.
    inside, body_of(loop).arguments[0] = Emitter([], loop.location), Value(counter.type)
    bounds = {"predicate": Bounded(known.least, known.greatest)}
    inside.op("assume", [counter.type], bounds, source=counter_of(loop)).adopt([counter])
    body_of(loop).ops[:0] = inside.ops
    recount(loop, emit, do("addi", lower, do("muli", part, step)), do("muli", step, count), trips)
    # Half of all the type's values need its sign bit.
    loop.attributes["unsigned"] = parts == 2 and counter.number.bits < 64
    place = body.ops.index(loop)
    body.ops[place:place] = emit.ops
    unit.schedule = replace(unit.schedule, parts=parts)
    return clean_up(unit)


def _independent_loop(analyses: Analyses) -> Op | None:
    """One that makes all of the kernel's stores, carries no data, and has no access that waits."""
    body = analyses.function.body
    loops = [op for op in body.ops if op.has(Trait.COUNTED) and body_of(op).find(Trait.WRITES)]
    if len(loops) != 1 or body.find(Trait.DOT) or not is_plain(analyses.function):
        return None
    loop, order = loops[0], analyses[MemoryOrder]
    is_whole = len(body_of(loop).find(Trait.WRITES)) == len(body.find(Trait.WRITES))
    is_free = all(x.is_token for x in loop.results) and not any(map(order.awaited_by, body.walk()))
    return loop if is_whole and is_free and counter_of(loop).number.bits >= 32 else None
