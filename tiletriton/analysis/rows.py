"""Whether a kernel's dots can be divided by rows, and which slice of each tile a part then needs.

The need flows backwards from the stores. One value may be needed in two ways, as a range is that
numbers both the rows and the columns of a mask.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator

from tiletriton.analysis.contiguity import moved_axes
from tiletriton.analysis.graph import FlowGraph
from tiletriton.analysis.manager import Analyses
from tiletriton.ir.control import controls
from tiletriton.ir.core import Op, Value
from tiletriton.ir.traits import Trait
from tiletriton.ir.types import Tile

#: The axis along which a part takes its slice of a tile. With None, it needs the whole.
Axis = int | None
Need = tuple[Value, Axis]


class Indivisible(Exception):
    """An op needs the rows of other parts."""


def operand_axis(op: Op, group: str, axis: Axis) -> Axis:
    """How much of an operand goes into a slice of the op's result, or of the tile it stores."""
    if op.has(Trait.DOT):
        if axis != len(op.result.tile.shape) - 2:
            raise Indivisible
        return None if group == "rhs" else axis
    kind = op.operand(group).type
    if axis is None or not isinstance(kind, Tile) or group == "index":
        return None
    if op.name == "broadcast":
        return axis if kind.shape[axis] > 1 else None
    if op.name == "reduce":
        return axis + (axis >= int(op.attributes["dim"]))
    if op.has(Trait.ELEMENTWISE) or op.is_store:
        return axis
    if (moved := moved_axes(op)) is None:
        raise Indivisible
    return next(before for before, after in moved.items() if after == axis)


class Rows:
    """`axes[value]` lists the slices that are needed. It is None if the dots can't be divided."""

    def __init__(self, analyses: Analyses, shared: Collection[Op]) -> None:
        """The `shared` loads are made once for all parts."""
        self.shared = shared
        body, self._graph = analyses.function.body, analyses[FlowGraph]
        self._heights = {op.result.tile.shape[-2] for op in body.find(Trait.DOT)}
        #: How each store is divided. One that isn't falls to the first part.
        self.stores: dict[Op, Axis] = {}
        steering = (op for op in body.walk() if op.regions and not op.has(Trait.COMBINER))
        needs = self._spread(set(), [(x, None) for op in steering for x in controls(op)])
        for store in body.find(Trait.WRITES):
            needs = None if needs is None else self._add_store(needs, store)
        self.axes: dict[Value, list[Axis]] | None = None
        if needs is not None:
            self.axes = {}
            for value, axis in sorted(needs, key=lambda need: -1 if need[1] is None else need[1]):
                self.axes.setdefault(value, []).append(axis)

    def _add_store(self, needs: set[Need], store: Op) -> set[Need] | None:
        shape = store.payload.tile.shape
        tall = [axis for axis, size in enumerate(shape) if size in self._heights]
        for axis in (*tall, None) if _is_regular(store) else (None,):
            if (more := self._spread(needs, list(_operands(store, axis)))) is not None:
                self.stores[store] = axis
                return more
        return None

    def _spread(self, known: set[Need], work: list[Need]) -> set[Need] | None:
        needs, merged = set(known), {x for x, _ in known if x in self._graph.merges}
        while work:
            if (need := work.pop()) in needs:
                continue
            value, axis = need
            # A branch or a loop passes each value on once.
            if value in merged:
                return None
            needs.add(need)
            try:
                if merge := self._graph.merges.get(value):
                    merged.add(value)
                    work += [(source, axis) for source in merge.sources]
                elif value.op is not None:
                    work += _operands(value.op, None if value.op in self.shared else axis)
            except Indivisible:
                return None
        return needs


def _is_regular(op: Op) -> bool:
    """Whether a slice of the tile that it accesses is a tile of another view."""
    return "view" not in op.operands or op.address.view.kind == "partition_view"


def _operands(op: Op, axis: Axis) -> Iterator[Need]:
    is_table = op.name == "constant" and len(op.attributes["value"]) > 1
    if axis is not None and (is_table or not _is_regular(op)):
        raise Indivisible
    for group, values in op.operands.items():
        yield from ((x, operand_axis(op, group, axis)) for x in values if not x.is_token)
    if op.has(Trait.COMBINER):
        yield from ((x, None) for inner in op.regions[0].walk() for x in inner.inputs)
