"""The least and the greatest value of an integer, or of a tile's elements, read as signed."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tiletriton.abi.grid import GRID_LIMITS
from tiletriton.analysis.dataflow import Forward
from tiletriton.analysis.manager import Analyses
from tiletriton.analysis.views import Size, extent_of, unwrap
from tiletriton.ir.core import Bounded, Op, Value
from tiletriton.ir.literals import signed
from tiletriton.ir.traits import Trait


class Range(NamedTuple):
    least: int
    greatest: int

    @classmethod
    def of_type(cls, value: Value) -> Range:
        half = 1 << (value.number.bits if value.is_integer else 64) - 1
        return cls(-half, half - 1)

    @classmethod
    def around(cls, numbers: Sequence[int]) -> Range:
        return cls(min(numbers), max(numbers))

    def is_within(self, other: Range) -> bool:
        return other.least <= self.least and self.greatest <= other.greatest

    def meet(self, other: Range) -> Range:
        """Where the two have nothing in common, the code never runs, and either will do."""
        common = Range(max(self.least, other.least), min(self.greatest, other.greatest))
        return common if common.least <= common.greatest else self

    def unsigned(self, bits: int) -> Range:
        """The same bit patterns, read as unsigned."""
        if self.least < 0 <= self.greatest:
            return Range(0, (1 << bits) - 1)
        return Range(self.least % (1 << bits), self.greatest % (1 << bits))

    def __str__(self) -> str:
        return f"[{self.least}, {self.greatest}]"


class Ranges(Forward[Range]):
    def __init__(self, analyses: Analyses) -> None:
        super().__init__(analyses)
        self._assumed: dict[Value, Range] = {}
        for op in analyses.function.body.walk():
            if op.name == "assume" and isinstance(op.attributes["predicate"], Bounded):
                self._assume(op)

    def of(self, size: Size) -> Range:
        return Range(size, size) if isinstance(size, int) else self[size]

    def constant(self, size: Size) -> int | None:
        """The one value that an integer, or every element of a tile, can have."""
        least, greatest = self.of(size)
        return least if least == greatest else None

    def tracks(self, value: Value) -> bool:
        return value.is_integer

    def sources(self, value: Value) -> Sequence[Value]:
        extent = _counted_extent(value)
        return [extent] if isinstance(extent, Value) else super().sources(value)

    def unknown(self, value: Value) -> Range:
        return Range.of_type(value)

    def evaluate(self, value: Value, facts: list[Range]) -> Range:
        found = super().evaluate(value, facts)
        return found.meet(self._assumed[value]) if value in self._assumed else found

    def of_parameter(self, value: Value, position: int) -> Range:
        fact, whole = self.analyses.function.facts[position], Range.of_type(value)
        if fact.value is not None:
            return Range(fact.value, fact.value)
        return whole.meet(Range(fact.divisor, whole.greatest)) if fact.positive else whole

    def of_counter(self, loop: Op, value: Value, facts: list[Range]) -> Range:
        lower, upper, _ = facts
        if loop.attributes["unsigned"] and upper.least < 0:
            return Range.of_type(value)
        least = max(lower.least, 0) if loop.attributes["unsigned"] else lower.least
        return Range(least, max(least, upper.greatest - 1))

    def of_result(self, op: Op, value: Value, facts: list[Range]) -> Range:
        found, whole = _result(op, value, facts), Range.of_type(value)
        # Whatever could wrap round can be anything.
        return found if found and found.is_within(whole) else whole

    def join(self, value: Value, a: Range, b: Range) -> Range:
        return Range.around(a + b)

    def widen(self, value: Value, old: Range, new: Range) -> Range:
        if value.op is not None:
            return self.join(value, old, new)
        whole = Range.of_type(value)
        return Range(
            whole.least if new.least < old.least else old.least,
            whole.greatest if new.greatest > old.greatest else old.greatest,
        )

    def _assume(self, op: Op) -> None:
        """A block runs to its end, so what it assumes of a value of its own always holds of it."""
        bounds, whole, source = (
            op.attributes["predicate"],
            Range.of_type(op.result),
            unwrap(op.result),
        )
        stated = Range(
            whole.least if bounds.lower is None else bounds.lower,
            whole.greatest if bounds.upper is None else bounds.upper,
        )
        is_own = self.graph.homes[source] is self.graph.homes[op]
        for value in (op.result, source) if is_own else (op.result,):
            self._assumed[value] = self._assumed.get(value, whole).meet(stated)


def _counted_extent(value: Value) -> Size | None:
    """For a number of tiles, the extent that they cover."""
    op = value.op
    if op is None or op.name != "get_index_space_shape":
        return None
    return extent_of(op.operand("view"), op.results.index(value))


def _result(op: Op, value: Value, facts: list[Range]) -> Range | None:
    bits = value.number.bits
    match op.name:
        case "constant":
            return Range.around([signed(each, bits) for each in op.attributes["value"]])
        case "iota":
            return Range(0, value.tile.count - 1)
        case "get_tile_block_id":
            return Range(0, GRID_LIMITS[op.results.index(value)] - 1)
        case "get_num_tile_blocks":
            return Range(1, GRID_LIMITS[op.results.index(value)])
        case "get_index_space_shape":
            extent = _counted_extent(value)
            step = op.operand("view").view.steps[op.results.index(value)]
            least, greatest = (extent, extent) if isinstance(extent, int) else facts[0]
            # No array has a negative extent.
            return Range(-(-max(least, 0) // step), -(-max(greatest, 0) // step))
        case "assume" | "trunci":
            return facts[0]
        case "exti" if op.attributes["signedness"] == "unsigned":
            return facts[0].unsigned(op.operand("source").number.bits)
        case "exti":
            return facts[0]
        case "select" if facts[0].least == facts[0].greatest:
            return facts[1 if facts[0].least else 2]
        case "select":
            return Range.around(facts[1] + facts[2])
        case "cmpi":
            return _comparison(op, *facts)
        case "get_part":
            return Range(0, op.attributes["count"] - 1)
        case "negi":
            return Range(-facts[0].greatest, -facts[0].least)
        case "shri" if not facts[1].is_within(Range(0, bits - 1)):
            return None
        case name if name in _BINARY or name == "divi":
            is_unsigned = op.attributes.get("signedness") == "unsigned"
            a, b = (each.unsigned(bits) if is_unsigned else each for each in facts)
            return _BINARY[name](a, b) if name in _BINARY else _quotient(a, b, op)
    if op.has(Trait.REARRANGES) and op.inputs[0].tile.element == value.number:
        tiles = facts[: len(facts) - len(op.operands.get("index", ()))]
        return Range.around([end for each in tiles for end in each])
    return None


def _comparison(op: Op, a: Range, b: Range) -> Range | None:
    """True is -1."""
    if op.attributes["signedness"] == "unsigned":
        a, b = (each.unsigned(op.operand("lhs").number.bits) for each in (a, b))
    least, greatest = a.least - b.greatest, a.greatest - b.least
    differences = least, greatest, min(max(least, 0), greatest)
    test = getattr(operator, op.attributes["predicate"])
    return Range.around([-test(each, 0) for each in differences])


def _bitwise(function: Callable[[int, int], int]) -> Callable[[Range, Range], Range | None]:
    """For operands that are constants or booleans, and so have no values between their ends."""
    corners = _at_corners(function)
    return lambda a, b: corners(a, b) if all(x.greatest - x.least < 2 for x in (a, b)) else None


def _at_corners(function: Callable[[int, int], int]) -> Callable[[Range, Range], Range]:
    """For a function that has its extremes where its operands have theirs."""
    return lambda a, b: Range.around([function(x, y) for x in a for y in b])


def _quotient(a: Range, b: Range, op: Op) -> Range | None:
    def divide(x: int, y: int) -> int:
        rounding = op.attributes["rounding"]
        is_up = rounding == "positive_inf" or (rounding == "zero" and x < 0)
        return -(-x // y) if is_up else x // y

    return _at_corners(divide)(a, b) if b.least > 0 else None


def _remainder(a: Range, b: Range) -> Range | None:
    if b.least < 1:
        return None
    return Range(max(min(a.least, 0), 1 - b.greatest), min(max(a.greatest, 0), b.greatest - 1))


def _masked(a: Range, b: Range) -> Range | None:
    masks = [each.greatest for each in (a, b) if each.least >= 0]
    return _bitwise(operator.and_)(a, b) or (Range(0, min(masks)) if masks else None)


def _shifted(function: Callable[[int, int], int]) -> Callable[[Range, Range], Range | None]:
    return lambda a, b: _at_corners(function)(a, b) if b.is_within(Range(0, 63)) else None


_BINARY: dict[str, Callable[[Range, Range], Range | None]] = {
    "addi": _at_corners(operator.add),
    "subi": _at_corners(operator.sub),
    "muli": _at_corners(operator.mul),
    "mini": _at_corners(min),
    "maxi": _at_corners(max),
    "shli": _shifted(operator.lshift),
    "shri": _shifted(operator.rshift),
    "remi": _remainder,
    "andi": _masked,
    "ori": _bitwise(operator.or_),
    "xori": _bitwise(operator.xor),
}
