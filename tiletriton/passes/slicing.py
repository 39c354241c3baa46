"""Writes the ops that compute one slice of a tile, for the passes that divide work."""

from __future__ import annotations

from dataclasses import replace

from tiletriton.analysis.axes import Demand, Slice, operand_axes
from tiletriton.analysis.bounds import stated_inside
from tiletriton.analysis.views import unwrap
from tiletriton.ir.control import carried, carry
from tiletriton.ir.core import Block, Op, Value, expect
from tiletriton.ir.traits import Trait
from tiletriton.ir.types import INDEX, Tile, Type, with_axis
from tiletriton.passes.emit import Emitter, copy_op, rebuilding


def divided(value: Value, axis: int, count: int) -> Tile:
    shape = value.tile.shape
    return Tile(value.tile.element, with_axis(shape, axis, shape[axis] // count))


def finer_view(
    emit: Emitter, access: Op, axis: int, number: Value | int, count: int
) -> dict[str, list[Value]]:
    """The view and the index of slice `number` of an access's tile."""
    whole, indices = unwrap(access.address), list(access.operands["index"])
    maker, shape = expect(Op, whole.op), divided(access.payload, axis, count).shape
    kind = replace(whole.view, tile=shape, steps=with_axis(whole.view.steps, axis, shape[axis]))
    view = emit.op(maker.name, [kind], None, tensor=maker.operand("tensor")).result
    index = indices[axis]
    if not stated_inside(access)[axis]:
        # An index far outside the array must not wrap round into it.
        last = emit.constant((1 << index.number.bits) // count - 1, index.type)
        index = emit.unsigned("mini", index, last)
    first = emit.unsigned("muli", index, emit.constant(count, index.type))
    indices[axis] = emit.unsigned("addi", first, as_index(emit, number, index.tile))
    return {"view": [view], "index": indices}


def as_index(emit: Emitter, number: Value | int, kind: Tile) -> Value:
    if isinstance(number, int):
        return emit.constant(number, kind)
    if kind != INDEX:
        is_wider = kind.element.size > INDEX.element.size
        name, attributes = ("exti", {"signedness": "unsigned"}) if is_wider else ("trunci", None)
        number = emit.op(name, [kind], attributes, source=number).result
    return number


class Slicer:
    """Makes slice `number` of `count`. A slice may be used before the op that gives it is there."""

    def __init__(self, number: Value, count: int) -> None:
        self._number, self._count = number, count
        self._values: dict[Slice, Value] = {}

    def __getitem__(self, wanted: Slice) -> Value:
        if wanted not in self._values:
            self._values[wanted] = Value(divided(*wanted, self._count))
        return self._values[wanted]

    def copy(self, emit: Emitter, op: Op, axis: int) -> Op:
        """Emit the op for a slice of its results, or of what it stores."""
        axes = expect(dict, operand_axes(op, axis, self._count))
        results = [Value(x.type) if x.is_token else self[Slice(x, axis)] for x in op.results]
        if op.name == "iota":
            self._iota(emit, results[0].tile)
        elif op.name == "assume":
            # What it states of groups of elements need not hold of a slice.
            emit.op("reshape", [results[0].type], None, source=self[Slice(op.inputs[0], axis)])
        else:
            copy = copy_op(op, {})
            for group, along in axes.items():
                copy.operands[group] = [self[Slice(x, along)] for x in op.operands[group]]
            if "view" in op.operands:
                copy.operands |= finer_view(emit, op, axis, self._number, self._count)
            emit.ops.append(copy)
        return emit.ops[-1].adopt(results)

    def extract(self, emit: Emitter, wanted: Slice) -> None:
        origin = [emit.constant(0, INDEX)] * len(wanted.value.tile.shape)
        origin[wanted.axis] = self._number
        operands = {"source": [wanted.value], "index": origin}
        emit.ops.append(Op("extract", operands, location=emit.location).adopt([self[wanted]]))

    def _iota(self, emit: Emitter, kind: Type) -> None:
        tile = expect(Tile, kind)
        scalar = Tile(tile.element)
        start = emit.unsigned(
            "muli", as_index(emit, self._number, scalar), emit.constant(tile.count, scalar)
        )
        emit.unsigned("addi", emit.splat(start, tile.shape), emit.op("iota", [tile], None).result)


def divide(body: Block, axes: dict[Op, int], demand: Demand, slicer: Slicer) -> None:
    """Have stores write only their slices along `axes`, and compute the slices that those need."""
    wanted: dict[Value, list[int]] = {}
    for value, axis in demand.slices:
        wanted.setdefault(value, []).append(axis)
    tokens: dict[Value, Value] = {}
    for op, emit in rebuilding(body):
        if op in axes:
            tokens[op.result] = slicer.copy(emit, op, axes[op]).result
            continue
        emit.ops.append(op)
        slices = [Slice(x, axis) for x in op.results for axis in wanted.get(x, ())]
        if op.has(Trait.LOOP):
            for slot in carried(op):
                for axis in wanted.get(slot.argument, ()):
                    initial, argument, following, result = (slicer[Slice(x, axis)] for x in slot)
                    carry(op, initial, argument, following)
                    op.adopt([*op.results[:-1], result])
        elif op.has(Trait.BRANCH):
            for each in slices:
                _yield_too(op, each, slicer)
        else:
            for each in filter(demand.extracted.__contains__, slices):
                slicer.extract(emit, each)
            for axis in sorted({x.axis for x in slices if x not in demand.extracted}):
                slicer.copy(emit, op, axis)
    body.substitute(tokens)


def _yield_too(branch: Op, wanted: Slice, slicer: Slicer) -> None:
    position = branch.results.index(wanted.value)
    for region in branch.regions:
        values = region.terminator.operands["values"]
        values.append(slicer[Slice(values[position], wanted.axis)])
    branch.adopt([*branch.results, slicer[wanted]])
