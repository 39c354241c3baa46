"""The arguments of a launch, once they have been read: plain records, in no library's terms."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from tiletriton.base.dtypes import NUMBERS
from tiletriton.base.errors import ArgumentError

#: The widest access. Nothing relies on more alignment than this.
VECTOR_BYTES = 16


@dataclass(frozen=True)
class Constant:
    """A Julia kernel's compile-time argument, as `cuTile.Constant` is in Julia.

    The value is a number, a dtype, a string (a `Symbol` there), None, a Julia value or a tuple.
    """

    value: object


class Place(NamedTuple):
    """Where memory lives: the runtime ("cpu", "cuda" or "hip") and the device's number."""

    runtime: str
    number: int = 0

    def __str__(self) -> str:
        return "the host" if self == HOST else f"{self.runtime}:{self.number}"


HOST = Place("cpu")


class Handover(Enum):
    """What a launch that names its own stream owes to the stream of an array."""

    #: Nothing: in this library, whoever names a stream orders it.
    NONE = auto()
    #: It waits for that stream.
    WAIT = auto()
    #: That stream also waits for the launch, as the CUDA array interface demands.
    BOTH = auto()


class Producer(NamedTuple):
    """The stream on which an array's library works on it."""

    stream: Callable[[], int]
    handover: Handover = Handover.NONE


class Array(NamedTuple):
    """An array argument. Strides count elements. One that is only described has no place."""

    pointer: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: str
    place: Place | None
    writable: bool = True
    producer: Producer | None = None
    #: Keeps the memory alive.
    owner: object = None
    #: What messages call it.
    label: str = "an array"
    #: Its library handed over a copy, so writes would be lost.
    is_copy: bool = False

    @property
    def itemsize(self) -> int:
        return NUMBERS[self.dtype].size

    @property
    def span(self) -> int:
        """Bytes from the first element to the end of the last."""
        if 0 in self.shape:
            return 0
        last = sum((n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True))
        return (last + 1) * self.itemsize

    @property
    def may_overlap(self) -> bool:
        """Whether two indices might name one element."""
        reach = 1
        for stride, size in sorted(zip(self.strides, self.shape, strict=True)):
            if size > 1 and stride < reach:
                return True
            reach += stride * max(size - 1, 0)
        return False


class ArrayList(NamedTuple):
    """A pointer to a table that has, for each array, its address, shape and strides."""

    arrays: tuple[Array, ...]

    def table(self, addresses: Sequence[int]) -> bytes:
        rows = [(at, *a.shape, *a.strides) for at, a in zip(addresses, self.arrays, strict=True)]
        return np.array(rows, np.uint64).tobytes()


class Bits(NamedTuple):
    """A scalar that is already encoded, and that no code may specialize on."""

    pattern: int


class Seed:
    """Stands for a new random 32-bit number at every launch."""


#: One parameter of the Tile IR function. Scalars are bit patterns by now.
Flat = int | Array | ArrayList | Seed
#: The same with an array as its address, which is all that changes when a launch is repeated.
Word = int | ArrayList | Seed


def arrays_in(value: object) -> tuple[Array, ...]:
    if isinstance(value, ArrayList):
        return value.arrays
    return (value,) if isinstance(value, Array) else ()


def disowned(value: Flat) -> Flat:
    """A value that keeps no memory alive."""
    if isinstance(value, ArrayList):
        return ArrayList(tuple(each._replace(owner=None) for each in value.arrays))
    return value._replace(owner=None) if isinstance(value, Array) else value


def word_of(value: Flat) -> Word:
    return value.pointer if isinstance(value, Array) else value


def with_words(values: Sequence[Flat], words: Sequence[Word]) -> list[Flat]:
    """The arguments of a repeated launch."""
    return [
        value._replace(pointer=word) if isinstance(value, Array) and isinstance(word, int) else word
        for value, word in zip(values, words, strict=True)
    ]


class Step(NamedTuple):
    """How one Python object was reached from the arguments, and what it was."""

    #: The number of its container's step. None for an argument itself.
    parent: int | None
    #: An index, or the name of a field.
    access: int | str
    kind: type
    #: Of a tuple.
    length: int | None = None


class Leaf(NamedTuple):
    """An `Array`, an `ArrayList`, or any other value that has no parts."""

    value: object
    label: str
    #: Its number in `Call.steps`. None for what a front end supplied or unpacked.
    step: int | None = None
    #: It came in a `Constant`.
    is_constant: bool = False


class Group(NamedTuple):
    """A tuple, a dataclass, or a value that a front end has unpacked."""

    items: tuple[Node, ...]
    label: str
    #: The Python class, or the front end's name for the type.
    kind: Hashable = tuple
    fields: tuple[str, ...] = ()
    is_constant: bool = False


Node = Leaf | Group


def leaves(nodes: Sequence[Node]) -> Iterator[Leaf]:
    for node in nodes:
        if isinstance(node, Leaf):
            yield node
        else:
            yield from leaves(node.items)


class Call(NamedTuple):
    """All arguments of one launch, after the values that the kernel has captured."""

    nodes: tuple[Node, ...]
    arrays: tuple[Array, ...]
    #: None if only reading the arguments in full can tell whether they are the same again.
    steps: tuple[Step, ...] | None

    @property
    def place(self) -> Place | None:
        """Where the arrays live. Those that are only described, or empty, go anywhere."""
        real = [array for array in self.arrays if array.place]
        if not real:
            return None
        first, *others = [array for array in real if array.span] or real[:1]
        if other := next((array for array in others if array.place != first.place), None):
            raise ArgumentError(
                f"the arrays are on different devices: {first.label} is on {first.place}, "
                f"and {other.label} on {other.place}"
            )
        return first.place
