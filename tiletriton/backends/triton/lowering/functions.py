"""Mathematical functions, through libdevice and OCML. The short types compute in f32."""

from __future__ import annotations

import math

from tiletriton.backends.triton.lowering.context import Context, rule
from tiletriton.backends.triton.lowering.conversion import narrow, widen
from tiletriton.backends.triton.lowering.floats import flushed, flushes, wide_inputs
from tiletriton.backends.triton.lowering.intrinsics import amdgcn, library, ptx
from tiletriton.backends.triton.values import Value
from tiletriton.base.elements import BF16, F16, F32, F64
from tiletriton.ir.core import Op

_SAME_NAME = (
    *("atan2", "cos", "cosh", "exp", "exp2", "log", "log2", "rsqrt"),
    *("sin", "sinh", "tan", "tanh"),
)
_LIBRARY_NAMES = {name: name for name in _SAME_NAME} | {"remf": "fmod", "fpowf": "pow"}
_INTEGER_POWER = {"nvidia": "powi", "amd": "pown"}
_TWO = {F16: 0x4000, BF16: 0x4000, F32: 0x40000000, F64: 0x4000 << 48}


@rule(*_LIBRARY_NAMES)
def _function(cx: Context, op: Op) -> Value:
    number, operands = op.result.number, wide_inputs(cx, op)
    if op.name == "fpowf" and cx.get(op.operand("rhs")).constant == _TWO.get(number, -1):
        result = cx.b.arith("mulf", operands[0], operands[0])
    else:
        result = _special_function_unit(cx, op, operands[0]) or flushed(
            op, lambda *values: library(cx, _LIBRARY_NAMES[op.name], *values), *operands
        )
    return narrow(cx, result, number)


def _special_function_unit(cx: Context, op: Op, source: Value) -> Value | None:
    """The single instruction that an op's mode asks for, if there is one."""
    has_ptx = cx.target.vendor.inline_ptx
    if source.element != "f32":
        return None
    if flushes(op) and not has_ptx:
        return amdgcn(cx, "rsq" if op.name == "rsqrt" else op.name, source)
    if flushes(op):
        return ptx(cx, f"{'ex2' if op.name == 'exp2' else op.name}.approx.ftz", source)
    if op.attributes.get("rounding") != "approx":
        return None
    if op.name == "tanh":
        return ptx(cx, "tanh.approx", source) if has_ptx else None
    scaled = cx.b.arith("mulf", source, cx.b.real(math.log2(math.e), source.type))
    return ptx(cx, "ex2.approx", scaled) if has_ptx else library(cx, "exp2", scaled)


@rule("floor", "ceil")
def _round(cx: Context, op: Op) -> Value:
    [source] = wide_inputs(cx, op)
    return narrow(cx, cx.b.pure(f"math.{op.name}", [source], source.type), op.result.number)


@rule("fpowi")
def _integer_power(cx: Context, op: Op) -> Value:
    b, number = cx.b, op.result.number
    base, exponent = widen(cx.get(op.operand("lhs")), number), cx.get(op.operand("rhs"))
    if exponent.constant == 2:
        return narrow(cx, b.arith("mulf", base, base), number)
    if exponent.type.bits > 32:
        # Clamping keeps the parity, which gives the sign.
        limited = b.arith("maxsi", b.arith("minsi", exponent, (1 << 31) - 1), 2 - (1 << 31))
        exponent = (limited & -2) | (exponent & 1)
    exponent = b.resize(exponent, "i32", signed=exponent.type.bits > 1)
    return narrow(cx, library(cx, _INTEGER_POWER[cx.target.vendor.name], base, exponent), number)
