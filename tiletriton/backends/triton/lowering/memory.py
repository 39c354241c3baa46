"""Loads and stores, through pointers, views and descriptors."""

from __future__ import annotations

import math

from tiletriton.analysis.bounds import Check
from tiletriton.analysis.descriptors import Route
from tiletriton.backends.triton.builder import Attributes, i32, i32_array
from tiletriton.backends.triton.lowering import ordering
from tiletriton.backends.triton.lowering.context import Context, rule, squeeze, squeezed_axis
from tiletriton.backends.triton.lowering.conversion import narrow
from tiletriton.backends.triton.lowering.padding import is_kept_by_loads
from tiletriton.backends.triton.lowering.shape import pack_nibbles, unpack_nibbles
from tiletriton.backends.triton.lowering.views import locate_tile, packed_axis
from tiletriton.backends.triton.values import Value
from tiletriton.base.elements import F8E5M2, I1, Number
from tiletriton.base.errors import BytecodeError
from tiletriton.ir import types as t
from tiletriton.ir.core import Op
from tiletriton.ttir.types import Type

_PADDINGS = {"neg_zero": -0.0, "nan": math.nan, "pos_inf": math.inf, "neg_inf": -math.inf}
#: Triton's cache modifiers that reach memory past every cache that is not coherent.
_WRITE_THROUGH, _FETCH_AGAIN = i32(6), i32(7)


def from_stored(value: Value, number: Number) -> Value:
    return value.compare("ne", 0) if number == I1 else value


def to_stored(value: Value) -> Value:
    return value.builder.resize(value, "i8") if value.element == "i1" else value


def plain_load(
    pointers: Value,
    mask: Value | None = None,
    padding: Value | None = None,
    attributes: Attributes | None = None,
) -> Value:
    """Where Tile IR leaves masked elements undefined, they are zero, as they are under TMA."""
    b, kind = pointers.builder, pointers.type.of(pointers.type.pointee)
    operands = [pointers] if mask is None else [pointers, mask, padding or b.constant(0, kind)]
    segments = {"operandSegmentSizes": i32_array([1, *[int(mask is not None)] * 2])}
    return b.effect("tt.load", operands, [kind], {**segments, **(attributes or {})})[0]


def plain_store(
    pointers: Value, value: Value, mask: Value | None, attributes: Attributes | None = None
) -> None:
    pointers.builder.effect("tt.store", [pointers, value, *filter(None, [mask])], [], attributes)


def _load(cx: Context, op: Op, pointers: Value, mask: Value | None, padding: Value | None) -> Value:
    if op.attributes["order"] != "weak":
        inline_ptx = cx.target.vendor.inline_ptx
        uncached = {"isVolatile": "true"} if inline_ptx else {"cache": _FETCH_AGAIN}
        value = ordering.once(cx, lambda m, p: plain_load(p, m, None, uncached), mask, pointers)
    elif padding is None or is_kept_by_loads(padding, cx.target):
        return plain_load(pointers, mask, padding)
    else:
        value = plain_load(pointers, mask)
    if op.attributes["order"] == "acquire":
        ordering.fence(cx, op)
    return value if mask is None or padding is None else cx.b.select(mask, value, padding)


def _store(cx: Context, op: Op, pointers: Value, value: Value, mask: Value | None) -> None:
    if op.attributes["order"] == "weak":
        plain_store(pointers, value, mask)
    elif value.type.bits >= 32:
        ordering.read_modify_write(cx, op, "xchg", pointers, value, mask)
    else:
        if op.attributes["order"] == "release":
            ordering.fence(cx, op)
        plain_store(pointers, value, mask, {"cache": _WRITE_THROUGH})


@rule("load_ptr_tko")
def _gather(cx: Context, op: Op) -> Value:
    padding = cx.optional(op, "padding")
    pointers, mask = cx.get(op.operand("pointer")), cx.optional(op, "mask")
    value = _load(cx, op, pointers, mask, padding and to_stored(padding))
    return from_stored(value, op.result.number)


@rule("store_ptr_tko")
def _scatter(cx: Context, op: Op) -> None:
    value = to_stored(cx.get(op.operand("value")))
    _store(cx, op, cx.get(op.operand("pointer")), value, cx.optional(op, "mask"))


def _padding(cx: Context, view: t.TileView) -> Value | None:
    number = view.tensor.element
    if view.padding not in _PADDINGS:
        return None
    if not number.is_float:
        raise BytecodeError(f"{number} can't be padded with {view.padding}")
    if number == F8E5M2 and math.isinf(_PADDINGS[view.padding]):
        # A conversion would saturate.
        return cx.b.constant(0x7C if view.padding == "pos_inf" else 0xFC, Type(cx.element(number)))
    value = narrow(cx, cx.b.real(_PADDINGS[view.padding], Type("f32")), number)
    return value | (value << 4) if number.bits == 4 else value


@rule("load_view_tko")
def _load_tile(cx: Context, op: Op) -> Value:
    b, view = cx.b, op.operand("view").view
    if route := cx.routing.routes.get(op):
        kind = Type(route.descriptor.element, squeeze(route.descriptor.block))
        ahead = {"tt.latency": i32(op.attributes["ahead"])} if op.attributes["ahead"] else {}
        [value] = b.effect("tt.descriptor_load", descriptor_operands(cx, op, route), [kind], ahead)
        return _orient(value, view, route)
    pointers, mask = locate_tile(cx, op)
    padding = _padding(cx, view)
    value = _load(cx, op, pointers, mask, padding and b.splat(padding, pointers.shape))
    if (axis := packed_axis(cx, op)) is not None:
        shape, place = list(squeeze(view.tile)), squeezed_axis(view.tile, axis)
        shape[place] //= 2
        return unpack_nibbles(b.reshape(value, tuple(shape)), place)
    return from_stored(value, op.result.number)


@rule("store_view_tko")
def _store_tile(cx: Context, op: Op) -> None:
    b, view, value = cx.b, op.operand("view").view, cx.get(op.operand("value"))
    if route := cx.routing.routes.get(op):
        descriptor, *coordinates = descriptor_operands(cx, op, route)
        b.effect("tt.descriptor_store", [descriptor, _orient(value, view, route), *coordinates])
        return
    pointers, mask = locate_tile(cx, op)
    if (axis := packed_axis(cx, op)) is not None:
        value = b.reshape(pack_nibbles(value, squeezed_axis(view.tile, axis)), pointers.shape)
    _store(cx, op, pointers, to_stored(value), mask)


def _orient(matrix: Value, view: t.TileView, route: Route) -> Value:
    """Between the tile's order of its two long axes and the descriptor's."""
    first, second = (axis for axis in route.axes if view.tile[axis] > 1)
    return matrix.builder.transpose(matrix, (0, 1) if first < second else (1, 0))


def descriptor_operands(cx: Context, op: Op, route: Route) -> list[Value]:
    b, view, checks = cx.b, op.operand("view").view, cx.bounds.checks(op)
    operands = [cx.descriptors[route.descriptor]]
    for axis in route.axes:
        index, size = cx.get(op.operands["index"][axis]), view.tile[axis]
        if checks[axis] is not Check.NONE and index.type.bits >= 32:
            # A negative coordinate faults in a store. Clamped, it is merely outside the array.
            index = b.arith("minui", index, (1 << 31) // size - 1)
        # As a product, it would be shared with a mask's index, which a pipeline then has to carry.
        operands.append(b.resize(index, "i32") << (size.bit_length() - 1))
    return operands
