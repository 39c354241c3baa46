"""Has gfx942 multiply f8E4M3FN with its own fp8 instructions.

Its FNUZ format reads the same bits as half the value, but for -0 and NaN, which the lowering
recodes. So such a dot gives exactly a quarter of the product, and this pass makes up for that.
f8E5M2 stays with f16, as FNUZ has no infinity.
"""

from __future__ import annotations

from tiletriton.base.elements import F8E4M3FN, F32
from tiletriton.ir.core import Op, Value
from tiletriton.ir.traits import Trait
from tiletriton.passes.accumulators import Form, accumulate_as
from tiletriton.passes.emit import Emitter
from tiletriton.passes.unit import Unit

#: The least M, N and K of those instructions.
LEAST = 16, 16, 32
_FOUR = 0x40800000


def run(unit: Unit) -> bool:
    if not unit.target.fnuz:
        return False
    dots = set(filter(_fits, unit.function.body.find(Trait.DOT)))
    return accumulate_as(unit, dots, Form(_mark, _zeros, _add_four_times))


def _fits(op: Op) -> bool:
    if op.name != "mmaf" or [each.number for each in op.inputs] != [F8E4M3FN, F8E4M3FN, F32]:
        return False
    sizes = *op.result.tile.shape[-2:], op.operand("lhs").tile.shape[-1]
    return all(size >= least for size, least in zip(sizes, LEAST, strict=True))


def _mark(emit: Emitter, op: Op) -> None:
    op.attributes = op.attributes | {"fnuz": True}


def _zeros(emit: Emitter, acc: Value) -> Value:
    """A quarter of the accumulator itself could be too small for f32."""
    return emit.constant(0, acc.type)


def _add_four_times(emit: Emitter, total: Value, acc: Value) -> None:
    emit.op("fma", [acc.type], None, lhs=total, rhs=emit.constant(_FOUR, acc.type), acc=acc)
