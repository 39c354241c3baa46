"""Compiles the candidates, times them, and picks the fastest one that is right."""

from __future__ import annotations

import itertools
import logging
import os
import sys
import threading
import warnings
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from tiletriton.abi.arguments import Flat
from tiletriton.abi.grid import Grid
from tiletriton.base import settings
from tiletriton.base.errors import ArgumentError, DeviceError, KernelError, TileTritonError
from tiletriton.base.options import Options
from tiletriton.driver import cache, pipeline, workers
from tiletriton.driver.job import Job
from tiletriton.runtime.device import Device
from tiletriton.tuning import winners
from tiletriton.tuning.accesses import accesses
from tiletriton.tuning.probe import Probe, probing
from tiletriton.tuning.sandbox import Sandbox
from tiletriton.tuning.timing import Effort, race
from tiletriton.tuning.trial import Trial
from tiletriton.tuning.winners import Problem, Winner
from tiletriton.tuning.workbench import Bytes, Workbench, workbench

SCREENING, FINAL = Effort(3, 15, 1.0), Effort(5, 200, 1.0)
_FINALISTS = 5
#: The default stays unless it is slower by this factor, so that noise decides nothing.
_MARGIN = 1.005
#: A candidate has hung after so many seconds, and so many times those of the plain configuration.
_PATIENCE, _SLOWEST = 3, 20
_NO_COPY = "it makes addresses from integers"

_log = logging.getLogger("tiletriton.tuning")
#: Two searches at once would spoil each other's timings.
_lock = threading.Lock()


def _after_fork() -> None:
    global _lock
    _lock = threading.Lock()


os.register_at_fork(after_in_child=_after_fork)


class _Candidate(Trial):
    def __init__(self, job: Job, sandbox: Sandbox, grid: Grid) -> None:
        kernel = cache.kernel_for(job, needs_binary=bool(sandbox.bench.device.target))
        super().__init__(kernel, sandbox, grid)
        self.job, self.microseconds = job, 0.0

    def starts(self, probe: Probe | None, seconds: float) -> bool:
        try:
            if probe:
                probe(self._kernel, self._grid, seconds)
            self.time()
        except (ArgumentError, DeviceError, KernelError, TimeoutError) as error:
            _log.info("%s failed: %s", self.job.options.chosen(), error)
            return False
        return True

    def gives(self, expected: Sequence[Bytes]) -> bool:
        if not (is_right := super().gives(expected)):
            _log.info("%s differs from the plain configuration", self.job.options.chosen())
        return is_right


def tune(
    problem: Problem, device: Device, stream: int, values: Sequence[Flat], grid: Grid, name: str
) -> Winner | None:
    """None while the stream is being captured in a graph, where nothing can be timed."""
    bench = workbench(device, stream)
    if bench.is_capturing():
        return None
    return winners.find(
        problem, partial(_search_or_default, problem.job, bench, values, grid, name)
    )


def probe(
    job: Job,
    seconds: float,
    device: Device,
    stream: int,
    values: Sequence[Flat],
    grid: Grid,
    name: str,
) -> None:
    """For cuTile's own tuner. No copy can stand in for memory that is reached through integers."""
    if (used := accesses(job, values)) is None:
        warnings.warn(f"{name} runs with no time limit: {_NO_COPY}", RuntimeWarning, stacklevel=1)
        return
    with probing(workbench(device, stream), values, used) as run:
        run(cache.kernel_for(job, needs_binary=bool(device.target)), grid, seconds)


class _NotTunable(Exception):
    """Carries the reason."""


def _search_or_default(
    job: Job, bench: Workbench, values: Sequence[Flat], grid: Grid, name: str, former: Winner | None
) -> Winner:
    try:
        with _lock:
            return _search(job, bench, values, grid, name, former)
    except (KernelError, ArgumentError):
        pass  # The real launch will fail in the same way.
    except (_NotTunable, DeviceError, MemoryError) as reason:
        warnings.warn(f"{name} is not tuned: {reason}", RuntimeWarning, stacklevel=1)
    return Winner(job.options)


def _search(
    job: Job, bench: Workbench, values: Sequence[Flat], grid: Grid, name: str, former: Winner | None
) -> Winner:
    """The winner of another compiler is checked like any candidate, and races only the default."""
    if (used := accesses(job, values)) is None:
        raise _NotTunable(_NO_COPY)
    candidates, plain = pipeline.candidates(job), pipeline.plain(job)
    if former:
        candidates = [candidates[0], former.options]
    elif job.options.over(plain) == plain:
        candidates = [*candidates, plain]
    compiled = _compile(job, [*candidates, plain], bench, name)
    if plain not in compiled:
        raise _NotTunable("its plain configuration does not compile")
    sandbox = Sandbox(bench, values, used)
    trials = {
        options: _Candidate(replace(job, options=options), sandbox, grid)
        for options in compiled.values()
    }
    expected = trials[compiled[plain]].output()
    seconds = _PATIENCE + _SLOWEST * trials[compiled[plain]].time() / 1e6
    # The CPU executor stops a kernel that faults or can't end by itself.
    with probing(bench, values, used) if bench.device.target else nullcontext() as run:
        entrants = [trials[each] for each in dict.fromkeys(candidates) if each in trials]
        entrants = [trial for trial in entrants if trial.starts(run, seconds)]
    if (best := _fastest(entrants, trials.get(candidates[0]), expected)) is None:
        raise _NotTunable("no candidate repeats the plain configuration's output")
    return Winner(best.job.options, best.microseconds)


def _compile(
    job: Job, candidates: Sequence[Options], bench: Workbench, name: str
) -> dict[Options, Options]:
    """Maps each candidate that compiles to the first one with the same code."""
    threads: list[threading.Thread] = []
    pool = ThreadPoolExecutor(
        settings.workers(), initializer=lambda: threads.append(threading.current_thread())
    )
    try:
        futures = {
            options: pool.submit(bench.compile, replace(job, options=options))
            for options in dict.fromkeys(candidates)
        }
        for _ in _progress(as_completed(futures.values()), len(futures), name):
            pass
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for thread in threads:
            workers.interrupt(thread)
    first: dict[object, Options] = {}
    compiled = {}
    for options, future in futures.items():
        try:
            compiled[options] = first.setdefault(future.result(), options)
        except TileTritonError as error:
            _log.info("%s does not compile: %s", options.chosen(), error)
    if not compiled:
        futures[candidates[0]].result()
    return compiled


def _progress(steps: Iterable[Any], count: int, name: str) -> Iterable[Any]:
    if not (sys.stderr and sys.stderr.isatty()):
        return steps
    try:
        from tqdm import tqdm
    except ImportError:
        return steps
    bar: Iterable[Any] = tqdm(steps, f"tuning {name}", count, leave=False, unit="candidate")
    return bar


def _fastest(
    trials: list[_Candidate], default: _Candidate | None, expected: Sequence[Bytes]
) -> _Candidate | None:
    """Outputs are large, so only those of the candidates that might win are compared."""
    ranked = _race(trials, SCREENING)
    right = (trial for trial in ranked if trial is not default and trial.gives(expected))
    finalists = list(itertools.islice(right, _FINALISTS))
    if default in ranked and default is not None and default.gives(expected):
        finalists.append(default)
    if not finalists:
        return None
    best = _race(finalists, FINAL)[0]
    is_close = default is not None and default.microseconds <= best.microseconds * _MARGIN
    return default if default in finalists and is_close else best


def _race(trials: list[_Candidate], effort: Effort) -> list[_Candidate]:
    for trial, timing in race({trial: trial.time for trial in trials}, effort).items():
        trial.microseconds = timing.microseconds
        _log.info("%.2f us: %s", trial.microseconds, trial.job.options.chosen())
    return sorted(trials, key=lambda trial: trial.microseconds)
