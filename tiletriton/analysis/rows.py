"""Whether warp groups can each take some rows of the dots, and which slices they then need."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from tiletriton.analysis.axes import Demand, Slice, closure, operand_axes
from tiletriton.analysis.manager import Analyses
from tiletriton.ir.control import controls
from tiletriton.ir.core import Op
from tiletriton.ir.traits import Trait


class Division(NamedTuple):
    #: For the stores that are divided. The others fall to the first group.
    axes: dict[Op, int]
    demand: Demand


class _Demand(Demand):
    """The `shared` loads are made once for all groups, which cut their slices from the tiles."""

    def __init__(self, analyses: Analyses, count: int, shared: Collection[Op]) -> None:
        super().__init__(analyses, count)
        self._shared = shared

    def _sources(self, wanted: Slice) -> list[Slice]:
        if wanted.value.op not in self._shared:
            return super()._sources(wanted)
        self.extracted.add(wanted)
        return []


def divide_rows(analyses: Analyses, count: int, shared: Collection[Op]) -> Division | None:
    """None if a group would need rows of a dot that another has."""
    body = analyses.function.body
    dots, stores = body.find(Trait.DOT), body.find(Trait.WRITES)
    heights = {op.result.tile.shape[-2] for op in dots}

    def demand_of(axes: dict[Op, int], undivided: list[Op]) -> Demand | None:
        demand = _Demand(analyses, count, shared)
        for store, axis in axes.items():
            if (operands := operand_axes(store, axis, count)) is None:
                return None
            demand.add_operands(store, operands)
        steering = (op for op in body.walk() if op.regions and not op.has(Trait.COMBINER))
        whole = [*demand.whole, *(x for op in steering for x in controls(op))]
        whole += [x for op in undivided for x in op.inputs]
        is_possible = (
            all(each.value.op in shared for each in demand.extracted)
            and all(axis == len(x.tile.shape) - 2 for x, axis in demand.slices if x.op in dots)
            and not any(x.op in dots for x in closure(analyses, whole))
        )
        return demand if is_possible else None

    axes: dict[Op, int] = {}
    for store in stores:
        for axis, size in enumerate(store.payload.tile.shape):
            if size in heights and demand_of({store: axis}, []):
                axes[store] = axis
                break
    demand = demand_of(axes, [op for op in stores if op not in axes])
    return None if demand is None else Division(axes, demand)
