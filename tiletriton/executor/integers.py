"""Integer ops, comparisons and casts."""

from __future__ import annotations

import operator

import numpy as np

from tiletriton.executor.syntax import Node
from tiletriton.executor.table import (
    PURE,
    Data,
    Function,
    dtype_of,
    from_bits,
    implements,
    unsigned,
)
from tiletriton.ttir.enums import INTEGER_PREDICATES


def _signed(value: Data) -> Data:
    """As a signed number, a true i1 is -1."""
    return -value.astype(np.int8) if value.dtype == bool else value


_SIGNED: dict[str, Function] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "shli": operator.lshift,
    "shrsi": operator.rshift,
    "divsi": lambda a, b: (a - np.fmod(a, b)) // b,
    "remsi": np.fmod,
    "maxsi": np.maximum,
    "minsi": np.minimum,
}
_UNSIGNED: dict[str, Function] = {
    "shrui": operator.rshift,
    "divui": operator.floordiv,
    "remui": operator.mod,
    "maxui": np.maximum,
    "minui": np.minimum,
}
_BITWISE: dict[str, Function] = {"andi": operator.and_, "ori": operator.or_, "xori": operator.xor}


@implements(PURE, *(f"arith.{name}" for name in (*_SIGNED, *_UNSIGNED, *_BITWISE)))
def _binary(node: Node) -> Function:
    name, dtype = node.name.removeprefix("arith."), dtype_of(node.type)
    if name in _BITWISE:
        return _BITWISE[name]
    compute, read = (_SIGNED[name], _signed) if name in _SIGNED else (_UNSIGNED[name], unsigned)
    if node.type.element == "i1":
        return lambda a, b: compute(read(a), read(b)) & 1 != 0
    if name in _SIGNED:
        return compute
    return lambda a, b: compute(unsigned(a), unsigned(b)).view(dtype)


@implements(PURE, "math.absi")
def _absolute(node: Node) -> Function:
    return np.abs


@implements(PURE, "tt.mulhiui")
def _multiply_high(node: Node) -> Function:
    half = node.type.bits // 2
    low_half = (1 << half) - 1

    def multiply(lhs: Data, rhs: Data) -> Data:
        a, b = unsigned(lhs), unsigned(rhs)
        a0, a1, b0, b1 = a & low_half, a >> half, b & low_half, b >> half
        middle = a1 * b0 + (a0 * b0 >> half)
        return (a1 * b1 + (middle >> half) + (a0 * b1 + (middle & low_half) >> half)).view(
            lhs.dtype
        )

    return multiply


@implements(PURE, "arith.cmpi")
def _compare(node: Node) -> Function:
    predicate = INTEGER_PREDICATES[node.integer("predicate")]
    compare: Function = getattr(operator, predicate[-2:])
    if predicate[0] != "u" and node.operands[0].type.element != "i1":
        return compare
    read = unsigned if predicate[0] == "u" else _signed
    return lambda a, b: compare(read(a), read(b))


@implements(PURE, "arith.select")
def _select(node: Node) -> Function:
    def select(condition: Data, a: Data, b: Data) -> Data:
        if condition.size == 1:
            return a if condition.item() else b
        return np.where(condition, a, b)

    return select


@implements(PURE, "arith.extsi", "arith.extui", "arith.trunci")
def _resize(node: Node) -> Function:
    dtype, read = dtype_of(node.type), unsigned if node.name == "arith.extui" else _signed
    if node.type.element == "i1":
        return lambda value: value & 1 != 0
    return lambda value: read(value).astype(dtype)


@implements(PURE, "tt.bitcast", "tt.int_to_ptr", "tt.ptr_to_int")
def _bitcast(node: Node) -> Function:
    dtype = dtype_of(node.type)
    return lambda value: value.view(dtype)


@implements(PURE, "tt.addptr")
def _offset(node: Node) -> Function:
    size = np.int64(dtype_of(node.type.of(node.type.pointee)).itemsize)
    return lambda pointer, elements: pointer + elements * size


@implements(PURE, "arith.constant")
def _constant(node: Node) -> Function:
    kind = node.type
    text = node.attributes["value"].partition(" : ")[0].removeprefix("dense<").removesuffix(">")
    if kind.is_float and not text.startswith("0x"):
        value = np.array([float(text)], dtype_of(kind))
    else:
        value = from_bits(int({"true": "1", "false": "0"}.get(text, text), 0), kind)
    return lambda: value.reshape(1, *[1] * len(kind.shape))
