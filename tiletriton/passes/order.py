"""Every pass, by name, in the order in which they run."""

from __future__ import annotations

from collections.abc import Callable

from tiletriton.passes.canonical import (
    barriers,
    cse,
    dce,
    early_exits,
    induction_variables,
    loop_guards,
    loop_split,
    order_aliases,
    orient_dots,
    prove_bounds,
    sink_reductions,
    slice_dots,
    specialize,
    swap_dots,
    unroll,
)
from tiletriton.passes.scheduled import block_order, persistent, plan_loops, prefetch, skew
from tiletriton.passes.unit import Unit

#: A pass returns whether it changed anything.
Pass = Callable[[Unit], bool]

CANONICAL: dict[str, Pass] = {
    "early-exits": early_exits.run,
    "specialize": specialize.run,
    "order-aliases": order_aliases.run,
    "loop-guards": loop_guards.run,
    "induction-variables": induction_variables.run,
    "unroll": unroll.run,
    "cse": cse.run,
    "dce": dce.run,
    # A proof needs the loops as they were written, so it is recorded before they are cut up.
    "prove-bounds": prove_bounds.run,
    "loop-split": loop_split.run,
    "sink-reductions": sink_reductions.run,
    "orient-dots": orient_dots.run,
    "slice-dots": slice_dots.run,
    "barriers": barriers.run,
    "swap-dots": swap_dots.run,
}
SCHEDULED: dict[str, Pass] = {
    "block-order": block_order.run,
    "persistent": persistent.run,
    "prefetch": prefetch.run,
    "skew": skew.run,
    "plan-loops": plan_loops.run,
}
NAMES = (*CANONICAL, *SCHEDULED)
