"""One launch of a compiled kernel, with the work that it does."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from tiletriton.abi.arguments import Flat, arrays_in
from tiletriton.abi.grid import Grid
from tiletriton.analysis.effects import Origins
from tiletriton.base.cards import Card, occupancy
from tiletriton.base.forking import COMPILING
from tiletriton.driver import cache, pipeline
from tiletriton.driver.job import Job
from tiletriton.ir.core import Op
from tiletriton.ir.traits import Trait
from tiletriton.passes.manager import PassManager
from tiletriton.passes.order import CANONICAL
from tiletriton.profiling.assembly import Assembly
from tiletriton.profiling.executions import Executions

#: What a launch takes that does nothing.
LAUNCH_SECONDS = 2e-6


class Code:
    """What all launches of one variant share."""

    def __init__(self, job: Job) -> None:
        self.target, (self.program, self.binary) = job.target, cache.build(job)
        with COMPILING:
            self.unit = pipeline.read_unit(replace(job, options=self.program.options))
            # As the user wrote it, before tiles are divided and turned.
            PassManager(last="simplify").run(CANONICAL, self.unit)
        self.text = cache.assembly(job)
        self.assembly, binary = Assembly(self.text), self.binary
        self.occupancy = occupancy(
            job.target, binary.threads, binary.registers, binary.shared_memory
        )


class Subject:
    def __init__(
        self,
        code: Code,
        card: Card,
        values: Sequence[Flat],
        names: Sequence[str],
        grid: Grid | None,
        *,
        is_on_card: bool = False,
    ) -> None:
        """With no grid, there are as many blocks as it takes to write the outputs once."""
        self.code, self.card, self.target = code, card, code.target
        self.values, self._names, self.has_grid = values, names, grid is not None
        #: If not, the program may have sized its grid for the CPU that stands in.
        self.is_on_card = is_on_card
        self.analyses, self.function = code.unit.analyses, code.unit.function
        self.accesses = [op for op in self.function.body.walk() if op.is_access]
        self.dots = self.function.body.find(Trait.DOT)
        self.blocks = math.prod(grid or (1,))
        executions = Executions(self.function, values, grid or (1, 1, 1))
        self.counts, self.is_exact = executions.counts, executions.is_exact
        if grid is None:
            stores = (op for op in self.accesses if not op.is_load and self.moved(op))
            self.blocks = max(
                (math.ceil(self._size(op) / self.moved(op)) for op in stores), default=1
            )
            self.counts = {op: count * self.blocks for op, count in self.counts.items()}

    def _positions(self, access: Op) -> list[int]:
        return sorted(self.analyses[Origins].of_access(access))

    def _size(self, access: Op) -> int:
        """Of the arrays that it may reach, in bytes."""
        arrays = (x for n in self._positions(access) for x in arrays_in(self.values[n]))
        return sum(min(x.span, math.prod(x.shape) * x.itemsize) for x in arrays)

    def array_of(self, access: Op) -> str:
        names = [
            f"`{self._names[n]}`" for n in self._positions(access) if arrays_in(self.values[n])
        ]
        return " or ".join(names) or "an array"

    def moved(self, access: Op) -> float:
        """The bytes of all its executions."""
        return self.counts.get(access, 0) * access.payload.tile.size

    def flops_of(self, dot: Op) -> float:
        return 2 * self.counts[dot] * dot.result.tile.count * dot.operand("lhs").tile.shape[-1]

    def seconds_of(self, dot: Op) -> float:
        """At the best rate for its type."""
        return self.flops_of(dot) / self.card.dot_rate(dot.operand("lhs").number, self.target)

    @cached_property
    def flops(self) -> float:
        return sum(map(self.flops_of, self.dots))

    @cached_property
    def bytes(self) -> float:
        """What must pass to and from memory, if the caches spare all repetition."""
        groups: dict[object, list[Op]] = defaultdict(list)
        for op in self.accesses:
            groups[op.is_load, *self._positions(op)].append(op)
        sums = ((sum(map(self.moved, ops)), self._size(ops[0])) for ops in groups.values())
        return sum(min(moved, size or moved) for moved, size in sums)

    @cached_property
    def least_seconds(self) -> float:
        """The roofline."""
        return max(self.bytes / self.card.bandwidth, sum(map(self.seconds_of, self.dots)))
