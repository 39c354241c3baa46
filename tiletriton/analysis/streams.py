"""Which loads one warp can make ahead for the others, and how the dots then read their tiles."""

from __future__ import annotations

from collections.abc import Iterable

from tiletriton.analysis.contiguity import Contiguity, long_axes
from tiletriton.analysis.descriptors import Routing
from tiletriton.analysis.feeds import Feed, Feeds
from tiletriton.analysis.graph import FlowGraph
from tiletriton.analysis.manager import Analyses
from tiletriton.analysis.memory_order import MemoryOrder
from tiletriton.analysis.width import access_width
from tiletriton.ir.control import controls
from tiletriton.ir.core import Block, Op, Value
from tiletriton.ir.traits import Trait

#: The least that `cp.async` moves, and the shortest row that shared memory can swizzle.
LEAST_COPY, LEAST_ROW = 4, 32
SIDES = {"lhs": -1, "rhs": -2}


class Streams:
    def __init__(self, analyses: Analyses, routing: Routing) -> None:
        self._analyses, self._routing = analyses, routing
        #: The loads, each with its tile's contiguous axis.
        self.loads: dict[Op, int] = {}
        #: The ops after which such a tile is still the same bytes of shared memory.
        self.views: set[Op] = set()
        #: The operands, by dot and side, that the matrix unit reads where they were loaded.
        self.direct: set[tuple[Op, str]] = set()
        #: For each side, its loads, with the operand's contiguous axis counted from the end.
        self.sides: dict[str, dict[Op, int | None]] = {side: {} for side in SIDES}
        for dot in analyses.function.body.find(Trait.DOT):
            for side, feed in zip(SIDES, analyses[Feeds].of_dot(dot), strict=True):
                if feed and (axis := self._axis(feed.load)) is not None:
                    self.loads[feed.load] = axis
                    self.sides[side][feed.load] = feed.contiguous_axis
                    self._follow(feed, dot, side)
        #: The loads that go by `cp.async`.
        self.copied = [op for op in self.loads if op not in routing.routes]

    def _follow(self, feed: Feed, dot: Op, side: str) -> None:
        for op in feed.path:
            if op.has(Trait.CONVERSION) and op not in self._routing.absorbed:
                return
            self.views.add(op)
        # The matrix unit transposes only 16-bit operands.
        if dot.operand(side).number.size == 2 or feed.contiguous_axis == SIDES[side]:
            self.direct.add((dot, side))

    def _axis(self, load: Op) -> int | None:
        analyses, tile = self._analyses, load.result.tile
        axis = analyses[Contiguity].contiguous_axis(load)
        if axis is None or len(long_axes(tile.shape)) != 2:
            return None
        if tile.shape[axis] * tile.element.size < LEAST_ROW:
            return None
        is_free = load.is_weak and analyses[MemoryOrder].is_free(load)
        return axis if load in self._routing.routes or (is_free and self._can_copy(load)) else None

    def _can_copy(self, load: Op) -> bool:
        """`cp.async` pads with zeros."""
        if "view" not in load.operands:
            return (padding := load.optional("padding")) is None or is_zero(padding)
        is_wide = access_width(self._analyses, load, 1)[0] >= LEAST_COPY
        return is_wide and load.address.view.padding in (None, "zero")

    def has_only_dot_readers(self) -> bool:
        """Whether no tile has to be read into registers."""
        users = self._analyses[FlowGraph].users
        readers = (op for each in (*self.loads, *self.views) for op in users[each.result])
        return all(op in self.views or op.has(Trait.DOT) for op in readers)

    def steering(self) -> set[Op]:
        """The ops that decide which tiles are loaded, and how often."""
        body, graph = self._analyses.function.body, self._analyses[FlowGraph]
        work = [x for load in self.loads for x in load.inputs]
        for op in body.walk():
            is_open = op.has(Trait.LOOP) and not op.has(Trait.COUNTED)
            if is_open or holds(op, self.loads):
                work += controls(op) if op.regions else ()
        seen: set[Value] = set()
        while work:
            if (value := work.pop()) not in seen and not value.is_token:
                seen.add(value)
                work += graph.dependencies(value)
        return {x.op for x in seen if x.op is not None and x not in graph.merges}


def holds(op: Op, wanted: Iterable[Op]) -> bool:
    """Whether it is one of these, or has one in its regions."""
    return not {op, *(x for region in op.regions for x in region.walk())}.isdisjoint(wanted)


def reads(op: Op) -> list[Value]:
    """Its operands, and those of the ops in its regions."""
    return op.inputs + [x for region in op.regions for each in region.walk() for x in each.inputs]


def looped_ops(body: Block) -> set[Op]:
    """Those in the innermost loops of dots."""
    loops = [op.regions[0] for op in body.find(Trait.LOOP) if op.regions[0].find(Trait.DOT)]
    innermost = (x for x in loops if not any(op.regions[0] in loops for op in x.find(Trait.LOOP)))
    return {op for block in innermost for op in block.walk()}


def is_zero(value: Value) -> bool:
    """Whether no bit of it is set."""
    while value.op is not None and value.op.name in ("reshape", "broadcast", "permute"):
        value = value.op.operand("source")
    op = value.op
    return op is not None and op.name == "constant" and not any(op.attributes["value"])
