"""cuTile.jl, inside this process through juliacall.

Arguments are described in plain tuples, from which frontend.jl builds their Julia types. So a
launch enters Julia only for new types, and for arguments that are Julia values themselves.
"""

from __future__ import annotations

import sys
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tiletriton.errors import ArgumentError, Location, UnsupportedError
from tiletriton.frontends import julia_process, patterns
from tiletriton.frontends.julia_arguments import add_words
from tiletriton.frontends.julia_process import why_not_installed
from tiletriton.frontends.source import Source
from tiletriton.plan import Fact
from tiletriton.recent import Recent
from tiletriton.runtime import fingerprints
from tiletriton.runtime.arguments import Call, Seed
from tiletriton.runtime.arrays import VECTOR_BYTES, Array, as_array
from tiletriton.runtime.dtypes import dtype_name
from tiletriton.targets import Target

__all__ = ["Constant", "JuliaKernel", "identity", "is_julia_value", "why_not_installed"]

_NOTHING = ("nothing", None)
_SIZE_DIVISOR = 16
_identities: Recent[tuple[object, Hashable]] = Recent(256)


@dataclass(frozen=True)
class Constant:
    """A Julia kernel's compile-time argument, as `cuTile.Constant` is in Julia.

    The value is a number, a dtype, a string (a `Symbol` there), None, a Julia value or a tuple.
    """

    value: object


fingerprints.register(Constant, lambda constant: (Constant, fingerprints.value_key(constant.value)))


def is_julia_value(value: object) -> bool:
    juliacall = sys.modules.get("juliacall")
    return juliacall is not None and isinstance(value, juliacall.AnyValue)


def identity(function: object) -> Hashable:
    """Equal for all wrappers of one function. Only the first use of a wrapper enters Julia."""
    # The wrapper is kept too, so that no other object gets its id.
    flat = _identities.get(
        id(function), lambda: (function, julia_process.call("flatten", function))
    )
    return flat[1]


class JuliaKernel(Source):
    def __init__(self, function: object) -> None:
        self._function = function
        place = julia_process.call("location", function)
        self.location = place and Location(*place)
        self.revision = julia_process.start().world
        self._captured = julia_process.call("flatten", function, location=self.location)[1:]

    def flatten(self, args: Sequence[object]) -> Call:
        call = Call()
        add_words(call, *self._captured)
        return add_arguments(call, args, self.location)

    def bytecode(self, signature: Hashable, target: Target) -> bytes:
        arguments = self._function, signature, target.capability
        return bytes(julia_process.call("bytecode", *arguments, location=self.location))

    def pattern(self, args: Sequence[object]) -> patterns.CallPattern:
        layout, words = self._captured
        if ":" in layout:
            raise UnsupportedError(
                "a closure that captures arrays can't be exported", self.location
            )
        arguments = tuple(_pattern(value, self.location) for value in args)
        return patterns.CallPattern(arguments, tuple(memoryview(words).cast("Q")), seed=True)


def add_arguments(call: Call, args: Sequence[object], location: Location | None = None) -> Call:
    """Complete a call that holds what its kernel has captured."""
    descriptions = []
    for number, value in enumerate(args, 1):
        try:
            descriptions.append(_add(call, value))
        except ArgumentError as error:
            raise ArgumentError(f"argument {number}: {error.message}", location) from None
    call.values.append(Seed())
    call.signature = tuple(descriptions)
    return call


def _add(call: Call, value: Any) -> Hashable:
    """Append a value's parameters, and describe its type."""
    if isinstance(value, Constant):
        return "constant", _literal(value.value)
    if is_julia_value(value):
        number, layout, words = julia_process.call("flatten", value)
        add_words(call, layout, words, value)
        return "julia", number
    if value is None:
        return _NOTHING
    if _is_dtype(value):
        return "constant", _literal(value)
    if isinstance(value, int | float | np.generic):
        scalar = _scalar(value)
        call.values.append(scalar)
        return "scalar", dtype_name(scalar.dtype)
    if (array := as_array(value)) is not None:
        call.add_array(array, 64)
        return "array", *_ArrayType.of(array)
    if isinstance(value, tuple):
        items = tuple(_add(call, item) for item in value)
        names = getattr(value, "_fields", None)
        return ("tuple", items) if names is None else ("named", items, names)
    raise ArgumentError(f"a Julia kernel can't take a {type(value).__name__}")


class _ArrayType(NamedTuple):
    """A `TileArray` type, in as few classes as serve vector accesses. Divisor 0 is unknown."""

    dtype: str
    has_wide_indices: bool
    alignment: int
    is_contiguous: bool
    stride_divisors: tuple[int, ...]
    size_divisors: tuple[int, ...]
    may_overlap: bool

    @classmethod
    def of(cls, array: Array) -> _ArrayType:
        width = VECTOR_BYTES // array.itemsize
        return cls(
            array.dtype,
            max((*array.shape, *array.strides), default=0) >= 1 << 31,
            array.itemsize if array.pointer % VECTOR_BYTES else VECTOR_BYTES,
            array.strides[:1] == (1,),
            tuple(0 if stride % width else width for stride in array.strides),
            tuple(0 if size % _SIZE_DIVISOR else _SIZE_DIVISOR for size in array.shape),
            array.may_overlap,
        )

    def pattern(self) -> patterns.ArrayPattern:
        shape = tuple(Fact(None, n or 1) for n in self.size_divisors)
        strides = tuple(Fact(None, n or 1) for n in self.stride_divisors)
        if self.is_contiguous:
            strides = Fact(1), *strides[1:]
        bits = 64 if self.has_wide_indices else 32
        return patterns.ArrayPattern(
            self.dtype, shape, strides, self.alignment, bits, self.may_overlap
        )


def _pattern(value: object, location: Location | None) -> patterns.Pattern:
    plain = value.value if isinstance(value, Constant) else value
    if is_julia_value(plain):
        message = "an exported kernel runs without Julia, so its arguments must be Python values"
        raise UnsupportedError(message, location)
    if isinstance(value, Constant) or value is None or _is_dtype(value):
        return patterns.ConstantPattern(patterns.constant_text(plain))
    if isinstance(value, int | float | np.generic):
        return patterns.ScalarPattern(dtype_name(_scalar(value).dtype))
    if (array := as_array(value)) is not None:
        return _ArrayType.of(array).pattern()
    assert isinstance(value, tuple)
    return patterns.TuplePattern(tuple(_pattern(item, location) for item in value))


def _is_dtype(value: object) -> bool:
    torch = sys.modules.get("torch")
    return isinstance(value, type | np.dtype) or bool(torch and isinstance(value, torch.dtype))


def _scalar(value: int | float | np.generic) -> np.generic:
    if isinstance(value, np.generic):
        return value
    if isinstance(value, bool):
        return np.bool_(value)
    try:
        return np.int64(value) if isinstance(value, int) else np.float64(value)
    except OverflowError:
        raise ArgumentError(f"{value} is out of range for Int64") from None


def _literal(value: Any) -> Hashable:
    if is_julia_value(value):
        return "julia", julia_process.call("constant", value)
    if value is None:
        return _NOTHING
    if isinstance(value, str):
        return "symbol", value
    if _is_dtype(value):
        return "type", dtype_name(value)
    if isinstance(value, int | float | np.generic):
        scalar = _scalar(value)
        return "number", dtype_name(scalar.dtype), scalar.tobytes()
    if isinstance(value, tuple):
        return "tuple", tuple(map(_literal, value))
    raise ArgumentError(f"a {type(value).__name__} can't be a Constant")
