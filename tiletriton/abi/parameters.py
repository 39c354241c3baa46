"""The kinds of parameter. Each knows what it assumes, and how to check and flatten an argument.

A front end declares a parameter with what its bytecode will assume. `refined` then adds what the
back end would gain from, and `bind` admits exactly the arguments that have all of it.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple

import numpy as np

from tiletriton.abi import facts
from tiletriton.abi.arguments import VECTOR_BYTES, Array, ArrayList, Bits, Flat, Leaf
from tiletriton.abi.constants import WIDTHS, Spelling, spell
from tiletriton.abi.interface import Formal
from tiletriton.abi.kernel import Fact
from tiletriton.abi.scalars import holds_exactly, python_kind, scalar_bits, signed
from tiletriton.base.dtypes import NUMBERS, NUMPY
from tiletriton.base.elements import Number
from tiletriton.base.errors import ArgumentError

_NO_FACT = Fact()


@dataclass(frozen=True)
class ArrayParameter:
    """Flattens to its address, shape and strides. Strides count elements."""

    tag: ClassVar[str] = "array"

    dtype: str
    shape: tuple[Fact, ...]
    strides: tuple[Fact, ...]
    #: In bytes.
    alignment: int
    index_bits: int
    #: Two indices may name one element.
    may_overlap: bool
    written: bool = False
    #: Parameters with one number may share memory. Others may only where neither is written.
    alias_group: int | None = None
    #: The flat position of another parameter that is this very array.
    twin: int | None = None

    @classmethod
    def of(
        cls,
        arrays: Sequence[Array],
        index_bits: int,
        static_shape: Sequence[int] = (),
        static_strides: Sequence[int] = (),
    ) -> ArrayParameter:
        """What holds for all of `arrays`, in cuTile's own classes. Static axes are constants."""
        first, rank = arrays[0], len(arrays[0].shape)
        if any((each.dtype, len(each.shape)) != (first.dtype, rank) for each in arrays):
            raise ArgumentError("the arrays of a list must have one dtype and one rank")

        def sizes(name: str, static: Sequence[int], divisor: int) -> Iterator[Fact]:
            for axis, column in enumerate(zip(*(getattr(a, name) for a in arrays), strict=True)):
                is_static, values = axis in static or axis - rank in static, set(column)
                if is_static and len(values) > 1:
                    raise ArgumentError(f"the arrays of a list differ in the static {name}[{axis}]")
                is_unit = name == "strides" and values == {1}
                yield facts.common_fact(values, divisor, exact=is_static or is_unit)

        is_aligned = not any(each.pointer % VECTOR_BYTES for each in arrays)
        return cls(
            first.dtype,
            tuple(sizes("shape", static_shape, VECTOR_BYTES)),
            tuple(sizes("strides", static_strides, VECTOR_BYTES // first.itemsize)),
            VECTOR_BYTES if is_aligned else first.itemsize,
            index_bits,
            any(each.may_overlap for each in arrays),
        )

    def facts(self) -> tuple[Fact, ...]:
        own = Fact(None, self.alignment, self.alias_group), *self.shape, *self.strides
        if self.twin is None:
            return own
        return tuple(fact._replace(same_as=n) for n, fact in enumerate(own, self.twin))

    def refined(self, leaf: Leaf, formals: Sequence[Formal]) -> ArrayParameter:
        array, rank = _array(leaf), len(self.shape)
        _check_pointee(array, _pointee(formals[0], leaf.label), leaf.label)
        width = VECTOR_BYTES // array.itemsize
        rows = zip((*array.shape, *array.strides), formals[1:], self.facts()[1:], strict=True)
        sizes = tuple(facts.measure(*row, width) for row in rows)
        return replace(self, shape=sizes[:rank], strides=sizes[rank:], written=formals[0].written)

    def bind(self, leaf: Leaf, *, convert: bool) -> list[Flat]:
        array = _array(leaf)
        self.check(array)
        _check_writable([array], written=self.written)
        return [array, *array.shape, *array.strides]

    def check(self, array: Array) -> None:
        rank, label = len(self.shape), array.label
        if (array.dtype, len(array.shape)) != (self.dtype, rank):
            raise ArgumentError(
                f"{label} must be a {rank}-dimensional array of {self.dtype}, "
                f"not a {len(array.shape)}-dimensional one of {array.dtype}"
            )
        if not self.may_overlap and array.may_overlap:
            raise ArgumentError(
                f"the elements of {label} overlap, and it was compiled for distinct ones"
            )
        if max((*array.shape, *array.strides), default=0) >> self.index_bits - 1:
            raise ArgumentError(
                f"{label}, of shape {array.shape} and strides {array.strides}, needs 64-bit "
                "indices: annotate the parameter with ct.IndexedWithInt64"
            )
        _check_alignment(array, self.alignment)
        for name, known in (("shape", self.shape), ("strides", self.strides)):
            for axis, size in enumerate(getattr(array, name)):
                facts.check(size, known[axis], f"{name}[{axis}] of {label}")


@dataclass(frozen=True)
class AddressParameter:
    """An array that flattens to its address alone."""

    tag: ClassVar[str] = "address"

    #: None until the bytecode has told it.
    pointee: Number | None = None
    alignment: int = 1
    written: bool = False
    alias_group: int | None = None

    def facts(self) -> tuple[Fact, ...]:
        return (Fact(None, self.alignment, self.alias_group),)

    def refined(self, leaf: Leaf, formals: Sequence[Formal]) -> AddressParameter:
        array, (formal,) = _array(leaf), formals
        alignment = array.itemsize if array.pointer % VECTOR_BYTES else VECTOR_BYTES
        return replace(
            self,
            pointee=_pointee(formal, leaf.label),
            alignment=alignment if formal.used else 1,
            written=formal.written,
        )

    def bind(self, leaf: Leaf, *, convert: bool) -> list[Flat]:
        array = _array(leaf)
        assert self.pointee is not None
        _check_pointee(array, self.pointee, leaf.label)
        _check_alignment(array, self.alignment)
        _check_writable([array], written=self.written)
        return [array]


@dataclass(frozen=True)
class ListParameter:
    """Flattens to a table of arrays, and its length."""

    tag: ClassVar[str] = "list"

    element: ArrayParameter
    #: The kernel may write some of the arrays.
    written: bool = False
    alias_group: int | None = None

    def facts(self) -> tuple[Fact, ...]:
        return Fact(alias_group=self.alias_group), _NO_FACT

    def refined(self, leaf: Leaf, formals: Sequence[Formal]) -> ListParameter:
        return replace(self, written=formals[0].written_indirectly)

    def bind(self, leaf: Leaf, *, convert: bool) -> list[Flat]:
        if not isinstance(leaf.value, ArrayList):
            raise ArgumentError(f"{leaf.label} must be a list of one or more arrays")
        for array in leaf.value.arrays:
            self.element.check(array)
        _check_writable(leaf.value.arrays, written=self.written)
        return [leaf.value, len(leaf.value.arrays)]


@dataclass(frozen=True)
class ScalarParameter:
    tag: ClassVar[str] = "scalar"

    #: None leaves the type to the bytecode, whose integers have no sign.
    dtype: str | None = None
    #: The front end gives this dtype to a Python number of its kind.
    is_default: bool = False
    #: None until the bytecode has told it.
    element: Number | None = None
    fact: Fact = _NO_FACT

    def facts(self) -> tuple[Fact, ...]:
        return (self.fact,)

    def refined(self, leaf: Leaf, formals: Sequence[Formal]) -> ScalarParameter:
        (formal,) = formals
        if formal.is_pointer:
            raise ArgumentError(
                f"{leaf.label} must be an array of {formal.element}, not {_a(leaf.value)}"
            )
        typed = replace(self, element=formal.element)
        number = signed(typed.encode(leaf.value, leaf.label), formal.element)
        if isinstance(leaf.value, Bits):
            return typed
        return replace(typed, fact=facts.measure(number, formal, _NO_FACT))

    def bind(self, leaf: Leaf, *, convert: bool) -> list[Flat]:
        """With `convert`, a Python number may have any dtype that holds it exactly."""
        value, dtype = leaf.value, self.dtype
        if dtype is not None and not self._takes(value, dtype, convert=convert):
            shown = f"{value!r}" if isinstance(value, int | float | np.generic) else _a(value)
            raise ArgumentError(f"{leaf.label} is {shown}, but was compiled as a scalar {dtype}")
        assert self.element is not None
        bits = self.encode(value, leaf.label)
        facts.check(signed(bits, self.element), self.fact, leaf.label)
        return [bits]

    def _takes(self, value: object, dtype: str, *, convert: bool) -> bool:
        if isinstance(value, np.generic):
            return value.dtype.name == dtype
        if not isinstance(value, int | float):
            return False
        kind = python_kind(dtype)
        if self.is_default and kind is (bool if isinstance(value, bool) else type(value + 0)):
            return kind is float or holds_exactly(dtype, value)
        return convert and holds_exactly(dtype, value)

    def encode(self, value: object, label: str = "a scalar") -> int:
        assert self.element is not None
        try:
            return scalar_bits(value, self.element)
        except ArgumentError as error:
            raise ArgumentError(f"{label}: {error.message}") from None


@dataclass(frozen=True)
class ConstantParameter:
    """Takes no slot."""

    tag: ClassVar[str] = "constant"
    #: The kind of a constant of which only the name is known.
    NAMED: ClassVar[str] = "name"

    spelling: Spelling
    #: All that the front end needs to know of it.
    origin: Hashable = field(default=None, metadata={"stored": False})

    def facts(self) -> tuple[Fact, ...]:
        return ()

    def refined(self, leaf: Leaf, formals: Sequence[Formal]) -> ConstantParameter:
        return self

    def bind(self, leaf: Leaf, *, convert: bool) -> list[Flat]:
        value = leaf.value
        given = Spelling("array", "") if isinstance(value, Array | ArrayList) else spell(value)
        if given.text != self.spelling.text or not self._takes(value, given.kind, convert=convert):
            raise ArgumentError(
                f"{leaf.label} is {_shown(given)}, "
                f"but was compiled as the constant {_shown(self.spelling)}"
            )
        return []

    def _takes(self, value: object, given: str, *, convert: bool) -> bool:
        kind = self.spelling.kind
        if kind in (given, spell(value, with_width=True).kind):
            return True
        if kind in NUMBERS:
            return convert and not isinstance(value, np.generic) and given == _python_name(kind)
        is_name = kind not in (*WIDTHS, "NoneType")
        return (
            is_name
            and given not in (*WIDTHS, "NoneType")
            and (given == "str" or kind == self.NAMED)
        )


@dataclass(frozen=True)
class TupleParameter:
    """A tuple or a dataclass, which flattens in order."""

    tag: ClassVar[str] = "tuple"

    items: tuple[Parameter, ...]
    #: Empty for a plain tuple. None where they are not known.
    fields: tuple[str, ...] | None = ()
    #: All that the front end needs to know of its class.
    origin: Hashable = field(default=None, metadata={"stored": False})


PointerParameter = ArrayParameter | AddressParameter | ListParameter
LeafParameter = PointerParameter | ScalarParameter | ConstantParameter
Parameter = LeafParameter | TupleParameter


class Binding(NamedTuple):
    """One argument, and where it starts among the flat ones."""

    parameter: LeafParameter
    leaf: Leaf
    position: int


def _a(value: object) -> str:
    if isinstance(value, Array | ArrayList):
        return "an array" if isinstance(value, Array) else "a list"
    return f"a value of type {type(value).__name__}"


def _python_name(dtype: str) -> str:
    return python_kind(dtype).__name__


def _shown(spelling: Spelling) -> str:
    kind, text = spelling
    return f"{repr(text) if kind == 'str' else text} ({kind})".lstrip()


def _array(leaf: Leaf) -> Array:
    if not isinstance(leaf.value, Array):
        raise ArgumentError(f"{leaf.label} must be an array, not {_a(leaf.value)}")
    return leaf.value


def _pointee(formal: Formal, label: str) -> Number:
    if not formal.is_pointer:
        raise ArgumentError(f"{label}: expected a scalar of type {formal.element}, got an array")
    return formal.element


def _check_pointee(array: Array, pointee: Number, label: str) -> None:
    is_packed = array.itemsize == 1 and pointee.name not in NUMPY
    if NUMBERS[array.dtype] != pointee and not is_packed:
        raise ArgumentError(f"{label}: expected an array of {pointee}, got one of {array.dtype}")


def _check_alignment(array: Array, alignment: int) -> None:
    if array.pointer % alignment and array.span:
        raise ArgumentError(
            f"{array.label} is not aligned to {alignment} bytes, as it was compiled to be"
        )


def _check_writable(arrays: Sequence[Array], *, written: bool) -> None:
    """Which arrays of a list are written is known only as the kernel runs."""
    if written and not any(each.writable for each in arrays):
        cause = "its library handed over a copy" if arrays[0].is_copy else "it is read-only"
        raise ArgumentError(f"the kernel writes to {arrays[0].label}, but {cause}")
