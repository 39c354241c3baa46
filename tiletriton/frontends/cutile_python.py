"""cuTile Python. Every private name of `cuda.tile` that tiletriton uses is in this file.

Its own launcher derives a kernel's signature only with an NVIDIA driver, so we derive it here, with
the same assumptions about each array.
"""

from __future__ import annotations

import functools
import importlib
import io
import struct
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from types import ModuleType
from typing import Any

import numpy as np

from tiletriton.abi.arguments import VECTOR_BYTES, Array, ArrayList, Call, Group, Node
from tiletriton.abi.constants import is_dtype, spell
from tiletriton.abi.parameters import (
    ArrayParameter,
    ConstantParameter,
    ListParameter,
    Parameter,
    ScalarParameter,
    TupleParameter,
)
from tiletriton.abi.scalars import holds_exactly
from tiletriton.abi.signature import Signature
from tiletriton.base.dtypes import dtype_name
from tiletriton.base.errors import ArgumentError, FrontEndError, Location
from tiletriton.base.forking import COMPILING
from tiletriton.base.targets import Target
from tiletriton.frontends.source import Source

OLDEST, NEWEST = (1, 5), (1, 9)
_NEWEST_BYTECODE = (13, 5)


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


def _declare(node: Node, annotation: Any) -> Parameter:
    if isinstance(node, Group) and node.kind is tuple:
        count, each = len(node.items), getattr(annotation, "each", annotation)
        annotations = getattr(annotation, "items", None) or [each] * count
        if len(annotations) != count:
            raise ArgumentError(
                f"{node.label}: got a tuple of length {count} for one of length {len(annotations)}"
            )
        return TupleParameter(tuple(map(_declare, node.items, annotations)))
    if isinstance(node, Group) and isinstance(node.kind, type) and issubclass(node.kind, tuple):
        raise ArgumentError(
            f"{node.label}: a {node.kind.__name__} is not a plain tuple; pass `tuple(value)`"
        )
    if annotation.KIND != "leaf":
        raise ArgumentError(f"{node.label}: expected a tuple")
    if isinstance(node, Group):
        items = tuple(_declare(item, annotation) for item in node.items)
        return TupleParameter(items, node.fields, node.kind)
    try:
        return _declare_leaf(node.value, annotation, is_constant=node.is_constant)
    except ArgumentError as error:
        raise ArgumentError(f"{node.label}: {error.message}") from None


def _declare_leaf(value: object, annotation: Any, *, is_constant: bool) -> Parameter:
    if isinstance(value, Array):
        return _declare_array([value], annotation.array)
    if isinstance(value, ArrayList):
        element = annotation.list and annotation.list.element
        return ListParameter(_declare_array(value.arrays, element))
    is_number = type(value) in (bool, int, float) or isinstance(value, np.generic)
    if is_constant or annotation.constant or not is_number:
        plain = value.item() if isinstance(value, np.generic) else value
        return ConstantParameter(spell(plain), _Constant(plain))
    integer = annotation.scalar.dtype.name if annotation.scalar else "int32"
    defaults = {bool: "bool", int: integer, float: "float32"}
    dtype = dtype_name(value.dtype) if isinstance(value, np.generic) else defaults[type(value)]
    if type(value) is int and not holds_exactly(dtype, value):
        advice = "" if annotation.scalar else "; annotate the parameter with ct.ScalarInt64"
        raise ArgumentError(f"{value} is out of range for {dtype}{advice}")
    return ScalarParameter(dtype, dtype in defaults.values())


def _declare_array(arrays: Sequence[Array], annotation: Any) -> ArrayParameter:
    return ArrayParameter.of(
        arrays,
        int(annotation.index_dtype.name[-2:]) if annotation else 32,
        getattr(annotation, "static_shape_dims", ()),
        getattr(annotation, "static_stride_dims", ()),
    )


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


def _constraint(parameter: Parameter) -> Any:
    api = importlib.import_module("cuda.tile.compilation")
    match parameter:
        case ArrayParameter():
            return _array_constraint(parameter, parameter.alias_group)
        case ListParameter(element):
            constraint = _array_constraint(element, parameter.alias_group)
            return api.ListConstraint(constraint, alias_groups=(), elements_may_alias=True)
        case ScalarParameter(str(dtype)):
            return api.ScalarConstraint(_dtype(dtype))
        case TupleParameter(items, origin=None):
            return api.TupleConstraint([_constraint(each) for each in items])
        case TupleParameter(items, origin=kind):
            if not hasattr(api, "DataclassConstraint"):
                raise TypeError("dataclass arguments need cuda-tile 1.9")
            return api.DataclassConstraint(kind, [_constraint(each) for each in items])
        case ConstantParameter(origin=_Constant(value=value)):
            is_foreign = is_dtype(value) and not isinstance(value, cutile().DType)
            return api.ConstantConstraint(_dtype(dtype_name(value)) if is_foreign else value)
    raise AssertionError(parameter)


def _array_constraint(array: ArrayParameter, alias_group: int | None) -> Any:
    return importlib.import_module("cuda.tile.compilation").ArrayConstraint(
        dtype=_dtype(array.dtype),
        ndim=len(array.shape),
        index_dtype=_dtype(f"int{array.index_bits}"),
        stride_lower_bound_incl=0,
        alias_groups=() if alias_group is None else (f"group{alias_group}",),
        may_alias_internally=array.may_overlap,
        stride_constant=tuple(each.value for each in array.strides),
        shape_constant=tuple(each.value for each in array.shape),
        stride_divisible_by=tuple(each.divisor for each in array.strides),
        shape_divisible_by=tuple(each.divisor for each in array.shape),
        base_addr_divisible_by=array.alignment if array.alignment == VECTOR_BYTES else 1,
    )


def _bytecode_version() -> Any:
    versions = importlib.import_module("cuda.tile._compile")._SUPPORTED_VERSIONS
    return max(v for v in versions if (v.major(), v.minor()) <= _NEWEST_BYTECODE)


class PythonKernel(Source):
    def __init__(self, kernel: Any) -> None:
        cutile()
        self._kernel = kernel
        function = kernel._annotated_function
        self.parameter_names = list(function.pysig.parameters)
        self._annotations = function.parameter_annotations
        self.name = function.pyfunc.__name__
        self.location = Location(
            function.pyfunc.__code__.co_filename, function.pyfunc.__code__.co_firstlineno
        )

    def read(self, args: Sequence[object], stream: object = None) -> Call:
        if len(args) != len(names := self.parameter_names):
            wanted = f"{len(names)} arguments ({', '.join(names)})"
            raise ArgumentError(f"{self.name} takes {wanted}, but got {len(args)}", self.location)
        return super().read(args, stream)

    def declare(self, call: Call) -> Signature:
        return Signature(tuple(map(_declare, call.nodes, self._annotations)))

    def bytecode(self, signature: Signature, target: Target) -> bytes:
        with COMPILING:
            return self._export(signature)

    def _export(self, signature: Signature) -> bytes:
        """The same for every target: hints for all chips are in it, and every dtype is allowed."""
        ct, output = cutile(), io.BytesIO()
        api = importlib.import_module("cuda.tile.compilation")
        convention = getattr(
            api.CallingConvention, "cutile_python_v3", api.CallingConvention.cutile_python_v2
        )
        try:
            constraints = list(map(_constraint, signature.parameters))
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
def hooked(
    launch: Callable[..., None],
    time: Callable[..., float],
    tuner_time: Callable[..., float],
    probe: Callable[..., None],
) -> Iterator[None]:
    """Bring cuTile's launches and timings here.

    Libraries import `exhaustive_search` by name, so the hook lies below it, in its timing.
    """

    def time_with_timeout(
        stream: Any, grid: Any, kernel: Any, args: Any, timeout: float, *rest: bool
    ) -> tuple[float, float]:
        try:
            probe(stream, grid, kernel, args, timeout)
        except TimeoutError:
            timed_out = importlib.import_module("cuda.tile.tune._tune_utils").TileLaunchTimeoutError
            raise timed_out(f"CUDA kernel launch exceeded timeout {timeout} sec") from None
        microseconds = tuner_time(stream, grid, kernel, args, *rest)
        return microseconds, microseconds / 1e6

    cutile()
    with (
        _replaced("_cext", "launch", launch),
        _replaced("_cext", "_benchmark", time),
        _replaced("tune._tune", "benchmark_with_timeout", time_with_timeout),
    ):
        tuner = vars(importlib.import_module("cuda.tile.tune._tune"))
        tuner["_benchmark"] = tuner_time
        try:
            yield
        finally:
            tuner["_benchmark"] = time


def compute_capability(target: Target) -> tuple[int, int]:
    """cuTile knows only NVIDIA's chips. Any other passes for Hopper."""
    return divmod(target.capability or 90, 10)


def stand_ins(emulated: Target | None) -> Iterator[AbstractContextManager[None]]:
    """Answer what test suites ask about `tileiras`, and about the GPU where there is none."""

    def constraints(kernel: Any, args: Sequence[object], convention: object) -> list[Any]:
        source = PythonKernel(kernel)
        return list(map(_constraint, source.declare(source.read(args)).parameters))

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
