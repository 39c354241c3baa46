"""Where a shadow starts, and how it passes through the ops that can stop it."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from tiletriton.checker.shadows import UNDEFINED
from tiletriton.executor.syntax import Node
from tiletriton.executor.table import PURE, Data, Function, implements, stretched


def join(*shadows: Data) -> Data:
    """A shadow with nothing in it shrinks to one lane, so that it costs nothing from there on."""
    marked = [each for each in shadows if each.any()]
    if marked:
        return functools.reduce(np.maximum, marked)
    return np.zeros((1,) * shadows[0].ndim, np.int16)


def undefined(shadow: Data) -> Data:
    return shadow * (shadow >= UNDEFINED)


def _starting(node: Node, shadow: Data, lanes: Data) -> Data:
    """A lane keeps the origin that it has, unless only this one makes it undefined."""
    if not lanes.any():
        return shadow
    own = np.int16(node.integer("shadow"))
    return np.where(lanes & (shadow < (own & UNDEFINED or 1)), own, shadow)


@implements(PURE, "shadow.join")
def _join(node: Node) -> Function:
    return join


@implements(PURE, "shadow.select")
def _select(node: Node) -> Function:
    def select(condition: Data, a: Data, b: Data, own: Data, taken: Data, other: Data) -> Data:
        if not (taken.any() or other.any()):
            return undefined(own)
        return join(undefined(own), np.where(condition, taken, other))

    return select


@implements(PURE, "shadow.and", "shadow.or")
def _absorbing(node: Node) -> Function:
    """A zero decides a product or a conjunction, whatever the other operand is."""
    is_or = node.name == "shadow.or"

    def absorb(a: Data, b: Data, left: Data, right: Data) -> Data:
        if not (shadow := join(left, right)).any():
            return shadow
        a, b = (~a, ~b) if is_or else (a, b)
        return join(shadow * ((a != 0) | (left != 0)) * ((b != 0) | (right != 0)))

    return absorb


@implements(PURE, "shadow.padding")
def _padding(node: Node) -> Function:
    return lambda mask, shadow: join(shadow * ~mask)


@implements(PURE, "shadow.dot")
def _dot(node: Node) -> Function:
    """Among floats, a zero does not make its partner harmless: that may be a NaN."""
    kinds = [each.type for each in node.operands[:2]]

    def dot(lhs: Data, rhs: Data, acc: Data, left: Data, right: Data, carried: Data) -> Data:
        shadow = join(left.max(-1, keepdims=True), right.max(-2, keepdims=True))
        if shadow.any() and not kinds[0].is_float:
            a, b = (
                [stretched(each, kind.shape).astype(np.float32) for each in (x != 0, (x | v) != 0)]
                for x, v, kind in zip((left, right), (lhs, rhs), kinds, strict=True)
            )
            shadow = shadow * (a[0] @ b[1] + a[1] @ b[0] > 0)
        return join(shadow, carried)

    return dot


@implements(PURE, "check.lanes")
def _lanes(node: Node) -> Function:
    return lambda value, lanes, shadow, _: _starting(node, shadow, lanes)


@implements(PURE, "check.depend")
def _depend(node: Node) -> Function:
    return lambda value, other, shadow, others: join(shadow, undefined(others))


@implements(PURE, "check.forget")
def _forget(node: Node) -> Function:
    return lambda value, shadow: join(undefined(shadow))


@implements(PURE, "check.division")
def _division(node: Node) -> Function:
    return lambda value, divisor, shadow, _: _starting(node, shadow, divisor == 0)


def _product_wrapped(result: Data, a: Data, b: Data) -> Data:
    return np.abs(np.multiply(a, b, dtype=np.float64) - result) >= 2.0 ** (8 * a.itemsize - 1)


_WRAPPED: dict[str, Callable[..., Data]] = {
    "addi": lambda result, a, b: (a ^ result) & (b ^ result) < 0,
    "subi": lambda result, a, b: (a ^ b) & (a ^ result) < 0,
    "muli": _product_wrapped,
    "shli": lambda result, a, count: result >> count != a,
    "trunci": np.not_equal,
}


@implements(PURE, "check.overflow")
def _overflow(node: Node) -> Function:
    wrapped, count = _WRAPPED[node.string("op")], len(node.operands) // 2
    return lambda *operands: _starting(node, operands[count], wrapped(*operands[:count]))


@implements(PURE, "check.finite")
def _finite(node: Node) -> Function:
    count = len(node.operands) // 2

    def finite(result: Data, *rest: Data) -> Data:
        operands, shadow = rest[: count - 1], rest[count - 1]
        if (is_finite := np.isfinite(result)).all():
            return join(undefined(shadow))
        is_nan, is_new = np.isnan(result), ~is_finite
        for each in operands:
            is_new = is_new & np.where(is_nan, ~np.isnan(each), np.isfinite(each))
        return _starting(node, np.where(is_finite, undefined(shadow), shadow), is_new)

    return finite
