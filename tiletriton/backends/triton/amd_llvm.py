"""Mends optimized LLVM IR before AMD's instruction selection reads it."""

from __future__ import annotations

import re

_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64}
_TYPE = r"(?P<type>(?:<(?P<lanes>\d+) x )?(?P<element>\w+)>?)"
_TERM = r"splat \([^)]*\)|<[^>]*>|[^,\s]+"
_SUM = re.compile(
    rf"^  %(?P<name>[\w.]+) = (?P<op>fadd|fsub) {_TYPE} (?P<lhs>{_TERM}), (?P<rhs>{_TERM})",
    re.MULTILINE,
)
_PLUS_ZERO = re.compile(r"zeroinitializer|(?<![-\w.%])(?:0\.0+e\+00|0x[HR]0000)")


def with_hidden_zeros(llir: str) -> str:
    """Selection takes `0 - x` for `-x`, which has the wrong sign if `x` is zero.

    The zero may appear only after inlining or unrolling, and selection itself makes such a
    difference of `-x + 0`. So these sums get their constant by way of a scalar register.
    """
    return _SUM.sub(_with_hidden_zero, llir)


def _with_hidden_zero(found: re.Match[str]) -> str:
    terms, side = found.groupdict(), "lhs" if found["op"] == "fsub" else "rhs"
    if not _PLUS_ZERO.search(constant := terms[side]):
        return found[0]
    kind, zero = found["type"], f"%zero.{found['name']}"
    bits = _BITS[found["element"]] * int(found["lanes"] or 1)
    resize = "trunc" if bits < 32 else "sext" if bits > 32 else "bitcast"
    terms[side] = zero
    return (
        f'  {zero}.word = call i32 asm "", "=s,0"(i32 0)\n'
        f"  {zero}.wide = {resize} i32 {zero}.word to i{bits}\n"
        f"  {zero}.known = bitcast {kind} {constant} to i{bits}\n"
        f"  {zero}.bits = or i{bits} {zero}.known, {zero}.wide\n"
        f"  {zero} = bitcast i{bits} {zero}.bits to {kind}\n"
        f"  %{found['name']} = {found['op']} {kind} {terms['lhs']}, {terms['rhs']}"
    )
