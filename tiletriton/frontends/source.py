"""What every front end offers, and the one for bytecode that needs none."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence

from tiletriton.abi.arguments import Array, Call, Leaf, Node
from tiletriton.abi.parameters import AddressParameter, Parameter, ScalarParameter
from tiletriton.abi.signature import Signature
from tiletriton.base.errors import ArgumentError, Location
from tiletriton.base.targets import Target
from tiletriton.runtime.calls import Unpack, labels, read_call


class Source(ABC):
    """A kernel as its user wrote it."""

    name: str | None = None
    location: Location | None = None
    #: Empty where they are not known.
    parameter_names: Sequence[str] = ()
    #: The arrays and scalars that a closure holds. They come before the arguments.
    captured: Sequence[object] = ()
    #: Takes apart the arguments that are this front end's own objects.
    unpack: Unpack | None = None
    #: For a kernel that can be redefined, a fast call whose result changes when it may have been.
    revision: Callable[[], Hashable] | None = None

    def read(self, args: Sequence[object], stream: object = None) -> Call:
        names = labels(self.parameter_names, len(args), self.name)
        return read_call(args, names, stream, self.captured, self.unpack)

    @abstractmethod
    def declare(self, call: Call) -> Signature:
        """The kind of each argument, and all that the bytecode will assume of it."""

    @abstractmethod
    def bytecode(self, signature: Signature, target: Target) -> bytes:
        """The Tile IR for a signature that `declare` gave, maybe with alias groups."""

    def bytecode_for(self, args: Sequence[object], target: Target) -> bytes:
        """The Tile IR for arguments like these, if none overlap."""
        return self.bytecode(self.declare(self.read(args)), target)

    def as_written(self, call: Call) -> tuple[Source, Call]:
        """The same call with every argument of the source, if this front end has folded some."""
        return self, call

    def exported_captures(self) -> tuple[int, ...]:
        """The bit patterns of `captured`."""
        return ()

    def check_exportable(self, signature: Signature) -> None:  # noqa: B027
        """Raise if a launch with this signature would need the front end."""


class Bytecode(Source):
    """Takes its arguments flat: an array stands for its address alone."""

    def __init__(self, data: bytes) -> None:
        self._data = data

    def declare(self, call: Call) -> Signature:
        return Signature(tuple(map(_flat_parameter, call.nodes)))

    def bytecode(self, signature: Signature, target: Target) -> bytes:
        return self._data


def _flat_parameter(node: Node) -> Parameter:
    if not isinstance(node, Leaf):
        raise ArgumentError(f"{node.label} has parts, and bytecode takes its arguments flat")
    return AddressParameter() if isinstance(node.value, Array) else ScalarParameter()
