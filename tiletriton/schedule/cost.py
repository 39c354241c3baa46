"""How long a launch takes under a schedule.

A multiprocessor's blocks share its bandwidth, its issue slots and its matrix unit. Each block also
takes a time by itself, most of it waiting, which only other resident blocks can hide.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

from tiletriton.abi.kernel import Estimate
from tiletriton.analysis.contiguity import long_axes
from tiletriton.analysis.loops import only_waits
from tiletriton.analysis.manager import Analyses
from tiletriton.analysis.width import WIDEST
from tiletriton.analysis.work import Phase, Work
from tiletriton.base.cards import CARDS, Occupancy, occupancy
from tiletriton.base.targets import Target
from tiletriton.ir.core import Op
from tiletriton.schedule import fitted
from tiletriton.schedule.buffers import Buffers
from tiletriton.schedule.resources import Resources, size_of, uses_matrix_unit
from tiletriton.schedule.schedule import Schedule

#: The warps that a multiprocessor issues for at a time.
_SCHEDULERS = 4
#: From this side on, a dot's operands are shared with other blocks, and come from L2.
_SHARED_SIDE = 64
#: Up to so many blocks a multiprocessor, a last wave that is part empty takes as long as any.
_FEW = 8
#: Blocks that wait for a lock hide nothing. No more than these on a multiprocessor are of use.
_CONTENDERS = 2


class Block(NamedTuple):
    """One block's cycles."""

    #: Of the resources that it shares.
    memory: float
    cache: float
    issue: float
    matrix: float
    #: From its start to its end, with the multiprocessor to itself.
    alone: float
    #: The length of its code, which the first blocks wait for as it comes from memory.
    code: float


_LIMITS = "memory bandwidth", "L2 bandwidth", "instruction issue", "the matrix unit"


class Cost:
    def __init__(self, analyses: Analyses, target: Target, resources: Resources) -> None:
        self._work, self._target, self._resources = analyses[Work], target, resources
        self._card = card = CARDS[target.name]
        self._memory_rate = fitted.MEMORY_SHARE * card.bandwidth / card.rate(1)
        accesses = [op for phase in self._work.phases for op in phase.accesses]
        self._cached = self._work.cached
        self._dots = [dot for phase in self._work.phases for dot in phase.dots]
        widest = max(accesses, key=lambda op: op.payload.tile.size, default=None)
        self.has_lock = any(each.loop and only_waits(each.loop) for each in self._work.phases)
        #: The neighbouring elements of one thread.
        self._vector = WIDEST // widest.payload.number.size if widest else 1

    def estimate(self, block: Block, crowd: float, resident: Occupancy) -> Estimate:
        """`crowd` is the number of blocks for each multiprocessor."""
        count = math.ceil(crowd)
        together = min(resident.blocks, count)
        working = min(together, _CONTENDERS) if self.has_lock else together
        waves = math.ceil(count / working) if count <= _FEW else count / working
        shared = block.memory * crowd, *(each * count for each in block[1:4])
        cause = "the grid" if together == count else resident.limit
        waiting = f"latency, and residency by {cause}"
        times = dict(zip((*_LIMITS, waiting), (*shared, block.alone * waves), strict=True))
        cycles = _norm(times.values(), fitted.OVERLAP) + fitted.TAIL * block.alone * (waves > 1)
        cycles += fitted.FETCH * block.code
        microseconds = cycles / (self._card.gigahertz * 1e3)
        return Estimate(microseconds, max(times, key=times.__getitem__), float(crowd), together)

    def with_roles(self, schedule: Schedule, crowd: float) -> Estimate:
        """A producer hides every wait for memory, and the groups each other's other work."""
        whole = self.block(schedule.warps, schedule.stages, 0)
        shared = [each / schedule.ctas for each in whole[:4]]
        block = Block._make([*shared, fitted.BLOCK + fitted.MEMORY_LATENCY, whole.code])
        # The rings take all the shared memory that a block can have.
        shared_memory = self._target.shared_memory // (schedule.occupancy or 1)
        resident = occupancy(
            self._target, schedule.warps * self._target.warp_size, 1, shared_memory
        )
        return self.estimate(block, crowd * schedule.ctas, resident)

    def block(self, warps: int, stages: int, spilled: float) -> Block:
        """`spilled` counts the registers that a thread lacks."""
        phases = self._work.phases
        costs = [self._phase(each, warps, stages, spilled) for each in phases]
        total = Block(
            *(
                sum(x * each.repeats for x, each in zip(column, phases, strict=True))
                for column in zip(*costs, strict=True)
            )
        )
        return total._replace(alone=total.alone + fitted.BLOCK, code=sum(x.code for x in costs))

    def _phase(self, phase: Phase, warps: int, stages: int, spilled: float) -> Block:
        threads = warps * self._target.warp_size
        instructions, synchronizing = self._instructions(phase, warps)
        if (buffers := self._resources.buffers(phase.loop, stages)).is_requested:
            # The tiles pass through shared memory, between barriers.
            accesses = sum(self._accesses(op, threads) for op in buffers.in_shared_memory)
            instructions += fitted.STAGING * accesses * (1 + stages / phase.trips)
            synchronizing += 2 * self._barrier(warps)
        instructions += fitted.SPILL * spilled * bool(phase.accesses or phase.dots)
        matrix = 0.0
        for dot in phase.dots:
            operations = 2 * dot.result.tile.count * dot.operand("lhs").tile.shape[-1]
            if uses_matrix_unit(dot, self._target):
                rate = self._card.dot_rate(dot.operand("lhs").number, self._target)
                matrix += operations * self._card.rate(1) / rate
            else:
                instructions += operations / 2 / threads
        busy = instructions * max(warps / _SCHEDULERS, fitted.ISSUE) + synchronizing + matrix

        is_shared = any(min(dot.result.tile.shape[-2:]) >= _SHARED_SIDE for dot in phase.dots)
        far = [
            op for op in phase.accesses if not (op in self._cached or (is_shared and op.is_load))
        ]
        return Block(
            memory=size_of(far) / self._memory_rate,
            cache=size_of(phase.accesses) / fitted.CACHE_RATE,
            issue=instructions * warps / _SCHEDULERS,
            matrix=matrix,
            alone=self._with_waits(phase, buffers, stages, busy),
            code=instructions,
        )

    def _with_waits(self, phase: Phase, buffers: Buffers, stages: int, busy: float) -> float:
        """An iteration waits for its own loads in full, and for earlier ones if it is too short."""
        late = ([op for op in each if op not in buffers.loads] for each in phase.rounds)
        cycles = busy + sum(map(self._round_trip, late))
        staged, ahead = map(self._round_trip, buffers[:2])
        # Only a dot's pipeline fills every one of its buffers ahead.
        depth = max(stages - 1 - fitted.UNFILLED * (not phase.dots), 1)
        paced = _norm([_norm([cycles, ahead], fitted.AHEAD), staged / depth], fitted.PACE)
        # The first iteration's loads have nothing to run under.
        return paced + (cycles + max(staged, ahead) - paced) / phase.trips

    def _round_trip(self, loads: list[Op]) -> float:
        if not loads:
            return 0
        latency = fitted.CACHE_LATENCY if self._cached.issuperset(loads) else fitted.MEMORY_LATENCY
        return latency + size_of(loads) / fitted.CACHE_RATE

    def _instructions(self, phase: Phase, warps: int) -> tuple[float, float]:
        """Those of one warp, and the cycles in which it waits for the others."""
        threads = warps * self._target.warp_size
        count = sum(each * max(size / threads, 1) for size, each in phase.instructions.items())
        count += fitted.ITERATION if phase.loop else fitted.WARP
        # A loop that only reduces has the layout of the dots around it.
        dots = phase.dots or (self._dots if phase.loop and phase.exchanges else [])
        if len(dots) > 1:
            # Warps divide the rows of chained dots, and those beyond repeat the others' work.
            count *= max(16 * warps / min(max(dot.result.tile.shape[-2], 64) for dot in dots), 1)
        direct = (op for op in phase.accesses if not (phase.dots and op.is_load))
        count += fitted.ACCESS * sum(self._accesses(op, threads) for op in direct)
        barrier = self._barrier(warps)
        waiting = barrier * (phase.barriers + 2 * len(phase.dots))
        for op in phase.exchanges:
            results, lanes, groups = self._spread(op, warps, by_rows=bool(dots))
            steps = math.log2(lanes * groups)
            count += results * (2 * steps + 8 * (groups > 1)) * len(op.results)
            waiting += fitted.SHUFFLE * steps + 2 * barrier * (groups > 1)
        return count, waiting

    @staticmethod
    def _accesses(op: Op, threads: int) -> float:
        return max(float(op.payload.tile.size) / threads / WIDEST, 1)

    @staticmethod
    def _barrier(warps: int) -> float:
        return fitted.BARRIER + fitted.BARRIER_WARP * warps if warps > 1 else 0

    def _spread(self, op: Op, warps: int, *, by_rows: bool) -> tuple[float, float, float]:
        """For a reduction: a thread's results, and the lanes and the warps that share each."""
        tile, axis, size = op.inputs[0].tile, op.attributes["dim"], self._target.warp_size
        length, inner = tile.shape[axis], math.prod(tile.shape[axis + 1 :])
        lanes: float
        groups: float
        if by_rows:
            lanes, groups = (4, 1) if axis == max(long_axes(tile.shape), default=0) else (8, warps)
        else:
            vector = min(self._vector, max(tile.count / (warps * size), 1))
            # Threads are laid along the last axis first.
            before, through = (max(n / vector, 1) for n in (inner, inner * length))
            lanes = min(through, size) / min(before, size)
            groups = min(through, warps * size) / min(before, warps * size) / lanes
        return max(tile.count / length * lanes * groups / (warps * size), 1), lanes, groups


def _norm(times: Iterable[float], order: float) -> float:
    """Between their sum and their maximum."""
    return math.pow(sum(each**order for each in times), 1 / order)
