"""Keeps Triton from giving a dot's operands a layout that the dot can't use.

On NVIDIA, each of four threads takes 32 bits' worth of elements along K, counted in the narrowest
type that any load behind an operand has, and twice as many if there is a join. Where that is more
than K, elements count twice. With f64, anything but one element a thread fails to compile.
"""

from __future__ import annotations

import re
from typing import Any

from tiletriton.backends.triton.builder import i32
from tiletriton.backends.triton.lowering.intrinsics import assembly
from tiletriton.backends.triton.values import Value
from tiletriton.ttir.types import Type

_THREAD_BITS, _THREADS_ALONG_K = 32, 4
_REGISTERS = {16: "h", 32: "r", 64: "l"}
_LOADED = re.compile(r"tensor<(?:\d+x)+(\w+)>")


def _apparent_bits(value: Value) -> int:
    """Triton's count, or less: this looks through more ops than it does."""
    bits, has_join = value.type.bits, False
    pending: list[Any] = [value.handle]
    seen = set()
    while pending:
        handle = pending.pop()
        # A block's argument has a block for its owner.
        op = getattr(handle.owner, "operation", None)
        if handle in seen or op is None or op.name == "tt.dot":
            continue
        seen.add(handle)
        has_join |= op.name == "tt.join"
        if op.name.endswith("load") and (loaded := _LOADED.fullmatch(str(handle.type))):
            bits = min(bits, Type(loaded[1]).bits)
        ends = [list(region.blocks[0].operations)[-1] for region in op.regions]
        pending += [operand for each in (op, *ends) for operand in each.operands]
    return bits // 2 if has_join else bits


def shielded(operand: Value, depth: int) -> Value:
    """The operand, behind a move that Triton can't see through if its layout would be too wide."""
    kind = operand.type
    widest = 1 if kind.bits == 64 else depth // _THREADS_ALONG_K
    # The narrowest that Triton can find is a byte behind a join.
    if widest >= _THREAD_BITS // 4 or _THREAD_BITS // _apparent_bits(operand) <= widest:
        return operand
    register = _REGISTERS[kind.bits]
    attributes = assembly(f"mov.b{kind.bits} $0, $1;", f"={register},{register}", pure=False)
    b, bits = operand.builder, operand.builder.bits(operand)
    [moved] = b.effect("tt.elementwise_inline_asm", [bits], [bits.type], attributes)
    return b.bitcast(moved, kind.element)


def in_registers(operand: Value) -> Value:
    """A left operand of bytes, behind a move that keeps Triton from turning it in shared memory."""
    attributes = assembly("mov.b32 $0, $1;", "=r,r", pure=True) | {"packed_element": i32(4)}
    return operand.builder.pure("tt.elementwise_inline_asm", [operand], operand.type, attributes)
