"""Chooses an explicit schedule for a kernel that can have one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from tiletriton.analysis.loops import is_uniform
from tiletriton.analysis.manager import Analyses
from tiletriton.analysis.overlap import tail_of, tile_loop
from tiletriton.analysis.rows import divide_rows
from tiletriton.analysis.streams import looped_ops
from tiletriton.base.options import Options
from tiletriton.base.targets import Target
from tiletriton.ir.core import Op, expect
from tiletriton.ir.hints import hints_for
from tiletriton.ir.traits import Trait
from tiletriton.ir.types import Tile
from tiletriton.schedule.explicit_limits import ROWS, Subject, can_pair, refusal
from tiletriton.schedule.explicit_memory import share_out
from tiletriton.schedule.matmuls import LARGE_ACCUMULATOR
from tiletriton.schedule.schedule import Roles, Schedule

GROUP_WARPS, GROUP = 4, 128
#: Registers of a consumer beside its tiles, and the most that it gets.
SPARE_WORDS, MOST_WORDS = 40, 240
#: Registers of a producer: the least that a warp can have, enough to divide, and for each copy.
LEAST_WORDS, PRODUCER_WORDS, COPY_WORDS = 24, 40, 16
#: The columns of one matrix instruction, and the registers that it needs beside its result.
MOST_COLUMNS, _BESIDE_A_DOT = 256, 32
#: From so many turns on, an epilogue is under a hundredth of a tile's time.
_LONG_LOOP = 48
#: With no more blocks for each multiprocessor, the hardware shares them out better than a loop.
_FEW_BLOCKS = 2
#: Few kernels leave registers for more consumer groups on a multiprocessor.
_USUAL_GROUPS = 2


class _Shape(NamedTuple):
    """How the work of a tile block is spread."""

    ctas: int
    groups: int
    in_turn: bool
    occupancy: int


def choose(analyses: Analyses, target: Target, given: Options, automatic: Schedule) -> Schedule:
    """`automatic` is the schedule that leaves the loops to Triton's pipeliner."""
    if target.matrix_instruction != "wgmma" or not looped_ops(analyses.function.body):
        return automatic
    found: Schedule | str | None = _why_off(target, given)
    least = 1 if given.explicit else _groups_to_win(analyses, automatic)
    if not found and least <= _USUAL_GROUPS:
        found = _planned(analyses, target, given, automatic)
    if isinstance(found, Schedule) and found.warps * (found.occupancy or 1) >= least * GROUP_WARPS:
        is_alone = automatic.estimate is not None and automatic.estimate.blocks <= 1
        if is_alone and found.occupancy != 1 and not given.occupancy:
            # No second block will come, so the rings can have its shared memory.
            alone = replace(given, occupancy=1, num_warps=found.warps)
            return expect(Schedule, _planned(analyses, target, alone, automatic))
        return found
    reason = found if isinstance(found, str) else "resident blocks overlap as much of the work"
    return replace(automatic, route=automatic_route(reason))


def wants_multicast(analyses: Analyses, target: Target, given: Options) -> bool:
    """Whether the two blocks that `num_ctas` asks for are to be a cluster, and not left apart."""
    if not _asks_for_a_cluster(analyses, target, given) or target.matrix_instruction != "wgmma":
        return False
    found = _why_off(target, given) or _planned(analyses, target, given, Schedule())
    return isinstance(found, Schedule) and found.ctas == 2


def _asks_for_a_cluster(analyses: Analyses, target: Target, given: Options) -> bool:
    """Blocks that are left apart never wait for each other, and are mostly faster."""
    hinted = hints_for(analyses.function.hints, target.name).get("num_cta_in_cga")
    is_wanted = given.explicit if given.multicast is None else given.multicast
    return bool(is_wanted) and (given.num_ctas or hinted) == 2


def _why_off(target: Target, given: Options) -> str | None:
    is_capped = given.max_registers and not given.explicit
    is_off = given.explicit is False or given.num_stages == 1 or is_capped or not target.hosted
    return "the configuration turns it off" if is_off else None


def _groups_to_win(analyses: Analyses, automatic: Schedule) -> int:
    """The consumer groups on a multiprocessor with which an explicit schedule is the faster.

    Under Triton's pipeliner a block's warps go in step, so the matrix unit idles during their
    other work unless another block fills it. Consumers fill each other's gaps, so as many will do.
    """
    resident = automatic.estimate.resident if automatic.estimate else 1
    dots = analyses.function.body.find(Trait.DOT)
    if resident == 1:
        return _USUAL_GROUPS
    if len(dots) > 1:
        return resident * automatic.warps // GROUP_WARPS
    # A lone dot keeps the unit busy from two groups if it is large and they only issue it.
    is_heavy = dots[0].result.tile.count >= LARGE_ACCUMULATOR
    return _USUAL_GROUPS + (not is_heavy or dots[0].operand("lhs").number.bits != 16)


def _planned(
    analyses: Analyses, target: Target, given: Options, automatic: Schedule
) -> Schedule | str:
    subject = Subject(analyses, target, tma=given.tma is not False)
    return refusal(subject) or _Plan(subject, target, given).schedule(automatic)


def automatic_route(reason: str) -> str:
    return f"automatic pipelining (no explicit schedule: {reason})"


def _description(roles: Roles, stages: int, ctas: int, *, skewed: bool) -> str:
    sharing = "take tiles in turn" if roles.in_turn else "share each tile's rows"
    consumers = f"{roles.groups} warp groups that {sharing}" if roles.groups > 1 else "1 warp group"
    details = " in step" * roles.in_step + ", with skewed loops" * skewed
    details += ", with multicast to 2 blocks" * (ctas > 1)
    return f"explicit schedule: a producer, rings of {stages} slots and {consumers}{details}"


class _Plan:
    def __init__(self, subject: Subject, target: Target, given: Options) -> None:
        self.subject, self.target, self.given = subject, target, given
        self.analyses, self.streams, self.dots = subject.analyses, subject.streams, subject.dots
        #: The groups only wait for tiles and start dots. One that converts an operand, or adds
        #: up partial sums itself, would keep another from the matrix unit.
        self.only_issues = (
            subject.only_accumulates
            and len(self.streams.direct) == 2 * len(self.dots)
            and not any(map(self._is_promoted, self.dots))
        )

    def schedule(self, automatic: Schedule) -> Schedule | str:
        subject, given, persistent = self.subject, self.given, self.given.persistent
        has_tile_loop = tile_loop(self.analyses.function) is not None
        if persistent is None:
            has_waves = automatic.estimate is None or automatic.estimate.blocks > _FEW_BLOCKS
            persistent = subject.only_accumulates and has_waves and not has_tile_loop
            persistent = persistent and all(is_uniform(self.analyses, x) for x in subject.loops)
        reason = "its tiles do not fit the registers, or its dots can't be divided by rows"
        for shape in self._shapes(has_turns=persistent or has_tile_loop):
            roles, room = self._roles(shape)
            cap = self.target.registers_for((shape.groups + 1) * GROUP * shape.occupancy)
            words = self.words(holds_operands=subject.only_accumulates)
            if words > room or self._least(shape) > cap:
                continue
            has_tail = any(tail_of(self.analyses, op) for op in subject.loops)
            is_crowded = self.words(holds_operands=True) > room
            skewed = has_tail and not is_crowded
            size = self.target.shared_memory // shape.occupancy
            roles, stages, tma_stores = share_out(subject, given, roles, shape.ctas, size)
            if stages < 2:
                reason = "two stages do not fit shared memory"
                continue
            return replace(
                automatic,
                warps=GROUP_WARPS * shape.groups,
                stages=stages,
                occupancy=shape.occupancy,
                max_registers=cap,
                ctas=shape.ctas,
                tma_loads=given.tma is not False,
                tma_stores=tma_stores,
                parts_apart=automatic.parts > 1 and (persistent or has_tile_loop),
                persistent=persistent,
                flatten=False,
                roles=replace(roles, is_crowded=is_crowded),
                skewed=skewed,
                route=_description(roles, stages, shape.ctas, skewed=skewed),
            )
        return reason

    def _shapes(self, *, has_turns: bool) -> Iterator[_Shape]:
        """From the best on."""
        given, rows = self.given, min(op.result.tile.shape[-2] for op in self.dots)
        castings = [(2, True)] * (has_turns and self.only_issues)
        if divide_rows(self.analyses, 2, self.streams.loads):
            castings += [(n, False) for n in (2, 4) if rows >= n * ROWS]
        for ctas in (2, 1) if self._can_multicast() else (1,):
            for groups, in_turn in (*castings, (1, False)):
                if given.num_warps in (None, GROUP_WARPS * groups):
                    # One group leaves the matrix unit idle between its dots.
                    for occupancy in [given.occupancy] if given.occupancy else (2, 1)[groups > 1 :]:
                        yield _Shape(ctas, groups, in_turn, occupancy)

    def _can_multicast(self) -> bool:
        """An accumulator that two blocks can't hold must be divided among more."""
        is_asked = _asks_for_a_cluster(self.analyses, self.target, self.given)
        fits = self.words(holds_operands=True) <= self.target.register_file
        return is_asked and self.subject.only_accumulates and fits and can_pair(self.subject)

    def _roles(self, shape: _Shape) -> tuple[Roles, int]:
        """With the registers that they have for the tiles of one tile block."""
        ctas, groups, in_turn, occupancy = shape
        copies = self.subject.in_one_loop(dict.fromkeys(self.streams.copied, 1))
        producer = PRODUCER_WORDS + COPY_WORDS * copies
        if not (copies or self.subject.only_accumulates):
            producer = LEAST_WORDS
        pool = self.target.registers_for((groups + 1) * GROUP * occupancy) * (groups + 1)
        consumer = min((pool - producer) // groups // 8 * 8, MOST_WORDS)
        threads = GROUP * ctas * (1 if in_turn else groups)
        if copies:
            # It keeps many pointers, so it gets what the consumers can do without.
            needed = self.words(holds_operands=True) // threads + 2 * SPARE_WORDS
            consumer = min(consumer, needed // 8 * 8)
            producer = min(pool - groups * consumer, MOST_WORDS)
        types = (x.type for op in self.streams.steering() for x in op.results)
        has_tiles = self.streams.copied or any(isinstance(x, Tile) and x.count > 1 for x in types)
        roles = Roles(
            groups=groups,
            in_turn=in_turn,
            in_step=self.only_issues and not in_turn and groups > 1 and self._keeps_step(),
            producer_warps=GROUP_WARPS if has_tiles else 1,
            registers=None if groups == occupancy == 1 else (consumer, producer),
        )
        return roles, (consumer - SPARE_WORDS) * threads

    def _keeps_step(self) -> bool:
        """Groups that drift apart hide each other's epilogues, but double the compile's time."""
        if self.given.in_step is not None:
            return self.given.in_step
        return self.subject.turns >= _LONG_LOOP

    def _least(self, shape: _Shape) -> int:
        """`ptxas` wants room for any one instruction in the registers that a thread starts with."""
        columns = max(op.result.tile.shape[-1] for op in self.dots) // shape.ctas
        return min(columns, MOST_COLUMNS) * ROWS // GROUP + _BESIDE_A_DOT

    def words(self, *, holds_operands: bool) -> int:
        """The registers of the dots of one turn. An operand mostly takes those of an earlier
        result, unless that is still under way."""
        words = {}
        for dot in self.dots:
            lhs, start = dot.operand("lhs"), dot.operand("acc").op
            copies = (start not in self.dots) + self._is_promoted(dot)
            words[dot] = dot.result.tile.count * copies
            is_held = (dot, "lhs") not in self.streams.direct and lhs.op in self.subject.looped
            if holds_operands and is_held:
                words[dot] += lhs.tile.size // 4
        return self.subject.in_one_loop(words)

    def _is_promoted(self, dot: Op) -> bool:
        """Products of fp8 are summed apart, and then added to the accumulator in full precision."""
        is_narrow = dot.operand("lhs").number.bits == 8 and not dot.attributes["fast_acc"]
        return is_narrow and dot.operand("acc").op in {None, *self.subject.looped}
