"""Which values some effect of the kernel depends on."""

from __future__ import annotations

from collections.abc import Sequence

from tiletriton.analysis.dataflow import Backward
from tiletriton.analysis.manager import Analyses
from tiletriton.ir.control import body_of, controls
from tiletriton.ir.core import Block, Op, Value
from tiletriton.ir.traits import EFFECTS, Trait


class Liveness(Backward[bool]):
    """A value that only feeds itself round a loop is dead, and so is a weak load's unused tile."""

    def __init__(self, analyses: Analyses) -> None:
        super().__init__(analyses)
        self._needed: set[Op] = set()
        self._roots: set[Value] = set()
        self._find_effects(analyses.function.body)

    def is_needed(self, op: Op) -> bool:
        if op.is_weak_load:
            return self[op.result]
        return op in self._needed or op.has(Trait.TERMINATOR) or any(self[x] for x in op.results)

    def dependencies(self, value: Value) -> Sequence[Value]:
        op = value.op
        if op is not None and op.is_weak_load and value.is_token:
            return op.operands["token"]
        return super().dependencies(value)

    def evaluate(self, value: Value, facts: list[bool]) -> bool:
        return value in self._roots or any(facts)

    def _find_effects(self, block: Block) -> bool:
        found = False
        for op in block.ops:
            if op.is_pure and not op.regions:
                continue
            inside = [self._find_effects(region) for region in op.regions]
            if any(inside) or _must_run(op):
                found = True
                self._needed.add(op)
                self._roots.update(_steering(op))
        return found


def _must_run(op: Op) -> bool:
    """A loop that does not count may never end."""
    if op.has(Trait.LOOP):
        return not op.has(Trait.COUNTED)
    return not (op.is_weak_load or op.has(Trait.ALLOCATES) or EFFECTS.isdisjoint(op.spec.traits))


def _steering(op: Op) -> Sequence[Value]:
    if op.has(Trait.COMBINER):
        return op.inputs + body_of(op).terminator.inputs
    return controls(op) if op.regions else op.inputs
