"""Turns a function into steps, and runs them for batches of a launch's blocks."""

from __future__ import annotations

import functools
import math
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np

from tiletriton.base.errors import KernelError
from tiletriton.executor import floats, integers, tensors  # noqa: F401  (they fill the table)
from tiletriton.executor.barriers import Watch
from tiletriton.executor.batch import Batch, Launch
from tiletriton.executor.compact import dense, once_a_tile
from tiletriton.executor.control import CONTROL, check_step
from tiletriton.executor.effects import TAKE_SHIFTED
from tiletriton.executor.shifted import keeping_shifts
from tiletriton.executor.steps import BATCH, Body, Control, Environment, Running, Stall, Step, run
from tiletriton.executor.syntax import Function, Node, Region, Variable, parse
from tiletriton.executor.table import EFFECTFUL, PURE, Data
from tiletriton.executor.waiting import may_wait

#: The elements of a batch's largest value: enough to hide the cost of a call, and few enough for
#: the cache.
BATCH_ELEMENTS = 1 << 19
_MOST_BLOCKS = 1 << 12


def _slots(variables: Sequence[Variable]) -> tuple[int, ...]:
    return tuple(variable.slot for variable in variables)


def _may_repeat(value: Variable) -> bool:
    return value.type.is_float and bool(value.type.shape)


def _check_divisible(value: Data, divisor: int) -> None:
    if (dense(value) & divisor - 1).any():
        raise KernelError(f"a value is assumed to be divisible by {divisor}, and is not")


def _on_arrays(function: Callable[..., Data], first: int) -> Callable[..., Data]:
    """The operands from `first` on may be compact, which the function does not take."""
    return lambda *operands: function(*operands[:first], *map(dense, operands[first:]))


def _control_on_arrays(control: Control) -> Control:
    return lambda environment, operands: control(environment, list(map(dense, operands)))


class Interpreter:
    """A parsed function. What depends on its arguments alone is evaluated once a launch."""

    def __init__(self, ttir: str, rewrite: Callable[[Function], Function] | None = None) -> None:
        self.function = function = rewrite(parse(ttir)) if rewrite else parse(ttir)
        self._constants: Environment = [None] * (function.slots + 1)
        self._invariant, self._compact = set(_slots(function.body.arguments)), set[int]()
        self._prologue = Body(_slots(function.body.arguments), [], (), frozenset())
        with np.errstate(all="ignore"):
            self._body = self._compile(Region([], function.body.nodes))
        counts = (each.type.count for node in function.body.walk() for each in node.results)
        self._largest = max(counts, default=1)
        self._may_wait = may_wait(function.body)

    def launch(self, launch: Launch, arguments: Sequence[Data]) -> None:
        """Run the batches in order. One that waits steps aside until all others have had a turn."""
        waiting: deque[Running] = deque()

        def take_turn(running: Running) -> Stall | None:
            try:
                stall = next(running)
            except StopIteration:
                return None
            waiting.append(running)
            return stall

        size = min(max(BATCH_ELEMENTS // self._largest, 1), _MOST_BLOCKS)
        size, total = 1 if launch.in_turn or self._may_wait else size, math.prod(launch.grid)
        with np.errstate(all="ignore"):
            for value, divisor in zip(arguments, self.function.divisors, strict=True):
                if divisor > 1:
                    _check_divisible(value, divisor)
            shared = self._constants.copy()
            take_turn(run(self._prologue, shared, arguments))
            for first in range(0, total, size):
                environment, rows = shared.copy(), np.arange(min(size, total - first))
                environment[BATCH] = Batch(launch, first + rows, Watch(len(rows)), rows)
                take_turn(run(self._body, environment))
                launch.advance(len(rows))
            stalls = 0
            while waiting:
                changes = launch.memory.changes
                stall = take_turn(waiting.popleft())
                stalls = stalls + 1 if stall and changes == launch.memory.changes else 0
                if stall and stalls > len(waiting):
                    message = f"block {stall.batch.first} waits in a loop that no block can end"
                    raise KernelError(message, stall.location)

    def _compile(self, region: Region) -> Body:
        steps: list[Step] = []
        reads: list[set[int]] = []
        for node in region.nodes[:-1]:
            bodies = list(map(self._compile, node.regions))
            for step in self._steps(node, bodies):
                steps.append(step)
                reads.append({*step.inputs, *(slot for each in bodies for slot in each.captured)})
        arguments, results = _slots(region.arguments), _slots(region.nodes[-1].operands)
        own, needed = {*arguments, *(slot for step in steps for slot in step.outputs)}, {*results}
        for number in reversed(range(len(steps))):
            dying = (reads[number] | {*steps[number].outputs}) & own - needed
            steps[number] = steps[number]._replace(dying=tuple(dying))
            needed |= reads[number]
        return Body(arguments, steps, results, frozenset(needed - own - self._invariant - {BATCH}))

    def _steps(self, node: Node, bodies: list[Body]) -> list[Step]:
        inputs, outputs, where = _slots(node.operands), _slots(node.results), node.location
        steps = [Step(check_step, inputs[:3], (), False, where)] if node.name == "scf.for" else []
        takes_compact = not self._compact.isdisjoint(inputs)
        if bodies:
            control = CONTROL[node.name](node, *bodies)
            control = _control_on_arrays(control) if takes_compact else control
            steps.append(Step(control, inputs, outputs, True, where))
        elif node.name in EFFECTFUL:
            function = EFFECTFUL[node.name](node)
            if takes_compact:
                function = _on_arrays(function, 1 + (node.name in TAKE_SHIFTED))
            self._compact.update(each.slot for each in node.results if _may_repeat(each))
            steps.append(Step(function, (BATCH, *inputs), outputs, False, where))
        else:
            steps += self._pure_steps(node, takes_compact)
        if "tt.divisibility" in node.attributes:
            divisor = node.integer("tt.divisibility")
            steps.append(Step(lambda x: _check_divisible(x, divisor), outputs, (), False, where))
        return steps

    def _pure_steps(self, node: Node, takes_compact: bool) -> list[Step]:
        inputs, outputs, function = (
            _slots(node.operands),
            _slots(node.results),
            PURE[node.name](node),
        )
        if keeping := keeping_shifts(node, function):
            function = keeping
            self._compact.update(outputs)
        elif takes_compact and len(inputs) == len(outputs) == 1 and _may_repeat(node.results[0]):
            function = functools.partial(once_a_tile, function)
            self._compact.update(outputs)
        elif takes_compact and node.name != "tt.dot":
            function = _on_arrays(function, 0)
        step = Step(function, inputs, outputs, False, node.location)
        if not self._invariant.issuperset(inputs):
            return [step]
        self._invariant.update(outputs)
        operands = [self._constants[slot] for slot in inputs]
        if len(outputs) == 1 and all(each is not None for each in operands):
            self._constants[outputs[0]] = function(*operands)
        else:
            self._prologue.steps.append(step)
        return []
