"""Cuts deep dots along K, so that less of their operands is in shared memory at once.

Triton would cut a loaded tile by way of shared memory, all of it. So each slice has its own load.
"""

from __future__ import annotations

from typing import NamedTuple

from tiletriton.analysis.axes import has_finer_view
from tiletriton.analysis.contiguity import moved_axes
from tiletriton.analysis.feeds import Feed, Feeds
from tiletriton.analysis.manager import Analyses
from tiletriton.analysis.memory_order import MemoryOrder
from tiletriton.ir.core import Function, Op, Value
from tiletriton.ir.traits import Trait
from tiletriton.ir.types import INDEX, TOKEN, with_axis
from tiletriton.passes.canonical.dce import clean_up
from tiletriton.passes.emit import Emitter, rebuilding
from tiletriton.passes.slicing import divided, finer_view
from tiletriton.passes.unit import Unit

#: Counted from the end.
_K_AXES = {"lhs": -1, "rhs": -2, "lhs_scale": -1, "rhs_scale": -2}


class _Cut(NamedTuple):
    """How an operand is sliced."""

    #: K, in the operand. With a feed, in the load's tile and after each op of its path.
    axes: list[int]
    #: Given if each slice can be loaded by itself.
    feed: Feed | None


def deepest_dot(function: Function) -> int:
    return max(map(_depth, function.body.find(Trait.DOT)), default=0)


def _depth(dot: Op) -> int:
    return dot.operand("lhs").tile.shape[-1]


def run(unit: Unit) -> bool:
    body, max_k = unit.function.body, unit.options.max_k
    counts = {
        op: _depth(op) // max_k for op in body.find(Trait.DOT) if max_k and _depth(op) > max_k
    }
    if not counts:
        return False
    cuts = {
        (dot, side): _cut(unit.analyses, dot.operand(side), axis, count)
        for dot, count in counts.items()
        for side, axis in _K_AXES.items()
        if side in dot.operands
    }
    for op, emit in rebuilding(body):
        if op not in counts:
            emit.ops.append(op)
            continue
        acc = op.operand("acc")
        for number in range(counts[op]):
            slicer = _Slicer(emit, number, counts[op])
            operands = {
                side: slicer.slice(op.operand(side), cuts[op, side]) if side in _K_AXES else acc
                for side in op.operands
            }
            acc = emit.op(op.name, [acc.type], op.attributes, **operands).result
        emit.ops[-1].adopt(op.results)
    return clean_up(unit)


def _cut(analyses: Analyses, operand: Value, from_end: int, count: int) -> _Cut:
    shape, feed = operand.tile.shape, analyses[Feeds][operand]
    axes = [len(shape) + from_end]
    if feed is not None and shape[from_end] >= count:
        for op in reversed(feed.path):
            sources = {after: before for before, after in (moved_axes(op) or {}).items()}
            axes.insert(0, sources[axes[0]])
        if has_finer_view(feed.load, axes[0]) and not analyses[MemoryOrder].is_awaited(feed.load):
            return _Cut(axes, feed)
    return _Cut(axes[-1:], None)


class _Slicer:
    """Makes slice `number` of `count`."""

    def __init__(self, emit: Emitter, number: int, count: int) -> None:
        self._emit, self._number, self._count = emit, number, count

    def slice(self, operand: Value, cut: _Cut) -> Value:
        if cut.feed is None:
            return self._extract(operand, cut.axes[0])
        value = self._load(cut.feed.load, cut.axes[0])
        for op, axis in zip(cut.feed.path, cut.axes[1:], strict=True):
            if op.name != "assume":
                tile = divided(op.result, axis, self._count)
                value = self._emit.op(op.name, [tile], op.attributes, source=value).result
        return value

    def _extract(self, value: Value, axis: int) -> Value:
        """Halves are the cheapest to extract, and slices share them. They may share one scale."""
        emit, count, origin = self._emit, self._count, (0,) * len(value.tile.shape)
        while (count := count // 2) and value.tile.shape[axis] > 1:
            half = with_axis(origin, axis, int(self._number & count > 0))
            operands = {"source": [value], "index": [emit.constant(n, INDEX) for n in half]}
            emit.ops.append(
                Op("extract", operands, [divided(value, axis, 2)], location=emit.location)
            )
            value = emit.ops[-1].result
        return value

    def _load(self, load: Op, axis: int) -> Value:
        emit, types = self._emit, (divided(load.result, axis, self._count), TOKEN)
        operands = load.operands | finer_view(emit, load, axis, self._number, self._count)
        emit.ops.append(Op(load.name, operands, types, load.attributes, (), load.location))
        return emit.ops[-1].result
