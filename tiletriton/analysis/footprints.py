"""Which accesses to one array provably touch different elements.

Addresses are compared modulo 2³² elements, where index arithmetic is exact whatever wraps round.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from tiletriton.analysis.affine import MAX_TERMS, Affine, Form
from tiletriton.analysis.dataflow import Forward
from tiletriton.analysis.graph import FlowGraph
from tiletriton.analysis.manager import Analyses
from tiletriton.analysis.ranges import Range, Ranges
from tiletriton.analysis.views import tensor_of, unwrap
from tiletriton.ir.control import counter_of
from tiletriton.ir.core import Op, Value
from tiletriton.ir.types import Tile

_BITS = 32


class Span(NamedTuple):
    """Every element of a tile is `start` plus something within `lanes`."""

    start: Form
    lanes: Range = Range(0, 0)

    def plus(self, other: Span) -> Span:
        (a, b), (c, d) = self.lanes, other.lanes
        return Span(self.start + other.start, Range(a + c, b + d))

    def times(self, factor: int) -> Span:
        return Span(self.start * factor, Range.around([n * factor for n in self.lanes]))

    @property
    def is_uniform(self) -> bool:
        return self.lanes == (0, 0)


class Spans(Forward[Span | None]):
    """For integers and pointers. A symbol is a tile whose elements are all equal."""

    def tracks(self, value: Value) -> bool:
        is_pointer = value.is_address and isinstance(value.type, Tile)
        is_index = value.is_integer and value.number.bits >= _BITS
        return (is_pointer or is_index) and value not in self.graph.merges

    def unknown(self, value: Value) -> Span | None:
        is_one = isinstance(value.type, Tile) and value.type.count == 1
        return Span(Form.symbol(value)) if is_one else None

    def of_result(self, op: Op, value: Value, facts: list[Span | None]) -> Span | None:
        if value.is_integer and (known := self.analyses[Ranges].constant(value)) is not None:
            return Span(Form(known))
        if op.name == "iota":
            return Span(Form(), Range(0, value.tile.count - 1))
        spans = [each for each in facts if each]
        found = _computed(op, value, spans) if len(spans) == len(facts) else None
        return found if found and len(found.start.terms) <= MAX_TERMS else self.unknown(value)


def _computed(op: Op, value: Value, spans: list[Span]) -> Span | None:
    match op.name:
        case "assume" | "broadcast" | "reshape" | "permute":
            return spans[0]
        case "exti" | "trunci" if op.operand("source").number.bits >= _BITS:
            return spans[0]
        case "addi" | "offset":
            return spans[0].plus(spans[1])
        case "subi":
            return spans[0].plus(spans[1].times(-1))
        case "muli":
            for span, factor in (spans, spans[::-1]):
                if factor.is_uniform and not factor.start.terms:
                    return span.times(factor.start.constant)
            return Span(Form.symbol(value)) if all(x.is_uniform for x in spans) else None
    return None


class _Footprint(NamedTuple):
    span: Span
    #: The indices of a view that the span leaves out, with their strides.
    row: tuple[tuple[Form, Hashable], ...] = ()


class Footprints:
    def __init__(self, analyses: Analyses) -> None:
        self._analyses = analyses
        self._known: dict[Op, _Footprint | None] = {}

    def are_apart(self, first: Op, second: Op) -> bool:
        """Within one iteration of the loop that both are in, or where neither is in one."""
        if (gaps := self._gaps(first, second)) is None:
            return False
        return not gaps.least <= 0 <= gaps.greatest

    def never_meet(self, first: Op, second: Op, loop: Op) -> bool:
        """In different iterations of the counted loop that both are in."""
        if (gaps := self._gaps(first, second)) is None or not (own := self._footprint(first)):
            return False
        ranges, counter = self._analyses[Ranges], counter_of(loop)
        symbols = {*own.span.start.terms, *(x for form, _ in own.row for x in form.terms)}
        if not all(
            x is counter or self._analyses[FlowGraph].is_invariant(x, loop) for x in symbols
        ):
            return False
        if any(counter in form.terms for form, _ in own.row):
            return False
        rate, (least, greatest) = abs(own.span.start.terms.get(counter, 0)), ranges[counter]
        reach = max(map(abs, gaps))
        is_far = rate * ranges[loop.operand("step")].least > reach
        return is_far and rate * (greatest - least) + reach < 1 << _BITS

    def _gaps(self, first: Op, second: Op) -> Range | None:
        """How far an element of one may be from an element of the other."""
        a, b = self._footprint(first), self._footprint(second)
        if not a or not b or a.row != b.row or first.payload.number != second.payload.number:
            return None
        start, lanes = a.span.plus(b.span.times(-1))
        gaps = Range(start.constant + lanes.least, start.constant + lanes.greatest)
        return gaps if not start.terms and max(map(abs, gaps)) < 1 << _BITS - 1 else None

    def _footprint(self, access: Op) -> _Footprint | None:
        if access not in self._known:
            # Two elements of a short type share a byte.
            is_plain = access.is_weak and access.payload.number.bits >= 8
            self._known[access] = self._measure(access) if is_plain else None
        return self._known[access]

    def _measure(self, access: Op) -> _Footprint | None:
        spans = self._analyses[Spans]
        if "view" not in access.operands:
            return (span := spans[access.address]) and _Footprint(span)
        view, tensor, row = access.address.view, tensor_of(access.address), []
        if view.sparse_dim is not None or (span := spans[tensor.pointer]) is None:
            return None
        for axis, index in enumerate(access.operands["index"]):
            stride, start = tensor.strides[view.dim_map[axis]], self._analyses[Affine].exact(index)
            if (known := self._analyses[Ranges].constant(stride)) is not None:
                along = Span(start * view.steps[axis], Range(0, view.tile[axis] - 1))
                span = span.plus(along.times(known))
            elif view.tile[axis] == 1 and isinstance(stride, Value):
                row.append((start * view.steps[axis], unwrap(stride)))
            else:
                return None
        return _Footprint(span, tuple(row))
