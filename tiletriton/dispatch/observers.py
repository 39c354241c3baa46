"""Lets a command see every launch of a program, in all of its processes and from both languages.

The command names an `Observer` in the program's environment. What each process records goes to one
file, so it outlives a crash.
"""

from __future__ import annotations

import contextlib
import functools
import json
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from tiletriton.abi.arguments import Call, Flat, Word, arrays_in, with_words
from tiletriton.abi.grid import Grid
from tiletriton.abi.signature import Signature
from tiletriton.base import settings
from tiletriton.base.forking import COMPILING
from tiletriton.driver.job import Job
from tiletriton.frontends.source import Source
from tiletriton.runtime.device import Device, Loaded, Packer, Run

_is_paused = ContextVar("is_paused", default=False)


class Variant(NamedTuple):
    """A kernel, as compiled for one signature."""

    name: str
    source: Source
    signature: Signature
    #: For each flat argument.
    names: tuple[str, ...]
    job: Job
    device: Device
    loaded: Loaded
    #: The arguments that it was chosen for, with their names and without their memory.
    call: Call


class Launch(NamedTuple):
    """A launch that is yet to start. Its stream already waits for those of its arrays."""

    variant: Variant
    values: Sequence[Flat]
    grid: Grid
    stream: int

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [array.shape for value in self.values for array in arrays_in(value)]


class Observer(ABC):
    """Each process makes one, at its first launch. `settings` and records are plain JSON data."""

    def __init__(self, settings: Any, ledger: str) -> None:
        self.settings, self.ledger = settings, ledger

    @abstractmethod
    def observe(self, launch: Launch, proceed: Callable[[], None]) -> None:
        """`proceed` starts the launch. Launches that are made in here are not observed."""

    def record(self, record: object) -> None:
        with open(self.ledger, "ab", buffering=0) as ledger:
            ledger.write(json.dumps(record).encode() + b"\n")

    @classmethod
    def entry(cls, given: object, ledger: str) -> list[object]:
        """An item of the list that `settings.OBSERVERS` holds."""
        return [f"{cls.__module__}:{cls.__qualname__}", given, ledger]


@functools.lru_cache(maxsize=1)
def _named(text: str) -> list[Observer]:
    with COMPILING:
        return [pkgutil.resolve_name(name)(*rest) for name, *rest in json.loads(text)]


@contextlib.contextmanager
def paused() -> Iterator[None]:
    before = _is_paused.set(True)
    try:
        yield
    finally:
        _is_paused.reset(before)


class Observed(Loaded):
    """A kernel whose launches pass through the observers."""

    def __init__(self, variant: Variant) -> None:
        self._variant, self.program = variant, variant.loaded.program

    def packer(self, values: Sequence[Flat], grid: Grid, *, dependent: bool) -> Packer:
        pack = self._variant.loaded.packer(values, grid, dependent=dependent)

        def pack_observed(words: Sequence[Word]) -> Run:
            run, filled = pack(words), with_words(values, words)
            return lambda stream: _observe(Launch(self._variant, filled, grid, stream), run)

        return pack_observed


def _observe(launch: Launch, run: Run) -> None:
    proceed: Callable[[], None] = functools.partial(run, launch.stream)
    if not _is_paused.get():
        for observer in _named(settings.observers() or "[]"):
            proceed = functools.partial(observer.observe, launch, proceed)
    with paused():
        proceed()
