"""Has dots accumulate in another form, and converts as seldom as it can.

The form is kept from one dot to the next, and round a loop that only passes the sum on.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from tiletriton.analysis.graph import FlowGraph, Users
from tiletriton.ir.control import body_of, carried
from tiletriton.ir.core import Block, Op, Value
from tiletriton.ir.traits import Trait
from tiletriton.passes.canonical.dce import clean_up
from tiletriton.passes.emit import Emitter, rebuilding
from tiletriton.passes.unit import Unit


class Form(NamedTuple):
    #: Gives a dot its new factors.
    factors: Callable[[Emitter, Op], None]
    #: The start of the sum, from the original accumulator.
    enter: Callable[[Emitter, Value], Value]
    #: Emits the original result last, from the sum and the original accumulator.
    leave: Callable[[Emitter, Value, Value], object]


class _Sum(NamedTuple):
    """The first and the last of a chain of dots, or twice the loop that carries their sum."""

    first: Op
    last: Op
    #: Its place among that loop's carried values.
    slot: int
    #: The values that hold it on the way.
    partial: list[Value]


def accumulate_as(unit: Unit, dots: Collection[Op], form: Form) -> bool:
    if not dots:
        return False
    body = unit.function.body
    before: dict[Op, list[Op]] = defaultdict(list)
    after: dict[Op, list[Op]] = defaultdict(list)
    for each in list(_sums(body, dots, unit.analyses[FlowGraph].users)):
        entry = Emitter([], each.first.location)
        inputs = each.first.operands["acc" if each.first in dots else "values"]
        original = inputs[each.slot]
        start = inputs[each.slot] = form.enter(entry, original)
        for value in each.partial:
            value.type = start.type
        exit = Emitter([], each.last.location)
        result, total = each.last.results[each.slot], Value(start.type, each.last)
        each.last.results[each.slot] = total
        form.leave(exit, total, original)
        exit.ops[-1].adopt([result])
        before[each.first] += entry.ops
        after[each.last] += exit.ops
    for op, emit in rebuilding(body):
        if op in dots:
            form.factors(emit, op)
        emit.ops += [*before[op], op, *after[op]]
    return clean_up(unit)


def _sums(body: Block, dots: Collection[Op], readers: Users) -> Iterator[_Sum]:
    loops = {body_of(loop): loop for loop in body.find(Trait.COUNTED)}
    for block in body.blocks():
        chains: dict[Value, list[Op]] = {}
        for op in filter(dots.__contains__, block.ops):
            is_private = readers[op.operand("acc")] == [op]
            chains[op.result] = [*(chains.pop(op.operand("acc"), ()) if is_private else ()), op]
        for chain in chains.values():
            yield _sum_of(chain, loops.get(block), readers)


def _sum_of(chain: list[Op], loop: Op | None, readers: Users) -> _Sum:
    ends = chain[0].operand("acc"), chain[-1].result
    between = [op.result for op in chain[:-1]]
    if loop and all(len(readers[value]) == 1 for value in ends):
        pairs = [(each.argument, each.following) for each in carried(loop)]
        if ends in pairs:
            return _Sum(loop, loop, pairs.index(ends), [*between, *ends])
    return _Sum(chain[0], chain[-1], 0, between)
