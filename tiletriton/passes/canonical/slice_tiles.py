"""Works on tiles that are too large for the registers in slices, one after another.

Each store and each reduction of such a tile becomes a loop, which loads and computes what its slice
needs. Those that don't wait for one another share a loop. The others load again, mostly from L2.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

from tiletriton.analysis.axes import Demand, Slice, count_of, operand_axes
from tiletriton.analysis.bounds import Bounds, Check
from tiletriton.analysis.commutativity import is_commutative
from tiletriton.analysis.contiguity import long_axes
from tiletriton.analysis.graph import FlowGraph
from tiletriton.analysis.manager import Analyses
from tiletriton.analysis.memory_order import MemoryOrder
from tiletriton.analysis.offsets import offsets_of
from tiletriton.analysis.views import extent_of
from tiletriton.ir.control import body_of, carry
from tiletriton.ir.core import Block, Op, Value
from tiletriton.ir.traits import Trait
from tiletriton.ir.types import INDEX, TOKEN, Tile
from tiletriton.passes.canonical.dce import clean_up
from tiletriton.passes.emit import Emitter, copy_op
from tiletriton.passes.slicing import Slicer
from tiletriton.passes.unit import Unit
from tiletriton.schedule.cuts import max_tile


class _Sink(NamedTuple):
    """A store or a reduction, and what a slice of its operands takes."""

    op: Op
    axis: int
    demand: Demand
    #: The ops that compute the slices, with their axes.
    steps: list[tuple[Op, int]]

    @property
    def loads(self) -> list[tuple[Op, int]]:
        return [(op, axis) for op, axis in self.steps if op.is_load]


def run(unit: Unit) -> bool:
    has_changed, most = False, max_tile(unit.analyses, unit.target, unit.options)
    # Where no one axis is long enough, a slice is sliced again.
    while most and (sinks := _sinks(unit.analyses, most)):
        writer = _Writer(unit.analyses, sinks)
        for block in list(unit.function.body.blocks()):
            writer.rewrite(block)
        has_changed = clean_up(unit)
        unit.analyses.clear()
    unit.schedule = replace(unit.schedule, max_tile=most if has_changed else unit.options.max_tile)
    return has_changed


def _sinks(analyses: Analyses, most: int) -> dict[Op, _Sink]:
    """Empty unless they leave no larger tile, since loading again would then gain nothing."""
    body = analyses.function.body
    sinks = _stores(analyses, most)
    needed: list[Value] = []
    for op in body.walk():
        if op in sinks:
            needed += sinks[op].demand.whole
        elif not op.is_pure and not op.is_weak_load:
            needed += op.inputs
    seen: set[Value] = set()
    while needed:
        value = needed.pop()
        if value in seen or value.is_token or value.op in sinks:
            continue
        seen.add(value)
        if count_of(value) > most:
            return {}
        if (
            value.op
            and value.op.name == "reduce"
            and (sink := _best_sink(analyses, value.op, most))
        ):
            sinks[value.op] = sink
            needed += sink.demand.whole
        else:
            needed += analyses[FlowGraph].dependencies(value)
    return sinks if _may_load_later(analyses, sinks) else {}


def _stores(analyses: Analyses, most: int) -> dict[Op, _Sink]:
    """The large ones, and those that take no other slices of large tiles, such as a row's mean."""
    stores = [op for op in analyses.function.body.walk() if op.is_store]
    found = {op: sink for op in stores if (sink := _best_sink(analyses, op, most))}
    large = [sink for op, sink in found.items() if op.payload.tile.count > most]
    made = {(x, sink.demand.count) for sink in large for x in sink.demand.slices}
    return {
        op: sink
        for op, sink in found.items()
        if all(
            (x, sink.demand.count) in made for x in sink.demand.slices if count_of(x.value) > most
        )
    }


def _best_sink(analyses: Analyses, op: Op, most: int) -> _Sink | None:
    """The first axis that is long enough, which leaves rows whole. Else the longest."""
    shape = op.operand("value" if op.is_store else "values").tile.shape
    axes = range(len(shape)) if op.is_store else [op.attributes["dim"]] * _folds_by_element(op)
    found = [x for axis in axes if shape[axis] > 1 and (x := _sink(analyses, op, axis, most))]
    return max(found, key=lambda each: each.demand.count, default=None)


def _folds_by_element(reduction: Op) -> bool:
    body = body_of(reduction)
    return is_commutative(body) and all(
        op.has(Trait.ELEMENTWISE) or op.name == "constant" for op in body.ops[:-1]
    )


def _sink(analyses: Analyses, op: Op, axis: int, most: int) -> _Sink | None:
    def demand(count: int) -> Demand | None:
        found = Demand(analyses, count)
        if (axes := operand_axes(op, axis, count) if op.is_store else {"values": axis}) is None:
            return None
        found.add_operands(op, axes)
        is_opaque = any(x.value in analyses[FlowGraph].merges for x in found.slices)
        has_dot = any(x.value.op and x.value.op.has(Trait.DOT) for x in found.slices)
        return None if found.extracted or is_opaque or has_dot else found

    if (halves := demand(2)) is None:
        return None
    largest = max(count_of(each.value) for each in halves.slices)
    count = min(largest // most, *(x.value.tile.shape[x.axis] for x in halves.slices))
    found = demand(count) if count > 1 else None
    if found is None:
        return None
    return _Sink(op, axis, found, [(x.op, n) for x, n in found.slices if x.op])


def _may_load_later(analyses: Analyses, sinks: dict[Op, _Sink]) -> bool:
    """What waits for a load must be its last use, and overwrite just the slice that it has read."""
    order, graph = analyses[MemoryOrder], analyses[FlowGraph]
    users: dict[Op, list[_Sink]] = {}
    for sink in sinks.values():
        for load, _ in sink.loads:
            users.setdefault(load, []).append(sink)
    for load, using in users.items():
        if not order.is_awaited(load):
            continue
        last = max(using, key=lambda sink: graph.order[sink.op.result])
        waiting = [op for op in analyses.function.body.walk() if order.awaits(op, load)]
        homes = {graph.homes[each] for each in (load, *(sink.op for sink in using))}
        if waiting != [last.op] or len(homes) > 1 or not _is_in_place(analyses, load, last):
            return False
    return True


def _is_in_place(analyses: Analyses, load: Op, sink: _Sink) -> bool:
    store = sink.op
    if {axis for op, axis in sink.loads if op is load} != {sink.axis}:
        return False
    if "view" in load.operands:
        return all(load.operands[x] == store.operands.get(x) for x in ("view", "index"))
    offsets = offsets_of(analyses, load) if load.address is store.address else None
    varying = [each for each in offsets.terms if each.axes] if offsets else []
    lanes = [x.value.op for term in varying if term.coefficient for x in term.factors]
    is_line = long_axes(load.result.tile.shape) == [sink.axis]
    return is_line and [op and op.name for op in lanes] == ["iota"]


class _Writer:
    def __init__(self, analyses: Analyses, sinks: dict[Op, _Sink]) -> None:
        self._sinks, self._order = sinks, analyses[FlowGraph].order
        self._cropped = {op for op, sink in sinks.items() if _is_cropped(analyses, sink)}
        loads = {op for sink in sinks.values() for op, _ in sink.loads}
        #: For each load that a store waits for, the tokens of its slices so far.
        self._read: dict[Op, list[Value]] = {
            op: [] for op in loads if analyses[MemoryOrder].is_awaited(op)
        }

    def rewrite(self, block: Block) -> None:
        """A group's loop stands where its last member did, so what uses the others moves down."""
        ops: list[Op] = []
        group: list[_Sink] = []
        later: list[Op] = []
        awaited: set[Value] = set()
        for op in block.ops:
            sink = self._sinks.get(op)
            if sink:
                is_other = group and group[0].demand.count != sink.demand.count
                ends_group = is_other or not awaited.isdisjoint(sink.demand.whole)
            else:
                ends_group = op.has(Trait.TERMINATOR) or op.has(Trait.LOOP) or op.has(Trait.BRANCH)
            if group and ends_group:
                self._loop(Emitter(ops, group[-1].op.location), group)
                ops += later
                group, later, awaited = [], [], set()
            if sink:
                group.append(sink)
            elif awaited.isdisjoint(x for each in Block([], [op]).walk() for x in each.inputs):
                ops.append(op)
                continue
            else:
                later.append(op)
            awaited.update(op.results)
        block.ops = ops

    def _loop(self, emit: Emitter, group: list[_Sink]) -> None:
        count, counter = group[0].demand.count, Value(INDEX)
        inner, slicer = Emitter([], emit.location), Slicer(counter, count)
        steps, read = dict.fromkeys(x for sink in group for x in sink.steps), []
        for op, axis in sorted(steps, key=lambda step: self._order[step[0].result]):
            inner.location = op.location
            copy = slicer.copy(inner, op, axis)
            read += [(op, copy.results[-1])] * (op in self._read)

        lower, step = emit.constant(0, INDEX), emit.constant(1, INDEX)
        operands = {"lower": [lower], "upper": [self._trips(emit, group)], "step": [step]}
        body = Block([counter], [Op("continue", location=emit.location)])
        loop, after = (
            Op("for", operands, (), None, [body], emit.location),
            Emitter([], emit.location),
        )

        def gather(token: Value) -> Value:
            """A token for after the loop, which follows this one of every iteration."""
            before = Value(TOKEN)
            return carry(loop, emit.join([]), before, inner.join([before, token]))

        for op, axis, *_ in group:
            inner.location = after.location = op.location
            if op.is_store:
                own = [x for load, token in read for x in (token, *self._read[load])]
                waits = [inner.join([*op.operands["token"], *own])]
                (store := slicer.copy(inner, op, axis)).operands["token"] = waits
                gather(store.result)
                loop.adopt([*loop.results[:-1], op.result])
            else:
                tiles = [slicer[Slice(each, axis)] for each in op.inputs]
                after.ops.append(copy_op(op, {}).adopt(op.results))
                after.ops[-1].operands["values"] = _fold(emit, inner, loop, op, tiles)
        for load, token in read:
            self._read[load].append(gather(token))
        body.ops[:0] = inner.ops
        emit.ops += loop, *after.ops

    def _trips(self, emit: Emitter, group: list[_Sink]) -> Value:
        """A row is padded to a power of two. Stores can end with its last slice."""
        count = emit.constant(group[0].demand.count, INDEX)
        if not self._cropped.issuperset(sink.op for sink in group):
            return count
        needed = (_slices_inside(emit, sink) for sink in group)
        return emit.unsigned("mini", count, reduce(partial(emit.unsigned, "maxi"), needed))


def _is_cropped(analyses: Analyses, sink: _Sink) -> bool:
    """Whether it is a store whose array may end before the last slice of even its first tile."""
    if "view" not in sink.op.operands:
        return False
    extent, size = extent_of(sink.op.address, sink.axis), sink.op.payload.tile.shape[sink.axis]
    if isinstance(extent, int):
        return extent <= size - size // sink.demand.count
    is_ragged = analyses[Bounds].checks(sink.op)[sink.axis] is Check.ELEMENTS
    # A tile that was sized for its row needs both of its halves.
    return is_ragged and sink.demand.count > 2 and extent.type == INDEX


def _slices_inside(emit: Emitter, sink: _Sink) -> Value:
    extent = extent_of(sink.op.address, sink.axis)
    size = sink.op.payload.tile.shape[sink.axis] // sink.demand.count
    if isinstance(extent, int):
        extent = emit.constant(extent, INDEX)
    padded = emit.unsigned("addi", extent, emit.constant(size - 1, INDEX))
    return emit.unsigned("divi", padded, emit.constant(size, INDEX))


def _fold(
    emit: Emitter, inner: Emitter, loop: Op, reduction: Op, tiles: list[Value]
) -> list[Value]:
    """Combine the slices element by element. The first one starts it, so it takes no identity."""
    combiner, shape = body_of(reduction), tiles[0].tile.shape
    partials = [Value(each.type) for each in tiles]
    pairs = [x for pair in zip(partials, tiles, strict=True) for x in pair]
    renamed = dict(zip(combiner.arguments, pairs, strict=True))
    own = {x for op in combiner.ops for x in op.results}
    for op in combiner.ops:
        outside = [x for x in op.inputs if x not in renamed and x not in own]
        renamed.update((x, inner.splat(x, shape)) for x in outside)
    *ops, end = (copy_op(op, renamed) for op in combiner.ops)
    for op in ops:
        op.result.type = Tile(op.result.tile.element, shape)
    inner.ops += ops
    counter = body_of(loop).arguments[0]
    is_later = inner.splat(inner.less(inner.constant(0, INDEX), counter, unsigned=True), shape)
    return [
        carry(loop, emit.undefined([tile.type])[0], so_far, inner.select(is_later, combined, tile))
        for so_far, tile, combined in zip(partials, tiles, end.inputs, strict=True)
    ]
