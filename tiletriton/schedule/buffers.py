"""Where the tiles of a pipelined loop wait, for the model and for the pass that carries it out."""

from __future__ import annotations

from typing import NamedTuple

from tiletriton.analysis.lookahead import can_copy, can_stage, early_ops
from tiletriton.analysis.loops import dots_in
from tiletriton.analysis.manager import Analyses
from tiletriton.base.targets import Target
from tiletriton.ir.control import body_of, is_innermost
from tiletriton.ir.core import Op
from tiletriton.ir.traits import Trait

#: With fewer stages, registers serve a loop without dots better than shared memory.
LEAST_STAGED = 3
#: The elements that may wait in registers, of which dots leave few.
MOST_BESIDE_DOTS = 4096


class Buffers(NamedTuple):
    """Loads, by where they wait."""

    in_shared_memory: list[Op]
    in_registers: list[Op]
    #: Triton must be asked for it. By itself, it only stages what goes into a dot.
    is_requested: bool = False
    #: It would also stage others, which are too large to be there twice.
    is_partial: bool = False

    @property
    def loads(self) -> list[Op]:
        return self.in_shared_memory + self.in_registers


def buffers_of(analyses: Analyses, target: Target, loop: Op, stages: int) -> Buffers:
    has_dots, is_beside_dots = bool(dots_in(loop)), bool(analyses.function.body.find(Trait.DOT))
    if stages == 1 or (is_beside_dots and not (has_dots and is_innermost(loop))):
        return Buffers([], [])
    early, staged = early_ops(analyses, loop).loads, []
    if (has_dots or stages >= LEAST_STAGED) and can_stage(analyses, loop):
        loads = dict.fromkeys([*(op for op in body_of(loop).ops if op.is_load), *early])
        staged = [op for op in loads if can_copy(analyses, op)]
    rest = [op for op in early if op not in staged]
    if has_dots and sum(op.result.tile.count for op in rest) > MOST_BESIDE_DOTS:
        rest = [op for op in rest if op.result.tile.count == 1]
    if has_dots and target.tma and (small := _fitting_twice(staged, target)):
        return Buffers(small, rest, is_partial=len(small) < len(staged))
    return Buffers(staged, rest, bool(staged) and not has_dots)


def _fitting_twice(loads: list[Op], target: Target) -> list[Op]:
    """All but the largest, which then take one buffer in turn."""
    sizes = sorted((op.result.tile.size for op in loads), reverse=True)
    if 2 * sum(sizes) <= target.shared_memory or not all("view" in op.operands for op in loads):
        return loads
    for most in sizes:
        small = [op for op in loads if op.result.tile.size < most]
        if sizes[0] + 2 * sum(op.result.tile.size for op in small) <= target.shared_memory:
            return small
    return []
