"""Why dots run below the rate of the matrix units."""

from __future__ import annotations

from collections.abc import Iterator

from tiletriton.analysis.feeds import Feeds
from tiletriton.analysis.loops import dots_in
from tiletriton.base.elements import BF16, F32, F64, TF32
from tiletriton.ir.control import is_innermost
from tiletriton.ir.core import Op
from tiletriton.ir.traits import Trait
from tiletriton.profiling.causes import Cause, cause
from tiletriton.profiling.subject import Subject

#: The L2 cache's bandwidth, as a multiple of the memory's.
L2_FACTOR = 1.7
#: The share of their peak that the vector units reach in a dot, and the older `mma` on Hopper.
_VECTOR_SHARE, _OLDER_MMA_SHARE = 0.6, 0.6
_LEAST_ROWS, _GOOD_SIDE = 64, 128


def _side(op: Op) -> str:
    return "×".join(map(str, op.result.tile.shape))


def find(subject: Subject) -> Iterator[Cause]:
    for op in subject.dots if subject.target.matrix_instruction != "fma" else ():
        if op.operand("lhs").number == F32:
            yield _no_matrix_units(subject, op)
        elif op.operand("lhs").number != F64:
            yield from _small_tiles(subject, op)
            yield from _transposed(subject, op)
    yield from _unpipelined(subject)


def least_seconds(subject: Subject, op: Op) -> float:
    """Of a dot once it is cured. One of f32 then has another type."""
    if op.operand("lhs").number != F32:
        return subject.seconds_of(op)
    better = TF32 if subject.target.tf32 else BF16
    return subject.flops_of(op) / subject.card.dot_rate(better, subject.target)


def _no_matrix_units(subject: Subject, op: Op) -> Cause:
    card, target = subject.card, subject.target
    better = TF32 if target.tf32 else BF16
    ratio = card.dot_rate(better, target) / card.dot_rate(F32, target)
    seconds = subject.seconds_of(op) / _VECTOR_SHARE - least_seconds(subject, op)
    what = "uses no tensor cores" if target.vendor.inline_ptx else "runs at the vector units' rate"
    types = "tfloat32, float16 or bfloat16" if target.tf32 else "float16 or bfloat16"
    return cause(
        "f32-dot",
        op.location,
        f"an mma of float32 {what}, and {better} has {ratio:.0f} times the rate",
        f"convert both operands to {types}, if that is precise enough",
        seconds,
    )


def _small_tiles(subject: Subject, op: Op) -> Iterator[Cause]:
    """One cause, since larger tiles cure both the instruction and the traffic."""
    *_, rows, columns = op.result.tile.shape
    loads = {feed.load for feed in subject.analyses[Feeds].of_dot(op) if feed}
    loaded, best = sum(map(subject.moved, loads)), subject.seconds_of(op)
    traffic = loaded / (L2_FACTOR * subject.card.bandwidth) - subject.least_seconds
    traffic = max(traffic, 0) if min(rows, columns) < _GOOD_SIDE else 0
    is_older = subject.target.matrix_instruction in ("wgmma", "tcgen05") and any(
        "mma.sync" in each for each in subject.code.assembly.of(op)
    )
    newer = subject.target.matrix_instruction
    if is_older and rows < _LEAST_ROWS:
        text = f"a {_side(op)} mma is too small for {newer}, which needs {_LEAST_ROWS} rows"
    elif is_older and len(op.result.tile.shape) == 3:
        text = f"a {_side(op)} mma has a batch, which {newer} does not take"
    else:
        text = f"a {_side(op)} mma is small"
    if traffic:
        text += f", and its operands are loaded {loaded / max(subject.bytes, 1):.0f} times over"
    slower = max(best / _OLDER_MMA_SHARE - subject.least_seconds, 0) if is_older else 0
    cure = f"multiply matrices of at least {_LEAST_ROWS} rows, and best {_GOOD_SIDE}×{_GOOD_SIDE}"
    yield cause("small-dot", op.location, text, cure, traffic + slower)


def _transposed(subject: Subject, op: Op) -> Iterator[Cause]:
    """NVIDIA's units transpose only 16-bit types on their way from shared memory."""
    number = op.operand("lhs").number
    if number.size == 2 or not subject.target.vendor.inline_ptx:
        return
    for feed, k_axis in zip(subject.analyses[Feeds].of_dot(op), (-1, -2), strict=True):
        if feed and feed.contiguous_axis not in (None, k_axis):
            array = subject.array_of(feed.load)
            yield cause(
                "transposed-operand",
                feed.load.location,
                f"{array} is not contiguous along K, and an mma of {number} needs that, "
                "so each tile is transposed through registers",
                "store each operand with K as its contiguous axis",
                subject.seconds_of(op) * (1 if number.is_float else 3),
            )


def _unpipelined(subject: Subject) -> Iterator[Cause]:
    code = subject.code
    if code.program.options.num_stages != 1 or not subject.target.vendor.inline_ptx:
        return
    for loop in filter(is_innermost, subject.function.body.find(Trait.COUNTED)):
        dots = dots_in(loop)
        feeds = [x for op in dots for x in subject.analyses[Feeds].of_dot(op) if x]
        if any(subject.counts[feed.load] > 2 * subject.counts[loop] for feed in feeds):
            yield cause(
                "no-pipeline",
                loop.location,
                "this loop has one stage, so each mma waits for its loads",
                "use a smaller tile along K, so that more stages fit, and do not set num_stages=1",
                sum(map(subject.seconds_of, dots)) / code.occupancy.blocks,
            )
