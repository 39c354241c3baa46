"""Unrolls short counted loops that stream a little data.

All their loads are then in flight together, and CSE can share the loads of loops that pass over the
same data several times.
"""

from __future__ import annotations

from tiletriton.analysis.manager import Analyses
from tiletriton.analysis.ranges import Ranges
from tiletriton.ir.control import body_of, bounds_of, counter_of
from tiletriton.ir.core import Op, Value
from tiletriton.ir.traits import Trait
from tiletriton.passes.emit import Emitter, copy_op, rebuilding
from tiletriton.passes.unit import Unit

MAX_TRIPS = 8
#: What the unrolled loads may hold in registers, and how many ops the copies may have.
MAX_BYTES = 32 << 10
MAX_OPS = 512


def run(unit: Unit) -> bool:
    has_changed = False
    while unit.options.unroll is not False and _unroll_innermost(unit.analyses):
        unit.analyses.clear()
        has_changed = True
    return has_changed


def _unroll_innermost(analyses: Analyses) -> bool:
    body = analyses.function.body
    chosen = {
        op: trips for op in body.find(Trait.COUNTED) if (trips := trips_to_unroll(analyses, op))
    }
    results: dict[Value, Value] = {}
    for op, emit in rebuilding(body) if chosen else ():
        if op in chosen:
            results.update(zip(op.results, _unroll(op, chosen[op], emit), strict=True))
        else:
            emit.ops.append(op)
    body.substitute(results)
    return bool(chosen)


def trips_to_unroll(analyses: Analyses, loop: Op) -> range | None:
    """The counter's values, if the loop is worth unrolling."""
    body = list(body_of(loop).walk())
    if any(op.has(Trait.LOOP) or op.has(Trait.DOT) for op in body):
        return None
    lower, upper, step = map(analyses[Ranges].constant, bounds_of(loop))
    if lower is None or upper is None or step is None or min(lower, upper, step - 1) < 0:
        return None
    trips = range(lower, upper, step)
    loaded = len(trips) * sum(op.result.tile.size for op in body if op.is_load)
    is_short = len(trips) <= MAX_TRIPS and len(trips) * len(body) <= MAX_OPS
    return trips if is_short and 0 < loaded <= MAX_BYTES else None


def _unroll(loop: Op, trips: range, emit: Emitter) -> list[Value]:
    body, values = body_of(loop), loop.operands["values"]
    for trip in trips:
        counter = emit.constant(trip, counter_of(loop).type)
        renamed = dict(zip(body.arguments, [counter, *values], strict=True))
        *copies, end = (copy_op(op, renamed) for op in body.ops)
        emit.ops += copies
        values = end.operands["values"]
    return values
