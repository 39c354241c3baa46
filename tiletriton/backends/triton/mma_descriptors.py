"""Keeps the descriptors of Hopper's MMA operands out of the registers, in the PTX.

Triton 3.9.0 adds each one's offset in 32 bits, and then widens it. Where a buffer does not move,
LLVM hoists them all out of the loop, and `ptxas` spills them. A sum in 64 bits it makes again.
"""

from __future__ import annotations

import re

_BLOCK = re.compile(r"^(?=\$L__BB|// %bb\.)", re.MULTILINE)
#: An address in shared memory, as a descriptor has it. Adding an offset can't overflow.
_BASE = re.compile(r"bfe\.u32\s+(%r\d+), %r\d+, 4, 1[45];")
_DESCRIPTOR = re.compile(
    r"(?P<sum>add\.s32\s+(?P<low>%r\d+), (?P<base>%r\d+), (?P<offset>\d+);\s+"
    r"cvt\.u64\.u32\s+(?P<wide>%rd\d+), (?P=low);\s+)"
    r"or\.b64\s+(?P<result>%rd\d+), (?P=wide), (?P<high>-?\d+);"
)
_UNIFORM_REGISTERS = 63


def with_wide_sums(ptx: str) -> str:
    return "".join(map(_widened, _BLOCK.split(ptx))) if "wgmma" in ptx else ptx


def _widened(block: str) -> str:
    """Only where more are computed ahead than the uniform registers hold."""
    if "wgmma.mma_async" in block or len(_DESCRIPTOR.findall(block)) <= _UNIFORM_REGISTERS:
        return block
    bases = set(_BASE.findall(block))

    def rewrite(found: re.Match[str]) -> str:
        result, base, high = found["result"], found["base"], int(found["high"])
        if base not in bases or high % (1 << 32):
            return found[0]
        addend = high + int(found["offset"])
        return f"{found['sum']}cvt.u64.u32 {result}, {base}; add.s64 {result}, {result}, {addend};"

    return _DESCRIPTOR.sub(rewrite, block)
