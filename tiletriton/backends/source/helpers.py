"""The small functions that a port carries along, where Triton's language has no equal."""

from __future__ import annotations

import re
from collections.abc import Iterable

_SOURCE = '''
def fma(a, b, c):
    """`tl.fma`, for operands of different shapes."""
    a, b = tl.broadcast(tl.to_tensor(a), tl.to_tensor(b))
    a, c = tl.broadcast(a, tl.to_tensor(c))
    b, c = tl.broadcast(b, c)
    return tl.fma(a, b, c)

def flush(x):
    """Subnormal numbers become zero."""
    bits = tl.cast(x, tl.int32, bitcast=True)
    return tl.where(bits & 0x7F800000 == 0, bits & -0x80000000, bits).to(tl.float32, bitcast=True)

def exp2_ftz(x):
    return tl.inline_asm_elementwise("ex2.approx.ftz.f32 $0, $1;", "=f,f", [x], x.dtype, True, 1)

def tanh_approx(x):
    return tl.inline_asm_elementwise("tanh.approx.f32 $0, $1;", "=f,f", [x], x.dtype, True, 1)

def cvt_tf32(x):
    """Round to tf32. `tl.dot` alone would truncate."""
    return tl.inline_asm_elementwise("cvt.rn.tf32.f32 $0, $1;", "=r,f", [x], x.dtype, True, 1)

def to_tf32(x):
    """Round to tf32. `tl.dot` alone would truncate."""
    bits = x.to(tl.int32, bitcast=True)
    rounded = (bits + 0xFFF + (bits >> 13 & 1)) & -0x2000
    return tl.where(x == x, rounded, 0x7FFFE000).to(tl.float32, bitcast=True)

def to_odd(x):
    """From f64 to f32, so that a second rounding gives what a single one would."""
    near = x.to(tl.float32)
    bits = near.to(tl.int32, bitcast=True) - (tl.abs(near) > tl.abs(x)).to(tl.int32)
    return (bits | (tl.abs(near - x) > 0).to(tl.int32)).to(tl.float32, bitcast=True)

def trunc_div(a, b):
    """Triton's own `//` is wrong for a range that crosses zero."""
    a, b = tl.to_tensor(a), tl.to_tensor(b)
    wide: tl.constexpr = tl.uint64 if a.dtype == tl.int64 else tl.uint32
    quotient = (tl.abs(a).to(wide) // tl.abs(b).to(wide)).to(a.dtype)
    return tl.where(a ^ b < 0, -quotient, quotient)

def trunc_mod(a, b):
    return a - trunc_div(a, b) * b

def floor_div(a, b):
    """Python's `//`. Triton's rounds toward zero."""
    quotient = trunc_div(a, b)
    return tl.where((quotient * b != a) & (a ^ b < 0), quotient - 1, quotient)

def floor_mod(a, b):
    """Python's `%`."""
    return a - floor_div(a, b) * b

def ceil_div(a, b):
    quotient = trunc_div(a, b)
    return tl.where((quotient * b != a) & (a ^ b >= 0), quotient + 1, quotient)

def start_of(index, STEP: tl.constexpr):
    """Where a tile starts. One that is far outside its array does not wrap round into it."""
    last: tl.constexpr = 2**31 // STEP - 1
    return tl.where((index >= 0) & (index < last), index, last).to(tl.int32) * STEP

def longest_first(
    AXIS: tl.constexpr, ONE: tl.constexpr, TWO: tl.constexpr, PARTS: tl.constexpr, UP: tl.constexpr
):
    """The block's id along three axes. Those that start first have a low one along AXIS if UP."""
    grid = tl.num_programs(0) // PARTS, tl.num_programs(1), tl.num_programs(2)
    block = (tl.program_id(2) * grid[1] + tl.program_id(1)) * grid[0] + tl.program_id(0) // PARTS
    # A section takes a few lines along AXIS, so that its blocks still share the cache.
    length, across = grid[AXIS], grid[ONE]
    width = tl.maximum(1024 // length, 1)
    start, within = block // (width * length) * width, block % (width * length)
    width = tl.minimum(width, across * grid[TWO] - start)
    line, rank = start + within % width, within // width
    return rank if UP else length - 1 - rank, line % across, line // across
'''
_HELPERS = {
    text[4:].partition("(")[0]: text.strip() for text in re.split(r"\n\n(?=def )", _SOURCE.strip())
}
NAMES = frozenset(_HELPERS)


def definitions(names: Iterable[str]) -> list[str]:
    """Those of these helpers, and of the ones that they call."""
    needed = set(names)
    for name, text in reversed(_HELPERS.items()):
        if name in needed:
            needed.update(NAMES.intersection(re.findall(r"(?<!\.)\b(\w+)\(", text)))
    return [f"@triton.jit\n{text}" for name, text in _HELPERS.items() if name in needed]
