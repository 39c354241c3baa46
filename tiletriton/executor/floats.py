"""Floating-point ops, the vendors' math libraries, and the single instructions that we emit."""

from __future__ import annotations

import functools
import operator
import re

import numpy as np

from tiletriton.executor import exact
from tiletriton.executor.syntax import Node
from tiletriton.executor.table import PURE, Data, Function, dtype_of, implements, unsigned
from tiletriton.ttir.enums import FLOAT_PREDICATES


def _extreme(choose: Function, zero_sign: Function) -> Function:
    """NumPy leaves open which of two zeros is the larger."""

    def call(a: Data, b: Data) -> Data:
        result = choose(a, b)
        if result.all():
            return result
        return np.where(a == b, zero_sign(unsigned(a), unsigned(b)).view(a.dtype), result)

    return call


_SIMPLE: dict[str, Function] = {
    "arith.addf": operator.add,
    "arith.subf": operator.sub,
    "arith.mulf": operator.mul,
    "arith.divf": operator.truediv,
    "tt.precise_divf": operator.truediv,
    "arith.maximumf": _extreme(np.maximum, operator.and_),
    "arith.minimumf": _extreme(np.minimum, operator.or_),
    "arith.maxnumf": _extreme(np.fmax, operator.and_),
    "arith.minnumf": _extreme(np.fmin, operator.or_),
    "math.absf": np.abs,
    "math.floor": np.floor,
    "math.ceil": np.ceil,
    "math.fma": functools.partial(exact.compute, "fma", "rn"),
}
_LIBRARY: dict[str, Function] = {
    **{name: getattr(np, name) for name in ("cos", "cosh", "exp", "exp2", "fmod", "log", "log2")},
    **{name: getattr(np, name) for name in ("sin", "sinh", "sqrt", "tan", "tanh")},
    **dict.fromkeys(("pow", "powi", "pown"), np.power),
    "atan2": np.arctan2,
    "ex2": np.exp2,
    "rcp": np.reciprocal,
    **dict.fromkeys(("rsq", "rsqrt"), lambda value: 1 / np.sqrt(value)),
}
_LARGEST_FP8 = {"f8E4M3FN": 448.0, "f8E5M2": 57344.0}


@implements(PURE, *_SIMPLE)
def _simple(node: Node) -> Function:
    return _SIMPLE[node.name]


def _in_double(name: str, *operands: Data) -> Data:
    return _LIBRARY[name](*(each.astype(np.float64) for each in operands)).astype(operands[0].dtype)


@implements(PURE, "tt.extern_elementwise")
def _library(node: Node) -> Function:
    symbol = node.string("symbol")
    if symbol.startswith("llvm.amdgcn."):
        return lambda value: _flush(_in_double(symbol.split(".")[2], _flush(value)))
    if symbol.startswith("__nv_"):
        name = symbol.removeprefix("__nv_")
        return functools.partial(_in_double, name[:-1] if node.type.element == "f32" else name)
    return functools.partial(_in_double, symbol.removeprefix("__ocml_").partition("_")[0])


def _flush(value: Data) -> Data:
    is_subnormal = np.abs(value) < np.finfo(np.float32).smallest_normal
    return np.where(is_subnormal, np.copysign(np.float32(0), value), value)


@implements(PURE, "tt.elementwise_inline_asm")
def _instruction(node: Node) -> Function:
    """An approximate instruction gives the exact result here."""
    name, *modifiers = re.split(r"[ ;]", node.string("asm_string"))[0].split(".")
    compute: Function
    if name in ("griddepcontrol", "fence", "nanosleep"):
        return lambda: np.zeros(1, np.int32)
    if name in ("mov", "s_nop"):
        return lambda value: value
    if name == "cvt":
        return exact.to_tf32
    if name in exact.OPERATIONS:
        mode = modifiers[0]
        compute = functools.partial(exact.compute, name, mode if len(mode) == 2 else "rn")
    else:
        compute = functools.partial(_in_double, name)
    if "ftz" in modifiers:
        return lambda *operands: _flush(compute(*map(_flush, operands)))
    return compute


@implements(PURE, "arith.cmpf")
def _compare(node: Node) -> Function:
    predicate = FLOAT_PREDICATES[node.integer("predicate")]
    if predicate == "uno":
        return lambda a, b: np.isnan(a) | np.isnan(b)
    compare = getattr(operator, predicate[1:])
    if predicate[0] == "o":
        return lambda a, b: compare(a, b) & ~(np.isnan(a) | np.isnan(b))
    return lambda a, b: compare(a, b) | np.isnan(a) | np.isnan(b)


@functools.cache
def _halves() -> Data:
    return np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)


def converted(value: Data, dtype: Data) -> Data:
    """A table widens f16 faster than NumPy does."""
    if value.dtype == np.float16 and dtype == np.float32:
        return _halves().take(unsigned(value), mode="wrap")
    return value.astype(dtype, copy=False)


@implements(PURE, "arith.extf", "arith.truncf", "arith.sitofp", "arith.uitofp")
def _convert(node: Node) -> Function:
    dtype = dtype_of(node.type)
    if node.name == "arith.uitofp":
        return lambda value: unsigned(value).astype(dtype)
    return lambda value: converted(value, dtype)


@implements(PURE, "tt.fp_to_fp")
def _convert_fp8(node: Node) -> Function:
    """NVIDIA's conversion to fp8 saturates."""
    dtype = dtype_of(node.type)
    if dtype.itemsize > 1:
        return lambda value: value.astype(dtype)
    largest = _LARGEST_FP8[node.type.element]
    return lambda value: np.clip(value, -largest, largest).astype(dtype)


@implements(PURE, "arith.fptosi", "arith.fptoui")
def _truncate(node: Node) -> Function:
    """What is out of range saturates and NaN gives zero, as on a GPU."""
    dtype = dtype_of(node.type)
    limits = np.iinfo(dtype if node.name == "arith.fptosi" else f"u{dtype.name}")

    def truncate(value: Data) -> Data:
        wide = np.nan_to_num(value.astype(np.float64))
        result = np.maximum(wide, limits.min).astype(limits.dtype)
        return np.where(wide >= limits.max, limits.dtype.type(limits.max), result).view(dtype)

    return truncate
