"""How much of a bounds check each axis of a view access needs, and which of a kernel's own hold."""

from __future__ import annotations

import math
from enum import Enum

from tiletriton.analysis.affine import Affine, Form
from tiletriton.analysis.divisibility import Divisibility
from tiletriton.analysis.footprints import Spans
from tiletriton.analysis.inequalities import Inequalities
from tiletriton.analysis.manager import Analyses
from tiletriton.analysis.ranges import Ranges
from tiletriton.analysis.views import extent_of
from tiletriton.ir.core import Op, Value


class Check(Enum):
    #: Every element is inside the tensor.
    NONE = "none"
    #: The tile is wholly inside or wholly outside, so one scalar comparison decides.
    TILE = "tile"
    ELEMENTS = "elements"


def stated_inside(access: Op) -> tuple[bool, ...]:
    """An access's `inbounds` for each axis. Bytecode may leave it empty."""
    return access.attributes["inbounds"] or (False,) * len(access.operands["index"])


class Bounds:
    def __init__(self, analyses: Analyses) -> None:
        self._analyses = analyses

    def checks(self, access: Op) -> list[Check]:
        """The check for each axis, given what the access states in `inbounds`.

        Tile IR leaves a tile wholly outside its tensor undefined. It is masked all the same:
        that costs one comparison, and NVIDIA's back end mostly does, so kernels rely on it.
        """
        checks = []
        for axis, is_inside in enumerate(stated_inside(access)):
            if is_inside:
                checks.append(Check.NONE)
            else:
                checks.append(Check.TILE if self._divides(access, axis) else Check.ELEMENTS)
        return checks

    def is_inside(self, access: Op, axis: int) -> bool:
        """Whether every element can be shown to lie inside the tensor along an axis."""
        view, index = access.address.view, access.operands["index"][axis]
        if axis == view.sparse_dim:
            return False
        exact, is_at_most = self._analyses[Affine].exact, self._analyses[Inequalities].is_at_most
        reach = 1 if self._divides(access, axis) else view.tile[axis]
        end, extent = exact(index) * view.steps[axis] + reach, extent_of(access.address, axis)
        return is_at_most(Form(), exact(index)) and is_at_most(end, exact(extent))

    def holds_in_every_lane(self, test: Op) -> bool:
        """For a comparison such as `64 * k + arange(64) < n`."""
        if test.name != "cmpi" or test.attributes["predicate"] != "lt":
            return False
        indices, limit = map(_before_widening, test.inputs)
        span = self._analyses[Spans][indices] if indices.number.bits == 32 else None
        if span is None or span.is_uniform or limit.tile.shape or span.lanes.least < 0:
            return False
        start, reach = span.start, span.lanes.greatest + 1
        divisibility, size = self._analyses[Divisibility], 1 << (reach - 1).bit_length()
        steps = (n * divisibility[symbol] for symbol, n in start.terms.items())
        if not math.gcd(divisibility.of(limit), start.constant, *steps) % size:
            reach = 1
        is_at_most, end = (
            self._analyses[Inequalities].is_at_most,
            self._analyses[Affine].exact(limit),
        )
        return is_at_most(Form(), start) and is_at_most(start + reach, end)

    def may_wrap(self, access: Op, axis: int, bits: int) -> bool:
        """Whether the position of an element may not fit an unsigned integer of so many bits."""
        view, index = access.address.view, access.operands["index"][axis]
        last = self._analyses[Ranges][index].unsigned(index.number.bits).greatest
        return axis != view.sparse_dim and last * view.steps[axis] + view.tile[axis] > 1 << bits

    def _divides(self, access: Op, axis: int) -> bool:
        """Whether no tile lies across the tensor's edge."""
        view, divisor = access.address.view, self._analyses[Divisibility].of
        size = view.tile[axis]
        if axis == view.sparse_dim or view.steps[axis] % size:
            return False
        return not divisor(extent_of(access.address, axis)) % size


def _before_widening(value: Value) -> Value:
    """The same numbers, wherever they are not negative."""
    while value.op is not None and value.op.name in ("broadcast", "reshape", "exti"):
        if value.op.operand("source").number.bits == 1:
            break
        value = value.op.operand("source")
    return value
