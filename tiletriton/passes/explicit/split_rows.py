"""Cuts a function down to what one part of its dots' rows needs."""

from __future__ import annotations

from dataclasses import replace

from tiletriton.analysis.bounds import stated_inside
from tiletriton.analysis.rows import Axis, Need, Rows, operand_axis
from tiletriton.analysis.views import unwrap
from tiletriton.ir.control import carried
from tiletriton.ir.core import Block, Function, Op, Value, expect
from tiletriton.ir.traits import Trait
from tiletriton.ir.types import Tile, Type, with_axis
from tiletriton.passes.emit import Emitter, copy_op


class Part:
    """Part `number` of `count`, of a function with no tokens. The shared loads stay whole, and
    the part takes its slice of their tiles."""

    def __init__(self, function: Function, rows: Rows, number: int, count: int) -> None:
        self._number, self._count, self._shared = number, count, rows.shared
        self._axes, self._stores = expect(dict, rows.axes), rows.stores
        self._values: dict[Need, Value] = {(x, None): x for x in function.body.arguments}
        #: What each access has become.
        self.accesses: dict[Op, Op] = {}
        self.function: Function = replace(function, body=Block(function.body.arguments, []))
        self._fill(self.function.body, function.body, [])

    def _type(self, value: Value, axis: Axis) -> Type:
        if axis is None or value.is_token:
            return value.type
        shape = value.tile.shape
        return Tile(value.tile.element, with_axis(shape, axis, shape[axis] // self._count))

    def _define(self, value: Value, axis: Axis) -> Value:
        self._values[value, axis] = Value(self._type(value, axis), name=value.name)
        return self._values[value, axis]

    def _fill(self, block: Block, source: Block, passed: list[Axis | bool]) -> None:
        """`passed` has the axis of each value that the block passes on, or False if none needs
        it."""
        for op in source.ops[:-1]:
            emit = Emitter(block.ops, op.location)
            if op.regions and not op.has(Trait.COMBINER):
                self._control(op, emit)
            elif op in self._shared:
                self._slices(op, emit)
            elif op.is_store:
                if self._stores[op] is not None or not self._number:
                    self._copy(op, self._stores[op], emit)
            else:
                needed = [axis for x in op.results for axis in self._axes.get(x, ())]
                for axis in dict.fromkeys(needed) if op.results else [None]:
                    self._copy(op, axis, emit)
        end = source.terminator
        operands = self._whole(end) | {"values": self._passed(end.operands["values"], passed)}
        block.ops.append(Op(end.name, operands, location=end.location))

    def _whole(self, op: Op) -> dict[str, list[Value]]:
        groups = (group for group in op.operands if group != "values")
        return {group: [self._values[x, None] for x in op.operands[group]] for group in groups}

    def _passed(self, values: list[Value], axes: list[Axis | bool]) -> list[Value]:
        pairs = zip(values, axes, strict=True)
        return [self._values[x, axis] for x, axis in pairs if axis is not False]

    def _control(self, op: Op, emit: Emitter) -> None:
        slots = carried(op) if op.has(Trait.LOOP) else []
        merged = [[x.argument, x.result] for x in slots] or [[x] for x in op.results]
        axes: list[Axis | bool] = [
            next((axis for x in values for axis in self._axes.get(x, ())), False)
            for values in merged
        ]
        operands = self._whole(op)
        if op.has(Trait.LOOP):
            operands["values"] = self._passed(op.operands["values"], axes)
        regions = []
        for region in op.regions:
            pairs = zip(region.arguments, [None] * op.has(Trait.COUNTED) + axes, strict=False)
            regions.append(
                Block([self._define(*pair) for pair in pairs if pair[1] is not False], [])
            )
            self._fill(regions[-1], region, axes)
        pairs = zip(op.results, axes, strict=True)
        copy = Op(op.name, operands, [], op.attributes, regions, op.location)
        emit.ops.append(copy.adopt([self._define(*pair) for pair in pairs if pair[1] is not False]))

    def _slices(self, load: Op, emit: Emitter) -> None:
        self._copy(load, None, emit)
        for axis in self._axes[load.result]:
            if axis is not None:
                start = load.result.tile.shape[axis] // self._count * self._number
                whole = self._values[load.result, None]
                emit.op("shared_slice", [], {"axis": axis, "start": start}, source=whole)
                emit.ops[-1].adopt([self._define(load.result, axis)])

    def _copy(self, op: Op, axis: Axis, emit: Emitter) -> None:
        operands = {
            group: [self._values[x, operand_axis(op, group, axis)] for x in values]
            for group, values in op.operands.items()
        }
        if axis is not None and "view" in operands:
            self._narrow_view(op, operands, axis, emit)
        if op.name == "assume" and axis is not None and not _holds_of_each(op):
            self._values[op.result, axis] = operands["source"][0]
            return
        outer = {x: y for (x, cut), y in self._values.items() if cut is None} if op.regions else {}
        regions = copy_op(op, outer).regions
        copy = Op(op.name, operands, [], op.attributes, regions, op.location)
        emit.ops.append(copy.adopt([self._define(x, axis) for x in op.results]))
        if op.is_access:
            self.accesses[op] = copy
        if op.name == "iota" and axis is not None:
            start = emit.constant(copy.result.tile.count * self._number, copy.result.type)
            self._values[op.result, axis] = emit.unsigned("addi", copy.result, start)

    def _narrow_view(
        self, op: Op, operands: dict[str, list[Value]], axis: int, emit: Emitter
    ) -> None:
        """Each tile of the view becomes `count` tiles."""
        view, index = op.address.view, operands["index"][axis]
        tile = with_axis(view.tile, axis, view.tile[axis] // self._count)
        tensor = expect(Op, unwrap(operands["view"][0]).op).operand("tensor")
        narrow = replace(view, tile=tile, steps=tile)
        operands["view"] = emit.op("make_partition_view", [narrow], None, tensor=tensor).results
        if not stated_inside(op)[axis]:
            # An index far outside the array must not wrap round into it.
            farthest = (1 << index.number.bits - 1) // self._count - 1
            index = emit.unsigned("mini", index, emit.constant(farthest, index.type))
        index = emit.unsigned("muli", index, emit.constant(self._count, index.type))
        number = emit.constant(self._number, index.type)
        operands["index"][axis] = emit.unsigned("addi", index, number)


def _holds_of_each(assumption: Op) -> bool:
    """What is assumed of groups of elements need not hold of a slice."""
    predicate = assumption.attributes["predicate"]
    return not (getattr(predicate, "every", None) or getattr(predicate, "groups", None))
