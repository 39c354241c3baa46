"""Loads and stores, through pointers, views and descriptors."""

from __future__ import annotations

from tiletriton.analysis.contiguity import long_axes
from tiletriton.analysis.descriptors import Route
from tiletriton.backends.source.context import Context, Held, refuse, rule
from tiletriton.backends.source.language import keywords
from tiletriton.backends.source.rules.atomics import atomic, ordered_load
from tiletriton.backends.source.rules.shapes import (
    full,
    long_sizes,
    permuted,
    reshaped,
)
from tiletriton.backends.source.rules.views import array_name, locate, start_of
from tiletriton.ir.core import Op

_PADDINGS = {"pos_inf": 'float("inf")', "neg_inf": 'float("-inf")', "nan": 'float("nan")'}


def _padding(cx: Context, op: Op) -> Held:
    """Where Tile IR leaves masked elements undefined, they are zero, as they are under TMA."""
    number = op.result.number
    if given := op.optional("padding"):
        return cx.get(given) if number.bits < 64 or cx.get(given).text == "0.0" else cx.typed(given)
    mode = op.address.view.padding if "view" in op.operands else None
    if mode not in (None, "zero") and number.bits == 8:
        raise refuse(f"padding 8-bit floats with {mode}")
    if mode == "neg_zero":
        return cx.constant(op.result, 1 << number.bits - 1)
    return Held(_PADDINGS.get(mode or "", "0.0" if number.is_float else "0"), (), True)


@rule("load_ptr_tko", "load_view_tko")
def _load(cx: Context, op: Op) -> Held:
    name = f"{array_name(cx, op.address)}_tile"
    if route := cx.routing.routes.get(op):
        text = cx.run(f"{cx.descriptors[op]}.load({_coordinates(cx, op, route)})", name)
        block = [op.address.view.tile[axis] for axis in route.axes]
        return full(_oriented(cx, reshaped(cx, text, block, long_sizes(block)), op), op.result)
    (pointers, mask), padding = locate(cx, op), _padding(cx, op)
    # Triton's pipelined copies lose a padding of −0.0, and AMD's lose all but zero.
    is_zero = padding.text in ("0", "0.0", "False")
    is_kept = is_zero or (padding.is_literal and not cx.target.vendor.buffer_ops)
    if not op.is_weak:
        text, is_kept = ordered_load(cx, op, pointers, mask), False
    else:
        other = padding.text if is_kept else "0.0" if op.result.number.is_float else "0"
        text = cx.run(f"tl.load({pointers}{keywords(mask=mask, other=mask and other)})", name)
    if mask and not is_kept:
        other = padding.along(long_axes(op.result.tile.shape))
        text = cx.let(f"tl.where({mask}, {text}, {other})")
    return full(text, op.result)


@rule("store_ptr_tko", "store_view_tko")
def _store(cx: Context, op: Op) -> None:
    value = op.operand("value")
    if route := cx.routing.routes.get(op):
        block = [op.address.view.tile[axis] for axis in route.axes]
        text = reshaped(cx, _oriented(cx, cx.whole(value), op), long_sizes(block), block)
        cx.write(f"{cx.descriptors[op]}.store({_coordinates(cx, op, route)}, {text})")
        return
    pointers, mask = locate(cx, op)
    if op.is_weak:
        held = cx.typed(value) if value.number.bits > 32 else cx.get(value)
        text = held.along(long_axes(value.tile.shape))
        if variable := cx.variables.get(held.text):
            variable.name = variable.name or "result"
        cx.write(f"tl.store({pointers}, {text}{keywords(mask=mask)})")
    else:
        atomic(cx, op, "xchg", pointers, mask, cx.whole(value))


def _coordinates(cx: Context, op: Op, route: Route) -> str:
    return f"[{', '.join(start_of(cx, op, axis) for axis in route.axes)}]"


def _oriented(cx: Context, matrix: str, op: Op) -> str:
    """Between the tile's order of its two long axes and the descriptor's."""
    first, second = (n for n in cx.routing.routes[op].axes if op.address.view.tile[n] > 1)
    return permuted(cx, matrix, (first, second))


@rule("barrier")
def _barrier(cx: Context, op: Op) -> None:
    cx.write("tl.debug_barrier()")


@rule("make_token", "join_tokens", "gdc_wait_tko", "gdc_launch_dependents_tko")
def _token(cx: Context, op: Op) -> None:
    """A pass has turned tokens into barriers, and a port starts when its predecessor has ended."""
