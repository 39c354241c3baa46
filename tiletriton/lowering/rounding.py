"""Rounding and flushing in software, for the modes that a chip or Triton lacks."""

from __future__ import annotations

from tiletriton.errors import UnsupportedError
from tiletriton.ttir.values import Value

DIRECTED = ("zero", "negative_inf", "positive_inf")
#: Rounds an inexact result to the neighbour whose last bit is set. Rounding that again, to a type
#: at least two bits shorter, gives what one rounding of the exact result would.
ODD = "odd"


def magnitude(value: Value) -> Value:
    return value.builder.pure("math.absf", [value], value.type)


def negate(value: Value) -> Value:
    b = value.builder
    return b.bitcast(b.bits(value) ^ (1 << value.type.bits - 1), value.element)


def is_negative(value: Value) -> Value:
    """The sign bit."""
    return value.builder.bits(value).compare("slt", 0)


def fma(a: Value, b: Value, c: Value) -> Value:
    return a.builder.pure("math.fma", [a, b, c], a.type)


def flush(value: Value) -> Value:
    """An f32 with its subnormals made zeros of the same sign."""
    b = value.builder
    bits = b.bits(value)
    return b.bitcast(b.select((bits & 0x7F800000).compare("eq", 0), bits & 1 << 31, bits), "f32")


def redirect(nearest: Value, excess: Value, mode: str) -> Value:
    """Move a result that was rounded to nearest where `mode` would have put it.

    `excess` has the sign of (nearest - exact), and is zero or NaN where the result is exact.
    """
    b = nearest.builder
    bits, negative = b.bits(nearest), is_negative(nearest)
    above, below = excess.compare("ogt", 0), excess.compare("olt", 0)
    shrunk = bits - b.resize(b.select(negative, below, above), bits.element)
    grown = bits + b.resize(b.select(negative, above, below), bits.element)
    if mode == "zero":
        result = shrunk
    elif mode == "positive_inf":
        result = b.select(negative, shrunk, grown)
    elif mode == "negative_inf":
        result = b.select(negative, grown, shrunk)
    elif mode == ODD:
        result = shrunk | b.resize(above | below, bits.element)
    else:
        raise UnsupportedError(f"rounding to {nearest.element} by {mode} is not supported")
    return b.bitcast(result, nearest.element)


def _residual_scale(value: Value) -> Value:
    """A power of two that lifts a tiny operand, so that an exact residual can't underflow."""
    b, kind = value.builder, value.type
    tiny, lift = (2.0**-80, 2.0**50) if kind.element == "f32" else (2.0**-800, 2.0**200)
    is_tiny = magnitude(value).compare("olt", b.real(tiny, kind))
    return b.select(is_tiny, b.real(lift, kind), b.real(1.0, kind))


def directed_quotient(nearest: Value, lhs: Value, rhs: Value, mode: str) -> Value:
    b, scale = nearest.builder, _residual_scale(lhs)
    residual = fma(b.arith("mulf", nearest, scale), rhs, negate(b.arith("mulf", lhs, scale)))
    return redirect(nearest, b.select(is_negative(rhs), negate(residual), residual), mode)


def directed_root(nearest: Value, source: Value, mode: str) -> Value:
    b, scale = nearest.builder, _residual_scale(source)
    root = b.arith("mulf", nearest, scale)
    square = b.arith("mulf", b.arith("mulf", source, scale), scale)
    return redirect(nearest, fma(root, root, negate(square)), mode)
