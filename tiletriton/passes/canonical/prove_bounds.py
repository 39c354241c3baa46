"""Records on each view access the axes along which it provably stays inside its tensor, and folds
the masks that a kernel makes to the same end."""

from __future__ import annotations

from tiletriton.analysis.bounds import Bounds, stated_inside
from tiletriton.analysis.contiguity import Contiguity
from tiletriton.analysis.ranges import Ranges
from tiletriton.analysis.views import extent_of
from tiletriton.ir.core import Op
from tiletriton.passes.emit import rebuilding
from tiletriton.passes.unit import Unit


def run(unit: Unit) -> bool:
    bounds, has_changed = unit.analyses[Bounds], False
    for op in unit.function.body.walk():
        if "inbounds" in op.attributes:
            stated = stated_inside(op)
            proved = tuple(
                (known and _is_believed(unit, op, axis)) or bounds.is_inside(op, axis)
                for axis, known in enumerate(stated)
            )
            if proved != stated:
                op.attributes["inbounds"], has_changed = proved, True
    body = unit.function.body
    true = set(filter(bounds.holds_in_every_lane, body.walk()))
    for op, emit in rebuilding(body) if true else ():
        if op in true:
            emit.constant(1, op.result.type)
            emit.ops[-1].adopt(op.results)
        else:
            emit.ops.append(op)
    return has_changed or bool(true)


def _is_believed(unit: Unit, access: Op, axis: int) -> bool:
    """CUDA Tile C++'s plain `load` claims to be inside, and kernels use it on partial tiles, which
    TMA would clip. So the stand-in checks all the same, unless that would narrow the access."""
    extent = unit.analyses[Ranges].constant(extent_of(access.address, axis))
    is_costly = extent is None and axis == unit.analyses[Contiguity].contiguous_axis(access)
    return unit.target.hosted or is_costly
