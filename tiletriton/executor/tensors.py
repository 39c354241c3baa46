"""Ops that make or rearrange tensors, and the matrix product."""

from __future__ import annotations

import functools

import ml_dtypes
import numpy as np

from tiletriton.base.errors import KernelError
from tiletriton.executor import SUM_STEP
from tiletriton.executor.compact import Repeated, dense, once_a_tile
from tiletriton.executor.floats import converted
from tiletriton.executor.syntax import Node
from tiletriton.executor.table import (
    PURE,
    Data,
    Function,
    dtype_of,
    implements,
    stretched,
    unsigned,
)
from tiletriton.ttir.enums import SCALED_FORMATS
from tiletriton.ttir.types import Shape

_MIN_K_BITS = 256
_TF32_PRECISION, _TF32_BITS = 0, 0xFFFFE000


@implements(PURE, "tt.make_range")
def _range(node: Node) -> Function:
    return lambda: np.arange(node.integer("start"), node.integer("end"), dtype=np.int32)[None]


@implements(PURE, "tt.splat")
def _splat(node: Node) -> Function:
    shape = (-1, *[1] * len(node.type.shape))
    return lambda value: value.reshape(shape)


@implements(PURE, "tt.broadcast")
def _broadcast(node: Node) -> Function:
    return lambda value: value


@implements(PURE, "tt.expand_dims")
def _expand(node: Node) -> Function:
    index = (*[slice(None)] * (node.integer("axis") + 1), None)
    return lambda value: value[index]


@implements(PURE, "tt.reshape", "tt.unsplat")
def _reshape(node: Node) -> Function:
    source, shape = node.operands[0].type.shape, node.type.shape

    def reshape(value: Data) -> Data:
        if value.size == len(value):
            return value.reshape(-1, *[1] * len(shape))
        return stretched(value, source).reshape(-1, *shape)

    return reshape


@implements(PURE, "tt.trans")
def _transpose(node: Node) -> Function:
    order = [0, *(axis + 1 for axis in node.integers("order"))]
    return lambda value: value.transpose(order)


@implements(PURE, "tt.join")
def _join(node: Node) -> Function:
    return lambda *parts: np.stack(np.broadcast_arrays(*parts), -1)


@implements(PURE, "tt.split")
def _split(node: Node) -> Function:
    return lambda value: (value[..., 0], value[..., -1])


@implements(PURE, "tt.gather")
def _gather(node: Node) -> Function:
    axis, shape = node.integer("axis") + 1, node.operands[0].type.shape
    return lambda value, positions: np.take_along_axis(stretched(value, shape), positions, axis)


@implements(PURE, "tt.dot")
def _dot(node: Node) -> Function:
    kind, dtype = node.operands[0].type, dtype_of(node.type)
    if kind.shape[-1] * kind.bits < _MIN_K_BITS:
        raise KernelError(f"a dot of {kind} is under Triton's least K", node.location)
    truncates = kind.element == "f32" and node.integer("inputPrecision") == _TF32_PRECISION
    work = np.float32 if kind.is_float and kind.bits < 64 else np.float64

    def prepare(shape: Shape, matrix: Data) -> Data:
        matrix = (unsigned(matrix) & _TF32_BITS).view(np.float32) if truncates else matrix
        return stretched(converted(matrix, work), shape)

    def dot(lhs: Data, rhs: Data, acc: Data) -> Data:
        left, right = map(once_a_tile, preparers, (lhs, rhs))
        acc = dense(acc)
        for part in parts:
            product = _multiply(left, right, part)
            product = product if kind.is_float else product.astype(np.int64)
            product = product.astype(dtype, copy=False)
            acc = np.add(acc, product, out=product if len(product) >= len(acc) else None)
        return acc

    step = SUM_STEP if kind.bits == 16 else kind.shape[-1]
    parts = [slice(start, start + step) for start in range(0, kind.shape[-1], step)]
    preparers = [functools.partial(prepare, each.type.shape) for each in node.operands[:2]]
    return dot


def _multiply(left: Data, right: Data, part: slice) -> Data:
    """The product over a part of K."""
    left = once_a_tile(lambda matrix: matrix[..., part], left)
    right = once_a_tile(lambda matrix: matrix[..., part, :], right)
    if Repeated not in (type(left), type(right)):
        return left @ right
    a, b = (
        [each.tiles[n] for n in each.choices.tolist()] if type(each) is Repeated else each
        for each in (left, right)
    )
    product = np.empty((max(len(a), len(b)), *a[0].shape[:-1], b[0].shape[-1]), a[0].dtype)
    for row, out in enumerate(product):
        np.matmul(a[row % len(a)], b[row % len(b)], out=out)
    return product


@implements(PURE, "tt.dot_scaled")
def _scaled_dot(node: Node) -> Function:
    formats = [SCALED_FORMATS[node.integer(f"{side}_elem_type")] for side in "ab"]
    shapes = [each.type.shape for each in node.operands]

    def rows(codes: Data, scales: Data, element: str) -> Data:
        if element == "f4E2M1FN":
            nibbles = np.stack([codes & 15, unsigned(codes) >> 4], -1).astype(np.uint8)
            codes = nibbles.reshape(*codes.shape[:-1], -1).view(ml_dtypes.float4_e2m1fn)
        factors = scales.view(ml_dtypes.float8_e8m0fnu).astype(np.float64)
        return codes.astype(np.float64) * factors.repeat(codes.shape[-1] // scales.shape[-1], -1)

    def dot(*operands: Data) -> Data:
        lhs, rhs, acc, lhs_scale, rhs_scale = map(stretched, operands, shapes)
        left, right = rows(lhs, lhs_scale, formats[0]), rows(rhs.mT, rhs_scale, formats[1])
        return (left @ right.mT + acc).astype(np.float32)

    return dot
