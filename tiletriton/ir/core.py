"""Tile IR in memory: values, ops, blocks, functions and modules."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from tiletriton.abi.kernel import Fact
from tiletriton.abi.sizes import UNKNOWN_SIZES, Sizes
from tiletriton.base.elements import Number
from tiletriton.base.errors import BytecodeError, Location
from tiletriton.ir.hints import Hints
from tiletriton.ir.optable import OPS
from tiletriton.ir.traits import Trait
from tiletriton.ir.types import Pointer, TensorView, Tile, TileView, Token, Type

_T = TypeVar("_T")


class DivBy(NamedTuple):
    """An `assume` predicate: elements, or the first of every group along an axis, divide."""

    divisor: int
    every: int | None = None
    along: int | None = None


class Bounded(NamedTuple):
    """An `assume` predicate: inclusive signed bounds."""

    lower: int | None
    upper: int | None


class SameElements(NamedTuple):
    """An `assume` predicate: groups of this size, along each axis, hold one value."""

    groups: tuple[int, ...]


def expect(kind: type[_T], found: object) -> _T:
    """Narrow a type, or report the bytecode as malformed."""
    if not isinstance(found, kind):
        raise BytecodeError(f"expected a {kind.__name__} type, found {found!s:.200}")
    return found


@dataclass(eq=False, slots=True)
class Value:
    """An SSA value. `op` defines it, unless it is a block's argument."""

    type: Type
    op: Op | None = field(default=None, repr=False)
    #: What the source calls it, where that is known.
    name: str | None = None

    @property
    def tile(self) -> Tile:
        return expect(Tile, self.type)

    @property
    def number(self) -> Number:
        return expect(Number, self.tile.element)

    @property
    def view(self) -> TileView:
        return expect(TileView, self.type)

    @property
    def is_token(self) -> bool:
        return isinstance(self.type, Token)

    @property
    def is_integer(self) -> bool:
        kind = self.type
        return type(kind) is Tile and type(kind.element) is Number and not kind.element.is_float

    @property
    def is_address(self) -> bool:
        """Whether it is a view, or a tile of pointers."""
        if isinstance(self.type, Tile):
            return isinstance(self.type.element, Pointer)
        return isinstance(self.type, TensorView | TileView)


class Op:
    """An operation. It has every group of operands and every attribute that the op table lists."""

    __slots__ = ("attributes", "location", "name", "operands", "regions", "results", "spec")

    def __init__(
        self,
        name: str,
        operands: Mapping[str, Sequence[Value]] | None = None,
        types: Sequence[Type] = (),
        attributes: Mapping[str, Any] | None = None,
        regions: Sequence[Block] = (),
        location: Location | None = None,
    ) -> None:
        self.name = name
        self.spec = spec = OPS[name]
        self.operands: dict[str, list[Value]] = {group: [] for group in spec.operands}
        for group, values in (operands or {}).items():
            self.operands[group] = list(values)
        self.results = [Value(each, self) for each in types]
        self.attributes = {**spec.defaults, **(attributes or {})}
        self.regions = list(regions)
        self.location = location

    @property
    def inputs(self) -> list[Value]:
        """All operands, in order."""
        inputs: list[Value] = []
        for group in self.operands.values():
            inputs += group
        return inputs

    @property
    def result(self) -> Value:
        return self.results[0]

    def operand(self, group: str) -> Value:
        return self.operands[group][0]

    def optional(self, group: str) -> Value | None:
        values = self.operands.get(group)
        return values[0] if values else None

    def has(self, trait: Trait) -> bool:
        return trait in self.spec.traits

    @property
    def is_pure(self) -> bool:
        """Whether it only computes its results, so that it may be dropped, repeated or shared."""
        return self.spec.is_pure

    @property
    def is_access(self) -> bool:
        return self.has(Trait.READS) or self.has(Trait.WRITES)

    @property
    def is_load(self) -> bool:
        return self.spec.is_load

    @property
    def is_store(self) -> bool:
        return self.spec.is_store

    @property
    def is_weak(self) -> bool:
        """Whether it is a load or a store that other blocks may not watch while it happens."""
        return (self.is_load or self.is_store) and self.attributes["order"] == "weak"

    @property
    def is_weak_load(self) -> bool:
        return self.spec.is_load and self.is_weak

    @property
    def address(self) -> Value:
        """An access's view, or its pointers."""
        return self.optional("view") or self.operand("pointer")

    @property
    def payload(self) -> Value:
        """The tile that an access moves."""
        return self.optional("value") or self.result

    def adopt(self, results: Sequence[Value]) -> Op:
        """Become the definition of existing values, so that their uses need no update."""
        self.results = list(results)
        for value in results:
            value.op = self
        return self

    def __repr__(self) -> str:
        return f"<{self.name} at {self.location}>"


@dataclass(eq=False)
class Block:
    arguments: list[Value]
    ops: list[Op]

    @property
    def terminator(self) -> Op:
        return self.ops[-1]

    def walk(self) -> Iterator[Op]:
        """Every op in this block and below it, parents first."""
        pending = [iter(self.ops)]
        while pending:
            for op in pending[-1]:
                yield op
                if op.regions:
                    pending += [iter(region.ops) for region in reversed(op.regions)]
                    break
            else:
                pending.pop()

    def find(self, trait: Trait) -> list[Op]:
        return [op for op in self.walk() if trait in op.spec.traits]

    def blocks(self) -> Iterator[Block]:
        """This block and every block below it, innermost first."""
        for op in list(self.ops):
            for region in op.regions:
                yield from region.blocks()
        yield self

    def substitute(self, replacements: Mapping[Value, Value]) -> None:
        """Replace uses of values, here and below."""
        for op in self.walk() if replacements else ():
            for group in op.operands.values():
                for position, value in enumerate(group):
                    while value in replacements:
                        value = replacements[value]
                    group[position] = value


@dataclass(eq=False)
class Function:
    name: str
    is_entry: bool
    body: Block
    hints: Hints | None
    location: Location | None
    #: What the launch guarantees of each parameter.
    facts: tuple[Fact, ...]
    #: Every array spans less than 2³¹ bytes, so offsets fit 32 bits.
    small_arrays: bool = False
    #: What the launch will be like, which nothing may rely on.
    sizes: Sizes = UNKNOWN_SIZES


@dataclass(frozen=True)
class Global:
    """A module's array in global memory. `values` are bit patterns; one stands for all."""

    name: str
    type: Tile
    values: tuple[int, ...]
    alignment: int


@dataclass(eq=False)
class Module:
    version: tuple[int, int]
    functions: list[Function]
    globals: list[Global]

    def entry(self, name: str | None = None) -> Function:
        """The kernel called `name`. A module with one kernel needs no name."""
        entries = [function for function in self.functions if function.is_entry]
        named = entries if len(entries) == 1 else [f for f in entries if f.name == name]
        if len(named) != 1:
            names = ", ".join(function.name for function in entries)
            raise BytecodeError(
                f"the bytecode holds several kernels; choose one by name: {names}"
                if entries
                else "the bytecode holds no kernel"
            )
        return named[0]
