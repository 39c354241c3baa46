"""Dots: matrix multiply-accumulates."""

from __future__ import annotations

from tiletriton.analysis.feeds import Feeds
from tiletriton.backends.triton.builder import i32
from tiletriton.backends.triton.lowering import amd_dots
from tiletriton.backends.triton.lowering.context import Context, rule
from tiletriton.backends.triton.lowering.conversion import narrow, widen
from tiletriton.backends.triton.lowering.dot_operands import in_registers, shielded
from tiletriton.backends.triton.lowering.shape import concatenate
from tiletriton.backends.triton.values import Value
from tiletriton.base.elements import BF16, F8E5M2, F16, TF32, Number
from tiletriton.ir import core as ir

#: One matrix instruction takes this many bits along K.
_MIN_K_BITS = 256
#: Below this side, an integer dot may go through f32 in Triton.
_MIN_INTEGER_SIDE = 16
#: Below this K, Triton fails to compile a dot for AMD's tf32 instructions.
_MIN_XF32_K = 16
_TF32, _IEEE = i32(0), i32(2)
_NEVER = 1 << 30


def _matrices(cx: Context, op: ir.Op) -> list[Value]:
    """The operands with their full shapes. A batch of one is dropped, as `wgmma` has no batch."""
    drop = int(op.result.tile.shape[:-2] == (1,))
    return [cx.b.reshape(cx.get(value), value.tile.shape[drop:]) for value in op.inputs]


def _dot(
    cx: Context, lhs: Value, rhs: Value, acc: Value, precision: str = _IEEE, promote: int = 0
) -> Value:
    """Under its least K, Triton's dot repeats its operands. So they are padded with zeros."""
    b, rank = lhs.builder, len(lhs.shape)
    while lhs.shape[-1] * lhs.type.bits < _MIN_K_BITS:
        lhs = concatenate(lhs, b.constant(0, lhs.type), rank - 1)
        rhs = concatenate(rhs, b.constant(0, rhs.type), rank - 2)
    if cx.target.vendor.inline_ptx:
        lhs, rhs = (shielded(each, lhs.shape[-1]) for each in (lhs, rhs))
    attributes = {"inputPrecision": precision, "maxNumImpreciseAcc": i32(promote)}
    return b.pure("tt.dot", [lhs, rhs, acc], acc.type, attributes)


def _as_half(cx: Context, value: Value, number: Number) -> Value:
    if number == F8E5M2 and not value.type.is_float:
        # It is the upper byte of an f16.
        return cx.b.bitcast(cx.b.resize(value, "i16") << 8, "f16")
    return narrow(cx, widen(value, number), F16)


@rule("mmaf")
def _float_dot(cx: Context, op: ir.Op) -> Value:
    b, number, (lhs, rhs, acc) = cx.b, op.operand("lhs").number, _matrices(cx, op)
    promote = 0
    if op.attributes["fnuz"]:
        lhs, rhs = amd_dots.as_fnuz(cx, op, "lhs", lhs), amd_dots.as_fnuz(cx, op, "rhs", rhs)
    elif number.bits <= 8:
        is_large = min(acc.shape[-2:]) >= _MIN_INTEGER_SIDE
        if lhs.type.is_float and rhs.type.is_float and is_large:
            # Hopper sums fp8 products with fewer bits. Without `fast_acc`, that lasts one mma.
            if cx.target.matrix_instruction == "wgmma":
                promote = _NEVER if op.attributes["fast_acc"] else max(lhs.shape[-1], 32)
        else:
            lhs, rhs = _as_half(cx, lhs, number), _as_half(cx, rhs, op.operand("rhs").number)
    # The factors are rounded already, so an f32 product is as good where tf32's can't be had.
    has_tf32 = cx.target.tf32 and (cx.target.vendor.inline_ptx or lhs.shape[-1] >= _MIN_XF32_K)
    precision = _TF32 if number == TF32 and has_tf32 else _IEEE
    product = _dot(cx, lhs, rhs, widen(acc, op.result.number), precision, promote)
    return b.reshape(narrow(cx, product, op.result.number), cx.type(op.result).shape)


@rule("mmaf_scaled")
def _scaled_dot(cx: Context, op: ir.Op) -> Value:
    """A scaled element has at most eight significant bits, so bf16 holds it exactly."""
    b, matrices = cx.b, _matrices(cx, op)
    if amd_dots.has_scaled_instruction(cx, op):
        return b.reshape(amd_dots.scaled_dot(cx, op, matrices), cx.type(op.result).shape)
    lhs, rhs, acc, lhs_scale, rhs_scale = matrices

    def scaled(matrix: Value, scale: Value, side: str, k_axis: int) -> Value:
        head, tail = scale.shape[: k_axis + 1], scale.shape[k_axis + 1 :]
        group = matrix.shape[k_axis] // scale.shape[k_axis]
        factors = widen(scale, op.operand(f"{side}_scale").number)
        factors = b.reshape(
            b.broadcast(factors, (*head, 1, *tail), (*head, group, *tail)), matrix.shape
        )
        return narrow(cx, b.arith("mulf", widen(matrix, op.operand(side).number), factors), BF16)

    rank = len(acc.shape)
    product = _dot(
        cx, scaled(lhs, lhs_scale, "lhs", rank - 1), scaled(rhs, rhs_scale, "rhs", rank - 2), acc
    )
    return b.reshape(product, cx.type(op.result).shape)


@rule("mmai")
def _integer_dot(cx: Context, op: ir.Op) -> Value:
    lhs, rhs, acc = _matrices(cx, op)
    signs = [op.attributes[f"{side}_signedness"] == "signed" for side in ("lhs", "rhs")]
    is_small = min(acc.shape[-2:]) < _MIN_INTEGER_SIDE
    feed = cx.analyses[Feeds].of_dot(op)[0]
    if cx.target.matrix_instruction == "wgmma" and feed and feed.contiguous_axis == -2:
        lhs = lhs if is_small else in_registers(lhs)
    operands = lhs, rhs, acc, signs[0], signs[1]
    product = _sum_of_products(*operands) if is_small else _signed_dot(cx, *operands)
    return cx.b.reshape(product, cx.type(op.result).shape)


def _sum_of_products(
    lhs: Value, rhs: Value, acc: Value, lhs_signed: bool, rhs_signed: bool
) -> Value:
    b, (*batch, m, k), n = lhs.builder, lhs.shape, rhs.shape[-1]
    shape = (*batch, m, k, n)
    left = b.broadcast(b.resize(lhs, "i32", signed=lhs_signed), (*batch, m, k, 1), shape)
    right = b.broadcast(b.resize(rhs, "i32", signed=rhs_signed), (*batch, 1, k, n), shape)
    return acc + b.reduce("addi", left * right, len(shape) - 2)


def _signed_dot(
    cx: Context, lhs: Value, rhs: Value, acc: Value, lhs_signed: bool, rhs_signed: bool
) -> Value:
    """Triton's dot is signed. An unsigned u is (u ^ 0x80) + 128, which leaves sums to add back."""
    b, rank = lhs.builder, len(lhs.shape)

    def sums(matrix: Value, axis: int, *, signed: bool) -> Value:
        total = b.reduce("addi", b.resize(matrix, "i32", signed=signed), axis)
        return b.broadcast(total * 128, (*acc.shape[:axis], 1, *acc.shape[axis + 1 :]), acc.shape)

    product = _dot(cx, lhs if lhs_signed else lhs ^ 0x80, rhs if rhs_signed else rhs ^ 0x80, acc)
    if not lhs_signed:
        product += sums(rhs, rank - 2, signed=rhs_signed)
    if not rhs_signed:
        product += sums(lhs if lhs_signed else lhs ^ 0x80, rank - 1, signed=True)
    return product
