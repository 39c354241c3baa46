"""How often a launch runs each op, from its scalar arguments and its grid.

It follows a sample of blocks through the scalar arithmetic. In a loop, each of them stands at one
iteration and counts for all, so a nest that differs from block to block costs no more.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tiletriton.abi.arguments import Flat
from tiletriton.abi.grid import Grid
from tiletriton.analysis.views import extent_of
from tiletriton.ir.control import body_of, bounds_of, choices, counter_of
from tiletriton.ir.core import Block, Function, Op, Value
from tiletriton.ir.literals import signed
from tiletriton.ir.traits import Trait

Sample = np.ndarray[Any, Any]

_SAMPLES = 4096
_SAME = ("assume", "exti", "trunci", "reshape")
_COMPARISONS = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
_FUNCTIONS: dict[str, Callable[..., Sample]] = {
    "addi": np.add,
    "subi": np.subtract,
    "muli": np.multiply,
    "negi": np.negative,
    "mini": np.minimum,
    "maxi": np.maximum,
    "remi": np.fmod,
    "select": np.where,
    "andi": np.bitwise_and,
    "ori": np.bitwise_or,
    "xori": np.bitwise_xor,
    "shli": np.left_shift,
    "shri": np.right_shift,
    "absi": np.abs,
}


class Executions:
    def __init__(self, function: Function, values: Sequence[Flat], grid: Grid) -> None:
        #: Over all blocks.
        self.counts: dict[Op, float] = {}
        #: False if memory decides a loop, which then counts once, or a branch, which counts half.
        self.is_exact = True
        self._grid, self._random, blocks = grid, np.random.default_rng(0), math.prod(grid)
        size = blocks * (_SAMPLES // blocks) if 0 < blocks <= _SAMPLES else _SAMPLES
        places = np.arange(size) if blocks <= _SAMPLES else self._random.integers(blocks, size=size)
        self._ids = np.unravel_index(places % max(blocks, 1), np.maximum(grid, 1))
        self._known: dict[Value, Sample] = {
            parameter: np.array(signed(value, parameter.number.bits))
            for parameter, value in zip(function.body.arguments, values, strict=True)
            if parameter.is_integer and isinstance(value, int)
        }
        with np.errstate(all="ignore"):
            self._follow(function.body, np.full(size, blocks / size))

    def _follow(self, block: Block, weights: Sample) -> None:
        total = float(weights.sum())
        for op in block.ops:
            self.counts[op] = total
            if op.has(Trait.BRANCH):
                self._branch(op, weights)
            elif op.has(Trait.LOOP):
                self._loop(op, weights)
            elif op.results and op.result.is_integer and op.result.tile.count == 1:
                self._known.update(zip(op.results, self._evaluate(op), strict=False))

    def _branch(self, op: Op, weights: Sample) -> None:
        known = self._known
        condition = known.get(op.operand("condition"))
        has_work = any(x.is_access or x.has(Trait.DOT) for each in op.regions for x in each.walk())
        self.is_exact &= condition is not None or not has_work
        taken = 0.5 if condition is None else condition != 0
        self._follow(op.regions[0], weights * taken)
        self._follow(op.regions[1], weights - weights * taken)
        for result, first, second in choices(op) if condition is not None else ():
            if first in known and second in known:
                known[result] = np.where(taken, known[first], known[second])

    def _loop(self, op: Op, weights: Sample) -> None:
        if not op.has(Trait.COUNTED) or not all(x in self._known for x in bounds_of(op)):
            self.is_exact = False
            self._follow(body_of(op), weights)
            return
        lower, upper, step = (self._known[each] for each in bounds_of(op))
        trips = np.maximum(-((lower - upper) // np.maximum(step, 1)), 0)
        places = (self._random.permutation(weights.size) + 0.5) / weights.size
        self._known[counter_of(op)] = lower + (places * trips).astype(np.int64) * step
        self._follow(body_of(op), weights * trips)

    def _evaluate(self, op: Op) -> Sequence[Any]:
        """Nothing for what it can't know."""
        match op.name:
            case "constant":
                return [np.array(signed(op.attributes["value"][0], op.result.number.bits))]
            case "get_tile_block_id":
                return self._ids
            case "get_num_tile_blocks":
                return list(map(np.array, self._grid))
            case "get_index_space_shape":
                return self._tile_counts(op.operand("view"))
        if not all(each in self._known for each in op.inputs):
            return ()
        operands = [self._known[each] for each in op.inputs]
        if op.name == "cmpi":
            # True is −1, as in a constant.
            return [-_COMPARISONS[op.attributes["predicate"]](*operands).astype(np.int64)]
        if op.name == "divi":
            return [_quotient(operands[0], operands[1], op.attributes["rounding"])]
        if op.name == "exti" and op.attributes["signedness"] == "unsigned":
            return [operands[0] & (1 << op.inputs[0].number.bits) - 1]
        if op.name in _FUNCTIONS:
            return [_FUNCTIONS[op.name](*operands)]
        return operands if op.name in _SAME else ()

    def _tile_counts(self, view: Value) -> list[Sample]:
        counts = []
        for axis, step in enumerate(view.view.steps):
            extent = extent_of(view, axis)
            size = np.array(extent) if isinstance(extent, int) else self._known.get(extent)
            if size is None:
                break
            counts.append(_quotient(size, np.array(step), "positive_inf"))
        return counts


def _quotient(lhs: Sample, rhs: Sample, rounding: str) -> Sample:
    if rounding == "zero":
        lhs = lhs - np.fmod(lhs, rhs)
    quotient: Sample = -(-lhs // rhs) if rounding == "positive_inf" else lhs // rhs
    return quotient
