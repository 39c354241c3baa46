"""Calls into the vendor's math library, and single instructions."""

from __future__ import annotations

from tiletriton.backends.triton.builder import i32, string
from tiletriton.backends.triton.lowering.context import Context
from tiletriton.backends.triton.values import Value

_CONSTRAINTS = {"f32": "f", "f64": "d"}


def library(cx: Context, name: str, *operands: Value) -> Value:
    """A function of libdevice or OCML, on f32 or f64."""
    symbol = cx.target.vendor.math_symbols[operands[0].element == "f64"].format(name)
    return _call(cx, symbol, *operands)


def amdgcn(cx: Context, name: str, source: Value) -> Value:
    """One of AMD's instructions such as "rcp", on f32. It is good to one ulp, and flushes."""
    return _call(cx, f"llvm.amdgcn.{name}.f32", source)


def _call(cx: Context, symbol: str, *operands: Value) -> Value:
    attributes = {"libname": '""', "libpath": '""', "symbol": string(symbol), "pure": "true"}
    return cx.b.pure("tt.extern_elementwise", operands, operands[0].type, attributes)


def assembly(text: str, constraints: str, *, pure: bool) -> dict[str, str]:
    """The attributes of a `tt.elementwise_inline_asm`."""
    return {
        "asm_string": string(text),
        "constraints": string(constraints),
        "packed_element": i32(1),
        "pure": str(pure).lower(),
    }


def ptx(cx: Context, instruction: str, *operands: Value) -> Value:
    """An instruction such as "add.rz.ftz", on f32 or f64."""
    kind, letter = operands[0].type, _CONSTRAINTS[operands[0].element]
    registers = ", ".join(f"${number}" for number in range(len(operands) + 1))
    # A conversion to tf32 writes an untyped register.
    result = "r" if instruction.endswith("tf32") else letter
    constraints = ",".join([f"={result}", *letter * len(operands)])
    attributes = assembly(f"{instruction}.{kind.element} {registers};", constraints, pure=True)
    return cx.b.pure("tt.elementwise_inline_asm", operands, kind, attributes)
