"""Chooses a kernel's configuration from what it holds and computes, with no trial runs."""

from __future__ import annotations

from dataclasses import replace

from tiletriton.analysis.effects import is_plain
from tiletriton.analysis.footprint import Footprint, footprint
from tiletriton.analysis.imbalance import growing_axis
from tiletriton.options import Options
from tiletriton.targets import Target
from tiletriton.tileir.ir import Function, hints_for

MAX_THREADS = 1024
_INDIVISIBLE = ("barrier", "reduce", "scan", "cat", "extract", "insert", "pack", "unpack", "while")


def configure(function: Function, target: Target, given: Options) -> Options:
    """Fill in what the user's options, and after them the kernel's hints, leave open."""
    shape = footprint(function)
    options = given.over(_hinted(function, target))
    warps = options.num_warps or _warps(shape, target)
    warps = min(warps, MAX_THREADS // target.warp_size)
    can_rearrange = is_plain(function)
    return replace(
        options,
        num_warps=warps,
        max_registers=options.max_registers or _registers(shape, target, warps, options.occupancy),
        num_stages=options.num_stages or _stages(shape, target, options.occupancy or 1),
        num_ctas=(options.num_ctas or 1) if can_rearrange and _can_split(shape, target) else 1,
        tma=target.tma and options.tma is not False,
        tma_store=target.tma and options.tma is not False and options.tma_store is not False,
        unroll=options.unroll is not False,
        reorder=options.reorder is not False
        and can_rearrange
        and growing_axis(function) is not None,
        persistent=bool(options.persistent) and can_rearrange,
    )


def candidates(function: Function, target: Target, given: Options) -> list[Options]:
    """The default and its neighbours. What the user has set stays as it is."""
    default = configure(function, target, given)
    changes = [
        Options(num_warps=warps, num_stages=stages) for warps in (4, 8, 16) for stages in (1, 2, 3)
    ]
    found = [configure(function, target, given.over(change)) for change in changes]
    return list(dict.fromkeys([default, *found]))


def _hinted(function: Function, target: Target) -> Options:
    hints = hints_for(function.hints, target.name)
    return Options(
        num_warps=hints.get("num_worker_warps_per_cta"), occupancy=hints.get("occupancy")
    )


def _can_split(shape: Footprint, target: Target) -> bool:
    """Triton divides only a single product among a cluster, and its barriers span one block."""
    is_one_product = len(shape.products) == 1 and len(shape.products[0].result.tile.shape) == 2
    return target.clusters and is_one_product and shape.names.isdisjoint(_INDIVISIBLE)


def _warps(shape: Footprint, target: Target) -> int:
    budget = 200 if shape.products else 32
    warps = 4 if shape.largest_tile > 4 * target.warp_size else 1
    most = 8 if shape.products else 16
    while warps < most and shape.live_words > budget * warps * target.warp_size:
        warps *= 2
    return warps


def _registers(shape: Footprint, target: Target, warps: int, occupancy: int | None) -> int | None:
    """Left alone, ptxas aims at full occupancy for large blocks, even if that makes them spill."""
    threads = warps * target.warp_size
    if not target.vendor.inline_ptx or (not occupancy and shape.live_words <= 32 * threads):
        return None
    share = target.register_file // (threads * (occupancy or 1)) // 8 * 8
    return min(max(share, 24), target.thread_registers)


def _stages(shape: Footprint, target: Target, occupancy: int) -> int:
    if not shape.stage_bytes:
        return 1
    if target.vendor.buffer_ops:
        return (
            2
            if len(shape.looped_products) == 1
            and shape.stage_bytes * occupancy <= target.shared_memory
            else 1
        )
    return max(1, min(3, target.shared_memory // occupancy // shape.stage_bytes))
