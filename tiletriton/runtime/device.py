"""The interface that every device has."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tiletriton.compiler.pipeline import Job
from tiletriton.plan import Program, Term
from tiletriton.runtime.arguments import Flat, Grid, Slot
from tiletriton.targets import Target

#: A launch with its arguments packed. It takes the stream's handle.
Run = Callable[[int], None]
Packer = Callable[[Sequence[Slot]], Run]


class Prepared(NamedTuple):
    run: Run
    #: Packs the launch again, with other addresses and scalars. None if `run` holds the arrays
    #: themselves, and so must not be kept.
    repack: Packer | None


class Loaded(ABC):
    """A kernel on a device."""

    program: Program

    @abstractmethod
    def prepare(self, values: Sequence[Flat], grid: Grid, *, dependent: bool) -> Prepared:
        """With `dependent`, the kernel may start before the one before it has ended."""


class Device(ABC):
    #: None for the CPU executor, which runs any target's code.
    target: Target | None

    @abstractmethod
    def load(self, job: Job) -> Loaded: ...

    @abstractmethod
    def default_stream(self) -> int:
        """The stream for arrays whose library has no current one."""

    @abstractmethod
    def time(self, run: Run, stream: int, *, flush_cache: bool) -> float:
        """The microseconds that one launch takes."""


def evaluate(terms: Sequence[Term], values: Sequence[Flat]) -> tuple[int, ...]:
    numbers = [term.value if term.position is None else values[term.position] for term in terms]
    return tuple(number for number in numbers if isinstance(number, int))
