"""Indices and pointers as a base for each block, plus offsets that all blocks share.

Most addresses have this form. While it is kept, their arithmetic, their masks and the checks of an
access cost a few operations a block, and none for each element.
"""

from __future__ import annotations

import operator
from collections.abc import Callable

import numpy as np

from tiletriton.executor.compact import Shifted, dense
from tiletriton.executor.syntax import Node
from tiletriton.executor.table import Data, Function, dtype_of, remembering
from tiletriton.ttir.enums import INTEGER_PREDICATES


def _parts(value: Data) -> tuple[Data, Data] | None:
    """Its bases and its offsets, of which one may be None. None for a value of no such form."""
    if type(value) is Shifted:
        return value
    if value.size == len(value):
        return value, None
    return (None, value) if len(value) == 1 else None


def _extremes(value: Data) -> tuple[int, int]:
    return int(value.min()), int(value.max())


def _ranges() -> Callable[[Data], tuple[int, int] | None]:
    """Gives a value's least and greatest lane. None if that takes a search, or a sum wraps."""
    of_offsets = remembering(_extremes)

    def find(value: Data) -> tuple[int, int] | None:
        if type(value) is not Shifted:
            return _extremes(value) if value.size == len(value) else None
        low, high = map(operator.add, _extremes(value.bases), of_offsets(value.offsets))
        limit = 1 << 8 * value.bases.itemsize - 1
        return (low, high) if -limit <= low and high < limit else None

    return find


def _sum(node: Node, plain: Function) -> Function:
    is_pointer = node.name == "tt.addptr"
    size = np.int64(dtype_of(node.type.of(node.type.pointee)).itemsize) if is_pointer else None
    scale: Function = (lambda value: value * size) if size else operator.pos
    scale_offsets, add_offsets, find = remembering(scale), remembering(operator.add), _ranges()

    def add(a: Data, b: Data) -> Data:
        widens = is_pointer and type(b) is Shifted
        left, right = _parts(a), _parts(dense(b) if widens and not find(b) else b)
        if left is None or right is None:
            return plain(dense(a), dense(b))
        bases = _either(operator.add, left[0], _maybe(scale, right[0]))
        offsets = _either(add_offsets, left[1], _maybe(scale_offsets, right[1]))
        if bases is None or offsets is None:
            return offsets if bases is None else bases
        return Shifted(bases, offsets)

    return add


def _maybe(function: Function, value: Data) -> Data:
    return None if value is None else function(value)


def _either(add: Function, a: Data, b: Data) -> Data:
    return b if a is None else a if b is None else add(a, b)


def _product(node: Node, plain: Function) -> Function:
    of_offsets = remembering(plain)

    def multiply(a: Data, b: Data) -> Data:
        a, b = (b, a) if type(b) is Shifted else (a, b)
        if type(a) is Shifted and type(b) is not Shifted and b.size == 1:
            return Shifted(plain(a.bases, b), of_offsets(a.offsets, b))
        return plain(dense(a), dense(b))

    return multiply


def _of_each_part(node: Node, plain: Function) -> Function:
    of_offsets, find = remembering(plain), _ranges()
    extends = node.name == "arith.extsi"

    def apply(value: Data) -> Data:
        if type(value) is Shifted and (not extends or find(value)):
            return Shifted(plain(value.bases), of_offsets(value.offsets))
        return plain(dense(value))

    return apply


def _comparison(node: Node, plain: Function) -> Function:
    predicate, find = INTEGER_PREDICATES[node.integer("predicate")], _ranges()
    compare, is_signed = getattr(operator, predicate[-2:]), predicate[0] == "s"
    answers = [np.full((1, *[1] * len(node.type.shape)), each) for each in (False, True)]

    def decide(a: Data, b: Data) -> Data:
        is_ordered = type(a) is Shifted and len(predicate) == 3
        if is_ordered and (x := find(a)) and (y := find(b)) and (is_signed or min(*x, *y) >= 0):
            # An order that holds for both pairs of opposite ends holds for all lanes.
            first, second = compare(x[0], y[1]), compare(x[1], y[0])
            if first == second:
                return answers[first]
        return plain(dense(a), dense(b))

    return decide


_RULES: dict[str, Callable[[Node, Function], Function]] = {
    **dict.fromkeys(("arith.addi", "tt.addptr"), _sum),
    "arith.muli": _product,
    "arith.cmpi": _comparison,
    **dict.fromkeys(("tt.broadcast", "tt.expand_dims", "tt.trans"), _of_each_part),
    **dict.fromkeys(("arith.extsi", "arith.trunci"), _of_each_part),
}


def keeping_shifts(node: Node, plain: Function) -> Function | None:
    """The op's function for operands that may be `Shifted`. None if it takes only arrays."""
    if node.name not in _RULES or not node.type.shape:
        return None
    kinds = [each.type for each in node.operands]
    if node.name != "arith.cmpi":
        kinds.append(node.type)
    if any(kind.is_float or kind.bits < 32 for kind in kinds):
        return None
    return _RULES[node.name](node, plain)
