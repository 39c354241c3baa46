"""Which slices of its operands a slice of an op's result is made of."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

from tiletriton.analysis.graph import FlowGraph
from tiletriton.analysis.manager import Analyses
from tiletriton.ir.control import carried
from tiletriton.ir.core import Op, Value
from tiletriton.ir.traits import Trait
from tiletriton.ir.types import Tile


class Slice(NamedTuple):
    """One of the equal parts of a value along an axis."""

    value: Value
    axis: int


def operand_axes(op: Op, axis: int, count: int) -> dict[str, int] | None:
    """For each group of operands that is sliced, its axis. Any other is needed whole.

    `axis` is one of the result, or of what is stored. None if the op can only run whole.
    """
    if op.is_access:
        return _access_axes(op, axis)
    if op.has(Trait.DOT):
        from_end = axis - len(op.result.tile.shape)
        whole = {-2: "rhs", -1: "lhs"}.get(from_end)
        return {group: axis for group in op.operands if not (whole and group.startswith(whole))}
    match op.name:
        case "constant":
            return {} if len(op.attributes["value"]) == 1 else None
        case "iota" | "undef":
            return {}
        case "assume":
            return {"source": axis}
        case "broadcast":
            return {"source": axis} if op.operand("source").tile.shape[axis] > 1 else {}
        case "permute":
            return {"source": op.attributes["permutation"][axis]}
        case "reshape":
            before, outer = op.operand("source").tile.shape, math.prod(op.result.tile.shape[:axis])
            same = (n for n in range(len(before)) if math.prod(before[:n]) == outer)
            return next(({"source": n} for n in same if before[n] >= count), None)
        case "reduce":
            return {"values": axis + (axis >= op.attributes["dim"])}
        case "scan":
            return None if axis == op.attributes["dim"] else {"values": axis}
    return dict.fromkeys(op.operands, axis) if op.is_pure and op.has(Trait.ELEMENTWISE) else None


def _access_axes(access: Op, axis: int) -> dict[str, int] | None:
    if not access.is_weak or 1 < access.payload.number.bits < 8:
        return None
    if "view" not in access.operands:
        return {group: axis for group in access.operands if group != "token"}
    if not has_finer_view(access, axis):
        return None
    return {"value": axis} if access.is_store else {}


def has_finer_view(access: Op, axis: int) -> bool:
    """Its tiles must lie side by side, and the index have room to grow."""
    if not access.is_weak or "view" not in access.operands:
        return False
    view, index = access.address.view, access.operands["index"][axis]
    is_dense = axis != view.sparse_dim and view.steps[axis] == view.tile[axis]
    return is_dense and index.number.bits >= 32


class Demand:
    """What it takes to have some slices: further slices, and values that are needed whole."""

    def __init__(self, analyses: Analyses, count: int) -> None:
        self._graph, self.count = analyses[FlowGraph], count
        self.slices: dict[Slice, None] = {}
        #: The slices that have to be cut from the whole value.
        self.extracted: set[Slice] = set()
        #: Those that the slices use directly.
        self.whole: dict[Value, None] = {}

    def add_operands(self, op: Op, axes: dict[str, int]) -> None:
        pending = self._split(op, axes)
        while pending:
            if (wanted := pending.pop()) not in self.slices:
                self.slices[wanted] = None
                pending += self._sources(wanted)

    def _split(self, op: Op, axes: dict[str, int]) -> list[Slice]:
        for group, values in op.operands.items():
            self.whole |= dict.fromkeys(() if group in axes else values)
        for region in op.regions:
            used = (x for each in region.walk() for x in each.inputs)
            self.whole |= dict.fromkeys(x for x in used if self._graph.homes[x] is not region)
        return [Slice(x, axis) for group, axis in axes.items() for x in op.operands[group]]

    def _sources(self, wanted: Slice) -> list[Slice]:
        (value, axis), op = wanted, wanted.value.op
        if merge := self._graph.merges.get(value):
            self.whole |= dict.fromkeys(merge.controls)
            # A loop that gives a slice also carries it.
            slots = carried(op) if op is not None and op.has(Trait.LOOP) else []
            inside = [each.argument for each in slots if each.result is value]
            return [Slice(each, axis) for each in (*merge.sources, *inside)]
        if op is not None and (axes := operand_axes(op, axis, self.count)) is not None:
            return self._split(op, axes)
        self.extracted.add(wanted)
        self.whole[value] = None
        return []


def closure(analyses: Analyses, roots: Iterable[Value]) -> set[Value]:
    """The roots, and all that they are computed from."""
    graph, found, pending = analyses[FlowGraph], set(), list(roots)
    while pending:
        if (value := pending.pop()) not in found and not value.is_token:
            found.add(value)
            pending += graph.dependencies(value)
    return found


def count_of(value: Value) -> int:
    return value.type.count if isinstance(value.type, Tile) else 1
