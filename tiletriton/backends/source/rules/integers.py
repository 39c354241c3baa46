"""Integer and pointer arithmetic, comparison and selection."""

from __future__ import annotations

from tiletriton.analysis.affine import Affine
from tiletriton.analysis.effects import Origins
from tiletriton.analysis.ranges import Range
from tiletriton.analysis.views import unwrap
from tiletriton.backends.source.context import Context, Held, refuse, rule
from tiletriton.backends.source.language import cast, unsigned
from tiletriton.backends.source.rules.elementwise import apply, combine, elementwise
from tiletriton.base.elements import I1, I32, I64
from tiletriton.ir.core import DivBy, Op, Value

OPERATORS = {"addi": "+", "subi": "-", "muli": "*", "andi": "&", "ori": "|", "xori": "^"}
COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_ON_BITS = {"+": "^", "-": "^", "*": "&"}
_IDENTITIES = {"+": ("0",), "-": ("0",), "*": ("1",), "&": ("True",), "|": ("False", "0")}
_DIVISIONS = {"zero": "trunc_div", "negative_inf": "floor_div", "positive_inf": "ceil_div"}


def is_signed(op: Op) -> bool:
    if op.attributes["signedness"] == "signed" and op.inputs[0].number == I1:
        raise refuse(f"a signed {op.name} of booleans")
    return bool(op.attributes["signedness"] == "signed")


def _needs_unsigned(cx: Context, op: Op) -> bool:
    return not is_signed(op) and not all(map(cx.is_natural, op.inputs))


@rule(*OPERATORS)
def _binary(cx: Context, op: Op) -> Held:
    sign, number, (lhs, rhs) = OPERATORS[op.name], op.result.number, map(cx.get, op.inputs)
    sign = _ON_BITS.get(sign, sign) if number == I1 else sign
    identities = _IDENTITIES.get(sign, ("False", "0"))
    if rhs.text in identities or (lhs.text in identities and sign != "-"):
        return lhs if rhs.text in identities else rhs
    is_exact = number in (I32, I64) and cx.ranges.constant(op.result) is not None
    if lhs.is_literal and rhs.is_literal and is_exact:
        return Held(f"({lhs.text} {sign} {rhs.text})", (), True)
    if sign == "^" and rhs.text == "True":
        return apply(cx, op.inputs[:1], lambda a: f"~{a}")
    return apply(cx, op.inputs, lambda a, b: f"{a} {sign} {b}", is_operator=True)


@elementwise("negi")
def _negate(cx: Context, op: Op, source: str) -> str:
    return source if op.result.number == I1 else f"-{source}"


@elementwise("absi")
def _absolute(cx: Context, op: Op, source: str) -> str:
    return f"tl.abs({source})"


@elementwise("maxi", "mini")
def _extreme(cx: Context, op: Op, lhs: str, rhs: str) -> str:
    function, number = f"tl.{op.name[:3]}imum", op.result.number
    if _needs_unsigned(cx, op):
        return cast(f"{function}({unsigned(lhs, number)}, {unsigned(rhs, number)})", number)
    return f"{function}({lhs}, {rhs})"


@elementwise("mulhii")
def _multiply_high(cx: Context, op: Op, lhs: str, rhs: str) -> str:
    number = op.result.number
    lhs, rhs = unsigned(lhs, number), unsigned(rhs, number)
    if number.bits < 32:
        return cast(f"{cast(lhs, 'tl.uint32')} * {rhs} >> {number.bits}", number)
    return cast(f"tl.umulhi({lhs}, {rhs})", number)


@elementwise("shli", "shri")
def _shift(cx: Context, op: Op, value: str, count: str) -> str:
    """A count beyond the width shifts every bit out. To Triton it would be poison."""
    number, last = op.result.number, op.result.number.bits - 1
    is_short = cx.ranges[op.operand("rhs")].is_within(Range(0, last))
    fits = f"{unsigned(count, number)} <= {last}"
    if op.name == "shri" and is_signed(op):
        limited = count if is_short else cx.let(f"tl.where({fits}, {count}, {last})")
        return f"{value} >> {limited}"
    shifted = f"{value} << {count}"
    if op.name == "shri":
        shifted = cast(f"{unsigned(value, number)} >> {unsigned(count, number)}", number)
    return shifted if is_short else f"tl.where({fits}, {shifted}, 0)"


def _divide(cx: Context, op: Op, helper: str) -> Held:
    """`helper` computes it for operands of any sign."""
    number, divisor = op.result.number, cx.ranges.constant(op.operand("rhs")) or 0
    if cx.get(op.operand("rhs")).text == "1" and helper.endswith("div"):
        return cx.get(op.operand("lhs"))
    is_natural = all(map(cx.is_natural, op.inputs))
    is_power = divisor > 0 and divisor.bit_count() == 1 and cx.get(op.operand("rhs")).is_literal
    is_scalar = not any(cx.get(each).axes for each in op.inputs)
    sign = "%" if helper.endswith("mod") else "//"

    def write(lhs: str, rhs: str) -> str:
        if not is_signed(op) and not is_natural:
            lhs, rhs = unsigned(lhs, number), unsigned(rhs, number)
            rest = f" + ({lhs} % {rhs} != 0)" * (helper == "ceil_div")
            return cast(f"{lhs} {sign} {rhs}{rest}", number)
        if (is_natural and helper != "ceil_div") or (is_scalar and helper.startswith("trunc")):
            return f"{lhs} {sign} {rhs}"
        if is_natural and number.bits >= 32:
            return f"tl.cdiv({lhs}, {rhs})"
        if is_power and helper == "floor_mod":
            return f"{lhs} & {divisor - 1 if rhs.isdigit() else f'{rhs} - 1'}"
        if is_power and helper == "floor_div" and rhs.isdigit():
            return f"{lhs} >> {divisor.bit_length() - 1}"
        if number.bits < 32:
            return cast(f"{cx.helper(helper)}({cast(lhs, I32)}, {cast(rhs, I32)})", number)
        return f"{cx.helper(helper)}({lhs}, {rhs})"

    return apply(cx, op.inputs, write)


@rule("divi")
def _quotient(cx: Context, op: Op) -> Held:
    return _divide(cx, op, _DIVISIONS[op.attributes["rounding"]])


@rule("remi")
def _remainder(cx: Context, op: Op) -> Held:
    return _divide(cx, op, "trunc_mod")


@rule("cmpi")
def _compare(cx: Context, op: Op) -> Held:
    sign, number = COMPARISONS[op.attributes["predicate"]], op.operand("lhs").number
    is_unsigned = sign not in ("==", "!=") and _needs_unsigned(cx, op)

    def side(text: str, value: Value) -> str:
        # One unsigned side makes the comparison unsigned.
        return unsigned(text, number) if is_unsigned and not cx.is_natural(value) else text

    def write(*texts: str) -> str:
        return f" {sign} ".join(map(side, texts, op.inputs))

    is_plain = not is_unsigned or cx.is_natural(op.operand("rhs"))
    return apply(cx, op.inputs, write, is_operator=is_plain and _are_short(cx, op))


def _are_short(cx: Context, op: Op) -> bool:
    """Triton takes a number from 2³¹ to 2³² for unsigned."""
    return all((cx.ranges.constant(value) or 0) < 1 << 31 for value in op.inputs)


def _floored_remainder(cx: Context, select: Op) -> Op | None:
    """The `remi` in Python's `a % b`, which the front end writes as
    `r + b if (r < 0) != (b < 0) and r != 0 else r`."""

    def parts(value: Value, name: str, predicate: str | None = None) -> list[Value]:
        op = value.op
        is_it = op and op.name == name and op.attributes.get("predicate") == predicate
        return op.inputs if op and is_it and op.attributes.get("signedness") != "unsigned" else []

    def tests(value: Value, predicate: str, tested: Value) -> bool:
        found = parts(value, "cmpi", predicate)
        if found and cx.get(found[0]) == cx.get(tested):
            return cx.ranges.constant(found[1]) == 0
        return predicate == "lt" and cx.is_natural(tested) and cx.ranges.constant(value) == 0

    condition, adjusted, remainder = select.inputs
    operands, both = parts(remainder, "remi"), parts(condition, "andi")
    if not (operands and both):
        return None
    # The pass simplify drops the divisor's test, where it knows the sign.
    negative, *others = parts(both[0], "xori") or both[:1]
    is_idiom = (
        list(map(cx.get, parts(adjusted, "addi"))) == [cx.get(remainder), cx.get(operands[1])]
        and tests(negative, "lt", remainder)
        and (tests(others[0], "lt", operands[1]) if others else cx.is_natural(operands[1]))
        and tests(both[1], "ne", remainder)
    )
    return remainder.op if is_idiom else None


@rule("select")
def _select(cx: Context, op: Op) -> Held:
    if op.result.is_integer and (remainder := _floored_remainder(cx, op)):
        return _divide(cx, remainder, "floor_mod")
    return select(cx, *op.inputs)


def select(cx: Context, condition: Value, lhs: Value, rhs: Value) -> Held:
    if (test := cx.get(condition)).text in ("True", "False"):
        return cx.get(lhs if test.text == "True" else rhs)
    if (cx.get(lhs).text, cx.get(rhs).text) == ("True", "False"):
        return test
    if lhs.is_address:
        # AMD's canonicalization of pointers fails on a select.
        operands = [test, cx.get(lhs), cx.get(rhs)]
        chosen = "tl.where({}, {}, {})".format
        kind = lhs.tile.element
        return combine(
            cx, operands, lambda c, a, b: cast(chosen(c, cast(a, I64), cast(b, I64)), kind)
        )
    return apply(cx, [condition, lhs, rhs], "tl.where({}, {}, {})".format)


@rule("offset")
def _offset(cx: Context, op: Op) -> Held:
    pointer, elements = map(cx.get, op.inputs)
    if elements.text == "0":
        return pointer
    is_short = op.operand("offset").number.bits < 32
    found = apply(cx, op.inputs, lambda p, n: f"{p} + {cast(n, I32) if is_short else n}")
    cx.variables[found.text].name = "pointers"
    return found


@rule("assume")
def _assume(cx: Context, op: Op) -> Held | None:
    """Divisibility decides how wide an access can be. Triton's own hint would hold for all uses
    of the value, and so the assumption is computed."""
    source, predicate = op.operand("source"), op.attributes["predicate"]
    if source not in cx.values:
        return None
    held = cx.values[source]
    if not isinstance(predicate, DivBy) or (predicate.every or 1) > 1 or held.is_literal:
        return held
    divisor = min(predicate.divisor & -predicate.divisor, 16)
    if divisor == 1 or held.axes or not _is_opaque(cx, source):
        return held
    cx.needs.divisible |= cx.analyses[Origins].of_data(source)
    if source.is_address:
        is_own = cx.graph.homes[source] is cx.graph.homes[op]
        return Held(cx.let(f"tl.multiple_of({held.text}, {divisor})")) if is_own else held
    return Held(cx.let(f"({cx.get(source).text} >> {divisor.bit_length() - 1}) * {divisor}"))


def _is_opaque(cx: Context, value: Value) -> bool:
    """Triton follows sums and products of the parameters by itself."""
    value = unwrap(value)
    if value.is_address:
        return value.op is not None and value.op.name == "int_to_ptr"
    # A loaded size is mostly narrowed first, and is then still its own symbol's only term.
    terms = cx.analyses[Affine][value].terms
    return list(terms.values()) == [1] and cx.graph.parameters.keys().isdisjoint(terms)
