"""Every pass, by name, in the order in which they run."""

from __future__ import annotations

from collections.abc import Callable

from tiletriton.passes.canonical import (
    barriers,
    count_loops,
    cse,
    dce,
    deal_iterations,
    early_exits,
    factor_offsets,
    fuse_reductions,
    induction_variables,
    lift_loads,
    loop_guards,
    loop_split,
    merge_twins,
    order_aliases,
    orient_dots,
    orient_reductions,
    prove_bounds,
    rebase_counters,
    share_operands,
    simplify,
    sink_reductions,
    slice_dots,
    slice_tiles,
    specialize,
    split_blocks,
    swap_dots,
    unroll,
    widen_dots,
)
from tiletriton.passes.scheduled import (
    block_order,
    chiplet_order,
    fnuz_dots,
    hoist_loads,
    pad_dots,
    peel_edges,
    persistent,
    plan_loops,
    prefetch,
    skew,
)
from tiletriton.passes.unit import Unit

#: A pass returns whether it changed anything.
Pass = Callable[[Unit], bool]

CANONICAL: dict[str, Pass] = {
    "early-exits": early_exits.run,
    "specialize": specialize.run,
    "order-aliases": order_aliases.run,
    "merge-twins": merge_twins.run,
    "loop-guards": loop_guards.run,
    "count-loops": count_loops.run,
    "induction-variables": induction_variables.run,
    "unroll": unroll.run,
    "cse": cse.run,
    "dce": dce.run,
    "share-operands": share_operands.run,
    # A proof needs the loops as they were written, so it is recorded before they are cut up.
    "prove-bounds": prove_bounds.run,
    "loop-split": loop_split.run,
    "simplify": simplify.run,
    "rebase-counters": rebase_counters.run,
    "deal-iterations": deal_iterations.run,
    "split-blocks": split_blocks.run,
    "slice-tiles": slice_tiles.run,
    "sink-reductions": sink_reductions.run,
    "orient-reductions": orient_reductions.run,
    "fuse-reductions": fuse_reductions.run,
    "factor-offsets": factor_offsets.run,
    "orient-dots": orient_dots.run,
    "slice-dots": slice_dots.run,
    "lift-loads": lift_loads.run,
    "barriers": barriers.run,
    "swap-dots": swap_dots.run,
    "widen-dots": widen_dots.run,
}
SCHEDULED: dict[str, Pass] = {
    "pad-dots": pad_dots.run,
    "fnuz-dots": fnuz_dots.run,
    "chiplet-order": chiplet_order.run,
    "block-order": block_order.run,
    "persistent": persistent.run,
    "hoist-loads": hoist_loads.run,
    "prefetch": prefetch.run,
    "peel-edges": peel_edges.run,
    "skew": skew.run,
    "plan-loops": plan_loops.run,
}
NAMES = (*CANONICAL, *SCHEDULED)
