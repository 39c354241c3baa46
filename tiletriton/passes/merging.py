"""Moves behind a branch the computation in which both of its sides end."""

from __future__ import annotations

from collections.abc import Hashable

from tiletriton.ir.control import body_of
from tiletriton.ir.core import Op, Value
from tiletriton.ir.traits import Trait
from tiletriton.passes.emit import Emitter, copy_op

Pair = tuple[Value, Value]


def merge_ends(branch: Op, emit: Emitter) -> list[Value]:
    """Emit that computation, and return what stands for the branch's results, which nothing may
    have used yet. The sides keep their copies, for dead code elimination to remove."""
    taken, other = branch.regions
    inside = {*taken.ops, *other.ops}
    results = list(zip(taken.terminator.inputs, other.terminator.inputs, strict=True))
    pairs: dict[Value, dict[Pair, None]] = {}
    for pair in results:
        pairs.setdefault(pair[0], {})[pair] = None
    common: list[tuple[Op, Op]] = []
    for op in reversed(taken.ops[:-1]):
        for _, twin in list(pairs.get(op.result, ())) if len(op.results) == 1 else ():
            if twin.op in inside and (form := _form(op)) and form == _form(twin.op):
                common.append((op, twin.op))
                for pair in zip(op.inputs, twin.op.inputs, strict=True):
                    pairs.setdefault(pair[0], {})[pair] = None
    merged: dict[Pair, Value] = {}

    def value_of(pair: Pair) -> Value:
        if pair not in merged and pair[0] is not pair[1]:
            for region, value in zip(branch.regions, pair, strict=True):
                region.terminator.operands["values"].append(value)
            branch.results.append(merged.setdefault(pair, Value(pair[0].type, branch)))
        return merged.get(pair, pair[0])

    for op, like in reversed(common):
        emit.ops.append(copy := copy_op(op, {}))
        for group, values in op.operands.items():
            copy.operands[group] = list(
                map(value_of, zip(values, like.operands[group], strict=True))
            )
        merged[op.result, like.result] = copy.result
    return list(map(value_of, results))


def _form(op: Op) -> Hashable:
    """Equal for ops that compute one function of tiles. None for a dot, which needs its loads."""
    if not op.is_pure or op.has(Trait.DOT) or any(x.is_address for x in op.inputs + op.results):
        return None
    form: list[Hashable] = [op.name, repr(op.attributes), *(x.type for x in op.inputs + op.results)]
    if op.regions:
        body = body_of(op)
        numbers = {
            x: n for n, x in enumerate(body.arguments + [y for x in body.ops for y in x.results])
        }
        if any(x.regions or not numbers.keys() >= set(x.inputs) for x in body.ops):
            return None
        form += [(x.name, repr(x.attributes), *map(numbers.get, x.inputs)) for x in body.ops]
    return tuple(form)
