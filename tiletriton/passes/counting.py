"""Gives a counted loop a new counter that starts at zero."""

from __future__ import annotations

from tiletriton.ir.control import body_of, bounds_of
from tiletriton.ir.core import Op, Value
from tiletriton.passes.emit import Emitter


def trip_count(loop: Op, emit: Emitter) -> Value:
    """It is unsigned."""
    lower, upper, step = bounds_of(loop)
    zero, one = emit.constant(0, lower.type), emit.constant(1, lower.type)
    runs = emit.less(lower, upper, unsigned=loop.attributes["unsigned"])
    last = emit.unsigned("subi", emit.unsigned("subi", upper, lower), one)
    # An empty range may come with any step.
    steps = emit.unsigned("divi", last, emit.unsigned("maxi", step, one))
    return emit.select(runs, emit.unsigned("addi", steps, one), zero)


def recount(loop: Op, emit: Emitter, first: Value, step: Value, trips: Value) -> None:
    """Its body then sees `trips` values from `first` on, `step` apart."""
    kind, body = first.type, body_of(loop)
    zero, one = emit.constant(0, kind), emit.constant(1, kind)
    loop.operands |= {"lower": [zero], "upper": [trips], "step": [one]}
    start, counter = Emitter([], loop.location), body.arguments[0]
    body.arguments[0] = Value(kind)
    start.unsigned("addi", first, start.unsigned("muli", body.arguments[0], step))
    start.ops[-1].adopt([counter])
    body.ops[:0] = start.ops
