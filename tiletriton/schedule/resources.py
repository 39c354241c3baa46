"""The registers and the shared memory that a block will need, before it is compiled."""

from __future__ import annotations

import functools
import math

from tiletriton.analysis.feeds import Feeds
from tiletriton.analysis.manager import Analyses
from tiletriton.analysis.register_pressure import RegisterPressure
from tiletriton.analysis.work import Phase, Work
from tiletriton.base.elements import F32, F64
from tiletriton.base.targets import Target
from tiletriton.ir.core import Op
from tiletriton.schedule import fitted
from tiletriton.schedule.buffers import LEAST_STAGED, Buffers, buffers_of

#: The registers of a thread beside two accumulators, which share some, and beside a single one.
_LEAST_SPARE, _EPILOGUE = 24, 44
#: Triton converts a tile's layout in pieces of up to this size.
_CONVERSION_BYTES = 16 << 10


def uses_matrix_unit(dot: Op, target: Target) -> bool:
    is_vector = dot.operand("lhs").number in (F32, F64) and target.matrix_instruction != "v_mfma"
    return not is_vector and target.matrix_instruction != "fma"


class Resources:
    def __init__(self, analyses: Analyses, target: Target) -> None:
        self._analyses, self._target = analyses, target
        self._pressure, self._phases = analyses[RegisterPressure], analyses[Work].phases
        self._dots = [dot for phase in self._phases for dot in phase.dots]
        self._buffers = functools.cache(functools.partial(buffers_of, analyses, target))

    def buffers(self, loop: Op | None, stages: int) -> Buffers:
        if loop is None or loop.name != "for":
            return Buffers([], [])
        # Further stages only deepen the same buffers.
        return self._buffers(loop, min(stages, 2 if self._dots else LEAST_STAGED))

    def registers(self, threads: int, stages: int) -> float:
        """For each thread, if nothing is to spill."""
        pressure = self._pressure
        ahead = max(size_of(self.buffers(x.loop, stages).in_registers) for x in self._phases) / 4
        if self._dots:
            words = fitted.DOT_LIVE * pressure.live_words + ahead
            return max(fitted.DOT_SPARE + words / threads, self.least(threads))
        loading = max((size_of(x) for phase in self._phases for x in phase.rounds), default=0) / 4
        words = max(pressure.held_words, pressure.carried_words + fitted.LOADING * loading)
        words = fitted.HELD * words + fitted.LIVE * pressure.live_words + ahead
        return fitted.SPARE + words / threads

    def least(self, threads: int) -> float:
        """An accumulator can't spill while the matrix unit has it."""
        if self._target.tensor_memory or not self._dots:
            return _LEAST_SPARE
        spare = _EPILOGUE if len(self._dots) == 1 else _LEAST_SPARE
        operands = max(self._operand_registers(dot, threads) for dot in self._dots)
        return spare + operands + max(map(self._accumulators, self._phases)) / threads

    def _accumulators(self, phase: Phase) -> int:
        """Hopper promotes the sums of fp8 products from a second accumulator."""
        own = [dot for dot in phase.dots if dot.operand("acc").op not in phase.dots]
        sizes = sorted(dot.result.tile.count for dot in own)[-2:]
        is_fp8 = any(dot.name == "mmaf" and dot.operand("lhs").number.bits == 8 for dot in own)
        is_promoted = is_fp8 and len(own) == 1 and self._target.matrix_instruction == "wgmma"
        return sum(sizes) * (1 + is_promoted)

    def _operand_registers(self, dot: Op, threads: int) -> float:
        """Without a matrix unit, a thread holds the rows and columns of its own results."""
        if uses_matrix_unit(dot, self._target):
            return 0
        lines = 2 * math.sqrt(max(dot.result.tile.count / threads, 1))
        return fitted.FMA_OPERANDS * lines * dot.operand("lhs").tile.shape[-1]

    def shared_memory(self, stages: int) -> int:
        if not self._dots:
            staged = (self.buffers(x.loop, stages).in_shared_memory for x in self._phases)
            return (stages - 1) * max(map(size_of, staged))
        top, *loops = self._phases
        looped = {op for phase in loops for op in phase.accesses}
        feeds = [x.load for dot in self._dots for x in self._analyses[Feeds].of_dot(dot) if x]
        kept = size_of([op for op in dict.fromkeys(feeds) if op not in looped]) if loops else 0
        stored = max((op.payload.tile.size for op in looped if op.is_store), default=0)
        rings = max(self._rings(phase, stages) for phase in loops or [top])
        return kept + rings + min(stored, _CONVERSION_BYTES)

    def _rings(self, phase: Phase, stages: int) -> int:
        """Operands that come through registers take one more buffer, and the others all."""
        buffers = self.buffers(phase.loop, stages)
        staged = buffers.in_shared_memory
        feeds = [(x, self._analyses[Feeds][x]) for x in (dot.operand("rhs") for dot in phase.dots)]
        direct = {x for x, feed in feeds if feed and feed.load in staged and not feed.conversions}
        passing = [x.tile.size for x, _ in feeds if x not in direct]
        if buffers.is_partial:
            passing += [x.result.tile.size for x in phase.accesses if x.is_load and x not in staged]
        # AMD's pipeline keeps one of its stages in registers.
        depth = max(stages - 1, 1) if self._target.vendor.buffer_ops else stages
        return depth * size_of(staged) + max(passing, default=0)


def size_of(accesses: list[Op]) -> int:
    return sum(op.payload.tile.size for op in accesses)
