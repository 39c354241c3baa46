"""Writes new Tile IR ops, for the rewrites."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from tiletriton.base.elements import Number
from tiletriton.base.errors import Location
from tiletriton.ir.core import Block, Op, Value, expect
from tiletriton.ir.optable import OPS
from tiletriton.ir.types import BOOL, TOKEN, Tile, Type

_UNSIGNED = {"signedness": "unsigned"}


class Emitter:
    """Appends ops to a list, all at one source location."""

    def __init__(self, ops: list[Op], location: Location | None) -> None:
        self.ops = ops
        self.location = location

    def op(
        self, name: str, types: Sequence[Type], attributes: dict[str, Any] | None, **operands: Value
    ) -> Op:
        groups = {group: [value] for group, value in operands.items()}
        self.ops.append(Op(name, groups, types, attributes, location=self.location))
        return self.ops[-1]

    def constant(self, number: int, tile: Type) -> Value:
        bits = expect(Number, expect(Tile, tile).element).bits
        return self.op("constant", [tile], {"value": (number % (1 << bits),)}).result

    def undefined(self, types: Sequence[Type]) -> list[Value]:
        return [self.op("undef", [each], None).result for each in types]

    def unsigned(self, name: str, lhs: Value, rhs: Value) -> Value:
        """Integer arithmetic, on values that are not negative where the sign would matter."""
        has_sign = "signedness" in OPS[name].attributes
        return self.op(name, [lhs.type], _UNSIGNED if has_sign else None, lhs=lhs, rhs=rhs).result

    def signed(self, name: str, lhs: Value, rhs: Value) -> Value:
        return self.op(name, [lhs.type], {"signedness": "signed"}, lhs=lhs, rhs=rhs).result

    def less(self, lhs: Value, rhs: Value, *, unsigned: bool) -> Value:
        test = {"predicate": "lt", "signedness": "unsigned" if unsigned else "signed"}
        return self.op("cmpi", [BOOL], test, lhs=lhs, rhs=rhs).result

    def select(self, condition: Value, lhs: Value, rhs: Value) -> Value:
        return self.op("select", [lhs.type], None, condition=condition, lhs=lhs, rhs=rhs).result

    def join(self, tokens: Sequence[Value]) -> Value:
        """A token that comes after all of these."""
        if len(distinct := list(dict.fromkeys(tokens))) == 1:
            return distinct[0]
        name, operands = ("join_tokens", {"token": distinct}) if distinct else ("make_token", {})
        self.ops.append(Op(name, operands, [TOKEN], location=self.location))
        return self.ops[-1].result

    def reshape(self, value: Value, shape: tuple[int, ...]) -> Value:
        if value.tile.shape == shape:
            return value
        return self.op("reshape", [Tile(value.tile.element, shape)], None, source=value).result

    def splat(self, scalar: Value, shape: tuple[int, ...]) -> Value:
        kind, unit = Tile(scalar.tile.element, shape), self.reshape(scalar, (1,) * len(shape))
        return unit if unit.type == kind else self.op("broadcast", [kind], None, source=unit).result

    def transpose(self, matrix: Value) -> Value:
        tile = Tile(matrix.tile.element, matrix.tile.shape[::-1])
        return self.op("permute", [tile], {"permutation": (1, 0)}, source=matrix).result

    def end(self, name: str, values: Sequence[Value]) -> Op:
        self.ops.append(Op(name, {"values": values}, location=self.location))
        return self.ops[-1]


def rebuilding(body: Block) -> Iterator[tuple[Op, Emitter]]:
    """Each op, inner blocks first, with an emitter for what takes its place. To stay, it must be
    emitted again."""
    for block in body.blocks():
        ops: list[Op] = []
        for op in block.ops:
            yield op, Emitter(ops, op.location)
        block.ops = ops


def copy_op(op: Op, renamed: dict[Value, Value]) -> Op:
    """A copy that reads `renamed` values in place of the originals. Its results are added."""
    regions = []
    for region in op.regions:
        renamed.update((value, Value(value.type, name=value.name)) for value in region.arguments)
        arguments = [renamed[value] for value in region.arguments]
        regions.append(Block(arguments, [copy_op(each, renamed) for each in region.ops]))
    operands = {group: [renamed.get(v, v) for v in values] for group, values in op.operands.items()}
    types = [value.type for value in op.results]
    copy = Op(op.name, operands, types, op.attributes, regions, op.location)
    renamed.update(zip(op.results, copy.results, strict=True))
    return copy
