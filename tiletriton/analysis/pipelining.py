"""Which loops Triton's passes may rearrange."""

from __future__ import annotations

from tiletriton.analysis.feeds import Feeds
from tiletriton.analysis.loops import dots_in, is_uniform
from tiletriton.analysis.manager import Analyses
from tiletriton.analysis.marks import Marks, is_data
from tiletriton.ir.control import body_of
from tiletriton.ir.core import Op
from tiletriton.ir.traits import Trait


def shares_an_accumulator(analyses: Analyses, loop: Op) -> bool:
    """Whether one dot adds to another's result, or reads what another carries round."""
    dots = dots_in(loop)
    if len(dots) < 2:
        return False
    bits = {op.result: 1 << number for number, op in enumerate(dots)}
    reached = Marks(analyses, bits, is_data)
    for op in dots:
        acc, bit = op.operand("acc"), bits[op.result]
        is_read_by_another = any(reached[other.result] & bit for other in dots if other is not op)
        if acc in bits or (reached[acc] & bit and is_read_by_another):
            return True
    return False


def can_flatten(analyses: Analyses) -> bool:
    """Whether the kernel's loop may be fused with one round the whole kernel: it must be the only
    one, run equally often in every block, and be a pipeline of dots that loads their operands."""
    body = analyses.function.body
    loops = body.find(Trait.LOOP)
    if len(loops) != 1 or not loops[0].has(Trait.COUNTED) or loops[0] not in body.ops:
        return False
    dots, inside = dots_in(loops[0]), set(body_of(loops[0]).walk())
    return (
        bool(dots)
        and all(feed.load in inside for dot in dots for feed in analyses[Feeds].of_dot(dot) if feed)
        and is_uniform(analyses, loops[0])
        and not shares_an_accumulator(analyses, loops[0])
        and not body.find(Trait.FENCE)
    )
