"""Along which axes of the grid blocks load the same operands for their dots."""

from __future__ import annotations

from tiletriton.analysis.manager import Analyses
from tiletriton.analysis.marks import Marks, is_data, members
from tiletriton.ir.traits import Trait

_AXES = range(3)


def sharing_order(analyses: Analyses) -> tuple[int, ...] | None:
    """The axes, first those along which neighbours share a load. None if no blocks do.

    Where an axis is cut into rows and columns by division, its author has ordered it already.
    """
    body = analyses.function.body
    ids = [op for op in body.walk() if op.name == "get_tile_block_id"]
    axes = Marks(analyses, {x: 1 << n for op in ids for n, x in enumerate(op.results)}, is_data)
    loads = [op for op in body.walk() if op.is_load and len(op.result.tile.shape) > 1]
    origins = Marks(analyses, {op.result: 1 << n for n, op in enumerate(loads)}, is_data)
    factors = [op.operand(side) for op in body.find(Trait.DOT) for side in ("lhs", "rhs")]
    needs = [set(members(axes[loads[n].result])) for x in factors for n in members(origins[x])]
    # What all blocks load is in every cache anyway.
    needs = [each for each in needs if each]
    used = set().union(*needs)
    divided = {
        n for op in body.walk() if op.name in ("divi", "remi") for n in members(axes[op.result])
    }
    ranks = {
        n: 0 if any(n not in each for each in needs) else 1 if n in divided else 2 for n in used
    }
    if min(ranks.values(), default=2) == 2:
        return None
    return tuple(sorted(_AXES, key=lambda axis: ranks.get(axis, 2)))
