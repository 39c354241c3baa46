"""Chooses a kernel's schedule from what it holds and computes, with no trial runs."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from tiletriton.analysis.descriptors import route_accesses
from tiletriton.analysis.effects import is_plain
from tiletriton.analysis.feeds import Feeds
from tiletriton.analysis.loops import dots_in, growing_axis, is_uniform, strides_over_grid
from tiletriton.analysis.manager import Analyses
from tiletriton.analysis.pipelining import can_flatten
from tiletriton.analysis.register_pressure import RegisterPressure
from tiletriton.analysis.width import WIDEST
from tiletriton.base.elements import TF32
from tiletriton.base.options import Options
from tiletriton.base.targets import Target
from tiletriton.ir.control import body_of
from tiletriton.ir.core import Op
from tiletriton.ir.hints import hints_for
from tiletriton.ir.traits import Trait
from tiletriton.schedule import explicit
from tiletriton.schedule.schedule import Schedule

MAX_THREADS = 1024
#: Registers that a thread should fill with tiles: few where memory is the limit, so that many
#: blocks are resident, and nearly all for accumulators. Addresses and counters take some more.
STREAMING_WORDS, DOT_WORDS, SPARE_WORDS = 32, 200, 24
#: From this many elements on, an accumulator keeps a multiprocessor busy by itself.
LARGE_ACCUMULATOR = 128 * 128
MAX_PREFETCHED_BYTES = 32 << 10
#: The `latency` hint runs from 1 to 10. From here on it asks for a deeper pipeline.
HIGH_LATENCY = 7

_SHUFFLES = ("cat", "extract", "insert", "pack", "unpack")


def _is_divisible(op: Op) -> bool:
    """Triton divides only a plain dot among a cluster, and its barriers span one block."""
    is_open_loop = op.has(Trait.LOOP) and not op.has(Trait.COUNTED)
    return not (
        is_open_loop or op.has(Trait.FENCE) or op.has(Trait.COMBINER) or op.name in _SHUFFLES
    )


class Model:
    def __init__(self, analyses: Analyses, target: Target) -> None:
        function, body = analyses.function, analyses.function.body
        self.analyses, self.target, self.pressure = analyses, target, analyses[RegisterPressure]
        self.hints = hints_for(function.hints, target.name)
        self.loops, self.dots = body.find(Trait.COUNTED), body.find(Trait.DOT)
        looped = {op for loop in self.loops for op in body_of(loop).walk()}
        self.looped_dots = looped.intersection(self.dots)
        self.looped_loads = {op for op in looped if op.is_load}
        self.loaded_bytes = [op.result.tile.size for op in self.looped_loads]
        self.can_rearrange = is_plain(function)
        self.accumulator = max((op.result.tile.count for op in self.dots), default=0)
        is_one_dot = len(self.dots) == 1 and len(self.dots[0].result.tile.shape) == 2
        self.can_split = (
            target.clusters
            and is_one_dot
            and self.can_rearrange
            and all(map(_is_divisible, body.walk()))
        )

        feeds = [feed for op in self.dots for feed in analyses[Feeds].of_dot(op)]
        #: A tf32 left operand that is not K-major goes from shared memory through registers.
        self.is_indirect = any(
            op.operand("lhs").number == TF32 and not (left and left.is_view_along(-1))
            for op, left in zip(self.dots, feeds[::2], strict=True)
        )
        routing = route_accesses(analyses, target, loads=True, stores=False)
        #: So does an operand that is converted, unless TMA does that.
        self.is_converted = any(x and not routing.absorbed.issuperset(x.conversions) for x in feeds)
        #: One dot, whose operands come by TMA, in a loop that is the same in all blocks.
        self.is_matmul = (
            is_one_dot
            and all(is_uniform(analyses, loop) for loop in self.loops if dots_in(loop))
            and all(x and x.load in self.looped_loads and x.load in routing.routes for x in feeds)
        )

    def schedule(self, given: Options) -> Schedule:
        """Fill in what the user's options leave open. A hint counts unless it would do harm."""
        target = self.target
        ctas = (given.num_ctas or self._ctas()) if self.can_split else 1
        live = self.pressure.live_words // ctas
        warps = min(given.num_warps or self._warps(live), MAX_THREADS // target.warp_size)
        threads = warps * target.warp_size
        occupancy = given.occupancy or self._occupancy(live, threads)
        tma = target.tma and given.tma is not False
        persistent = given.persistent
        if persistent is None:
            persistent = tma and ctas == 1 and self._gains_from_persistence()
        persistent = persistent and self.can_rearrange
        stages = given.num_stages or self._stages(occupancy or 1, ctas)
        registers = given.max_registers or self._registers(live, threads, occupancy)
        tma_store = given.tma_store
        if tma_store is None:
            tma_store = self._stores_by_tma(stages, persistent=persistent)
        reorders = given.reorder is not False and self.can_rearrange
        automatic = Schedule(
            warps=warps,
            stages=stages,
            occupancy=occupancy,
            max_registers=registers and min(registers, target.registers_for(threads)),
            ctas=ctas,
            tma_loads=tma,
            tma_stores=tma and tma_store,
            longest_first=growing_axis(self.analyses) if reorders else None,
            persistent=persistent,
            flatten=persistent and can_flatten(self.analyses),
        )
        return explicit.choose(self.analyses, target, given, automatic)

    def candidates(self, given: Options) -> list[Options]:
        """The default, then its neighbours. What the user has set stays as it is."""
        changes = (
            self._dot_changes() if self.dots else self._streaming_changes(self.schedule(given))
        )
        asked = [given, *map(given.over, changes)]
        return list(dict.fromkeys(self.schedule(each).as_options(each) for each in asked))

    def _ctas(self) -> int:
        """A cluster pays only for an accumulator that is large even when it is divided."""
        needed = max(self.accumulator // (2 * LARGE_ACCUMULATOR), 1)
        hinted = min(self.hints.get("num_cta_in_cga", 1), self.accumulator // LARGE_ACCUMULATOR)
        return int(min(max(needed, hinted), 8))

    def _warps(self, live: int) -> int:
        lanes = self.target.warp_size
        budget, most = (DOT_WORDS, 8) if self.dots else (STREAMING_WORDS, 32)
        if hinted := self.hints.get("num_worker_warps_per_cta"):
            warps, budget, most = min(1 << max(hinted, 1).bit_length() - 1, 32), DOT_WORDS, 8
        elif self.is_indirect and self.accumulator >= LARGE_ACCUMULATOR:
            warps = 8
        elif self.dots:
            warps = 4
        else:
            # A loop waits for each of its loads in turn, so it wants one wide load a thread.
            warps = 4 if self.pressure.largest_tile > 4 * lanes else 1
            warps = max(warps, min(max(self.loaded_bytes, default=0) // (WIDEST * lanes), 8))
        if live >= self.target.register_file * 3 // 4:
            # It spills however it is spread, and fewer threads leave more registers to tiles.
            most = 8
        while warps < most and live >= budget * warps * lanes:
            warps *= 2
        return int(warps)

    def _occupancy(self, live: int, threads: int) -> int | None:
        """The hint was chosen for another compiler, so it stops short of making tiles spill."""
        # `live` overestimates what lies between dots, and `build` backs off if that spills.
        held = min(live, self.accumulator or live)
        fitting = self.target.register_file // (held + SPARE_WORDS * threads)
        hinted: int | None = self.hints.get("occupancy")
        return hinted and max(min(hinted, fitting, 32), 1)

    def _registers(self, live: int, threads: int, occupancy: int | None) -> int | None:
        """Left alone, ptxas aims at full occupancy for large blocks, even if they then spill."""
        if not self.target.vendor.inline_ptx or (
            not occupancy and live < STREAMING_WORDS * threads
        ):
            return None
        return max(self.target.registers_for(threads * (occupancy or 1)), SPARE_WORDS)

    def _gains_from_persistence(self) -> bool:
        """Triton has miscompiled a persistent loop with an operand in registers, so only tuning,
        which checks results, tries that."""
        if self.is_indirect or self.is_converted or self.accumulator < LARGE_ACCUMULATOR:
            return False
        return self.is_matmul and can_flatten(self.analyses)

    def _stages(self, occupancy: int, ctas: int) -> int:
        room, stage = self.target.shared_memory // occupancy, self.pressure.stage_bytes // ctas
        hints = (hints_for(op.attributes["hints"], self.target.name) for op in self.looped_loads)
        is_slow = any(each.get("latency", 0) >= HIGH_LATENCY for each in hints)
        if not self.dots:
            # The few blocks of a hand-made persistent kernel can't hide each other's loads.
            wanted = is_slow or any(strides_over_grid(self.analyses, x) for x in self.loops)
            return 2 if wanted and 0 < sum(self.loaded_bytes) <= MAX_PREFETCHED_BYTES else 1
        if not stage:
            return 1
        if self.target.vendor.buffer_ops:
            # AMD's pipeline keeps one of its stages in registers, which two dots can't spare.
            return 2 if len(self.looped_dots) == 1 and stage <= room else 1
        return max(min(4 if is_slow else 3, room // stage), 1)

    def _stores_by_tma(self, stages: int, *, persistent: bool) -> bool:
        if not persistent:
            # A transposed accumulator reaches shared memory slowly, and nothing would hide that.
            return not self.is_indirect
        # The staged tile would keep a second block off the multiprocessor.
        return 2 * stages * self.pressure.stage_bytes > self.target.shared_memory

    def _streaming_changes(self, default: Schedule) -> Iterator[Options]:
        depths = (1, 2, 3) if self.looped_loads else (1,)
        for factor, stages in itertools.product((0.25, 0.5, 1, 2, 4), depths):
            warps = min(max(int(default.warps * factor), 1), 32)
            yield Options(num_warps=warps, num_stages=stages)
        for occupancy in (1, 2, 4, 8):
            yield Options(occupancy=occupancy)
        yield Options(unroll=False, num_stages=1)

    def _dot_changes(self) -> Iterator[Options]:
        target, stage = self.target, self.pressure.stage_bytes
        depths = [n for n in range(2, 6) if stage and (n - 1) * stage <= target.shared_memory] or [
            1
        ]
        sizes = [
            warps
            for warps in (4, 8)
            if self.pressure.live_words <= target.thread_registers * warps * target.warp_size
        ] or [8]
        if target.matrix_instruction == "v_mfma":
            packs = (1, 2) if target.packs_k else (None,)
            for warps, stages, side, pack in itertools.product(sizes, (1, 2), (16, 32), packs):
                yield Options(
                    num_warps=warps, num_stages=stages, matrix_instr_nonkdim=side, kpack=pack
                )
        else:
            flags = (False, True) if self.is_matmul else (None,)
            for warps, stages, persistent, store in itertools.product(sizes, depths, flags, flags):
                yield Options(
                    num_warps=warps, num_stages=stages, persistent=persistent, tma_store=store
                )
        for warps, occupancy in itertools.product(sizes, (1, 2)):
            yield Options(num_warps=warps, occupancy=occupancy)
        yield from (Options(tma=False), Options(tma_store=False), Options(reorder=False))
