"""The GPU that the CPU stands in for, as torch and CuPy both show it: its sizes and its streams."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, Self

#: Few, so that a kernel that launches one block for each of them loops.
MULTIPROCESSORS = 4
MEMORY, CACHE = 16 << 30, 1 << 20


def nothing(*args: object, **kwargs: object) -> None:
    """The CPU executor has finished by the time a launch returns, so there is nothing to order."""


def always(value: object) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


class Scope(nullcontext[Any]):
    """Makes something current that has no effect here: a stream, a device or a profiler's range."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__(self)

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return function


class Event:
    __init__ = synchronize = wait = nothing
    query, done = always(True), True

    def record(self, stream: object = None) -> None:
        self._time = time.perf_counter()

    def elapsed_time(self, end: Self) -> float:
        return (end._time - self._time) * 1e3


class Stream(Scope):
    cuda_stream = ptr = priority = 0
    synchronize = wait_stream = wait_event = use = nothing
    query, done = always(True), True

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event

    record = record_event

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.ptr
