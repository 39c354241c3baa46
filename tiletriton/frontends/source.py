"""What every front end offers, and the one for bytecode that needs none."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence

from tiletriton.errors import Location, UnsupportedError
from tiletriton.frontends.patterns import AddressPattern, CallPattern, ScalarPattern
from tiletriton.runtime.arguments import Call
from tiletriton.runtime.arrays import Array, as_array
from tiletriton.targets import Target


class Source(ABC):
    """A kernel as its user wrote it."""

    name: str | None = None
    location: Location | None = None
    #: For a kernel that can be redefined, a fast call whose result changes when it may have been.
    revision: Callable[[], Hashable] | None = None

    @abstractmethod
    def flatten(self, args: Sequence[object]) -> Call: ...

    @abstractmethod
    def bytecode(self, signature: Hashable, target: Target) -> bytes:
        """The Tile IR for calls with this signature."""

    def pattern(self, args: Sequence[object]) -> CallPattern:
        """How to flatten arguments like these without the front end, and all that it assumed."""
        raise UnsupportedError("this kind of kernel can't be exported", self.location)


class Bytecode(Source):
    """Takes its arguments flat: an array stands for its address alone."""

    def __init__(self, data: bytes) -> None:
        self._data = data

    def flatten(self, args: Sequence[object]) -> Call:
        call = Call()
        for value in args:
            array = as_array(value)
            call.values.append(value if array is None else array)
            call.arrays += [] if array is None else [array]
        return call

    def bytecode(self, signature: Hashable, target: Target) -> bytes:
        return self._data

    def pattern(self, args: Sequence[object]) -> CallPattern:
        values = self.flatten(args).values
        return CallPattern(
            tuple(AddressPattern() if isinstance(v, Array) else ScalarPattern() for v in values)
        )
