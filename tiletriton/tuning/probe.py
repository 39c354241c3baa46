"""A first launch in another process, where a kernel that hangs or faults harms nothing.

Neither can be undone within a process: a fault ruins its context, and only its end stops a kernel.
"""

from __future__ import annotations

import contextlib
import functools
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tiletriton.abi.arguments import Array, ArrayList, Flat, Place
from tiletriton.abi.grid import Grid
from tiletriton.abi.kernel import CompiledKernel
from tiletriton.base.errors import DeviceError, TileTritonError
from tiletriton.driver import workers
from tiletriton.tuning.accesses import Accesses
from tiletriton.tuning.sandbox import Sandbox, regions_of, relocated
from tiletriton.tuning.trial import Trial
from tiletriton.tuning.workbench import Workbench, workbench_at

#: Takes the seconds after which it raises `TimeoutError`. A fault is a `DeviceError`.
Probe = Callable[[CompiledKernel, Grid, float], None]


class _Snapshot(NamedTuple):
    place: Place
    #: The file holds the arguments' regions of memory, one after another.
    path: str
    values: tuple[Flat, ...]
    accesses: Accesses


@contextlib.contextmanager
def probing(bench: Workbench, values: Sequence[Flat], accesses: Accesses) -> Iterator[Probe]:
    with tempfile.NamedTemporaryFile(prefix="tiletriton-") as file:
        for region in regions_of(values, accesses):
            file.write(bench.fetch(region.start, region.size).data)
        file.flush()
        snapshot = _Snapshot(bench.place, file.name, tuple(map(_plain, values)), accesses)
        try:
            yield functools.partial(_probe, snapshot)
        finally:
            # That frees the copies, and the worker's context on the GPU.
            workers.stop_last()


def _plain(value: Flat) -> Flat:
    if isinstance(value, ArrayList):
        return ArrayList(tuple(x._replace(owner=None, producer=None) for x in value.arrays))
    return value._replace(owner=None, producer=None) if isinstance(value, Array) else value


def _probe(snapshot: _Snapshot, kernel: CompiledKernel, grid: Grid, seconds: float) -> None:
    try:
        workers.run(_launch, snapshot, kernel, grid, seconds)
    except workers.Ended as end:
        if end.status == -signal.SIGALRM:
            raise TimeoutError(f"the launch took more than {seconds:.3g} s") from None
        raise DeviceError(end.last_words or end.message, kernel.program.location) from None


def _launch(snapshot: _Snapshot, kernel: CompiledKernel, grid: Grid, seconds: float) -> None:
    """In the worker. It does nothing where a second process can't have the GPU or the memory."""
    if (sandbox := _restored(snapshot)) is None:
        return
    try:
        (trial := Trial(kernel, sandbox, grid)).prepare()
        signal.setitimer(signal.ITIMER_REAL, seconds)
        trial.time()
    except TileTritonError as error:
        sys.exit(error.message)


@functools.lru_cache(maxsize=1)
def _restored(snapshot: _Snapshot) -> Sandbox | None:
    regions = regions_of(snapshot.values, snapshot.accesses)
    try:
        bench = workbench_at(snapshot.place)
        with open(snapshot.path, "rb") as file:
            for region in regions:
                data = np.fromfile(file, np.uint8, region.size)
                region.allocate(bench)
                bench.copy(region.copy, data.ctypes.data, region.size)
        return Sandbox(bench, relocated(snapshot.values, regions), snapshot.accesses)
    except (DeviceError, MemoryError):
        return None
