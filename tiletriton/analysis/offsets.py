"""A gather's offsets as a sum of products, each factor at the smallest shape that it has."""

from __future__ import annotations

import math
from typing import NamedTuple

from tiletriton.analysis.contiguity import Contiguity, long_axes, only_moves_unit_axes
from tiletriton.analysis.graph import FlowGraph
from tiletriton.analysis.manager import Analyses
from tiletriton.analysis.ranges import Ranges
from tiletriton.analysis.views import unwrap
from tiletriton.ir.core import Op, Value

#: Beyond these, an expression counts as one factor.
MAX_DEPTH, MAX_TERMS = 16, 16


class Factor(NamedTuple):
    value: Value
    #: The axes of the whole tile along which its long axes lie.
    axes: tuple[int, ...]


class Term(NamedTuple):
    coefficient: int
    factors: tuple[Factor, ...] = ()

    @property
    def axes(self) -> tuple[int, ...]:
        return tuple(sorted({axis for each in self.factors for axis in each.axes}))


class Offsets(NamedTuple):
    """The sum equals the offsets from `base` modulo 2³²."""

    base: Value
    terms: list[Term]


def offsets_of(analyses: Analyses, access: Op) -> Offsets | None:
    """None unless the pointers are offsets from one parameter."""
    axes, terms = tuple(long_axes(access.address.tile.shape)), []
    pointers, expansion = Factor(access.address, axes), _Expansion(analyses[Ranges])
    while (op := (pointers := _before_spreading(pointers)).value.op) and op.name == "offset":
        terms += expansion.terms(Factor(op.operand("offset"), pointers.axes), MAX_DEPTH)
        pointers = Factor(op.operand("pointer"), pointers.axes)
    base = pointers.value
    return Offsets(base, terms) if unwrap(base) in analyses[FlowGraph].parameters else None


def runs(analyses: Analyses, offsets: Offsets) -> dict[int, int]:
    """For each axis that has any, how many neighbours along it are mostly neighbours in memory."""
    found: dict[int, int] = {}
    for term in offsets.terms:
        if term.coefficient != 1 or len(term.factors) != 1:
            continue
        (value, axes), length = term.factors[0], math.inf
        if value.op is not None and value.op.name == "remi":
            length = analyses[Ranges][value.op.operand("rhs")].greatest
            value = value.op.operand("lhs")
        for axis, own in zip(axes, long_axes(value.tile.shape), strict=True):
            if analyses[Contiguity][value][own] == 1:
                found[axis] = int(min(length, value.tile.shape[own]))
    return found


def _before_spreading(factor: Factor) -> Factor:
    value, axes = factor
    while (op := value.op) and (op.name == "broadcast" or only_moves_unit_axes(op)):
        source = op.operand("source")
        if op.name == "broadcast":
            pairs = zip(axes, long_axes(value.tile.shape), strict=True)
            axes = tuple(axis for axis, own in pairs if source.tile.shape[own] > 1)
        value = source
    return Factor(value, axes)


class _Expansion:
    def __init__(self, ranges: Ranges) -> None:
        self._ranges = ranges
        self._known: dict[Factor, list[Term]] = {}

    def terms(self, factor: Factor, depth: int) -> list[Term]:
        factor = _before_spreading(factor)
        if factor not in self._known:
            found = self._expanded(factor, depth)
            is_short = found is not None and len(found) <= MAX_TERMS
            self._known[factor] = found if found and is_short else [Term(1, (factor,))]
        return self._known[factor]

    def _expanded(self, factor: Factor, depth: int) -> list[Term] | None:
        (value, axes), op = factor, factor.value.op
        if (constant := self._ranges.constant(value)) is not None:
            return [Term(constant)]
        if op is None or not depth or op.name not in ("addi", "subi", "muli", "exti", "trunci"):
            return None
        if any(each.number.bits < 32 for each in (value, *op.inputs)):
            return None
        lhs, *others = (self.terms(Factor(each, axes), depth - 1) for each in op.inputs)
        if not others:
            return lhs
        if op.name != "muli":
            sign = 1 if op.name == "addi" else -1
            return lhs + [Term(sign * x.coefficient, x.factors) for x in others[0]]
        products = [
            Term(x.coefficient * y.coefficient, x.factors + y.factors)
            for x in lhs
            for y in others[0]
        ]
        return products if all(len(each.factors) <= MAX_TERMS for each in products) else None
