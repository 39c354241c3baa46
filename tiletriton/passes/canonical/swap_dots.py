"""Swaps the operands of a dot whose right side lies the wrong way round in memory.

Hopper's matrix unit takes its right operand from shared memory, and can transpose it on the way
only for 16-bit types. Its left operand may come from registers, in any order. So where B is not
K-major and A is, the dot is computed as accᵀ = Bᵀ · Aᵀ.
"""

from __future__ import annotations

from tiletriton.analysis.feeds import Feeds
from tiletriton.analysis.graph import FlowGraph, Users
from tiletriton.analysis.manager import Analyses
from tiletriton.base.elements import TF32
from tiletriton.ir.control import body_of, carried
from tiletriton.ir.core import Op, Value
from tiletriton.ir.traits import Trait
from tiletriton.ir.types import Tile
from tiletriton.passes.canonical.dce import clean_up
from tiletriton.passes.emit import Emitter, rebuilding
from tiletriton.passes.unit import Unit

#: The rows of one `wgmma`.
MIN_ROWS = 64
_TYPES = (TF32,)


def run(unit: Unit) -> bool:
    if unit.target.matrix_instruction != "wgmma":
        return False
    body = unit.function.body
    chosen = {op for op in body.find(Trait.DOT) if _gains(unit.analyses, op)}
    if not chosen:
        return False
    readers = unit.analyses[FlowGraph].users
    slots: dict[Op, list[int]] = {op: [] for op in body.find(Trait.COUNTED)}
    loops = {op: loop for loop in slots for op in body_of(loop).ops}
    for op, emit in rebuilding(body):
        if op in chosen:
            slot = _accumulator_slot(op, loops.get(op), readers)
            if slot is not None:
                slots[loops[op]].append(slot)
            _swap(op, emit, in_place=slot is not None)
        elif slots.get(op):
            _carry_transposed(op, slots[op], emit)
        else:
            emit.ops.append(op)
    return clean_up(unit)


def _gains(analyses: Analyses, op: Op) -> bool:
    if op.name != "mmai" and (op.name != "mmaf" or op.operand("lhs").number not in _TYPES):
        return False
    shape = op.result.tile.shape
    if len(shape) != 2 or shape[1] < MIN_ROWS or shape[0] < 8:
        return False
    return all(feed and feed.is_view_along(-1) for feed in analyses[Feeds].of_dot(op))


def _accumulator_slot(op: Op, loop: Op | None, readers: Users) -> int | None:
    """The loop-carried slot that holds the accumulator, if nothing else in the loop reads it."""
    acc = op.operand("acc")
    if loop is None or not len(readers[acc]) == len(readers[op.result]) == 1:
        return None
    pairs = [(each.argument, each.following) for each in carried(loop)]
    return pairs.index((acc, op.result)) if (acc, op.result) in pairs else None


def _transposed(value: Value) -> Tile:
    return Tile(value.tile.element, value.tile.shape[::-1])


def _swap(op: Op, emit: Emitter, *, in_place: bool) -> None:
    lhs, rhs, acc = op.inputs
    op.operands["lhs"], op.operands["rhs"] = [_transpose_early(rhs, emit)], [emit.transpose(lhs)]
    if op.name == "mmai":
        signs = [op.attributes[f"{side}_signedness"] for side in ("lhs", "rhs")]
        op.attributes["rhs_signedness"], op.attributes["lhs_signedness"] = signs
    if in_place:
        acc.type = op.result.type = _transposed(acc)
        emit.ops.append(op)
    else:
        op.operands["acc"] = [emit.transpose(acc)]
        _append_transposing(op, [0], emit)


def _transpose_early(operand: Value, emit: Emitter) -> Value:
    """Transpose before the rounding, so that it happens on the way out of shared memory."""
    rounding = operand.op
    if rounding is None or rounding.name != "ftof":
        return emit.transpose(operand)
    source = emit.transpose(rounding.operand("source"))
    return emit.op("ftof", [_transposed(operand)], rounding.attributes, source=source).result


def _carry_transposed(loop: Op, slots: list[int], emit: Emitter) -> None:
    initial = loop.operands["values"]
    for slot in slots:
        initial[slot] = emit.transpose(initial[slot])
    _append_transposing(loop, slots, emit)


def _append_transposing(op: Op, slots: list[int], emit: Emitter) -> None:
    """Append `op`, which now yields some results transposed, and turn those back for its users."""
    emit.ops.append(op)
    for slot in slots:
        original = op.results[slot]
        op.results[slot] = Value(_transposed(original), op)
        emit.transpose(op.results[slot])
        emit.ops[-1].adopt([original])
