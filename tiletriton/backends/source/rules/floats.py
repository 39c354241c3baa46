"""Floating-point arithmetic and functions. Triton's `/`, `tl.sqrt` and `tl.exp` approximate, so
they stand only for ops that ask for that. The short types compute functions in f32."""

from __future__ import annotations

import math
from collections.abc import Callable

from tiletriton.backends.source.context import Context, Held, axes_of, refuse, rule
from tiletriton.backends.source.language import cast
from tiletriton.backends.source.rules.elementwise import apply, elementwise
from tiletriton.backends.source.rules.integers import COMPARISONS
from tiletriton.base.elements import BF16, F16, F32, F64, I32, Number
from tiletriton.ir.core import Function, Op

_OPERATORS = {"addf": "+", "subf": "-", "mulf": "*"}
_FUNCTIONS = {
    **{x: f"tl.{x}" for x in ("ceil", "cos", "exp2", "floor", "log", "log2", "rsqrt", "sin")},
    **{x: f"libdevice.{x}" for x in ("atan2", "cosh", "exp", "sinh", "tan", "tanh")},
    "remf": "libdevice.fmod",
    "fpowf": "libdevice.pow",
    "fpowi": "libdevice.pow",
}
_OPPOSITES = {"lt": ">=", "le": ">", "gt": "<=", "ge": "<"}
_DIRECTED = {"zero": "rz", "negative_inf": "rd", "positive_inf": "ru"}


def _flushes(op: Op) -> bool:
    return bool(op.attributes.get("flush_to_zero")) and op.result.number == F32


def library_flushes(function: Function) -> bool:
    """Whether NVIDIA's library may flush to zero, which is one setting for the whole kernel."""
    calls = (
        op
        for op in function.body.walk()
        if op.name in (*_FUNCTIONS, "sqrt")
        or ("flush_to_zero" in op.attributes and op.attributes.get("rounding") in _DIRECTED)
    )
    return all(map(_flushes, calls))


def _directed(cx: Context, op: Op) -> Held | None:
    """An op that rounds up, down or toward zero. Only NVIDIA's library keeps to that."""
    mode = op.attributes["rounding"]
    if mode not in _DIRECTED:
        return None
    if not cx.target.vendor.inline_ptx or op.result.number not in (F32, F64):
        raise refuse(
            f"{op.name} of {op.result.number} that rounds to {mode}, for {cx.target.name},"
        )
    function = f"libdevice.{op.name.removesuffix('f')}_{_DIRECTED[mode]}"
    return apply(cx, op.inputs, _flushed(cx, op, lambda *x: f"{function}({', '.join(x)})"))


def _flushed(cx: Context, op: Op, write: Callable[..., str]) -> Callable[..., str]:
    if not _flushes(op):
        return write
    flush = cx.helper("flush")
    return lambda *operands: f"{flush}({write(*(f'{flush}({x})' for x in operands))})"


def _in_f32(number: Number, write: Callable[..., str]) -> Callable[..., str]:
    if number in (F32, F64):
        return write
    return lambda *operands: cast(write(*(cast(x, F32) for x in operands)), number)


@rule(*_OPERATORS)
def _arithmetic(cx: Context, op: Op) -> Held:
    write = _flushed(cx, op, f"{{}} {_OPERATORS[op.name]} {{}}".format)
    return _directed(cx, op) or apply(cx, op.inputs, write, is_operator=True)


@rule("fma")
def _multiply_add(cx: Context, op: Op) -> Held:
    if directed := _directed(cx, op):
        return directed
    operands = list(map(cx.get, op.inputs))
    is_even = all(each.axes == axes_of(*operands) for each in operands)
    function = "tl.fma" if is_even else cx.helper("fma")
    return apply(cx, op.inputs, _flushed(cx, op, f"{function}({{}}, {{}}, {{}})".format))


@rule("divf", "sqrt")
def _divide_or_root(cx: Context, op: Op) -> Held:
    if directed := _directed(cx, op):
        return directed
    number = op.result.number
    forms = ("{} / {}", "tl.div_rn({}, {})")
    forms = ("tl.sqrt({})", "tl.sqrt_rn({})") if op.name == "sqrt" else forms
    if op.attributes["rounding"] in ("approx", "full") or number == F64:
        return apply(cx, op.inputs, _in_f32(number, forms[0].format))
    return apply(cx, op.inputs, _in_f32(number, _flushed(cx, op, forms[1].format)))


@rule(*_FUNCTIONS)
def _function(cx: Context, op: Op) -> Held:
    number, function, is_nvidia = op.result.number, _FUNCTIONS[op.name], cx.target.vendor.inline_ptx
    if op.name == "fpowi":
        return _integer_power(cx, op)
    if op.name == "fpowf" and cx.get(op.operand("rhs")).text == "2.0":
        return apply(cx, op.inputs[:1], lambda x: f"{x} * {x}")
    if op.attributes.get("rounding") == "approx" and number != F64:
        if op.name == "exp":
            function = "tl.exp"
        elif is_nvidia:
            function = cx.helper("tanh_approx")
    is_flushed = is_nvidia and library_flushes(cx.unit.function)
    if is_nvidia and op.name == "exp2" and _flushes(op) and not is_flushed:
        function, is_flushed = cx.helper("exp2_ftz"), True

    def write(*operands: str) -> str:
        return f"{function}({', '.join(operands)})"

    return apply(cx, op.inputs, _in_f32(number, write if is_flushed else _flushed(cx, op, write)))


def _integer_power(cx: Context, op: Op) -> Held:
    number, exponent = op.result.number, cx.ranges[op.operand("rhs")]
    if max(map(abs, exponent)) > math.ldexp(1, 31):
        raise refuse("a power with a 64-bit exponent")

    def write(base: str, power: str) -> str:
        return _in_f32(number, lambda x: f"libdevice.pow({x}, {cast(power, I32)})")(base)

    return apply(cx, op.inputs, write)


def extreme(op: Op, lhs: str, rhs: str) -> str:
    propagates = ", propagate_nan=tl.PropagateNan.ALL" * op.attributes["propagate_nan"]
    text = f"tl.{op.name[:3]}imum({lhs}, {rhs}{propagates})"
    # Triton widens this type.
    return cast(text, BF16) if op.result.number == BF16 else text


@elementwise("maxf", "minf")
def _extreme(cx: Context, op: Op, lhs: str, rhs: str) -> str:
    return _flushed(cx, op, lambda a, b: extreme(op, a, b))(lhs, rhs)


@elementwise("negf", "absf")
def _sign(cx: Context, op: Op, source: str) -> str:
    return f"-{source}" if op.name == "negf" else f"tl.abs({source})"


@rule("cmpf")
def _compare(cx: Context, op: Op) -> Held:
    """Triton's `!=` is true of NaN, and its other comparisons are false."""
    predicate, number = op.attributes["predicate"], op.operand("lhs").number
    is_ordered = op.attributes["ordering"] == "ordered"

    def write(lhs: str, rhs: str) -> str:
        if number.bits <= 8:
            lhs, rhs = cast(lhs, F16), cast(rhs, F16)
        if is_ordered != (predicate == "ne"):
            return f"{lhs} {COMPARISONS[predicate]} {rhs}"
        differ = f"({lhs} < {rhs}) | ({lhs} > {rhs})"
        if predicate in _OPPOSITES:
            return f"~({lhs} {_OPPOSITES[predicate]} {rhs})"
        return differ if is_ordered else f"~({differ})"

    return apply(cx, op.inputs, write)
