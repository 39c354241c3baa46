"""Multiplies fp8 operands as f16 where the right one lies the wrong way round in memory.

Hopper's matrix unit transposes only 16-bit types. An 8-bit tile would be turned in shared memory
byte by byte, which takes several times as long as the dot. f16 holds every fp8 value, and its
products are summed in f32 with no promotion.
"""

from __future__ import annotations

from tiletriton.analysis.feeds import Feeds
from tiletriton.base.elements import F8E4M3FN, F8E5M2, F16
from tiletriton.ir.core import Op
from tiletriton.ir.traits import Trait
from tiletriton.ir.types import Tile
from tiletriton.passes.emit import rebuilding
from tiletriton.passes.unit import Unit


def run(unit: Unit) -> bool:
    if unit.target.matrix_instruction != "wgmma":
        return False
    body = unit.function.body
    chosen = {op for op in body.find(Trait.DOT) if _gains(unit.analyses[Feeds], op)}
    for op, emit in rebuilding(body) if chosen else ():
        for side in ("lhs", "rhs") if op in chosen else ():
            kind = Tile(F16, op.operand(side).tile.shape)
            op.operands[side] = emit.op("ftof", [kind], None, source=op.operand(side)).results[:]
        emit.ops.append(op)
    return bool(chosen)


def _gains(feeds: Feeds, dot: Op) -> bool:
    if dot.name != "mmaf" or dot.operand("rhs").number not in (F8E4M3FN, F8E5M2):
        return False
    right = feeds.of_dot(dot)[1]
    return right is not None and right.contiguous_axis == -1
