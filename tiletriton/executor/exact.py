"""Correctly rounded arithmetic in any direction, from error-free transformations.

An exact result is a pair (high, low) in a wider type, where `low` is far smaller than `high`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tiletriton.executor.table import Data, unsigned

Pair = tuple[Data, Data]


def _sum(a: Data, b: Data) -> Pair:
    high = a + b
    part = high - a
    return high, (a - (high - part)) + (b - part)


def _product(a: Data, b: Data) -> Pair:
    high = a * b
    if a.dtype == np.float64:  # the operands have at most 24 bits
        return high, np.zeros_like(high)
    splitter = 2.0 ** ((np.finfo(a.dtype).nmant + 2) // 2) + 1
    a1, b1 = (x * splitter - (x * splitter - x) for x in (a, b))
    a0, b0 = a - a1, b - b1
    return high, ((a1 * b1 - high) + a1 * b0 + a0 * b1) + a0 * b0


def _fma(a: Data, b: Data, c: Data) -> Pair:
    product, error = _product(a, b)
    high, low = _sum(product, c)
    if a.dtype == np.float64:
        return high, low
    rest = low + error
    refined, low = _sum(high, rest)
    return np.where(np.isfinite(rest) & (rest != 0), refined, high), low


def _quotient(a: Data, b: Data) -> Pair:
    """The wider quotient of f32 operands equals an f32 only when it is exact."""
    high = a / b
    back, error = _product(high, b)
    return high, ((a - back) - error) / b


def _root(a: Data) -> Pair:
    high = np.sqrt(a)
    back, error = _product(high, high)
    return high, ((a - back) - error) / (2 * high)


OPERATIONS: dict[str, Any] = {
    "add": _sum,
    "sub": lambda a, b: _sum(a, -b),
    "mul": _product,
    "div": _quotient,
    "fma": _fma,
    "sqrt": _root,
}


#: The hardware rounds these to nearest by itself.
_NATIVE = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "sqrt": np.sqrt}
_LEAST_NORMAL = np.finfo(np.float32).smallest_normal


def compute(name: str, mode: str, *operands: Data) -> Data:
    """`mode` is PTX's: rn, rz, rm or rp."""
    dtype = operands[0].dtype
    if mode == "rn" and dtype.itemsize >= 4 and name in _NATIVE:
        return _NATIVE[name](*operands)
    if mode == "rn" and dtype == np.float32:
        return _single_fma(*operands)
    return _exactly(name, mode, *operands)


def _single_fma(a: Data, b: Data, c: Data) -> Data:
    """Rounding to f64 first is harmless, unless that lands on a tie between two f32."""
    wide = np.multiply(a, b, dtype=np.float64) + c
    result = wide.astype(np.float32)
    doubtful = (wide.view(np.int64).astype(np.int32) << 3 == -1 << 31) | (
        (np.abs(result) <= _LEAST_NORMAL) & (wide != 0)
    )
    if doubtful.any():
        lanes = (each[doubtful] for each in np.broadcast_arrays(a, b, c))
        result[doubtful] = _exactly("fma", "rn", *lanes)
    return result


def _exactly(name: str, mode: str, *operands: Data) -> Data:
    dtype = operands[0].dtype
    wide = [each.astype(np.longdouble if dtype == np.float64 else np.float64) for each in operands]
    high, low = OPERATIONS[name](*wide)
    if mode == "rm" and name in ("add", "sub", "fma"):
        # An exact zero is negative in this mode, unless every term is positive.
        mirrored = [-each if name != "fma" or n != 1 else each for n, each in enumerate(wide)]
        high = np.where(high == 0, -OPERATIONS[name](*mirrored)[0], high)
    return rounded(high, low, dtype, mode)


def rounded(high: Data, low: Data, dtype: np.dtype[Any], mode: str) -> Data:
    if dtype.itemsize < 4:
        # Rounding to odd in f32 makes the second rounding harmless.
        inner, outer = (rounded(high, low, np.dtype(np.float32), each) for each in ("rm", "rp"))
        is_odd = unsigned(inner) & 1 != 0
        return np.where(is_odd, inner, outer).astype(dtype)
    nearest = high.astype(dtype)
    gap = high - nearest
    if mode == "rn":
        # `high` may have been rounded onto a tie, which `low` then breaks.
        other = nearest + 2 * gap
        breaks_tie = (gap * low > 0) & (other.astype(dtype) == other)
        return np.where(breaks_tie, other.astype(dtype), nearest)
    error = np.where(gap != 0, gap, low)
    down = (error < 0) & ((mode == "rm") | ((mode == "rz") & (high > 0)))
    up = (error > 0) & ((mode == "rp") | ((mode == "rz") & (high < 0)))
    towards = np.where(up, np.inf, -np.inf).astype(dtype)
    return np.where(up | down, np.nextafter(nearest, towards), nearest)


def to_tf32(value: Data) -> Data:
    """Round f32 to ten bits of mantissa, ties to even."""
    bits = unsigned(value)
    result = (bits + 0xFFF + (bits >> 13 & 1) & 0xFFFFE000).view(value.dtype)
    return np.where(np.isnan(value), np.float32("nan"), result)
