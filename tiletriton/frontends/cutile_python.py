"""cuTile Python. Every private name of `cuda.tile` that tiletriton uses is in this file.

Its own launcher derives a kernel's signature only with an NVIDIA driver, so we derive it here, with
the same assumptions about each array.
"""

from __future__ import annotations

import dataclasses
import functools
import importlib
import io
import math
import struct
import sys
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from tiletriton.errors import ArgumentError, FrontEndError, Location
from tiletriton.frontends import patterns
from tiletriton.frontends.source import Source
from tiletriton.plan import Fact
from tiletriton.runtime.arguments import ArrayList, Bits, Call, check_indexable
from tiletriton.runtime.arrays import VECTOR_BYTES, Array, as_array
from tiletriton.runtime.dtypes import dtype_name
from tiletriton.targets import Target

OLDEST, NEWEST = (1, 5), (1, 9)
_NEWEST_BYTECODE = (13, 5)
_MAX_TUPLE_DEPTH = 64
_DTYPE_LIBRARIES = ("numpy", "ml_dtypes", "torch")


@functools.cache
def cutile() -> Any:
    """The `cuda.tile` module, if it is a version that we can drive."""
    wanted = f"cuda-tile {OLDEST[0]}.{OLDEST[1]} to {NEWEST[0]}.{NEWEST[1]}"
    try:
        module = importlib.import_module("cuda.tile")
    except ImportError as error:
        raise FrontEndError(f"Python kernels need {wanted}: run `pip install cuda-tile`") from error
    if not OLDEST <= _version(module) <= NEWEST:
        raise FrontEndError(f"tiletriton drives {wanted}, but {module.__version__} is installed")
    return module


def _version(module: Any) -> tuple[int, ...]:
    return tuple(int(part) for part in module.__version__.split(".")[:2] if part.isdigit())


def is_kernel(value: object) -> bool:
    module = sys.modules.get("cuda.tile")
    return module is not None and isinstance(value, module.kernel)


class _ArrayType(NamedTuple):
    """The fields of cuTile's `ArrayConstraint`, with dtypes by name."""

    dtype: str
    ndim: int
    index_dtype: str
    may_alias_internally: bool
    stride_constant: tuple[int | None, ...]
    shape_constant: tuple[int | None, ...]
    stride_divisible_by: tuple[int, ...]
    shape_divisible_by: tuple[int, ...]
    base_addr_divisible_by: int


def _array_type(arrays: Sequence[Array], annotation: Any) -> _ArrayType:
    """What holds for all of `arrays`."""
    first, rank = arrays[0], len(arrays[0].shape)
    if any((each.dtype, len(each.shape)) != (first.dtype, rank) for each in arrays):
        raise ArgumentError("the arrays of a list must have one dtype and one rank")

    def constants(
        rows: list[tuple[int, ...]], field: str, always: int | None
    ) -> tuple[int | None, ...]:
        static = {axis % rank for axis in getattr(annotation, field, ()) if -rank <= axis < rank}
        columns = [set(column) for column in zip(*rows, strict=True)]
        if any(len(columns[axis]) > 1 for axis in static):
            raise ArgumentError(f"the arrays of a list differ in a dimension of `{field}`")
        return tuple(
            min(c) if axis in static or c == {always} else None for axis, c in enumerate(columns)
        )

    def divisors(rows: list[tuple[int, ...]], divisor: int) -> tuple[int, ...]:
        return tuple(
            1 if math.gcd(*column) % divisor else divisor for column in zip(*rows, strict=True)
        )

    shapes, strides = [each.shape for each in arrays], [each.strides for each in arrays]
    return _ArrayType(
        dtype=first.dtype,
        ndim=rank,
        index_dtype=annotation.index_dtype.name if annotation else "int32",
        may_alias_internally=any(each.may_overlap for each in arrays),
        stride_constant=constants(strides, "static_stride_dims", 1),
        shape_constant=constants(shapes, "static_shape_dims", None),
        stride_divisible_by=divisors(strides, VECTOR_BYTES // first.itemsize),
        shape_divisible_by=divisors(shapes, VECTOR_BYTES),
        base_addr_divisible_by=divisors([(each.pointer,) for each in arrays], VECTOR_BYTES)[0],
    )


def _index_bits(kind: _ArrayType) -> int:
    return int(kind.index_dtype[-2:])


def _flatten(value: object, annotation: Any, call: Call, depth: int = 0) -> Hashable:
    """Append a value's flat arguments, and return its part of the signature."""
    if depth > _MAX_TUPLE_DEPTH:
        raise ArgumentError(f"tuples and dataclasses nest more than {_MAX_TUPLE_DEPTH} deep")
    if type(value) is tuple:
        nodes = getattr(annotation, "items", None) or [
            getattr(annotation, "each", annotation)
        ] * len(value)
        if len(nodes) != len(value):
            raise ArgumentError(
                f"got a tuple of length {len(value)} for one of length {len(nodes)}"
            )
        return "tuple", *(
            _flatten(*pair, call, depth + 1) for pair in zip(value, nodes, strict=True)
        )
    if isinstance(value, tuple) and not isinstance(value, Array):
        raise ArgumentError(f"a {type(value).__name__} is not a plain tuple; pass `tuple(value)`")
    if annotation.KIND != "leaf":
        raise ArgumentError(f"expected a tuple, got {type(value).__name__}")

    if (array := as_array(value)) is not None:
        kind = _array_type([array], annotation.array)
        call.add_array(array, _index_bits(kind))
        return "array", kind
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = [getattr(value, field.name) for field in dataclasses.fields(value)]
        return "dataclass", type(value), *(_flatten(x, annotation, call, depth + 1) for x in fields)
    if isinstance(value, list):
        return "list", _flatten_list(value, annotation.list and annotation.list.element, call)
    if annotation.constant or (
        type(value) not in (bool, int, float) and not isinstance(value, np.generic)
    ):
        return "constant", _Constant(value.item() if isinstance(value, np.generic) else value)
    call.values.append(value)
    return "scalar", _scalar_type(value, annotation.scalar)


def _flatten_list(items: list[object], annotation: Any, call: Call) -> _ArrayType:
    arrays = [array for array in map(as_array, items) if array is not None]
    if not items or len(arrays) != len(items):
        raise ArgumentError("a list must hold one or more arrays, and nothing else")
    kind = _array_type(arrays, annotation)
    for array in arrays:
        check_indexable(array, _index_bits(kind))
    call.arrays += arrays
    call.values += [ArrayList(tuple(arrays)), Bits(len(arrays))]
    return kind


def _scalar_type(value: object, annotation: Any) -> str:
    if isinstance(value, np.generic):
        return dtype_name(value.dtype)
    if isinstance(value, bool | float):
        return "bool" if isinstance(value, bool) else "float32"
    name = annotation.dtype.name if annotation else "int32"
    if isinstance(value, int) and not np.iinfo(name).min <= value <= np.iinfo(name).max:
        advice = "" if annotation else "; annotate the parameter with ct.ScalarInt64"
        raise ArgumentError(f"{value} is out of range for {name}{advice}")
    return str(name)


class _Constant:
    """Tells apart what Python takes for equal: 1, 1.0 and True, and the two zeros."""

    def __init__(self, value: object) -> None:
        self.value = value
        self._key = type(value), struct.pack("d", value) if isinstance(value, float) else value
        if not isinstance(value, Hashable):
            raise ArgumentError(f"a {type(value).__name__} can't be passed to a kernel")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Constant) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


def _dtype(name: str) -> Any:
    return getattr(cutile(), "bool_" if name == "bool" else name)


def _constraint(part: Any) -> Any:
    api = importlib.import_module("cuda.tile.compilation")
    match part:
        case "array", kind:
            fields = kind._asdict() | {
                name: _dtype(getattr(kind, name)) for name in ("dtype", "index_dtype")
            }
            return api.ArrayConstraint(**fields, stride_lower_bound_incl=0, alias_groups=())
        case "list", kind:
            return api.ListConstraint(
                _constraint(("array", kind)), alias_groups=(), elements_may_alias=True
            )
        case "scalar", name:
            return api.ScalarConstraint(_dtype(name))
        case "tuple", *items:
            return api.TupleConstraint([_constraint(each) for each in items])
        case "dataclass", kind, *items:
            if not hasattr(api, "DataclassConstraint"):
                raise TypeError("dataclass arguments need cuda-tile 1.9")
            return api.DataclassConstraint(kind, [_constraint(each) for each in items])
    value = part[1].value
    library = getattr(value, "__module__", type(value).__module__).partition(".")[0]
    return api.ConstantConstraint(
        _dtype(dtype_name(value)) if library in _DTYPE_LIBRARIES else value
    )


def _pattern(part: Any) -> patterns.Pattern:
    match part:
        case "array", kind:
            return _array_pattern(kind)
        case "list", kind:
            return patterns.ListPattern(_array_pattern(kind))
        case "scalar", name:
            return patterns.ScalarPattern(name)
        case ("tuple", *items) | ("dataclass", _, *items):
            return patterns.TuplePattern(tuple(map(_pattern, items)))
    return patterns.ConstantPattern(patterns.constant_text(part[1].value))


def _array_pattern(kind: _ArrayType) -> patterns.ArrayPattern:
    return patterns.ArrayPattern(
        kind.dtype,
        tuple(map(Fact, kind.shape_constant, kind.shape_divisible_by)),
        tuple(map(Fact, kind.stride_constant, kind.stride_divisible_by)),
        kind.base_addr_divisible_by,
        _index_bits(kind),
        kind.may_alias_internally,
    )


def _bytecode_version() -> Any:
    versions = importlib.import_module("cuda.tile._compile")._SUPPORTED_VERSIONS
    return max(v for v in versions if (v.major(), v.minor()) <= _NEWEST_BYTECODE)


class PythonKernel(Source):
    def __init__(self, kernel: Any) -> None:
        cutile()
        self._kernel = kernel
        function = kernel._annotated_function
        self._parameters = list(
            zip(function.pysig.parameters, function.parameter_annotations, strict=True)
        )
        self.name = function.pyfunc.__name__
        self.location = Location(
            function.pyfunc.__code__.co_filename, function.pyfunc.__code__.co_firstlineno
        )

    def flatten(self, args: Sequence[object]) -> Call:
        if len(args) != len(self._parameters):
            names = ", ".join(name for name, _ in self._parameters)
            wanted = f"{len(self._parameters)} arguments ({names})"
            message = f"{self.name} takes {wanted}, but got {len(args)}"
            raise ArgumentError(message, self.location)
        call, parts = Call(), []
        for value, (name, annotation) in zip(args, self._parameters, strict=True):
            try:
                parts.append(_flatten(value, annotation, call))
            except ArgumentError as error:
                message = f"argument `{name}` of {self.name}: {error.message}"
                raise ArgumentError(message, self.location) from None
        call.signature = tuple(parts)
        return call

    def pattern(self, args: Sequence[object]) -> patterns.CallPattern:
        signature: Any = self.flatten(args).signature
        return patterns.CallPattern(tuple(map(_pattern, signature)))

    def bytecode(self, signature: Any, target: Target) -> bytes:
        """The same for every target: hints for all chips are in it, and every dtype is allowed."""
        ct, output = cutile(), io.BytesIO()
        api = importlib.import_module("cuda.tile.compilation")
        convention = getattr(
            api.CallingConvention, "cutile_python_v3", api.CallingConvention.cutile_python_v2
        )
        try:
            constraints = [_constraint(part) for part in signature]
            api.export_kernel(
                self._kernel,
                [api.KernelSignature(constraints, convention(), "kernel")],
                output,
                # 1.5 insists on a chip, so it gets one that has every dtype.
                gpu_code="sm_100" if _version(ct) == OLDEST else None,
                output_format="tileir_bytecode",
                bytecode_version=_bytecode_version().as_string(),
            )
        except ct.TileError as error:
            where = error.loc
            location = Location(where.filename, where.line) if where.filename else self.location
            raise FrontEndError(error.message, location) from error
        except (TypeError, ValueError) as error:
            raise ArgumentError(f"{self.name}: {error}", self.location) from error
        return output.getvalue()


def _swap(old: object, new: object) -> None:
    for module in list(sys.modules.values()):
        # `isinstance` and `vars` would load a lazy module, such as CuPy's `cupyx`.
        if not issubclass(type(module), ModuleType):
            continue
        names = vars(ModuleType)["__dict__"].__get__(module)
        if names.get("__package__") != "tiletriton":
            names.update({name: new for name, value in list(names.items()) if value is old})


@contextmanager
def _replaced(module: str, name: str, replacement: object) -> Iterator[None]:
    """Replace a function of cuTile's, also in the modules that import it by name."""
    original = getattr(importlib.import_module(f"cuda.tile.{module}"), name)
    _swap(original, replacement)
    try:
        yield
    finally:
        _swap(replacement, original)


@contextmanager
def hooked(launch: Callable[..., None], time: Callable[..., float]) -> Iterator[None]:
    """Bring cuTile's launches and timings here.

    Libraries import `exhaustive_search` by name, so the hook lies below it, in its timing.
    """

    def time_with_timeout(
        stream: Any, grid: Any, kernel: Any, args: Any, timeout: float, *rest: bool
    ) -> tuple[float, float]:
        warnings.warn("tiletriton does not enforce `single_run_timeout_sec`", stacklevel=2)
        microseconds = time(stream, grid, kernel, args, *rest)
        return microseconds, microseconds / 1e6

    cutile()
    with (
        _replaced("_cext", "launch", launch),
        _replaced("_cext", "_benchmark", time),
        _replaced("tune._tune", "benchmark_with_timeout", time_with_timeout),
    ):
        yield


def compute_capability(target: Target) -> tuple[int, int]:
    """cuTile knows only NVIDIA's chips. Any other passes for Hopper."""
    return divmod(target.capability or 90, 10)


def stand_ins(emulated: Target | None) -> Iterator[AbstractContextManager[None]]:
    """Answer what test suites ask about `tileiras`, and about the GPU where there is none."""

    def constraints(kernel: Any, args: Sequence[object], convention: object) -> list[Any]:
        signature: Any = PythonKernel(kernel).flatten(args).signature
        return [_constraint(part) for part in signature]

    compiler = importlib.import_module("cuda.tile._compile")
    try:
        compiler._find_compiler_bin()
    except FileNotFoundError:
        absent = compiler._CompilerBinary("tileiras", "", "", False)
        yield _replaced("_compile", "_find_compiler_bin", lambda: absent)
    yield _replaced(
        "_compile", "_get_max_supported_bytecode_version", lambda *_, **__: _bytecode_version()
    )
    if emulated:
        yield _replaced("_cext", "get_compute_capability", lambda *_: compute_capability(emulated))
        yield _replaced("_cext", "get_parameter_constraints_from_pyargs", constraints)
