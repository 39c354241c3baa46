"""Whether a scalar rises or falls with each block id.

It takes no number to be negative unless its range says so. That is a guess, good enough to choose
an order for the blocks, and no ground for any other rewrite.
"""

from __future__ import annotations

from tiletriton.analysis.dataflow import Forward
from tiletriton.analysis.ranges import Ranges
from tiletriton.ir.core import Op, Value

#: Pairs of an axis and +1 or -1. An axis with both has no trend.
Trend = frozenset[tuple[int, int]]

#: How the result moves when each operand rises.
_SLOPES = {
    **dict.fromkeys(("assume", "exti", "trunci"), (1,)),
    **dict.fromkeys(("addi", "muli", "mini", "maxi", "shli"), (1, 1)),
    **dict.fromkeys(("subi", "divi", "shri"), (1, -1)),
    "negi": (-1,),
    "select": (0, 1, 1),
}


def scaled(trend: Trend, slope: int) -> Trend:
    return frozenset((axis, sign * slope) for axis, sign in trend if slope)


def steady(trend: Trend) -> Trend:
    """Without the axes along which it both rises and falls."""
    return trend - scaled(trend, -1)


class Trends(Forward[Trend]):
    def tracks(self, value: Value) -> bool:
        return value.is_integer and not value.tile.shape

    def unknown(self, value: Value) -> Trend:
        return frozenset()

    def of_result(self, op: Op, value: Value, facts: list[Trend]) -> Trend:
        if op.name == "get_tile_block_id":
            return frozenset({(op.results.index(value), 1)})
        slopes = _SLOPES.get(op.name, ())
        if op.name == "muli" and any(self.analyses[Ranges][x].greatest < 0 for x in op.inputs):
            slopes = (-1, -1)
        return frozenset().union(*map(scaled, facts, slopes))

    def join(self, value: Value, a: Trend, b: Trend) -> Trend:
        return a | b
