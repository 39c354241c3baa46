"""Dots: matrix multiply-accumulates."""

from __future__ import annotations

from tiletriton.backends.source.context import Context, Held, refuse, rule
from tiletriton.backends.source.language import cast, dtype, listed, unsigned
from tiletriton.backends.source.rules.shapes import concatenated, full, long_sizes, reshaped
from tiletriton.base.elements import F16, F32, F64, I8, I32, TF32, Number
from tiletriton.ir.core import Op

#: One matrix instruction takes this many bits along K.
_MIN_K_BITS = 256
#: Below this side, an integer dot may go through f32, and one of 8-bit floats is not exact.
_MIN_SIDE = 16


def _shapes(op: Op) -> list[tuple[int, ...]]:
    """A batch of one is dropped, as `wgmma` has no batch."""
    drop = int(op.result.tile.shape[:-2] == (1,))
    return [value.tile.shape[drop:] for value in op.inputs]


def _matrices(cx: Context, op: Op) -> list[str]:
    return [
        reshaped(cx, cx.whole(value), long_sizes(shape), shape)
        for value, shape in zip(op.inputs, _shapes(op), strict=True)
    ]


def _result(cx: Context, op: Op, text: str) -> Held:
    shape = _shapes(op)[2]
    if not long_sizes(shape):
        return Held(cx.let(f"tl.sum({text})"))
    return full(reshaped(cx, cx.let(text), shape, long_sizes(shape)), op.result)


def _deepened(cx: Context, op: Op, lhs: str, rhs: str, number: Number) -> tuple[str, str, int]:
    """Under its least K, Triton's dot is refused or wrong. So the operands get zeros."""
    (*batch, m, k), n = _shapes(op)[0], _shapes(op)[1][-1]
    while k * number.size * 8 < _MIN_K_BITS or (number.size == 4 and k < 16):
        zeros = (f"tl.zeros({listed((*batch, *x))}, {dtype(number)})" for x in ((m, k), (k, n)))
        k *= 2
        lhs = concatenated(cx, lhs, next(zeros), (*batch, m, k), len(batch) + 1)
        rhs = concatenated(cx, rhs, next(zeros), (*batch, k, n), len(batch))
    return lhs, rhs, k


@rule("mmaf")
def _float_dot(cx: Context, op: Op) -> Held:
    number, wide = op.operand("lhs").number, F64 if op.result.number == F64 else F32
    (lhs, rhs, acc), more = _matrices(cx, op), ""
    if number.bits == 8 and not cx.target.fp8:
        raise refuse(f"a dot of 8-bit floats for {cx.target.name}")
    if number.bits == 8 and min(op.result.tile.shape[-2:]) < _MIN_SIDE:
        lhs, rhs, number = cx.let(cast(lhs, F16)), cx.let(cast(rhs, F16)), F16
    lhs, rhs, depth = _deepened(cx, op, lhs, rhs, number)
    if number in (F32, TF32):
        more = f', input_precision="{"tf32" if number == TF32 and cx.target.tf32 else "ieee"}"'
    elif number.bits == 8 and cx.target.matrix_instruction == "wgmma":
        # Hopper sums these products with fewer bits. Without `fast_acc`, that lasts one mma.
        more = "" if op.attributes["fast_acc"] else f", max_num_imprecise_acc={depth}"
    if op.result.number != wide:
        product = f"tl.dot({lhs}, {rhs}, {cast(acc, wide)}{more})"
        return _result(cx, op, cast(product, op.result.number))
    is_first = cx.get(op.operand("acc")).text == "0.0"
    return _result(cx, op, f"tl.dot({lhs}, {rhs}{f', {acc}' * (not is_first)}{more})")


@rule("mmai")
def _integer_dot(cx: Context, op: Op) -> Held:
    lhs, rhs, acc = _matrices(cx, op)
    signs = [op.attributes[f"{side}_signedness"] == "signed" for side in ("lhs", "rhs")]
    rank = len(_shapes(op)[2])
    left, right = (
        cast(text if is_signed else unsigned(text, I8), I32)
        for text, is_signed in zip((lhs, rhs), signs, strict=True)
    )
    if min(op.result.tile.shape[-2:]) < _MIN_SIDE:
        terms = f"tl.expand_dims({left}, {rank}) * tl.expand_dims({right}, {rank - 2})"
        return _result(cx, op, f"{acc} + tl.sum({terms}, axis={rank - 1})")
    # Triton's dot is signed. An unsigned u is (u ^ 0x80) + 128, which leaves sums to add back.
    if not signs[0]:
        lhs = cx.let(f"{lhs} ^ -128")
        acc = cx.let(f"{acc} + 128 * tl.sum({right}, axis={rank - 2}, keep_dims=True)")
    if not signs[1]:
        rhs = cx.let(f"{rhs} ^ -128")
        acc = cx.let(f"{acc} + 128 * tl.sum({cast(lhs, I32)}, axis={rank - 1}, keep_dims=True)")
    lhs, rhs, _ = _deepened(cx, op, lhs, rhs, I8)
    return _result(cx, op, f"tl.dot({lhs}, {rhs}, {acc}, out_dtype=tl.int32)")
