"""Integer and pointer arithmetic, comparison and selection."""

from __future__ import annotations

from tiletriton.analysis.footprints import Spans
from tiletriton.analysis.graph import FlowGraph
from tiletriton.backends.triton.lowering.context import Context, Lowered, rule
from tiletriton.backends.triton.lowering.intrinsics import assembly
from tiletriton.backends.triton.values import Value
from tiletriton.ir import core as ir
from tiletriton.ir.core import DivBy, Op

#: The `arith` op for unsigned operands, and the one for signed.
_BINARY = {
    **{name: (name, name) for name in ("addi", "subi", "muli", "andi", "ori", "xori")},
    "maxi": ("maxui", "maxsi"),
    "mini": ("minui", "minsi"),
}
#: Up to so many, no thread has more than a few.
_FEW_INDICES = 512


def is_signed(op: Op) -> bool:
    return op.attributes.get("signedness") == "signed"


@rule(*_BINARY)
def _binary(cx: Context, op: Op) -> Value:
    return cx.b.arith(_BINARY[op.name][is_signed(op)], *cx.inputs(op))


@rule("shli", "shri")
def _shift(cx: Context, op: Op) -> Value:
    """A count beyond the width shifts every bit out, as on NVIDIA. To LLVM it would be poison."""
    b, (value, count) = cx.b, cx.inputs(op)
    name, last = "shli" if op.name == "shli" else "shrui", value.type.bits - 1
    name = "shrsi" if is_signed(op) else name
    if count.constant is not None and count.constant <= last:
        return b.arith(name, value, count)
    if name == "shrsi":
        return b.arith(name, value, b.arith("minui", count, last))
    return b.select(count.compare("ule", last), b.arith(name, value, count), 0)


@rule("negi")
def _negate(cx: Context, op: Op) -> Value:
    return -cx.get(op.operand("source"))


@rule("absi")
def _absolute(cx: Context, op: Op) -> Value:
    return _magnitude(cx.get(op.operand("source")))


@rule("mulhii")
def _multiply_high(cx: Context, op: Op) -> Value:
    b, (lhs, rhs) = cx.b, cx.inputs(op)
    if lhs.type.bits == 64:
        return b.pure("tt.mulhiui", [lhs, rhs], lhs.type)
    return b.resize((b.resize(lhs, "i64") * b.resize(rhs, "i64")) >> lhs.type.bits, lhs.element)


def _magnitude(value: Value) -> Value:
    if value.constant is not None:
        return -value if value.constant >> value.type.bits - 1 else value
    return value.builder.pure("math.absi", [value], value.type)


def _truncating(kind: str, lhs: Value, rhs: Value, *, signed: bool) -> Value:
    """The quotient ("div") or remainder ("rem") of a division that rounds toward zero.

    Triton's axis analysis takes a signed division of consecutive values for constant over groups,
    which is false below zero. So tensors divide their magnitudes.
    """
    b = lhs.builder
    if not signed or not lhs.shape:
        return b.arith(f"{kind}{'si' if signed else 'ui'}", lhs, rhs)
    result = b.arith(f"{kind}ui", _magnitude(lhs), _magnitude(rhs))
    sign = lhs ^ rhs if kind == "div" else lhs
    return b.select(sign.compare("slt", 0), -result, result)


@rule("remi")
def _remainder(cx: Context, op: Op) -> Value:
    return _truncating("rem", *cx.inputs(op), signed=is_signed(op))


@rule("divi")
def _divide(cx: Context, op: Op) -> Value:
    b, (lhs, rhs), rounding = cx.b, cx.inputs(op), op.attributes["rounding"]
    signed, divisor = is_signed(op), rhs.constant or 0
    is_power = divisor.bit_count() == 1 and divisor.bit_length() < lhs.type.bits
    if signed and rounding == "negative_inf" and is_power:
        return b.arith("shrsi", lhs, divisor.bit_length() - 1)
    quotient = _truncating("div", lhs, rhs, signed=signed)
    if rounding == "zero" or (rounding == "negative_inf" and not signed):
        return quotient
    adjust = (quotient * rhs).compare("ne", lhs)
    if signed:
        adjust &= (lhs ^ rhs).compare("slt" if rounding == "negative_inf" else "sge", 0)
    step = b.resize(adjust, lhs.element)
    return quotient - step if rounding == "negative_inf" else quotient + step


@rule("cmpi")
def _compare(cx: Context, op: Op) -> Value:
    predicate = op.attributes["predicate"]
    prefix = "" if predicate in ("eq", "ne") else "s" if is_signed(op) else "u"
    operands = cx.inputs(op)
    if not prefix and operands[0].type.count > _FEW_INDICES and cx.target.vendor.inline_ptx:
        pairs = zip(op.inputs, operands, strict=True)
        operands = [_hidden(each) if _follows_a_counter(cx, x) else each for x, each in pairs]
    return cx.b.compare(prefix + predicate, *operands)


def _follows_a_counter(cx: Context, value: ir.Value) -> bool:
    span, counters = cx.analyses[Spans][value], cx.analyses[FlowGraph].counters
    if span is None or span.is_uniform or value.number.bits != 32:
        return False
    return not counters.keys().isdisjoint(span.start.terms)


def _hidden(indices: Value) -> Value:
    """LLVM's strength reduction would give each element that is tested for equality an induction
    variable of its own, in 64 bits."""
    attributes = assembly("mov.b32 $0, $1;", "=r,r", pure=True)
    return indices.builder.pure("tt.elementwise_inline_asm", [indices], indices.type, attributes)


@rule("select")
def _select(cx: Context, op: Op) -> Value:
    return cx.b.select(*cx.inputs(op))


@rule("offset")
def _offset(cx: Context, op: Op) -> Value:
    pointer, elements = cx.inputs(op)
    if elements.type.bits < 32:
        elements = cx.b.resize(elements, "i32", signed=True)
    return cx.b.offset(pointer, elements)


@rule("assume")
def _assume(cx: Context, op: Op) -> Lowered:
    """Hand divisibility to Triton's axis analysis, which decides how wide an access can be."""
    value, predicate = cx.values[op.operand("source")], op.attributes["predicate"]
    if not isinstance(value, Value) or not isinstance(predicate, DivBy):
        return value
    divisor = min(predicate.divisor & -predicate.divisor, 1 << min(value.type.bits // 2, 30))
    if divisor <= 1 or (predicate.every or 1) > 1 or value.constant is not None:
        return value
    # A hint belongs to the defining op, and so to all its uses. That is right only where the
    # assumption holds whenever the op runs.
    if value.scope is cx.b.scope and len(value.op.results) == 1 and not len(value.op.regions):
        rank = max(len(value.shape), 1)
        cx.b.annotate(value, "tt.divisibility", f"dense<{divisor}> : tensor<{rank}xi32>")
        return value
    if value.type.is_pointer:
        return value
    return cx.b.arith("shrsi", value, divisor.bit_length() - 1) * divisor
