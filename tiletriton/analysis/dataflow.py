"""The one solver: it gives each value a fact from a lattice, and iterates to a fixed point.

It works on demand. `analysis[value]` solves for the values that this one depends on, and no
others. Nothing recurses along a chain of values, so a chain may have any length.
"""

from __future__ import annotations

import functools
import heapq
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from typing import Generic, TypeVar

from tiletriton.analysis.graph import FlowGraph
from tiletriton.analysis.manager import Analyses
from tiletriton.ir.core import Op, Value

F = TypeVar("F")


class Dataflow(ABC, Generic[F]):
    """Optimistic: within a cycle, a value that has no fact yet constrains no other."""

    def __init__(self, analyses: Analyses) -> None:
        self.analyses, self.graph = analyses, analyses[FlowGraph]
        self._facts: dict[Value, F] = {}

    @abstractmethod
    def sources(self, value: Value) -> Sequence[Value]:
        """The values whose facts decide this one's."""

    @abstractmethod
    def rank(self, value: Value) -> int:
        """Sources come first, but for cycles."""

    @abstractmethod
    def evaluate(self, value: Value, facts: list[F]) -> F:
        """`facts` are those of the sources that have one so far."""

    def __getitem__(self, value: Value) -> F:
        facts = self._facts
        if value not in facts:
            sources = self.sources(value)
            known = [facts[each] for each in sources if each in facts]
            if len(known) == len(sources):
                facts[value] = self.evaluate(value, known)
            else:
                self._solve(value)
        return facts[value]

    def _solve(self, root: Value) -> None:
        facts, sources = self._facts, {root: self.sources(root)}
        readers: dict[Value, list[Value]] = defaultdict(list)
        unexplored = [root]
        while unexplored:
            value = unexplored.pop()
            for source in sources[value]:
                readers[source].append(value)
                if source not in facts and source not in sources:
                    sources[source] = self.sources(source)
                    unexplored.append(source)

        waiting = {self.rank(value): value for value in sources}
        ranks = sorted(waiting)
        while ranks:
            value = waiting.pop(heapq.heappop(ranks))
            fact = self.evaluate(value, [facts[each] for each in sources[value] if each in facts])
            if value not in facts or facts[value] != fact:
                facts[value] = fact
                for reader in readers[value]:
                    if (rank := self.rank(reader)) not in waiting:
                        waiting[rank] = reader
                        heapq.heappush(ranks, rank)


class Forward(Dataflow[F]):
    """Facts that flow from operands to results. A lattice defines the methods that follow."""

    @abstractmethod
    def unknown(self, value: Value) -> F:
        """What holds of any value of its type."""

    @abstractmethod
    def of_result(self, op: Op, value: Value, facts: list[F]) -> F:
        """From the facts of the op's operands, in their order."""

    def of_parameter(self, value: Value, position: int) -> F:
        return self.unknown(value)

    def of_counter(self, loop: Op, value: Value, facts: list[F]) -> F:
        """From the facts of the lower bound, the upper bound and the step."""
        return self.unknown(value)

    def join(self, value: Value, a: F, b: F) -> F:
        """What holds of a merge, given that one of the two facts does."""
        return a if a == b else self.unknown(value)

    def widen(self, value: Value, old: F, new: F) -> F:
        """For a merge that is met again. It must reach a fixed point in a few steps."""
        return self.join(value, old, new)

    def tracks(self, value: Value) -> bool:
        """Any other value is unknown, at no cost."""
        return True

    def sources(self, value: Value) -> Sequence[Value]:
        return self.graph.sources(value) if self.tracks(value) else ()

    def rank(self, value: Value) -> int:
        return self.graph.order[value]

    def evaluate(self, value: Value, facts: list[F]) -> F:
        graph = self.graph
        if not self.tracks(value):
            return self.unknown(value)
        if value in graph.merges:
            fact = functools.reduce(functools.partial(self.join, value), facts)
            return self.widen(value, self._facts[value], fact) if value in self._facts else fact
        if value.op is not None:
            return self.of_result(value.op, value, facts)
        if value in graph.counters:
            return self.of_counter(graph.counters[value], value, facts)
        if value in graph.parameters:
            return self.of_parameter(value, graph.parameters[value])
        return self.unknown(value)


class Backward(Dataflow[F]):
    """Facts that flow from results to what they depend on."""

    def __init__(self, analyses: Analyses) -> None:
        super().__init__(analyses)
        self._dependents: dict[Value, list[Value]] = defaultdict(list)
        for value in self.graph.order:
            for each in self.dependencies(value):
                self._dependents[each].append(value)

    def dependencies(self, value: Value) -> Sequence[Value]:
        return self.graph.dependencies(value)

    def sources(self, value: Value) -> Sequence[Value]:
        return self._dependents[value]

    def rank(self, value: Value) -> int:
        return -self.graph.order[value]
