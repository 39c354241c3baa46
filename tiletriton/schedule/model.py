"""Chooses a kernel's schedule with no trial runs: the one that the cost model expects to win."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from tiletriton.abi.kernel import Estimate
from tiletriton.abi.sizes import crowd_class
from tiletriton.analysis.loops import strides_over_grid, uneven_axis
from tiletriton.analysis.manager import Analyses
from tiletriton.analysis.pipelining import can_flatten
from tiletriton.analysis.register_pressure import RegisterPressure
from tiletriton.analysis.sharing import sharing_order
from tiletriton.analysis.width import WIDEST
from tiletriton.analysis.work import Work
from tiletriton.base.cards import CARDS, occupancy
from tiletriton.base.options import Options
from tiletriton.base.targets import Target
from tiletriton.ir.hints import hints_for
from tiletriton.ir.traits import Trait
from tiletriton.schedule import explicit, fitted
from tiletriton.schedule.cost import Cost
from tiletriton.schedule.matmuls import Matmuls
from tiletriton.schedule.resources import Resources
from tiletriton.schedule.schedule import Schedule

MAX_THREADS = 1024
#: The blocks for each multiprocessor, where the grid is not known.
USUAL_CROWD = 32
_STAGES = (1, 2, 3, 4, 5, 6, 8)
#: No cap is lower, and `ptxas` does best by itself for a thread that needs no more than the next.
_LEAST_CAP, _LIGHT = 32, 40
#: With fewer, a matmul's loads do not keep ahead of its dots.
_BUSY_STAGES = 3
#: The `latency` hint runs from 1 to 10. From here on it asks for a deeper pipeline.
_HIGH_LATENCY = 7
#: The points that the tuner tries.
_TRIED = 16


class Point(NamedTuple):
    warps: int
    stages: int
    #: The blocks for which the registers are capped, if they are.
    occupancy: int | None
    estimate: Estimate
    spills: bool


class Model:
    def __init__(self, analyses: Analyses, target: Target, cut: Schedule) -> None:
        """`cut` says how the canonical passes have cut the tiles."""
        self.analyses, self.target, self.cut = analyses, target, cut
        self.hints = hints_for(analyses.function.hints, target.name)
        self.resources, self.matmuls = Resources(analyses, target), Matmuls(analyses, target)
        self.cost = Cost(analyses, target, self.resources)
        self.crowd = self._crowd()
        self.wanted = self._wanted()

    def schedule(self, given: Options) -> Schedule:
        """Fill in what the user's options leave open."""
        points, matmuls, target = self.points(given), self.matmuls, self.target
        best, persistent = points[0], given.persistent
        tma = target.tma and given.tma is not False
        if persistent is None:
            persistent = (
                tma and self.crowd > best.estimate.resident and matmuls.gain_from_persistence
            )
        persistent = persistent and matmuls.can_rearrange
        if persistent and tma and given.tma_store is not False:
            # A store by TMA runs under the next tile's loop, which is worth a stage or a block.
            best = next((x for x in points if self._has_room_to_store(x, best)), best)
        tma_store = given.tma_store
        if tma_store is None:
            tma_store = self._has_room_to_store(best, best) if persistent else matmuls.store_by_tma
        threads = best.warps * target.warp_size
        registers = given.max_registers or (best.occupancy and self._cap(threads, best.occupancy))
        reorders = given.reorder is not False and matmuls.can_rearrange
        uneven = uneven_axis(self.analyses) if reorders else None
        has_chiplets = reorders and uneven is None and target.chiplets > self.cut.parts
        automatic = replace(
            self.cut,
            warps=best.warps,
            stages=best.stages,
            occupancy=best.occupancy,
            max_registers=min(registers, target.registers_for(threads))
            if registers and target.vendor.inline_ptx
            else None,
            tma_loads=tma,
            tma_stores=tma and tma_store,
            longest_first=uneven,
            chiplet_axes=sharing_order(self.analyses) if has_chiplets else None,
            kpack=given.kpack or matmuls.kpack,
            persistent=persistent,
            flatten=persistent and can_flatten(self.analyses),
            estimate=best.estimate,
        )
        given = replace(given, num_ctas=1) if self.cut.parts > 1 else given
        chosen = explicit.choose(self.analyses, target, given, automatic)
        if chosen.roles is None:
            return chosen
        return replace(chosen, estimate=self.cost.with_roles(chosen, self.crowd))

    def candidates(self, given: Options) -> list[Options]:
        """The default, the next best points, and the default with each other choice changed."""
        changes = [
            Options(num_warps=x.warps, num_stages=x.stages, occupancy=x.occupancy, explicit=False)
            for x in _varied(self.points(given))
        ]
        asked = [given, *map(given.over, changes), *map(given.over, self.matmuls.changes())]
        found = [self.schedule(each).as_options(each) for each in asked]
        # These change the function itself, so the rest is chosen when they are compiled.
        return list(dict.fromkeys([*found, *map(given.over, self._cuts())]))

    def points(self, given: Options) -> list[Point]:
        """From the best on. An author's `occupancy` holds if it can, as the grid counts on it."""
        pairs = itertools.product(self._warps(given), self._stages(given))
        points = [x for warps, stages in pairs for x in self._points(warps, stages, given)]
        hinted, usual = self.hints.get("num_worker_warps_per_cta"), self._usual_warps()

        def rank(point: Point) -> tuple[bool, bool, float]:
            margin = fitted.STAGE_MARGIN * point.stages + fitted.HINT_MARGIN * (
                hinted != point.warps
            )
            margin += fitted.CAP_MARGIN * bool(point.occupancy) + fitted.WARP_MARGIN * (
                point.warps != usual
            )
            falls_short = point.estimate.resident < self.wanted
            return point.spills, falls_short, point.estimate.microseconds * (1 + margin)

        return sorted(points, key=rank)

    def _has_room_to_store(self, point: Point, best: Point) -> bool:
        """Beside the buffers of a pipeline that keeps the matrix unit busy."""
        needed = self.resources.shared_memory(point.stages) + self.matmuls.stored_bytes
        is_deep = point.stages >= min(best.stages, _BUSY_STAGES) and point.warps == best.warps
        return is_deep and needed * point.estimate.resident < self.target.shared_memory

    def _usual_warps(self) -> int:
        """One wide access for each thread, or up to four if all that they do is meet once."""
        if self.matmuls.dots:
            return self.matmuls.usual_warps
        top, *loops = phases = self.analyses[Work].phases
        sizes = (op.payload.tile.size for x in phases for op in x.accesses)
        warps = max(sizes, default=0) // (WIDEST * self.target.warp_size)
        if top.exchanges and not loops:
            warps = max(warps // 4, min(warps, 4))
        return min(1 << max(warps, 1).bit_length() - 1, 8)

    def _wanted(self) -> int:
        """The resident blocks that the grid counts on."""
        hinted: int = self.hints.get("occupancy", 1)
        is_sized = self.analyses.function.sizes.grid is None or self.crowd <= 2 * hinted
        return min(hinted, math.ceil(self.crowd)) if is_sized else 1

    def _crowd(self) -> float:
        hinted: int = max(self.hints.get("occupancy", 1), 1)
        if grid := self.analyses.function.sizes.grid:
            # A grid in the class of the hint was probably sized for it.
            return (hinted if grid.crowd == crowd_class(hinted) else grid.crowd) * self.cut.parts
        loops = self.analyses.function.body.find(Trait.COUNTED)
        is_persistent = any(strides_over_grid(self.analyses, loop) for loop in loops)
        return hinted if is_persistent else USUAL_CROWD

    def _warps(self, given: Options) -> list[int]:
        most = MAX_THREADS // self.target.warp_size
        if given.num_warps:
            return [min(given.num_warps, most)]
        if self.matmuls.dots:
            return self.matmuls.warps
        largest = self.analyses[RegisterPressure].largest_tile // self.target.warp_size
        powers = (1 << n for n in range(min(max(largest, 1), most).bit_length()))
        least = min(self._usual_warps(), largest, most // self.wanted) // 2
        return [warps for warps in powers if warps >= least]

    def _stages(self, given: Options) -> list[int]:
        if given.num_stages:
            return [given.num_stages]
        phases, buffers = self.analyses[Work].phases, self.resources.buffers
        most = max(_STAGES)
        if self.target.vendor.buffer_ops:
            # AMD's pipeline keeps one of its stages in registers, which two dots can't spare.
            most = 1 if any(len(each.dots) > 1 for each in phases) else 2
        elif not (staged := [x for x in phases if buffers(x.loop, most).in_shared_memory]):
            most = 2
        elif not self.matmuls.dots:
            # A short loop would only fill its buffers and drain them, and they take L1's room.
            most = max(int(max(each.trips for each in staged) / 2), 2)
        if not any(buffers(each.loop, 2).loads for each in phases):
            most = 1
        room = self.target.shared_memory
        fitting = [n for n in _STAGES if n <= most and self.resources.shared_memory(n) <= room]
        loads = (op for each in phases if each.loop for op in each.accesses if op.is_load)
        hints = (hints_for(op.attributes["hints"], self.target.name) for op in loads)
        is_slow = any(each.get("latency", 0) >= _HIGH_LATENCY for each in hints)
        return (fitting[1:] if is_slow or self.matmuls.dots else None) or fitting or [1]

    def _points(self, warps: int, stages: int, given: Options) -> Iterator[Point]:
        """As the registers fall, and with each cap that lets another block in at a small loss."""
        target, threads = self.target, warps * self.target.warp_size
        needed, shared = (
            self.resources.registers(threads, stages),
            self.resources.shared_memory(stages),
        )
        most = min(given.max_registers or math.inf, target.registers_for(threads))

        least = min(max(needed * fitted.SQUEEZE, self.resources.least(threads)), needed)

        def fitting(registers: float) -> int:
            found = occupancy(target, threads, math.ceil(min(registers, most)), shared)
            return min(found.blocks, math.ceil(self.crowd))

        caps: list[int | None]
        if given.occupancy or given.max_registers or not target.vendor.inline_ptx:
            caps = [given.occupancy]
        elif self.cost.has_lock:
            caps = [1]
        elif needed <= _LIGHT:
            # With no cap at all, `ptxas` is too sparing with the registers of a loop.
            caps = [1 if any(each.loop for each in self.analyses[Work].phases) else None]
        else:
            caps = [*range(fitting(needed), fitting(min(max(least, _LEAST_CAP), needed)) + 1)]
        for blocks in caps:
            registers = min(needed, most, self._cap(threads, blocks or 1))
            resident = occupancy(target, threads, math.ceil(registers), shared)
            block = self.cost.block(warps, stages, needed - registers)
            estimate = self.cost.estimate(block, self.crowd, resident)
            yield Point(warps, stages, blocks, estimate, registers < least)

    def _cap(self, threads: int, blocks: int) -> int:
        blocks = min(blocks, max(CARDS[self.target.name].threads // threads, 1))
        return max(self.target.registers_for(threads * blocks), _LEAST_CAP)

    def _cuts(self) -> Iterator[Options]:
        largest = self.analyses[RegisterPressure].largest_tile
        if self.crowd < 2:
            yield Options(num_ctas=min(2 * self.cut.parts, 16))
        if self.cut.parts > 1:
            yield from (Options(num_ctas=parts) for parts in (self.cut.parts // 2, 1))
        if not self.matmuls.dots:
            yield Options(unroll=False)
            yield from [Options(max_tile=largest // 4)] * (largest >= 4096)


def _varied(points: list[Point]) -> list[Point]:
    """The best ones, but not so many with equal warps that the tuner would never see others."""
    seen = dict.fromkeys((each.warps for each in points), 0)
    kept = []
    for point in points:
        seen[point.warps] += 1
        kept += [point] * (seen[point.warps] <= max(_TRIED // len(seen), 4))
    return kept[:_TRIED]
