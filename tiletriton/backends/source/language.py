"""Types and numbers as Triton's language spells them. Integers are held as signed."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from tiletriton.backends.source.constants import Named
from tiletriton.base import elements as e
from tiletriton.base.errors import UnsupportedError
from tiletriton.ir.literals import signed, spell
from tiletriton.ir.types import Pointer

_DTYPES = {
    **{each: f"tl.int{each.bits}" for each in (e.I1, e.I8, e.I16, e.I32, e.I64)},
    e.F16: "tl.float16",
    e.BF16: "tl.bfloat16",
    e.TF32: "tl.float32",
    e.F32: "tl.float32",
    e.F64: "tl.float64",
    e.F8E4M3FN: "tl.float8e4nv",
    e.F8E5M2: "tl.float8e5",
}
_LEAST_NORMAL_F32 = 2.0**-126


def dtype(element: e.Number | Pointer) -> str:
    if isinstance(element, Pointer) and not element.multicast:
        return f"tl.pointer_type({dtype(element.pointee)})"
    if not isinstance(element, e.Number) or element not in _DTYPES:
        raise UnsupportedError(f"Triton's language has no type for {element}")
    return _DTYPES[element]


def cast(text: str, to: str | e.Number | Pointer) -> str:
    return f"tl.cast({text}, {to if isinstance(to, str) else dtype(to)})"


def bitcast(text: str, to: str | e.Number) -> str:
    return f"{cast(text, to)[:-1]}, bitcast=True)"


def unsigned(text: str, number: e.Number) -> str:
    return text if number == e.I1 else cast(text, f"tl.uint{number.bits}")


def bits_type(number: e.Number) -> str:
    return f"tl.int{8 * number.size}"


def listed(items: Iterable[object]) -> str:
    texts = [str(each) for each in items]
    return f"({', '.join(texts)}{',' * (len(texts) == 1)})"


def literal(pattern: int, number: e.Number) -> tuple[str, bool]:
    """A bit pattern as code, and whether that is a plain Python number.

    Triton drops the sign of −0.0, and takes a subnormal f32 for an f64. Those go by their bits.
    """
    if isinstance(pattern, Named):
        return pattern.text, True
    if number == e.I1:
        return str(bool(pattern)), True
    if not number.is_float:
        value = signed(pattern, number.bits)
        return f"({value})" if value < 0 else str(value), True
    if number == e.TF32:
        pattern, number = pattern << 13, e.F32
    text = spell(pattern, number) if pattern else "0.0"
    if number == e.F16 and not text.startswith("0x"):
        # A comparison would take the shortest digits for an f32.
        text = repr(float(np.float16(text)))
    real = math.nan if text.startswith("0x") else float(text)
    if math.isinf(real):
        return f'float("{text}")', True
    if not pattern or abs(real) >= _LEAST_NORMAL_F32:
        return f"({text})" if real < 0 else text, True
    bits = f"tl.full((), {signed(pattern, number.bits)}, {bits_type(number)})"
    return bitcast(bits, number), False


def keywords(**given: str | None) -> str:
    return "".join(f", {name}={text}" for name, text in given.items() if text)
