"""Checks and times each distinct launch of a program under two contenders."""

from __future__ import annotations

import fcntl
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tiletriton.abi.arguments import Flat, arrays_in
from tiletriton.abi.grid import Grid
from tiletriton.abi.kernel import CompiledKernel
from tiletriton.base.errors import TileTritonError
from tiletriton.base.options import Options
from tiletriton.driver import cache
from tiletriton.driver.job import Job
from tiletriton.runtime.device import Device
from tiletriton.tuning import tileiras, winners
from tiletriton.tuning.accesses import accesses
from tiletriton.tuning.sandbox import Sandbox
from tiletriton.tuning.search import tune
from tiletriton.tuning.timing import Effort, Timing, race
from tiletriton.tuning.trial import Trial
from tiletriton.tuning.workbench import Workbench, workbench

EFFORT = Effort(10, 60, 0.3)
#: No smaller difference counts: a share of the time, and microseconds.
NOISE_FLOOR, RESOLUTION = 0.01, 0.25

#: Our options, with `tune`. None stands for `tileiras`.
Contender = dict[str, Any] | None


@dataclass(frozen=True)
class Plan:
    ours: Contender
    baseline: Contender
    #: A file that all processes of the program can lock.
    lock: str


@dataclass
class Row:
    kernel: str
    #: Equal for equal launches, in any process.
    key: str
    grid: Sequence[int]
    shapes: Sequence[Sequence[int]]
    #: "faster", "slower", "within noise", or why the launch was not compared.
    verdict: str = ""
    #: "agree", "differ", or "vary" where the baseline does not repeat its own.
    outputs: str | None = None
    #: Where they don't agree, the largest difference, relative to its element and a typical one.
    deviation: float | None = None
    microseconds: float | None = None
    baseline_microseconds: float | None = None
    noise: float | None = None
    #: Our configuration and resources.
    report: dict[str, Any] = field(default_factory=dict)

    def judge(self, ours: Timing, baseline: Timing) -> None:
        self.microseconds, self.baseline_microseconds = ours.microseconds, baseline.microseconds
        self.noise = max(ours.noise, baseline.noise)
        gain = baseline.microseconds - ours.microseconds
        floor = max(RESOLUTION, max(NOISE_FLOOR, 2 * self.noise) * baseline.microseconds)
        self.verdict = "within noise" if abs(gain) <= floor else "faster" if gain > 0 else "slower"


class Comparison:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._seen: set[str] = set()

    def observe(
        self, job: Job, device: Device, stream: int, values: Sequence[Flat], grid: Grid, name: str
    ) -> Row | None:
        """None for a launch with the variant, shapes and grid of an earlier one."""
        shapes = [array.shape for value in values for array in arrays_in(value)]
        key = hashlib.sha256(repr((job, shapes, grid)).encode()).hexdigest()[:16]
        if key in self._seen or (bench := workbench(device, stream)).is_capturing():
            return None
        self._seen.add(key)
        row = Row(name, key, grid, shapes)
        try:
            self._measure(row, job, bench, values, grid)
        except TileTritonError as error:
            row.verdict = error.message
        return row

    def _measure(
        self, row: Row, job: Job, bench: Workbench, values: Sequence[Flat], grid: Grid
    ) -> None:
        if (used := accesses(job, values)) is None:
            row.verdict = "it makes addresses from integers, so no copy can stand in for its memory"
            return
        sides = self._plan.ours, self._plan.baseline
        kernels = [_build(side, job, bench, values, grid, row.kernel) for side in sides]
        program, binary = kernels[0]
        resources = ("registers", "spilled_bytes", "shared_memory")
        row.report = program.options.chosen() | {each: getattr(binary, each) for each in resources}
        sandbox = Sandbox(bench, values, used)
        ours, baseline = (Trial(kernel, sandbox, grid) for kernel in kernels)
        if ours.gives(expected := baseline.output()):
            row.outputs = "agree"
        else:
            row.deviation = sandbox.deviation(expected)
            row.outputs = "differ" if baseline.gives(expected) else "vary"
        with open(self._plan.lock, "a") as turn:
            # The program's other processes and threads would spoil the times with their own races.
            fcntl.flock(turn, fcntl.LOCK_EX)
            row.judge(*race({ours: ours.time, baseline: baseline.time}, EFFORT).values())


def _build(
    side: Contender, job: Job, bench: Workbench, values: Sequence[Flat], grid: Grid, name: str
) -> CompiledKernel:
    if side is None:
        return tileiras.build(job, cache.build(job).program)
    given = Options.parse({option: x for option, x in side.items() if option != "tune"})
    job = replace(job, options=given.over(job.options))
    if side.get("tune"):
        sizes = winners.size_class([array for value in values for array in arrays_in(value)])
        problem = winners.problem(job, bench.device, sizes)
        winner = tune(problem, bench.device, bench.stream, values, grid, name)
        job = replace(job, options=winner.options) if winner else job
    return cache.kernel_for(job, needs_binary=True)
