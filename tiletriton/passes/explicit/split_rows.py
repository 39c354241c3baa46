"""Cuts a function down to what one warp group needs for its rows of the dots."""

from __future__ import annotations

from collections.abc import Collection

from tiletriton.analysis.axes import Slice
from tiletriton.analysis.manager import Analyses
from tiletriton.analysis.rows import Division, divide_rows
from tiletriton.ir.core import Function, Op, Value, expect
from tiletriton.ir.types import INDEX
from tiletriton.passes.emit import Emitter
from tiletriton.passes.slicing import Slicer, divide


class _GroupSlicer(Slicer):
    """A slice of a shared load's tile is a view of shared memory."""

    def __init__(self, constant: Value, number: int, count: int) -> None:
        super().__init__(constant, count)
        self._position = number
        #: The op that each slice's op was made from.
        self.origins: dict[Op, Op] = {}

    def copy(self, emit: Emitter, op: Op, axis: int) -> Op:
        self.origins[copy := super().copy(emit, op, axis)] = op
        return copy

    def extract(self, emit: Emitter, wanted: Slice) -> None:
        start = self[wanted].tile.shape[wanted.axis] * self._position
        where = {"axis": wanted.axis, "start": start}
        emit.op("shared_slice", [], where, source=wanted.value).adopt([self[wanted]])


def split_rows(function: Function, number: int, count: int, shared: Collection[Op]) -> dict[Op, Op]:
    """Rewrite a function that has no tokens, and return the origin of each new op. The `shared`
    loads stay whole. What is no longer needed is left to dead code elimination."""
    axes, demand = expect(Division, divide_rows(Analyses(function), count, shared))
    for block in function.body.blocks() if number else ():
        block.ops = [op for op in block.ops if op in axes or not op.is_store]
    start = Emitter([], function.location)
    slicer = _GroupSlicer(start.constant(number, INDEX), number, count)
    divide(function.body, axes, demand, slicer)
    function.body.ops[:0] = start.ops
    return slicer.origins
