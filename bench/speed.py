"""Checks and times each workload under every contender."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cupy

import tiletriton
from bench import libraries
from bench.native import HINTS, Native
from bench.report import DEFAULT, HINTED, LIBRARY, NATIVE, TUNED
from bench.timing import Run, Timer
from bench.workloads import WORKLOADS, Setting, Step, Workload, error

ROUNDS = 21
#: The workloads that kernels.jl has too.
TWINS = ("matmul f16 128x128", "causal attention", "causal attention 128", "layernorm forward")
ORDERS = {"C": "row-major", "F": "column-major"}


@dataclass
class Row:
    name: str
    bytes_moved: int = 0
    is_matmul: bool = False
    microseconds: dict[str, float] = field(default_factory=dict)
    errors: dict[str, float] = field(default_factory=dict)
    noise: float = 0
    #: What each contender chose, step by step.
    choices: dict[str, list[Any]] = field(default_factory=dict)


def _sequence(workload: Workload, launches: Sequence[Run]) -> Run:
    def run() -> None:
        for array in workload.cleared:
            array.fill(0)
        for launch in launches:
            launch()

    return run


def _ours(steps: Sequence[Step], **options: Any) -> tuple[list[Run], list[Any]]:
    kernels = [tiletriton.triton_kernel(step.kernel, step.args, **options) for step in steps]
    launches = [k.bind(step.grid, *step.args) for k, step in zip(kernels, steps, strict=True)]
    return launches, [kernel.report().options for kernel in kernels]


def _best_hints(native: Native, timer: Timer, steps: Sequence[Step]) -> tuple[list[Run], list[Any]]:
    launches, choices = [], []
    for step in steps:
        runs = {hints: run for hints in HINTS if (run := native.launcher(step, hints))}
        timings = timer.compare(runs, 5)
        best = min(timings, key=timings.__getitem__)
        launches.append(runs[best])
        choices.append(dict(best))
    return launches, choices


def race(
    row: Row, workload: Workload, contenders: dict[str, Any], timer: Timer, library: Run | None
) -> Row:
    """A wrong result is an error, not a time."""
    expected, runs = workload.reference(), {}
    for label, (launches, choices) in contenders.items():
        runs[label], row.choices[label] = _sequence(workload, launches), choices
        for output in workload.outputs:
            output.fill(cupy.nan)
        runs[label]()
        row.errors[label] = error(workload, expected)
        if row.errors[label] > workload.tolerance:
            raise AssertionError(f"{row.name}, {label}: the error is {row.errors[label]:.2g}")
    timings = timer.compare(runs | ({LIBRARY: library} if library else {}), ROUNDS)
    row.microseconds = {label: timing.microseconds for label, timing in timings.items()}
    row.noise = max(timing.noise for timing in timings.values())
    return row


def setting(order: str = "C") -> Setting:
    return Setting(cupy, True, cupy.cuda.Device().attributes["MultiProcessorCount"], order)


def measure(name: str, timer: Timer, native: Native | None, *, tune: bool) -> Row:
    workload = WORKLOADS[name](setting())
    contenders = {DEFAULT: _ours(workload.steps)}
    # Later steps are tuned on what the earlier ones produce.
    _sequence(workload, contenders[DEFAULT][0])()
    if tune:
        contenders[TUNED] = _ours(workload.steps, tune=True)
    if native:
        native.compile(workload.steps)
        contenders[NATIVE] = [native.launcher(step) for step in workload.steps], []
        contenders[HINTED] = _best_hints(native, timer, workload.steps)
    library = libraries.counterpart(*workload.library) if workload.library else None
    row = Row(name, workload.bytes_moved, workload.library[:1] == ("matmul",))
    return race(row, workload, contenders, timer, library)


@functools.cache
def _julia_kernels() -> Any:
    return tiletriton.julia.include(Path(__file__).with_name("kernels.jl"))


def julia_twin(step: Step) -> Step:
    """The same launch with the kernel of the same name in kernels.jl."""
    function = step.kernel._annotated_function
    args = [
        tiletriton.Constant(cupy.float32(value) if isinstance(value, float) else value)
        if annotation.constant
        else cupy.float32(value)
        if isinstance(value, float)
        else value
        for value, annotation in zip(step.args, function.parameter_annotations, strict=True)
    ]
    return Step(getattr(_julia_kernels(), function.pyfunc.__name__), step.grid, tuple(args))


def measure_twins(timer: Timer) -> Iterator[Row]:
    for name in TWINS:
        for order, layout in ORDERS.items():
            workload = WORKLOADS[name](setting(order))
            twins = [julia_twin(step) for step in workload.steps]
            contenders = {"Python": _ours(workload.steps), "Julia": _ours(twins)}
            yield race(Row(f"{name}, {layout}"), workload, contenders, timer, None)
