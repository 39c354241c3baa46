"""How much data a block holds at once, which decides how many threads it needs."""

from __future__ import annotations

from tiletriton.analysis.feeds import Feeds
from tiletriton.analysis.manager import Analyses
from tiletriton.base.elements import Number
from tiletriton.ir.control import body_of
from tiletriton.ir.core import Block, Op, Value
from tiletriton.ir.traits import Trait
from tiletriton.ir.types import Tile


class RegisterPressure:
    def __init__(self, analyses: Analyses) -> None:
        body = analyses.function.body
        feeds = [x for dot in body.find(Trait.DOT) for x in analyses[Feeds].of_dot(dot) if x]
        loads = {each.load for each in feeds}
        #: These go to the matrix unit by way of shared memory.
        self._staged = {op.result for each in feeds for op in (each.load, *each.path)}
        #: The most that are live across a reduction or a barrier, where none can be made again.
        self.held_words = 0
        #: The most 32-bit words of floating-point and loaded data that are live at one time.
        self.live_words = self._peak(body, 0)[0]
        slots = (body_of(loop).arguments for loop in body.find(Trait.LOOP))
        self.carried_words = max((sum(map(self.words, each)) for each in slots), default=0)
        tiles = (x.type for op in body.walk() for x in op.results if isinstance(x.type, Tile))
        #: In elements.
        self.largest_tile = max((tile.count for tile in tiles), default=1)
        stages = (
            sum(op.result.tile.size for op in body_of(loop).ops if op in loads)
            for loop in body.find(Trait.COUNTED)
        )
        #: What one pipeline stage buffers: the operands that a loop loads for its dots.
        self.stage_bytes = max(stages, default=0)

    def words(self, value: Value) -> int:
        """Scalars and index arithmetic count as free: they are mostly folded into addresses."""
        tile, op = value.type, value.op
        if not isinstance(tile, Tile) or not isinstance(tile.element, Number) or tile.count == 1:
            return 0
        if value in self._staged or (op is not None and op.has(Trait.CHEAP)):
            return 0
        is_data = op is None or op.regions or op.is_access or op.has(Trait.DOT)
        return tile.size // 4 if tile.element.is_float or is_data else 0

    def _invariant_words(self, op: Op) -> int:
        """What a loop reads from before it, and so holds throughout."""
        if not op.has(Trait.LOOP):
            return 0
        inside = list(body_of(op).walk())
        defined = {x for each in (op, *inside) for x in each.results}
        defined.update(
            x for each in (op, *inside) for block in each.regions for x in block.arguments
        )
        return sum(map(self.words, {x for each in inside for x in each.inputs} - defined))

    def _peak(self, block: Block, around: int) -> tuple[int, set[Value]]:
        """The peak inside a block, and the values that it reads from outside.

        `around` counts the words that wait for its end.
        """
        live: set[Value] = set()
        total = peak = 0
        for op in reversed(block.ops):
            total -= sum(map(self.words, live.intersection(op.results)))
            live.difference_update(op.results)
            if op.has(Trait.COMBINER) or op.has(Trait.FENCE):
                self.held_words = max(self.held_words, around + total)
            inner = [
                self._peak(region, around + total + self._invariant_words(op))
                for region in op.regions
            ]
            outside = set().union(*(values for _, values in inner))
            beside = total + sum(map(self.words, outside - live))
            for words, values in inner:
                peak = max(peak, beside + words - sum(map(self.words, values)))
            fresh = outside.union(op.inputs) - live
            total += sum(map(self.words, fresh))
            live |= fresh
            peak = max(peak, total)
        return peak, live.difference(block.arguments)
