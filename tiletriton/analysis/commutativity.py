"""Whether the body of a reduction gives one result whichever way round its arguments come."""

from __future__ import annotations

from collections.abc import Hashable

from tiletriton.ir.core import Block, Value
from tiletriton.ir.traits import Trait


def is_commutative(body: Block) -> bool:
    """False where that can't be shown. The arguments come in pairs, one for each operand."""
    return is_symmetric(body) or _breaks_ties(body)


def is_symmetric(body: Block) -> bool:
    """Number the values twice, the second time with each pair swapped."""
    numbers: dict[Hashable, int] = {}

    def results(swap: int) -> list[int]:
        known = {value: -1 - (n ^ swap) for n, value in enumerate(body.arguments)}

        def number(value: Value) -> int:
            return known[value] if value in known else numbers.setdefault(value, len(numbers))

        for op in body.ops[:-1]:
            inputs = [number(value) for value in op.inputs]
            inputs = sorted(inputs) if op.has(Trait.COMMUTATIVE) else inputs
            for position, result in enumerate(op.results):
                key = op.name, repr(op.attributes), result.type, position, *inputs
                known[result] = numbers.setdefault(key, len(numbers))
        return [number(value) for value in body.terminator.inputs]

    return not any(op.regions for op in body.ops) and results(0) == results(1)


def _breaks_ties(body: Block) -> bool:
    """The front ends' argmax and argmin: both results follow one comparison of the values, which
    falls back on the indices."""
    if len(body.arguments) != 4:
        return False
    pairs = [set(body.arguments[:2]), set(body.arguments[2:])]
    choices = [value.op for value in body.terminator.inputs]
    selects = [op for op in choices if op and op.name == "select"]
    if [set(op.inputs[1:]) for op in selects] != pairs:
        return False
    tests = [op for op in body.ops if op.name in ("cmpf", "cmpi")]
    orders = [set(op.inputs) for op in tests if op.attributes["predicate"] in ("lt", "gt")]
    return selects[0].inputs[0] is selects[1].inputs[0] and all(pair in orders for pair in pairs)
