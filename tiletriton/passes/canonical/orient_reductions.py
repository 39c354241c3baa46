"""Transposes a matrix that is made of rows and columns, where only its rows are reduced.

No access decides the layout of such a matrix, as of `x[:, None] - y[None, :]`, and Triton then
lays a warp along each row. Transposed, a thread reduces its own elements, with no shuffles.
"""

from __future__ import annotations

from tiletriton.ir.core import Block, Op, Value
from tiletriton.ir.traits import Trait
from tiletriton.ir.types import Tile
from tiletriton.passes.canonical.dce import clean_up
from tiletriton.passes.emit import rebuilding
from tiletriton.passes.unit import Unit


def run(unit: Unit) -> bool:
    body = unit.function.body
    found = [op for op in body.find(Trait.COMBINER) if _reduces_rows(op, unit.target.warp_size)]
    if not found or body.find(Trait.DOT):
        return False
    made = _made_of_vectors(body)
    reductions = {op for op in found if made.issuperset(op.inputs)}
    shared = _needed_as_written(body, made, reductions)
    if not (reductions := {op for op in reductions if shared.isdisjoint(op.inputs)}):
        return False
    twins = {each: Value(Tile(each.tile.element, each.tile.shape[::-1])) for each in made}
    for op, emit in rebuilding(body):
        emit.ops.append(op)
        if op in reductions:
            op.operands["values"] = [twins[each] for each in op.inputs]
            op.attributes["dim"] = 0
        elif made.intersection(op.results):
            twin = twins[op.result]
            operands = {group: [twins.get(x, x) for x in xs] for group, xs in op.operands.items()}
            if op.name == "broadcast":
                vector = op.operand("source")
                operands = {"source": [emit.reshape(vector, vector.tile.shape[::-1])]}
            copy = Op(op.name, operands, [twin.type], op.attributes, location=op.location)
            emit.ops.append(copy.adopt([twin]))
    return clean_up(unit)


def _reduces_rows(op: Op, lanes: int) -> bool:
    shape = op.inputs[0].tile.shape
    is_tall = len(shape) == 2 and shape[0] >= lanes and shape[1] > 1
    return op.name == "reduce" and op.attributes["dim"] == 1 and is_tall


def _made_of_vectors(body: Block) -> set[Value]:
    made: set[Value] = set()
    for op in body.walk():
        kind = op.result.type if op.is_pure and len(op.results) == 1 else None
        if not isinstance(kind, Tile) or len(kind.shape) != 2 or 1 in kind.shape:
            continue
        if (
            (op.name == "broadcast" and 1 in op.operand("source").tile.shape)
            or (op.name == "constant" and len(op.attributes["value"]) == 1)
            or (op.has(Trait.ELEMENTWISE) and made.issuperset(op.inputs))
        ):
            made.add(op.result)
    return made


def _needed_as_written(body: Block, made: set[Value], reductions: set[Op]) -> set[Value]:
    """Those that would be computed twice, and what is made of them."""
    ops, needed = list(body.walk()), set[Value]()
    for op in reversed(ops):
        is_kept = made.isdisjoint(op.results) or not needed.isdisjoint(op.results)
        if is_kept and op not in reductions:
            needed.update(x for x in op.inputs if x in made and x.op and not x.op.has(Trait.CHEAP))
    for op in ops:
        if made.intersection(op.results) and not needed.isdisjoint(op.inputs):
            needed.add(op.result)
    return needed
