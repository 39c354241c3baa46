"""Makes a gather's addresses as cheap as a view's.

Front ends compute them element by element, in 64 bits. Where arrays are small, 32 bits do for the
lanes that the mask lets through, and each term is computed once for a row or a column.
"""

from __future__ import annotations

import functools
import itertools

from tiletriton.analysis.contiguity import Contiguity, long_axes
from tiletriton.analysis.graph import FlowGraph
from tiletriton.analysis.manager import Analyses
from tiletriton.analysis.offsets import Factor, Offsets, Term, offsets_of, runs
from tiletriton.base.elements import I32
from tiletriton.ir.core import Op, Value
from tiletriton.ir.types import INDEX, Tile
from tiletriton.passes.canonical import cse
from tiletriton.passes.canonical.dce import clean_up
from tiletriton.passes.emit import Emitter, rebuilding
from tiletriton.passes.unit import Unit

#: LLVM derives one masked address from another, wrongly if they are 2³¹ apart.
_MOST_COEFFICIENT = 1 << 24


def run(unit: Unit) -> bool:
    body, analyses = unit.function.body, unit.analyses
    found = {op: offsets for op in body.walk() if (offsets := _narrow_offsets(analyses, op))}
    turned = {op for op, offsets in found.items() if _runs_down_columns(analyses, op, offsets)}
    order = analyses[FlowGraph].order
    for op, emit in rebuilding(body) if found else ():
        if op in found:
            shape, (base, terms) = op.payload.tile.shape, found[op]
            # What is defined first is summed first, and may then leave a loop.
            terms.sort(key=lambda x: max((order[each.value] for each in x.factors), default=0))
            op.operands["pointer"] = [_Sum(emit, shape, op in turned).pointers(base, terms)]
        if op in turned:
            _transpose_access(op, emit)
        else:
            emit.ops.append(op)
    if found:
        cse.run(unit)
    return bool(found) and clean_up(unit)


def _narrow_offsets(analyses: Analyses, op: Op) -> Offsets | None:
    """With no mask, an index far outside must not wrap round to where no check would see it."""
    if not (analyses.function.small_arrays and op.is_weak and op.optional("mask")):
        return None
    offsets = offsets_of(analyses, op) if op.payload.tile.count > 1 else None
    if offsets and offsets.terms:
        return (
            offsets if all(abs(x.coefficient) < _MOST_COEFFICIENT for x in offsets.terms) else None
        )
    return None


def _runs_down_columns(analyses: Analyses, access: Op, offsets: Offsets) -> bool:
    """Where Triton can prove no contiguity, it lays a warp along a row."""
    shape, lengths = access.payload.tile.shape, runs(analyses, offsets)
    if long_axes(shape) != [0, 1] or len(shape) != 2:
        return False
    is_proved = analyses[Contiguity].contiguous_axis(access) is not None
    return not is_proved and lengths.get(0, 1) > lengths.get(1, 1)


def _transpose_access(access: Op, emit: Emitter) -> None:
    """Its pointers are transposed already."""
    for group in ("mask", "padding", "value"):
        if tile := access.optional(group):
            access.operands[group] = [emit.transpose(tile)]
    emit.ops.append(access)
    if access.is_load:
        original = access.result
        access.results[0] = Value(Tile(original.number, original.tile.shape[::-1]), access)
        emit.transpose(access.result)
        emit.ops[-1].adopt([original])


class _Sum:
    def __init__(self, emit: Emitter, shape: tuple[int, ...], is_transposed: bool) -> None:
        self._emit, self._shape, self._is_transposed = emit, shape, is_transposed

    def pointers(self, base: Value, terms: list[Term]) -> Value:
        whole = tuple(long_axes(self._shape))
        ordered = sorted(terms, key=lambda term: (len(term.axes), term.axes))
        sums = [
            self._spread(self._add([*map(self._product, group)]), axes, whole)
            for axes, group in itertools.groupby(ordered, lambda term: term.axes)
        ]
        spread, offsets = self._spread(base, (), whole), self._add(sums)
        return self._emit.op("offset", [spread.type], None, pointer=spread, offset=offsets).result

    def _add(self, values: list[Value]) -> Value:
        return functools.reduce(functools.partial(self._emit.unsigned, "addi"), values)

    def _product(self, term: Term) -> Value:
        factors = [self._spread(self._factor(x), x.axes, term.axes) for x in term.factors]
        if term.coefficient != 1 or not factors:
            constant = self._emit.constant(term.coefficient, INDEX)
            factors.append(self._spread(constant, (), term.axes))
        return functools.reduce(functools.partial(self._emit.unsigned, "muli"), factors)

    def _factor(self, factor: Factor) -> Value:
        value = factor.value
        if self._is_transposed and len(factor.axes) == 2:
            value = self._emit.transpose(self._emit.reshape(value, self._shape))
        bits, kind = value.number.bits, Tile(I32, value.tile.shape)
        if bits == 32:
            return value
        name, attributes = ("trunci", None) if bits > 32 else ("exti", {"signedness": "signed"})
        return self._emit.op(name, [kind], attributes, source=value).result

    def _sizes(self, axes: tuple[int, ...]) -> tuple[int, ...]:
        sizes = tuple(size if axis in axes else 1 for axis, size in enumerate(self._shape))
        return sizes[::-1] if self._is_transposed else sizes

    def _spread(self, value: Value, axes: tuple[int, ...], wanted: tuple[int, ...]) -> Value:
        emit, element = self._emit, value.tile.element
        value = emit.reshape(value, self._sizes(axes))
        if axes != wanted:
            value = emit.op(
                "broadcast", [Tile(element, self._sizes(wanted))], None, source=value
            ).result
        return value
