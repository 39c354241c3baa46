"""Where each value comes from and who reads it, with branches and loops seen through."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tiletriton.analysis.manager import Analyses
from tiletriton.ir.control import body_of, bounds_of, carried, choices, controls, counter_of
from tiletriton.ir.core import Block, Op, Value
from tiletriton.ir.traits import Trait

Users = Mapping[Value, list[Op]]


class Merge(NamedTuple):
    """A result of a branch or a loop, or a carried value: it is always one of its sources."""

    sources: tuple[Value, Value]
    #: The values that decide which.
    controls: tuple[Value, ...]


class FlowGraph:
    """A value is a parameter, a counter, a merge, a combiner's argument, or computed by its op."""

    def __init__(self, analyses: Analyses) -> None:
        body = analyses.function.body
        self.parameters = {value: position for position, value in enumerate(body.arguments)}
        #: With their loops.
        self.counters: dict[Value, Op] = {}
        self.merges: dict[Value, Merge] = {}
        #: Program order. Only a carried value comes before a source of its own.
        self.order: dict[Value, int] = {}
        #: The block that holds an op, or defines a value.
        self.homes: dict[Op | Value, Block] = {}
        #: An op is listed once for each operand.
        self.users: dict[Value, list[Op]] = defaultdict(list)
        self._add_block(body)

    def sources(self, value: Value) -> Sequence[Value]:
        """The values that `value` is made of."""
        if merge := self.merges.get(value):
            return merge.sources
        if (op := value.op) is None:
            return bounds_of(self.counters[value]) if value in self.counters else ()
        return op.inputs + body_of(op).terminator.inputs if op.regions else op.inputs

    def dependencies(self, value: Value) -> Sequence[Value]:
        """Its sources, and what chooses among them."""
        merge = self.merges.get(value)
        return merge.sources + merge.controls if merge else self.sources(value)

    def is_outside(self, value: Value, loop: Op) -> bool:
        """Whether a value that the loop can see is defined before it."""
        return self.order[value] < self.order[counter_of(loop)]

    def is_invariant(self, value: Value, loop: Op) -> bool:
        """Whether it is that, or is computed from such values alone."""
        pending, seen = [value], set()
        while pending:
            if (each := pending.pop()) in seen or self.is_outside(each, loop):
                continue
            if each.op is None or not each.op.is_pure:
                return False
            seen.add(each)
            pending += self.sources(each)
        return True

    def _add_block(self, block: Block) -> None:
        self._define(block.arguments, block)
        for op in block.ops:
            self.homes[op] = block
            for value in op.inputs:
                self.users[value].append(op)
            if op.regions:
                self._add_regions(op)
            self._define(op.results, block)

    def _add_regions(self, op: Op) -> None:
        for region in op.regions:
            self._add_block(region)
        if op.has(Trait.COUNTED):
            self.counters[counter_of(op)] = op
        if op.has(Trait.BRANCH):
            for result, taken, other in choices(op):
                self.merges[result] = Merge((taken, other), controls(op))
        elif op.has(Trait.LOOP):
            for each in carried(op):
                merge = Merge((each.initial, each.following), controls(op))
                self.merges[each.argument] = self.merges[each.result] = merge

    def _define(self, values: Sequence[Value], block: Block) -> None:
        for value in values:
            self.order[value] = len(self.order)
            self.homes[value] = block
