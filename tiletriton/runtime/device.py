"""The interface that every device has."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from tiletriton.abi.arguments import Flat, Word
from tiletriton.abi.grid import Grid
from tiletriton.abi.kernel import CompiledKernel, Program, Term
from tiletriton.base.targets import Target

#: A launch with its arguments packed. It takes the stream's handle, and keeps no array alive.
Run = Callable[[int], None]
#: Packs a launch, given the addresses and scalars that it has this time.
Packer = Callable[[Sequence[Word]], Run]


class Loaded(ABC):
    """A kernel on a device."""

    program: Program
    #: The memory of its globals. Before its first launch, it may be given another variant's.
    globals: object = None

    @abstractmethod
    def packer(self, values: Sequence[Flat], grid: Grid, *, dependent: bool) -> Packer:
        """For launches with arrays of the same layout as in `values`.

        With `dependent`, the kernel may start before the one before it has ended.
        """


class Device(ABC):
    #: None for the CPU executor, which runs any target's code.
    target: Target | None
    #: None where the size of a launch makes no difference to its schedule.
    multiprocessors: int | None = None

    @abstractmethod
    def load(self, kernel: CompiledKernel) -> Loaded: ...

    @abstractmethod
    def default_stream(self) -> int:
        """The stream for arrays whose library has no current one."""

    @abstractmethod
    def order(self, earlier: int, later: int) -> None:
        """Make one stream wait for the work that another has been given so far."""

    @abstractmethod
    def time(self, run: Run, stream: int, *, flush_cache: bool) -> float:
        """The microseconds that one launch takes."""


def evaluate(terms: Sequence[Term], words: Sequence[Word]) -> tuple[int, ...]:
    numbers = [term.value if term.position is None else words[term.position] for term in terms]
    return tuple(number for number in numbers if isinstance(number, int))
