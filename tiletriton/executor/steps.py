"""A region as a list of steps. Running one is a generator, which yields while its batch waits."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from typing import NamedTuple

from tiletriton.base.errors import KernelError, Location
from tiletriton.executor.batch import Batch
from tiletriton.executor.compact import dense, rows_of
from tiletriton.executor.table import Data, Function


class Stall(NamedTuple):
    """A loop that only another block can make go on."""

    location: Location | None
    batch: Batch


Environment = list[Data]
Running = Generator[Stall | None, None, list[Data]]
Control = Callable[[Environment, list[Data]], Running]

#: The environment's last slot holds the running batch.
BATCH = -1


class Step(NamedTuple):
    function: Function
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    is_control: bool
    location: Location | None
    #: The slots that nothing reads after it. Their memory is used again while it is in the cache.
    dying: tuple[int, ...] = ()


class Body(NamedTuple):
    arguments: tuple[int, ...]
    steps: list[Step]
    results: tuple[int, ...]
    #: The slots from outside that it reads.
    captured: frozenset[int]


def run(body: Body, environment: Environment, arguments: Sequence[Data] = ()) -> Running:
    for slot, value in zip(body.arguments, arguments, strict=True):
        environment[slot] = value
    for function, inputs, outputs, is_control, location, dying in body.steps:
        operands = [environment[slot] for slot in inputs]
        if is_control:
            results = yield from function(environment, operands)
        else:
            try:
                results = function(*operands)
            except KernelError as error:
                message = _blame(error, function, operands, environment[BATCH])
                raise KernelError(message, location) from None
            results = (results,) if len(outputs) == 1 else results or ()
        for slot, value in zip(outputs, results, strict=True):
            environment[slot] = value
        for slot in dying:
            environment[slot] = None
    return [dense(environment[slot]) for slot in body.results]


def _blame(error: KernelError, function: Function, operands: list[Data], batch: Batch) -> str:
    """A step that fails has changed nothing, so it is run for each block until one fails."""
    for row in range(len(batch)) if len(batch) > 1 else ():
        alone = batch.part(rows := slice(row, row + 1))
        try:
            function(*(alone if each is batch else rows_of(each, rows) for each in operands))
        except KernelError as own:
            return f"{own.message} (in block {alone.first})"
    return f"{error.message} (in block {batch.first})"
