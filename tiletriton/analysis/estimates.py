"""A typical value of each scalar integer, from the sizes of the launch. It is only a guess."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

from tiletriton.analysis.dataflow import Forward
from tiletriton.analysis.ranges import Ranges
from tiletriton.analysis.views import extent_of
from tiletriton.ir.control import body_of, bounds_of
from tiletriton.ir.core import Op, Value
from tiletriton.ir.traits import Trait

#: For a loop whose bounds come from memory, or from a launch that is not known.
USUAL_TRIPS = 16

_BINARY: dict[str, Callable[[float, float], float]] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "divi": lambda a, b: a / max(b, 1),
    "remi": lambda a, b: min(a, b / 2),
    "shli": lambda a, b: a * 2 ** min(b, 63),
    "shri": lambda a, b: a / 2 ** min(max(b, 0), 63),
    "mini": min,
    "maxi": max,
}
_LARGEST = 2.0**63


class Estimates(Forward[float | None]):
    def trips(self, loop: Op) -> float:
        if not loop.has(Trait.COUNTED):
            # The pass count-loops leaves the iterations to a loop inside.
            return 1 if body_of(loop).find(Trait.COUNTED) else USUAL_TRIPS
        lower, upper, step = (self[bound] for bound in bounds_of(loop))
        if lower is None or upper is None or step is None:
            most = self.analyses[Ranges][loop.operand("upper")].greatest
            return max(min(most, USUAL_TRIPS), 1)
        return max((upper - lower) / max(step, 1), 1)

    def tracks(self, value: Value) -> bool:
        return value.is_integer and value.tile.count == 1

    def sources(self, value: Value) -> Sequence[Value]:
        op = value.op
        if op is not None and op.name == "get_index_space_shape":
            extent = extent_of(op.operand("view"), op.results.index(value))
            return [extent] if isinstance(extent, Value) else []
        if (merge := self.graph.merges.get(value)) and (op is None or op.has(Trait.LOOP)):
            return merge.sources[:1]
        return super().sources(value)

    def unknown(self, value: Value) -> float | None:
        return self.analyses[Ranges].constant(value) if value.is_integer else None

    def of_parameter(self, value: Value, position: int) -> float | None:
        known = self.analyses.function.sizes.arguments
        return known[position] if known else None

    def of_counter(self, loop: Op, value: Value, facts: list[float | None]) -> float | None:
        lower, upper, _ = facts
        return None if lower is None or upper is None else (lower + upper) / 2

    def of_result(self, op: Op, value: Value, facts: list[float | None]) -> float | None:
        if (constant := self.unknown(value)) is not None:
            return constant
        position, grid = op.results.index(value), self.analyses.function.sizes.grid
        known = [each for each in facts if each is not None]
        match op.name:
            case "get_num_tile_blocks" if grid and grid.extents:
                return grid.extents[position]
            case "get_tile_block_id" if grid and grid.extents:
                return (grid.extents[position] - 1) / 2
            case "get_part":
                return 0
            case "get_index_space_shape" if known:
                return known[0] / op.operand("view").view.steps[position]
            case "assume" | "exti" | "trunci" | "reshape":
                return facts[0]
            case "select":
                return self.join(value, *facts[1:])
            case name if name in _BINARY and len(known) == 2:
                return min(max(_BINARY[name](*known), -_LARGEST), _LARGEST)
        return None

    def join(self, value: Value, a: float | None, b: float | None) -> float | None:
        return None if a is None or b is None else max(a, b)
