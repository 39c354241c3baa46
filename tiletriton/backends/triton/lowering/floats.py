"""Floating-point arithmetic, with each op's own rounding and flush-to-zero mode.

Triton's plain division and square root are approximations, and its flush-to-zero is a setting of
the whole kernel. So NVIDIA gets the exact PTX instruction, and other targets get the same result
in software.
"""

from __future__ import annotations

from collections.abc import Callable

from tiletriton.backends.triton.lowering import rounding
from tiletriton.backends.triton.lowering.context import Context, rule
from tiletriton.backends.triton.lowering.conversion import NEAREST, narrow, widen
from tiletriton.backends.triton.lowering.intrinsics import amdgcn, library, ptx
from tiletriton.backends.triton.values import Value
from tiletriton.base.elements import BF16, F16, F32, F64
from tiletriton.ir.core import Op

_PTX_MODES = {
    NEAREST: "rn",
    "zero": "rz",
    "negative_inf": "rm",
    "positive_inf": "rp",
    "approx": "approx",
    "full": "full",
}
_EXTREMES = {"maxf": ("maxnumf", "maximumf"), "minf": ("minnumf", "minimumf")}


def flushes(op: Op) -> bool:
    return bool(op.attributes.get("flush_to_zero")) and op.result.number == F32


def flushed(op: Op, compute: Callable[..., Value], *operands: Value) -> Value:
    """Compute, with the op's flush-to-zero applied in software to operands and result."""
    if not flushes(op):
        return compute(*operands)
    return rounding.flush(compute(*map(rounding.flush, operands)))


def wide_inputs(cx: Context, op: Op) -> list[Value]:
    return [widen(cx.get(value), value.number) for value in op.inputs]


def _nearest(cx: Context, name: str, *operands: Value) -> Value:
    kind = operands[0].type
    if name == "fma":
        return rounding.fma(*operands)
    if name == "sqrt":
        return library(cx, "sqrt", *operands)
    if name == "div" and kind.element == "f32" and cx.target.vendor.inline_ptx:
        return cx.b.pure("tt.precise_divf", operands, kind)
    return cx.b.arith(f"{name}f", *operands)


def _portable(cx: Context, name: str, mode: str, *operands: Value) -> Value:
    """An approximate mode gets the exact result, which is within any bound that it states."""
    if mode not in rounding.DIRECTED:
        return _nearest(cx, name, *operands)
    if name == "div":
        return rounding.directed_quotient(
            _nearest(cx, name, *operands), operands[0], operands[1], mode
        )
    if name == "sqrt":
        return rounding.directed_root(_nearest(cx, name, *operands), operands[0], mode)
    # OCML has functions for the rest, but LLVM moves their arithmetic past their change of mode.
    if name in ("add", "sub"):
        lhs, rhs = operands
        return rounding.directed_sum(lhs, rounding.negate(rhs) if name == "sub" else rhs, mode)
    wide = [narrow(cx, each, F64) for each in operands]
    if name == "mul":
        # The zero that leaves every product as it is.
        wide.append(cx.b.real(0.0 if mode == "negative_inf" else -0.0, wide[0].type))
    number = F64 if operands[0].element == "f64" else F32
    return narrow(cx, rounding.directed_fma(wide[0], wide[1], wide[2], mode), number, mode)


def _approximate(cx: Context, name: str, *operands: Value) -> Value:
    """A root or a quotient that flushes, as NVIDIA computes it too."""
    if name == "sqrt":
        return amdgcn(cx, name, *operands)
    reciprocal = amdgcn(cx, "rcp", operands[1])
    return rounding.flush(cx.b.arith("mulf", rounding.flush(operands[0]), reciprocal))


@rule("addf", "subf", "mulf", "divf", "fma", "sqrt")
def _arithmetic(cx: Context, op: Op) -> Value:
    name, number, mode = op.name.removesuffix("f"), op.result.number, op.attributes["rounding"]
    if mode in ("approx", "full") and number == F64:
        mode = NEAREST
    is_plain = mode == NEAREST and not flushes(op)
    if is_plain and number in (F16, BF16) and name not in ("div", "sqrt"):
        return _nearest(cx, name, *cx.inputs(op))

    # The short types compute in f32, which is long enough that rounding twice does no harm.
    operands = wide_inputs(cx, op)
    if cx.target.vendor.inline_ptx and (name == "sqrt" or not is_plain):
        result = ptx(cx, f"{name}.{_PTX_MODES[mode]}{'.ftz' * flushes(op)}", *operands)
    elif mode == "approx" and flushes(op):
        result = _approximate(cx, name, *operands)
    else:
        result = flushed(op, lambda *values: _portable(cx, name, mode, *values), *operands)
    return narrow(cx, result, number, mode if mode in rounding.DIRECTED else NEAREST)


@rule(*_EXTREMES)
def _extreme(cx: Context, op: Op) -> Value:
    name = _EXTREMES[op.name][op.attributes["propagate_nan"]]
    return flushed(op, lambda a, b: cx.b.arith(name, a, b), *cx.inputs(op))


@rule("negf")
def _negate(cx: Context, op: Op) -> Value:
    return rounding.negate(cx.get(op.operand("source")))


@rule("absf")
def _absolute(cx: Context, op: Op) -> Value:
    return rounding.magnitude(cx.get(op.operand("source")))


@rule("cmpf")
def _compare(cx: Context, op: Op) -> Value:
    predicate = op.attributes["ordering"][0] + op.attributes["predicate"]
    is_short = op.operand("lhs").number.bits <= 8
    return cx.b.compare(predicate, *(wide_inputs(cx, op) if is_short else cx.inputs(op)))
