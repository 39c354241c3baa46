"""Flattens an exported kernel's arguments, and checks them against all that its code relies on."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from tiletriton.errors import ArgumentError
from tiletriton.frontends.cutile_julia import Constant
from tiletriton.frontends.patterns import (
    AddressPattern,
    ArrayPattern,
    CallPattern,
    ConstantPattern,
    ListPattern,
    Pattern,
    ScalarPattern,
    TuplePattern,
    constant_text,
)
from tiletriton.plan import Fact, Specialization
from tiletriton.runtime.arguments import ArrayList, Bits, Call, Flat, Seed, check_indexable
from tiletriton.runtime.arrays import Array, as_array


class Match:
    def __init__(self, pattern: CallPattern, args: Sequence[object]) -> None:
        if len(args) != len(pattern.arguments):
            raise ArgumentError(f"it takes {len(pattern.arguments)} arguments, but got {len(args)}")
        self.call = Call(values=list(map(Bits, pattern.captured)))
        #: What to call each flat argument in a refusal.
        self._labels = ["a captured value"] * len(pattern.captured)
        for number, pair in enumerate(zip(args, pattern.arguments, strict=True), 1):
            self._add(*pair, f"argument {number}")
        if pattern.seed:
            self._append(Seed(), "the seed")

    def check(
        self, values: Sequence[Flat], compiled: Specialization, actual: Specialization
    ) -> None:
        """Check the encoded arguments against what the back end assumed."""
        if compiled.small_arrays and not actual.small_arrays:
            raise ArgumentError("it was compiled for arrays that span less than 2 GiB")
        for value, fact, label in zip(values, compiled.facts, self._labels, strict=True):
            if isinstance(value, Array):
                _check_alignment(value, fact.divisor, label)
            elif isinstance(value, int):
                _check(value, fact, label)

    def _append(self, value: object, label: str) -> None:
        self.call.values.append(value)
        self._labels.append(label)

    def _add(self, value: object, pattern: Pattern, label: str) -> None:
        match pattern:
            case ArrayPattern():
                self.call.add_array(_matching_array(value, pattern, label), pattern.index_bits)
                self._labels += [label, *_size_labels(len(pattern.shape), label)]
            case AddressPattern():
                self.call.arrays.append(array := _array(value, label))
                self._append(array, label)
            case ListPattern(element):
                if not isinstance(value, list) or not value:
                    raise ArgumentError(f"{label} must be a list of one or more arrays")
                arrays = [_matching_array(x, element, name) for x, name in _items(value, label)]
                self.call.arrays += arrays
                self._append(ArrayList(tuple(arrays)), label)
                self._append(len(arrays), f"the length of {label}")
            case ScalarPattern(dtype):
                _check_scalar(value, dtype, label)
                self._append(value, label)
            case ConstantPattern(text):
                given = constant_text(value.value if isinstance(value, Constant) else value)
                if given != text:
                    raise ArgumentError(
                        f"{label} is {given}, but was compiled as the constant {text}"
                    )
            case TuplePattern(items):
                parts = _parts(value)
                if parts is None or len(parts) != len(items):
                    raise ArgumentError(f"{label} must be a tuple of length {len(items)}")
                for (part, name), item in zip(_items(parts, label), items, strict=True):
                    self._add(part, item, name)


def _parts(value: object) -> Sequence[object] | None:
    if isinstance(value, Constant):
        return _parts(value.value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    return value if isinstance(value, tuple) else None


def _items(values: Sequence[object], label: str) -> list[tuple[object, str]]:
    return [(value, f"item {number} of {label}") for number, value in enumerate(values)]


def _size_labels(rank: int, label: str) -> list[str]:
    return [f"{kind}[{axis}] of {label}" for kind in ("shape", "strides") for axis in range(rank)]


def _array(value: object, label: str) -> Array:
    if (array := as_array(value)) is None:
        raise ArgumentError(f"{label} must be an array, not a {type(value).__name__}")
    return array


def _matching_array(value: object, pattern: ArrayPattern, label: str) -> Array:
    array, rank = _array(value, label), len(pattern.shape)
    if (array.dtype, len(array.shape)) != (pattern.dtype, rank):
        raise ArgumentError(
            f"{label} must be a {rank}-dimensional array of {pattern.dtype}, "
            f"not a {len(array.shape)}-dimensional one of {array.dtype}"
        )
    if array.may_overlap and not pattern.may_overlap:
        raise ArgumentError(
            f"the elements of {label} overlap, and it was compiled for distinct ones"
        )
    check_indexable(array, pattern.index_bits)
    _check_alignment(array, pattern.alignment, label)
    sizes, facts = (*array.shape, *array.strides), (*pattern.shape, *pattern.strides)
    for size, fact, name in zip(sizes, facts, _size_labels(rank, label), strict=True):
        _check(size, fact, name)
    return array


def _check_alignment(array: Array, alignment: int, label: str) -> None:
    if array.pointer % alignment:
        raise ArgumentError(
            f"{label} is not aligned to {alignment} bytes, as it was compiled to be"
        )


def _check(number: int, fact: Fact, label: str) -> None:
    if fact.value not in (None, number):
        raise ArgumentError(f"{label} is {number}, but was compiled as {fact.value}")
    if number % fact.divisor:
        raise ArgumentError(
            f"{label} is {number}, but was compiled as a multiple of {fact.divisor}"
        )


def _check_scalar(value: object, dtype: str | None, label: str) -> None:
    """The bytecode's integers have no sign, so it can't tell that 2³¹ is no int32."""
    if dtype is not None and "int" in dtype and isinstance(value, int | np.integer):
        limits = np.iinfo(dtype)
        if not limits.min <= int(value) <= limits.max:
            raise ArgumentError(f"{label} is {value}, which is out of range for {dtype}")
