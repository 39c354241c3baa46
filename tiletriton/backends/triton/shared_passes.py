"""The entries that both vendors' pass lists have."""

from __future__ import annotations

from tiletriton.backends.triton import preconditions
from tiletriton.backends.triton.passes import (
    Pass,
    Subject,
    always,
    dropped,
    optimization,
    required,
)

INLINE = dropped("common.inliner", why="A program is one function.")
DROP_SYMBOLS = dropped("common.symbol_dce", why="A program is one function.")
UNROLL = dropped("ttir.loop_unroll", why="No loop asks for it: we unroll loops ourselves.")
DESCRIPTORS_TO_POINTERS = dropped(
    "ttir.rewrite_tensor_descriptor_to_pointer", why="Only chips with TMA get descriptors."
)
COMBINE = dropped("ttir.combine", why="It reassociates arithmetic.")

CANONICALIZE = optimization("common.canonicalizer", when=always, why="Folds, and drops dead code.")
CSE = optimization("common.cse", when=always, why="Shares no load across a write or a barrier.")
LOOP_CSE = optimization("ttir.loop_aware_cse", when=always, why="Shares equal carried values too.")
REORDER_BROADCAST = optimization(
    "ttir.reorder_broadcast", when=always, why="Computes before a broadcast, on fewer elements."
)
HOIST = optimization(
    "ttir.triton_licm",
    when=always,
    why="Hoists a load only from a loop that writes nothing, and masks it if the loop is empty.",
)

COALESCE = optimization(
    "ttgpuir.coalesce",
    when=always,
    why="Lays tiles out for wide accesses. It trusts the axis analysis, whose faults in division "
    "and remainder (7749) `lowering/integers.py` avoids.",
)
REMOVE_CONVERSIONS = optimization(
    "ttgpuir.remove_layout_conversions",
    when=always,
    why="Without it, tiles pass through shared memory between most ops. Both releases have the "
    "fix of its one known miscompile (10646).",
)
THREAD_LOCALITY = optimization(
    "ttgpuir.optimize_thread_locality",
    when=preconditions.has_only_gathers_to_localize,
    why="Keeps a gather within a warp. It also moves reductions out of loops, whatever op carries "
    "them and whoever else reads them (11186, 11305, 11631, 11682, 11836), so it must meet none: "
    "our pass sink-reductions does the sound cases.",
)
FLATTEN = optimization(
    "ttgpuir.fuse_nested_loops",
    when=preconditions.has_loop_to_flatten,
    why="Lets a persistent kernel load its next tile early. It runs an inverted range once "
    "(11656), hoists a bound's load (11601), and fails on other nests (11612, 11620), so only "
    "the nests that our pass plan-loops marks meet it.",
)
SHARE_OPERANDS = required(
    "ttgpuir.reduce_data_duplication", why="Takes a dot's operands through shared memory."
)


def assign_layouts(subject: Subject) -> Pass:
    target, options = subject.target, subject.program.options
    return required(
        "ttir.convert_to_ttgpuir",
        f"{target.vendor.runtime}:{target.capability or target.name}",
        options.num_warps,
        target.warp_size,
        1,
        why="Gives each tile a layout.",
    )


def split_f32_dots(*, through_tf32: bool) -> Pass:
    return dropped("ttgpuir.f32_dot_tc", through_tf32, why="No dot asks for tf32x3 or bf16x3.")
