"""Divides a tile block's work among several blocks of the GPU, each with a slice of every tile.

Each block stores only its slice, and computes what that needs. So the blocks share nothing, and
need no cluster. What has no such axis, all of them compute.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

from tiletriton.analysis.axes import Demand, closure, count_of, operand_axes
from tiletriton.analysis.effects import is_plain
from tiletriton.analysis.manager import Analyses
from tiletriton.analysis.memory_order import MemoryOrder
from tiletriton.ir.control import body_of, controls
from tiletriton.ir.core import Op
from tiletriton.ir.traits import Trait
from tiletriton.ir.types import INDEX
from tiletriton.passes.canonical.dce import clean_up
from tiletriton.passes.emit import Emitter
from tiletriton.passes.slicing import Slicer, divide
from tiletriton.passes.unit import Unit
from tiletriton.schedule.cuts import MOST_PARTS, share_worth_splitting

#: The cost of an element, against one that is only computed, and of an iteration against its loop.
_MOVED, _EXTRACTED, _TRIPS = 8, 16, 16
#: The multiply-adds that a matrix unit does in the time of one other op.
_DOT_RATE = 32
#: The rows and columns below which a dot wastes its instruction.
_LEAST_DOT = 64, 16


class _Plan(NamedTuple):
    #: For the stores that are divided.
    axes: dict[Op, int]
    demand: Demand
    #: What a block still does of the work.
    share: float


def run(unit: Unit) -> bool:
    if unit.schedule.parts > 1:
        return False
    parts, emit = 1, Emitter([], unit.function.location)
    part = Op("get_part", None, [INDEX], {"count": MOST_PARTS}, location=emit.location)
    while (most := share_worth_splitting(unit.analyses, unit.target, unit.options, parts)) and (
        parts > 1 or _is_divisible(unit)
    ):
        plan = min(_plans(unit.analyses), key=lambda each: each.share, default=None)
        if plan is None or plan.share > most:
            break
        emit.ops = [] if parts > 1 else [part]
        shifted = emit.unsigned("divi", part.result, emit.constant(parts, INDEX))
        half = emit.unsigned("remi", shifted, emit.constant(2, INDEX))
        divide(unit.function.body, plan.axes, plan.demand, Slicer(half, 2))
        place = unit.function.body.ops.index(part) + 1 if parts > 1 else 0
        unit.function.body.ops[place:place] = emit.ops
        clean_up(unit)
        unit.analyses.clear()
        parts *= 2
    part.attributes["count"] = parts
    unit.schedule = replace(unit.schedule, parts=parts)
    return parts > 1


def _is_divisible(unit: Unit) -> bool:
    """Nothing could order one block's accesses with another's. A store may only follow itself,
    since it keeps its slice from one iteration to the next."""
    order, accesses = unit.analyses[MemoryOrder], unit.function.body.walk()
    return is_plain(unit.function) and all(
        not order.awaited_by(op) or (order.awaited_by(op) == order.set_of(op) and _is_tiled(op))
        for op in accesses
    )


def _is_tiled(store: Op) -> bool:
    """Whether two of its tiles are either the same or apart."""
    return "view" in store.operands and store.address.view.kind == "partition_view"


def _plans(analyses: Analyses) -> list[_Plan]:
    """One for each axis of the largest store. The others follow where that is cheaper."""
    costs = _Costs(analyses)
    if not costs.stores:
        return []
    largest, *others = sorted(costs.stores, key=lambda op: -op.payload.tile.count)
    plans = []
    for axis in _axes(largest):
        plan = costs.plan({largest: axis})
        for store in others[:MOST_PARTS]:
            more = [costs.plan(plan.axes | {store: each}) for each in _axes(store)]
            plan = min([plan, *more], key=lambda each: each.share)
        plans.append(plan)
    return plans


def _axes(store: Op) -> list[int]:
    shape = store.payload.tile.shape
    return [n for n, size in enumerate(shape) if size > 1 and operand_axes(store, n, 2) is not None]


class _Costs:
    def __init__(self, analyses: Analyses) -> None:
        self._analyses, body = analyses, analyses.function.body
        self.stores = body.find(Trait.WRITES)
        self._controls = [
            x
            for op in body.walk()
            if op.regions and not op.has(Trait.COMBINER)
            for x in controls(op)
        ]
        self._costs = {op: _cost(op) for op in body.walk()}
        for loop in body.find(Trait.LOOP):
            for op in body_of(loop).walk():
                self._costs[op] *= _TRIPS
        self._total = sum(self._costs.values())

    def plan(self, axes: dict[Op, int]) -> _Plan:
        demand = Demand(self._analyses, 2)
        for store, axis in axes.items():
            demand.add_operands(store, operand_axes(store, axis, 2) or {})
        undivided = [op for op in self.stores if op not in axes]
        needed = [*demand.whole, *self._controls, *(x for op in undivided for x in op.inputs)]
        whole = {x.op for x in closure(self._analyses, needed) if x.op}.union(undivided)
        cost = sum(self._costs[op] for op in whole) + sum(self._costs[op] for op in axes) / 2
        for wanted in demand.slices:
            if op := wanted.value.op:
                factor = _EXTRACTED if wanted in demand.extracted else 1 / 2
                cost += math.inf if _is_too_small(op, wanted.axis) else self._costs[op] * factor
        return _Plan(axes, demand, cost / self._total)


def _cost(op: Op) -> float:
    if op.is_access:
        return op.payload.tile.count * _MOVED
    if op.has(Trait.DOT):
        return op.result.tile.count * op.operand("lhs").tile.shape[-1] / _DOT_RATE
    if op.has(Trait.COMBINER):
        return count_of(op.inputs[0])
    is_free = op.regions or not op.results or op.has(Trait.CHEAP)
    return 0 if is_free else count_of(op.result)


def _is_too_small(op: Op, axis: int) -> bool:
    if not op.has(Trait.DOT) or (from_end := axis - len(op.result.tile.shape)) < -2:
        return False
    return op.result.tile.shape[axis] // 2 < _LEAST_DOT[from_end]
