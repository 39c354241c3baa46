"""Gives `while i < n: …; i += step` a counted loop, which alone can be pipelined.

The step may be negative and the sum may wrap round, which no counted loop expresses. So the `while`
stays, and each of its iterations does as many of the old ones as are sure to run: normally all.
"""

from __future__ import annotations

from typing import NamedTuple

from tiletriton.analysis.conditions import Conditions, Order
from tiletriton.analysis.graph import FlowGraph
from tiletriton.analysis.manager import Analyses
from tiletriton.analysis.ranges import Ranges
from tiletriton.ir.control import body_of
from tiletriton.ir.core import Block, Op, Value
from tiletriton.ir.traits import EFFECTS, Trait
from tiletriton.passes.canonical.dce import clean_up
from tiletriton.passes.emit import Emitter, copy_op
from tiletriton.passes.unit import Unit

#: Keeps the new counter far from the ends of its type.
_MOST_TRIPS = 1 << 28

#: A value from outside the loop, or a constant.
_Invariant = Value | int


class _Count(NamedTuple):
    #: Of the carried value that counts.
    position: int
    step: _Invariant
    #: The loop goes on while the count plus the gap is at most each of these.
    limits: list[tuple[_Invariant, int]]


def run(unit: Unit) -> bool:
    loops = [op for op in unit.function.body.walk() if op.name == "while"]
    found = [(op, count) for op in loops if (count := _count(unit.analyses, op))]
    for loop, count in found:
        _nest(loop, count)
    return bool(found) and clean_up(unit)


def _guarded_body(analyses: Analyses, loop: Op) -> Op | None:
    """The branch that is all of an iteration but its test, and that never ends the loop."""
    *rest, end = body_of(loop).ops
    if not rest or not rest[-1].has(Trait.BRANCH) or rest[-1].results != end.inputs:
        return None
    taken, other = rest[-1].regions
    goes_on = [analyses[Ranges].constant(each.terminator.inputs[0]) for each in (taken, other)]
    is_idle = all(EFFECTS.isdisjoint(op.spec.traits) for op in Block([], rest[:-1]).walk())
    has_load = any(op.is_weak_load for op in taken.walk())
    return rest[-1] if goes_on == [-1, 0] and is_idle and has_load else None


def _count(analyses: Analyses, loop: Op) -> _Count | None:
    if (branch := _guarded_body(analyses, loop)) is None:
        return None
    arguments, orders = body_of(loop).arguments, _orders(analyses, branch.operand("condition"))
    if not orders or len({each.low for each in orders}) > 1 or orders[0].low not in arguments:
        return None

    def invariant(value: Value) -> _Invariant | None:
        is_outside = analyses[FlowGraph].is_outside(value, loop)
        return value if is_outside else analyses[Ranges].constant(value)

    count = orders[0].low
    position = arguments.index(count)
    update = branch.regions[0].terminator.inputs[1 + position].op
    if count.number.bits < 32 or not update or update.name != "addi" or count not in update.inputs:
        return None
    step = invariant(update.inputs[update.inputs[0] is count])
    limits = [(x, each.gap) for each in orders if (x := invariant(each.high)) is not None]
    return None if step is None or len(limits) < len(orders) else _Count(position, step, limits)


def _orders(analyses: Analyses, condition: Value) -> list[Order]:
    """The comparisons that all hold just when the condition does. Empty if it has other parts."""
    conditions, orders, pending = analyses[Conditions], [], [condition]
    while pending:
        part = pending.pop()
        choice = conditions.choice(part)
        if order := conditions.order(part):
            orders.append(order)
        elif part.op is not None and part.op.name == "andi":
            pending += part.op.inputs
        elif choice and (
            choice.if_false is choice.condition or analyses[Ranges].constant(choice.if_false) == 0
        ):
            pending += choice.condition, choice.if_true
        else:
            return []
    return orders


def _nest(loop: Op, count: _Count) -> None:
    body = body_of(loop)
    *test, branch, _ = body.ops
    taken, first = branch.regions[0], body.arguments[count.position]
    outer, inner, kind = Emitter([], loop.location), Emitter([], loop.location), first.type

    def value(given: _Invariant) -> Value:
        return outer.constant(given, kind) if isinstance(given, int) else given

    step, zero, one, most = value(count.step), value(0), value(1), value(_MOST_TRIPS)
    for limit, gap in count.limits:
        room = outer.unsigned("subi", outer.unsigned("subi", value(limit), value(gap)), first)
        steps = outer.unsigned("divi", room, outer.signed("maxi", step, one))
        most = outer.unsigned("mini", most, steps)
    rises = outer.less(zero, step, unsigned=False)
    trips = outer.unsigned("addi", outer.select(rises, most, zero), one)

    trip, arguments = Value(kind), [Value(each.type) for each in body.arguments]
    renamed = dict(zip(body.arguments, arguments, strict=True))
    renamed[first] = inner.unsigned("addi", first, inner.unsigned("muli", trip, step))
    inner.ops += [copy_op(op, renamed) for op in test]
    taken.substitute(renamed)
    inner.ops += taken.ops[:-1]
    goes_on, *following = taken.terminator.inputs
    inner.end("continue", following)

    operands = {"lower": [zero], "upper": [trips], "step": [one], "values": body.arguments}
    types, region = [each.type for each in arguments], Block([trip, *arguments], inner.ops)
    outer.ops.append(counted := Op("for", operands, types, None, [region], loop.location))
    outer.end("yield", [outer.constant(-1, goes_on.type), *counted.results])
    taken.ops = outer.ops
