"""When a kernel's tiles are cut: among several blocks, or into slices within one."""

from __future__ import annotations

from tiletriton.analysis.estimates import Estimates
from tiletriton.analysis.manager import Analyses
from tiletriton.analysis.register_pressure import RegisterPressure
from tiletriton.analysis.work import Work
from tiletriton.base.options import Options
from tiletriton.base.targets import Target
from tiletriton.ir.control import carried, is_innermost
from tiletriton.ir.core import Op
from tiletriton.ir.hints import hints_for
from tiletriton.ir.traits import Trait
from tiletriton.schedule.explicit import wants_multicast

MOST_PARTS, _MOST_IN_CLUSTER = 16, 8
#: Of a block's work, what each half may still have: to be of any use, and to be worth the rest.
_ANY_GAIN, _CLEAR_GAIN = 0.95, 0.7
#: The share of a multiprocessor's registers that tiles can have.
_ROOM = 0.78
#: The same where all the operands of dots pass through registers too.
_MFMA_ROOM = 0.6
#: The same in a pipelined loop, whose tiles are read from shared memory only as they are needed.
_PIPED_ROOM = 1.1
#: A block with fewer elements to move and compute than this is over in a few microseconds.
_LONG_BLOCK = 1 << 18
#: With so few blocks for each multiprocessor, twice as many still run at once.
_IDLE = 1 / 2
#: The elements of a slice, and of the least tile that keeps the threads of a block busy.
_SLICE, _LEAST_TILE = 8192, 1024
#: A loop is dealt out until a multiprocessor has so many blocks. A nest needs more, as its pipeline
#: drains in each iteration.
_ENOUGH_BLOCKS, _ENOUGH_NESTS = 2, 4
#: The iterations that make up for a block's start.
_LEAST_TRIPS = 4


def hands_to_deal(analyses: Analyses, target: Target, given: Options, loop: Op) -> int:
    """Among how many blocks a loop's independent iterations are dealt."""
    grid, trips = analyses.function.sizes.grid, analyses[Estimates].trips(loop)
    if not target.hosted or trips < 2 * _LEAST_TRIPS or _carries_too_much(analyses, target):
        return 1
    if given.num_ctas or grid is None:
        return given.num_ctas or 1
    is_nest = not is_innermost(loop) or max_tile(analyses, target, given)
    blocks = _ENOUGH_NESTS if is_nest else _ENOUGH_BLOCKS
    most = min(blocks / grid.crowd, trips / _LEAST_TRIPS, MOST_PARTS)
    return 1 << max(int(most), 1).bit_length() - 1


def _carries_too_much(analyses: Analyses, target: Target) -> bool:
    words, most = analyses[RegisterPressure].words, _ROOM * target.register_file / 2
    loops = analyses.function.body.find(Trait.LOOP)
    return any(sum(words(each.argument) for each in carried(loop)) > most for loop in loops)


def share_worth_splitting(
    analyses: Analyses, target: Target, given: Options, parts: int
) -> float | None:
    """Given a kernel that is in so many parts, the most work that a half may have left for it to
    be halved again. None if there is no reason to."""
    function = analyses.function
    # Where another launcher chooses the grid, only a cluster multiplies it.
    most = MOST_PARTS if target.hosted else _MOST_IN_CLUSTER * target.clusters
    if parts >= min(given.num_ctas or most, most) or wants_multicast(analyses, target, given):
        return None
    pressure, grid = analyses[RegisterPressure], function.sizes.grid
    crowd = grid.crowd * parts if grid else 0
    # An author who asks for a cluster has launched that many times fewer blocks.
    is_hinted = parts < hints_for(function.hints, target.name).get("num_cta_in_cga", 1)
    if given.num_ctas or (is_hinted and crowd < 2):
        return _ANY_GAIN
    if function.body.find(Trait.DOT):
        share = _MFMA_ROOM if target.matrix_instruction == "v_mfma" else _ROOM
        if pressure.live_words > share * target.register_file:
            return _ANY_GAIN
        is_matmul = target.matrix_instruction == "wgmma" and len(function.body.find(Trait.DOT)) == 1
        # The halves of even a short matmul wait less for their loads and their store.
        if is_matmul and grid and (parts in grid.ragged or crowd <= _IDLE):
            return _CLEAR_GAIN
    elif _carries_too_much(analyses, target):
        return _CLEAR_GAIN
    is_idle = 0 < crowd <= _IDLE and pressure.largest_tile > _LEAST_TILE
    return _CLEAR_GAIN if is_idle and analyses[Work].elements > _LONG_BLOCK else None


def max_tile(analyses: Analyses, target: Target, given: Options) -> int | None:
    """The elements from which on a tile is worked in slices, if any is."""
    if given.max_tile:
        return given.max_tile
    pressure, body = analyses[RegisterPressure], analyses.function.body
    share = pressure.live_words / target.register_file
    if share <= _ROOM or body.find(Trait.DOT):
        return None
    if pressure.largest_tile != 2 * _SLICE:
        return _SLICE
    # Halves would be unrolled, and take the registers of the whole. Slices also end the pipeline of
    # a loop round them, which is worth more than a few registers.
    is_piped = target.vendor.inline_ptx and any(map(is_innermost, body.find(Trait.COUNTED)))
    return None if is_piped and share <= _PIPED_ROOM else _SLICE // 2
