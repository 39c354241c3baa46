"""Ops that make or rearrange a tile. All of them keep every bit of every element."""

from __future__ import annotations

from collections.abc import Sequence

from tiletriton.analysis.contiguity import long_axes, only_moves_unit_axes
from tiletriton.backends.source.constants import scaled
from tiletriton.backends.source.context import Context, Held, refuse, rule
from tiletriton.backends.source.language import bitcast, bits_type, cast, listed
from tiletriton.backends.source.rules.elementwise import combine
from tiletriton.base.elements import I1, I32, I64, Number
from tiletriton.ir.core import Op, Value
from tiletriton.ir.types import Tile, with_axis

#: A constant that is not a splat can hang Triton, so its elements are selected one by one.
_MOST_LISTED = 64
#: Beyond this many slices, one masked reduction costs less than repeated halving.
_MOST_SLICES_TO_SPLIT = 4


def full(text: str, value: Value) -> Held:
    return Held(text, tuple(long_axes(value.tile.shape)))


def long_sizes(shape: Sequence[int]) -> list[int]:
    return [size for size in shape if size > 1]


def reshaped(cx: Context, text: str, before: Sequence[int], after: Sequence[int]) -> str:
    if list(before) == list(after):
        return text
    if not before:
        return cx.let(f"tl.broadcast_to({text}, {listed(after)})")
    return cx.let(f"tl.reshape({text}, {listed(after)})")


def permuted(cx: Context, text: str, order: Sequence[int]) -> str:
    if list(order) == sorted(order):
        return text
    return cx.let(f"{text}.T" if len(order) == 2 else f"tl.permute({text}, {listed(order)})")


def arange(cx: Context, size: int) -> str:
    return cx.let(f"tl.arange(0, {size})", "lanes")


@rule("constant")
def _constant(cx: Context, op: Op) -> Held:
    first, *rest = patterns = op.attributes["value"]
    if not rest:
        return cx.constant(op.result, first)
    if len(patterns) > _MOST_LISTED:
        raise refuse(f"a constant that lists more than {_MOST_LISTED} elements")
    lanes, number = arange(cx, len(patterns)), op.result.number
    text = cx.filled(cx.constant(op.result, first), Tile(number, (len(patterns),)))
    for place, pattern in enumerate(rest, 1):
        element = cx.filled(cx.constant(op.result, pattern), Tile(number))
        text = cx.let(f"tl.where({lanes} == {place}, {element}, {text})")
    return full(reshaped(cx, text, [len(patterns)], long_sizes(op.result.tile.shape)), op.result)


@rule("undef")
def _undefined(cx: Context, op: Op) -> Held | None:
    if op.result.is_token:
        return None
    if op.result.is_address:
        return Held(cx.let(cast(cast("0", I64), op.result.tile.element)))
    return cx.constant(op.result, 0)


@rule("iota")
def _iota(cx: Context, op: Op) -> Held:
    number, (size,) = op.result.number, op.result.tile.shape
    if size == 1:
        return cx.constant(op.result, 0)
    return Held(arange(cx, size) if number == I32 else cx.let(cast(arange(cx, size), number)), (0,))


@rule("broadcast")
def _broadcast(cx: Context, op: Op) -> Held:
    return cx.get(op.operand("source"))


@rule("reshape")
def _reshape(cx: Context, op: Op) -> Held:
    source = op.operand("source")
    held, before, after = cx.get(source), source.tile.shape, op.result.tile.shape
    if not held.axes or only_moves_unit_axes(op):
        moved = dict(zip(long_axes(before), long_axes(after), strict=False))
        return held._replace(axes=tuple(moved[axis] for axis in held.axes))
    return full(reshaped(cx, cx.whole(source), long_sizes(before), long_sizes(after)), op.result)


@rule("permute")
def _permute(cx: Context, op: Op) -> Held:
    held, order = cx.get(op.operand("source")), op.attributes["permutation"]
    axes = tuple(after for after, before in enumerate(order) if before in held.axes)
    text = permuted(cx, held.text, [held.axes.index(order[axis]) for axis in axes])
    return held._replace(text=text, axes=axes)


def concatenated(cx: Context, first: str, second: str, shape: Sequence[int], axis: int) -> str:
    """`tl.cat` keeps no order. `shape` is that of the result."""
    rank = len(shape)
    joined = cx.let(f"tl.join({first}, {second})")
    pairs = permuted(cx, joined, [*range(axis), rank, *range(axis, rank)])
    return cx.let(f"tl.reshape({pairs}, {listed(shape)})")


@rule("cat")
def _concatenate(cx: Context, op: Op) -> Held:
    shape, dim = op.result.tile.shape, op.attributes["dim"]
    (first, second), axis = map(cx.whole, op.inputs), long_axes(shape).index(dim)
    if shape[dim] > 2:
        return full(concatenated(cx, first, second, long_sizes(shape), axis), op.result)
    last = len(long_axes(shape)) - 1
    order = [*range(axis), last, *range(axis, last)]
    return full(permuted(cx, cx.let(f"tl.join({first}, {second})"), order), op.result)


def take_slice(
    cx: Context, text: str, tile: Tile, dim: int, size: int, number: str
) -> tuple[str, Tile]:
    """Slice `number`, of those of length `size` along an axis."""
    axis, shape = long_axes(tile.shape).index(dim), tuple(long_sizes(tile.shape))
    count, result = shape[axis] // size, Tile(tile.element, with_axis(tile.shape, dim, size))
    if count > _MOST_SLICES_TO_SPLIT or not isinstance(tile.element, Number):
        split = with_axis(shape, axis, *([shape[axis]] if size == 1 else [count, size]))
        chosen = Held(cx.let(f"{arange(cx, split[axis])} == {number}"), (axis,))
        slices = to_bits(reshaped(cx, text, shape, split), tile)
        picked = f"tl.where({chosen.along(range(len(split)))}, {slices}, 0)"
        return cx.let(from_bits(f"tl.sum({picked}, axis={axis})", tile)), result
    while count := count // 2:
        half = long_sizes([scaled(size, count)])
        split = with_axis(shape, axis, 2, *half)
        order = [n for n in range(len(split)) if n != axis] + [axis]
        pairs = permuted(cx, reshaped(cx, text, shape, split), order)
        halves = cx.let(f"tl.split({pairs})", "halves")
        if number.isdigit():
            text = cx.let(f"{halves}[{int(bool(int(number) & count))}]")
        else:
            text = cx.let(f"tl.where({number} & {count} != 0, {halves}[1], {halves}[0])")
        shape = with_axis(shape, axis, *half)
    return text, result


def to_bits(text: str, tile: Tile) -> str:
    """As integers that can be summed."""
    element = tile.element
    if not isinstance(element, Number) or element == I1:
        return cast(text, I32 if element == I1 else I64)
    return bitcast(text, bits_type(element)) if element.is_float else text


def from_bits(text: str, tile: Tile) -> str:
    """`tl.sum` widens the short integers."""
    element = tile.element
    if isinstance(element, Number) and element.is_float:
        return bitcast(cast(text, bits_type(element)) if element.size < 4 else text, element)
    return text if element in (I32, I64) else cast(text, element)


@rule("extract")
def _extract(cx: Context, op: Op) -> Held:
    text, tile = cx.whole(op.operand("source")), op.operand("source").tile
    for dim, (size, index) in enumerate(
        zip(op.result.tile.shape, op.operands["index"], strict=True)
    ):
        if size < tile.shape[dim]:
            text, tile = take_slice(cx, text, tile, dim, size, cx.get(index).text)
    return full(text, op.result)


@rule("insert")
def _insert(cx: Context, op: Op) -> Held:
    """Repeat the piece over the whole tile, and select it where the slice numbers match."""
    source, whole = op.operand("source"), op.result.tile.shape
    pairs = list(zip(source.tile.shape, whole, strict=True))
    here = [
        Held(cx.let(f"{arange(cx, length)} // {size} == {cx.get(index).text}"), (dim,))
        for dim, ((size, length), index) in enumerate(zip(pairs, op.operands["index"], strict=True))
        if size < length
    ]
    if not here:
        return cx.get(source)
    repeated = tuple(n for size, length in pairs for n in (length // size, size))
    piece = cx.typed(source)
    piece = Held(piece.text, tuple(2 * axis + 1 for axis in piece.axes))
    tiled = cx.filled(piece, Tile(source.tile.element, repeated))
    tiled = reshaped(cx, tiled, long_sizes(repeated), long_sizes(whole))
    chosen = combine(cx, here, lambda *tests: " & ".join(tests))
    operands = chosen, full(tiled, op.result), cx.typed(op.operand("destination"))
    return combine(cx, operands, "tl.where({}, {}, {})".format)
