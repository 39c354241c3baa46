"""Gives a dot with a short side the size of one of AMD's matrix instructions.

Triton leaves such a dot to the vector unit, which reads both factors of each product from shared
memory. The rows or columns are repeated, as that costs no instruction and brings in no new value.
"""

from __future__ import annotations

from tiletriton.base.targets import Target
from tiletriton.ir.core import Op, Value
from tiletriton.ir.traits import Trait
from tiletriton.ir.types import INDEX, Tile, with_axis
from tiletriton.passes.accumulators import Form, accumulate_as
from tiletriton.passes.emit import Emitter
from tiletriton.passes.unit import Unit

SIDE = 16
#: CDNA also has instructions for a narrow product of this shape, which Triton uses for floats.
NARROW = 4, 64
#: Below this K, cutting the result out costs more instructions than the matrix unit saves.
LEAST_K = 32
#: The matrix unit may do this many times the work that is wanted. Without it, Triton sums a
#: product of integers so slowly that any waste pays.
MOST_WASTE = 4


def run(unit: Unit) -> bool:
    if unit.target.matrix_instruction not in ("v_mfma", "v_wmma"):
        return False
    dots = {op for op in unit.function.body.find(Trait.DOT) if _gains(op, unit.target)}
    return accumulate_as(unit, dots, Form(_pad_factors, _pad_accumulator, _cut))


def _gains(op: Op, target: Target) -> bool:
    lhs, (short, long) = op.operand("lhs"), sorted(op.result.tile.shape[-2:])
    if short >= SIDE or lhs.tile.shape[-1] < LEAST_K:
        return False
    if op.name != "mmaf":
        return op.name == "mmai"
    is_worth_it = SIDE * max(long, SIDE) <= MOST_WASTE * short * long
    if target.matrix_instruction == "v_wmma":
        return is_worth_it and lhs.number.bits <= 16
    return is_worth_it and not (short >= NARROW[0] and long >= NARROW[1])


def _repeated(emit: Emitter, value: Value, axis: int) -> Value:
    shape, element = value.tile.shape, value.tile.element
    if (size := shape[axis]) >= SIDE:
        return value
    axis += len(shape)
    for name, sizes in (
        ("reshape", (1, size)),
        ("broadcast", (SIDE // size, size)),
        ("reshape", (SIDE,)),
    ):
        value = emit.op(
            name, [Tile(element, with_axis(shape, axis, *sizes))], None, source=value
        ).result
    return value


def _pad_factors(emit: Emitter, op: Op) -> None:
    for name, axis in (("lhs", -2), ("rhs", -1)):
        op.operands[name] = [_repeated(emit, op.operand(name), axis)]


def _pad_accumulator(emit: Emitter, acc: Value) -> Value:
    return _repeated(emit, _repeated(emit, acc, -2), -1)


def _cut(emit: Emitter, total: Value, acc: Value) -> None:
    operands = {"source": [total], "index": [emit.constant(0, INDEX)] * len(acc.tile.shape)}
    emit.ops.append(Op("extract", operands, [acc.type], location=emit.location))
