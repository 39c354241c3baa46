"""Conversions between element types."""

from __future__ import annotations

from tiletriton.backends.source.context import Context, Held, refuse, rule
from tiletriton.backends.source.language import bitcast, cast, unsigned
from tiletriton.backends.source.rules.elementwise import apply, elementwise
from tiletriton.base.elements import BF16, F16, F32, F64, I1, TF32, Number
from tiletriton.ir.core import Op


def _check_fp8(cx: Context, *numbers: Number) -> None:
    """Only NVIDIA's instruction is known to round and saturate as Tile IR does."""
    is_native = cx.target.fp8 and cx.target.vendor.inline_ptx
    if not is_native and any(each.is_float and each.bits == 8 for each in numbers):
        raise refuse(f"a conversion of 8-bit floats for {cx.target.name}")


def _narrow(cx: Context, op: Op, text: str, source: Number) -> str:
    """From a float type, with one rounding."""
    number, mode = op.result.number, op.attributes["rounding"]
    _check_fp8(cx, source, number)
    if mode != "nearest_even" and (number.bits < source.bits or op.name == "itof"):
        raise refuse(f"a conversion with the rounding mode {mode}")
    if source == F64 and number.bits < 32:
        text = f"{cx.helper('to_odd')}({text})"
    elif source.bits < 19 and number != F32 and (source.bits, number) != (8, F16):
        text = cast(text, F32)
    if number == TF32 and source.bits > 19:
        return f"{cx.helper('cvt_tf32' if cx.target.tf32_rounding else 'to_tf32')}({text})"
    is_held = number in (F32, TF32) and source in (F32, TF32)
    return text if is_held or (number == TF32 and source.bits < 19) else cast(text, number)


@rule("ftof")
def _float_to_float(cx: Context, op: Op) -> Held:
    source = op.operand("source")
    if op in cx.routing.absorbed or cx.get(source).text == "0.0":
        return cx.get(source)
    return apply(cx, op.inputs, lambda text: _narrow(cx, op, text, source.number))


def _as_read(cx: Context, op: Op, text: str) -> str:
    """The integer in a type that has the op's signedness."""
    source = op.operand("source")
    if op.attributes["signedness"] == "signed":
        return f"(-{cast(text, 'tl.int8')})" if source.number == I1 else text
    return text if cx.is_natural(source) else unsigned(text, source.number)


@elementwise("itof")
def _integer_to_float(cx: Context, op: Op, text: str) -> str:
    number, source = op.result.number, op.operand("source")
    text, is_small = _as_read(cx, op, text), max(map(abs, cx.ranges[source])) <= 1 << 24
    if number in (F32, F64) and op.attributes["rounding"] == "nearest_even":
        return cast(text, number)
    # What f32 can't hold exactly is beyond the range of the other types.
    wide = F64 if number in (BF16, TF32) and not is_small else F32
    if wide == F64 and max(map(abs, cx.ranges[source])) > 1 << 53:
        raise refuse(f"a conversion from 64-bit integers to {number}")
    return _narrow(cx, op, cast(text, wide), wide)


@elementwise("ftoi")
def _float_to_integer(cx: Context, op: Op, text: str) -> str:
    number, source = op.result.number, op.operand("source").number
    is_signed = op.attributes["signedness"] == "signed"
    _check_fp8(cx, source)
    text = cx.let(cast(text, F32)) if source.bits < 19 else text
    if number == I1:
        return f"{text} != 0"
    result = cast(text, f"tl.{'u' * (not is_signed)}int{max(number.bits, 16)}")
    if op.attributes["saturating"]:
        high = 1 << number.bits - is_signed
        low = -high * is_signed
        result = f"tl.where({text} > {float(low)}, {result}, {low})"
        result = f"tl.where({text} >= {float(high)}, {high - 1}, {result})"
        result = f"tl.where({text} == {text}, {result}, 0)"
    return result if is_signed and number.bits >= 16 else cast(result, number)


@rule("exti", "trunci")
def _resize(cx: Context, op: Op) -> Held:
    source, number = op.operand("source"), op.result.number
    keeps_value = I1 not in (source.number, number) and cx.ranges[source] == cx.ranges[op.result]
    if cx.get(source).is_literal and keeps_value:
        return cx.get(source)
    if number == I1:
        return apply(cx, [source], lambda x: f"{x} & 1 != 0")
    is_extended = op.name == "exti"
    return apply(cx, [source], lambda x: cast(_as_read(cx, op, x) if is_extended else x, number))


@elementwise("bitcast")
def _reinterpret(cx: Context, op: Op, text: str) -> str:
    return bitcast(text, op.result.number)


@elementwise("int_to_ptr", "ptr_to_int", "ptr_to_ptr")
def _address(cx: Context, op: Op, text: str) -> str:
    return cast(text, op.result.tile.element)
