"""Writes new Tile IR ops, for the rewrites."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tiletriton.errors import Location
from tiletriton.tileir.ir import Op, Value
from tiletriton.tileir.types import Tile, Type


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
        return self.op("constant", [tile], {"value": (number,)}).result

    def undefined(self, types: Sequence[Type]) -> list[Value]:
        return [self.op("undef", [each], None).result for each in types]

    def unsigned(self, name: str, lhs: Value, rhs: Value) -> Value:
        """Integer arithmetic on values that are not negative."""
        attributes = {"signedness": "unsigned", "rounding": "zero"}
        return self.op(name, [lhs.type], attributes, lhs=lhs, rhs=rhs).result

    def transpose(self, matrix: Value) -> Value:
        tile = Tile(matrix.tile.element, matrix.tile.shape[::-1])
        return self.op("permute", [tile], {"permutation": (1, 0)}, source=matrix).result

    def end(self, name: str, values: Sequence[Value]) -> Op:
        self.ops.append(Op(name, {"values": values}, location=self.location))
        return self.ops[-1]
