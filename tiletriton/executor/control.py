"""Branches, loops, reductions and scans. Where the blocks of a batch disagree, it splits."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tiletriton.base.errors import KernelError
from tiletriton.executor.compact import rows_of
from tiletriton.executor.steps import BATCH, Body, Control, Environment, Running, Stall, run
from tiletriton.executor.syntax import Node
from tiletriton.executor.table import Data, stretched, unsigned

#: Reductions whose result does not depend on their order, but for the sign of a zero.
_UNORDERED = {
    "arith.maxnumf": np.fmax,
    "arith.minnumf": np.fmin,
    "arith.maximumf": np.maximum,
    "arith.minimumf": np.minimum,
    "arith.maxsi": np.maximum,
    "arith.minsi": np.minimum,
    "arith.addi": np.add,
    "arith.ori": np.bitwise_or,
}


def _narrowed(environment: Environment, captured: frozenset[int], rows: Data) -> Environment:
    narrow = environment.copy()
    for slot in captured:
        narrow[slot] = rows_of(environment[slot], rows)
    narrow[BATCH] = environment[BATCH].part(rows)
    return narrow


def _merged(parts: list[tuple[Data, list[Data]]]) -> list[Data]:
    """From the rows and the values of each part of a batch, the values of the whole."""
    if len(parts) == 1:
        return parts[0][1]
    places, merged = [rows for rows, _ in parts], []
    for values in zip(*(values for _, values in parts), strict=True):
        shape = np.broadcast_shapes(*{each.shape[1:] for each in values})
        merged.append(whole := np.empty((sum(map(len, places)), *shape), values[0].dtype))
        for rows, value in zip(places, values, strict=True):
            whole[rows] = value
    return merged


def _branch(node: Node, taken: Body, other: Body) -> Control:
    def diverge(environment: Environment, condition: Data) -> Running:
        parts = []
        for body, rows in (taken, np.flatnonzero(condition)), (other, np.flatnonzero(~condition)):
            parts.append(
                (rows, (yield from run(body, _narrowed(environment, body.captured, rows))))
            )
        return _merged(parts)

    def branch(environment: Environment, operands: list[Data]) -> Running:
        [condition] = operands
        if len(condition) > 1 and condition.any() and not condition.all():
            return diverge(environment, condition)
        return run(taken if condition[0] else other, environment)

    return branch


class _Loop:
    """The blocks that are still in a loop, and the results of those that have left it."""

    def __init__(self, environment: Environment, captured: frozenset[int]) -> None:
        self.environment, self._captured = environment, captured
        self._rows = np.arange(len(environment[BATCH]))
        self._parts: list[tuple[Data, list[Data]]] = []

    def keep(self, staying: Data, results: list[Data], *state: Data) -> list[Data]:
        """The others leave with `results`. Gives `state` and `results` for those that stay."""
        leaving = ~staying
        self._parts.append((self._rows[leaving], [rows_of(each, leaving) for each in results]))
        self._rows = self._rows[staying]
        self.environment = _narrowed(self.environment, self._captured, staying)
        return [rows_of(each, staying) for each in (*state, *results)]

    def end(self, results: list[Data]) -> list[Data]:
        return _merged([*self._parts, (self._rows, results)])


def check_step(lower: Data, upper: Data, step: Data) -> None:
    if step.min() <= 0 and ((step <= 0) & (lower < upper)).any():
        raise KernelError(f"a loop has the step {step.min()}, and would never end")


def _counted_loop(node: Node, body: Body) -> Control:
    def loop(environment: Environment, operands: list[Data]) -> Running:
        index, upper, step, *values = operands
        trips = (unsigned(upper - index) - 1) // unsigned(np.maximum(step, 1)) + 1
        trips = trips * (index < upper)
        blocks, done, counts = _Loop(environment, body.captured), 0, sorted(set(trips.tolist()))
        for count in counts:
            for _ in range(done, count):
                values = yield from run(body, blocks.environment, (index, *values))
                index = index + step
            if (done := count) < counts[-1]:
                index, step, trips, *values = blocks.keep(trips > count, values, index, step, trips)
        return blocks.end(values)

    return loop


def _is_same(a: Data, b: Data) -> bool:
    return bool((unsigned(a) == unsigned(b)).all())


def _open_loop(node: Node, before: Body, after: Body) -> Control:
    def loop(environment: Environment, values: list[Data]) -> Running:
        memory = environment[BATCH].launch.memory
        blocks = _Loop(environment, before.captured | after.captured)
        while True:
            changes, polls = memory.changes, memory.polls
            go_on, *state = yield from run(before, blocks.environment, values)
            if not go_on.any():
                return blocks.end(state)
            if not go_on.all():
                values = [rows_of(each, go_on) for each in values]
                state = blocks.keep(go_on, state)
            previous, values = values, (yield from run(after, blocks.environment, state))
            stalled = changes == memory.changes and all(map(_is_same, previous, values))
            if stalled or polls != memory.polls:
                yield Stall(node.location, blocks.environment[BATCH]) if stalled else None

    return loop


def _combine(body: Body, environment: Environment, left: list[Data], right: list[Data]) -> Running:
    """Run a scalar body on whole arrays. A result that ignores its arguments is stretched."""
    results = yield from run(body, environment, (*left, *right))
    shape = left[0].shape
    return [each if each.shape == shape else np.broadcast_to(each, shape) for each in results]


def _along(node: Node, body: Body, environment: Environment, operands: list[Data]) -> list[Data]:
    """The operands with the op's axis first, and the blocks last: there the body's scalars fit."""
    shape, axis = node.operands[0].type.shape, node.integer("axis") + 1
    outer = [len(environment[slot]) for slot in body.captured]
    blocks = max(*map(len, operands), *outer, 1)
    order = [axis, *(each for each in range(1, len(shape) + 1) if each != axis), 0]
    return [stretched(each, shape, blocks).transpose(order) for each in operands]


def _blocks_first(value: Data) -> Data:
    return value.transpose(-1, *range(value.ndim - 1))


def _shortcut(node: Node) -> np.ufunc | None:
    region, kind = node.regions[0], node.operands[0].type
    if len(node.operands) > 1 or len(region.nodes) != 2 or kind.bits < 32:
        return None
    op, end = region.nodes
    is_plain = op.operands == region.arguments and end.operands == op.results
    return _UNORDERED.get(op.name) if is_plain else None


def _reduce(node: Node, body: Body) -> Control:
    shortcut, is_float = _shortcut(node), node.type.is_float

    def reduce(environment: Environment, operands: list[Data]) -> Running:
        values = _along(node, body, environment, operands)
        if shortcut:
            result = shortcut.reduce(values[0], dtype=values[0].dtype)
            if not is_float or result.all():
                return [_blocks_first(result)]
        while len(values[0]) > 1:
            left, right = ([each[start::2] for each in values] for start in (0, 1))
            values = yield from _combine(body, environment, left, right)
        return [_blocks_first(each[0]) for each in values]

    return reduce


def _scan(node: Node, body: Body) -> Control:
    axis = node.integer("axis") + 1

    def scan(environment: Environment, operands: list[Data]) -> Running:
        values, distance = _along(node, body, environment, operands), 1
        while distance < len(values[0]):
            left, right = [x[:-distance] for x in values], [x[distance:] for x in values]
            tails = yield from _combine(body, environment, left, right)
            values = [np.concatenate([x[:distance], y]) for x, y in zip(values, tails, strict=True)]
            distance *= 2
        return [np.moveaxis(each, (0, -1), (axis, 0)) for each in values]

    return scan


CONTROL: dict[str, Callable[..., Control]] = {
    "scf.if": _branch,
    "scf.for": _counted_loop,
    "scf.while": _open_loop,
    "tt.reduce": _reduce,
    "tt.scan": _scan,
}
