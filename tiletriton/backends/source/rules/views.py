"""Views, and the pointers and masks of the tiles that they select."""

from __future__ import annotations

from tiletriton.analysis.affine import Affine
from tiletriton.analysis.bounds import stated_inside
from tiletriton.analysis.dataflow import Forward
from tiletriton.analysis.effects import Origins
from tiletriton.analysis.ranges import Ranges
from tiletriton.analysis.uniformity import Uniformity, Varies
from tiletriton.analysis.views import Size, tensor_of, unwrap
from tiletriton.backends.source.context import Context, Held, axes_of, refuse, rule
from tiletriton.backends.source.language import cast
from tiletriton.backends.source.rules.integers import OPERATORS
from tiletriton.backends.source.rules.shapes import arange, full
from tiletriton.base.elements import I32, I64
from tiletriton.ir.core import Op, Value
from tiletriton.ir.types import TensorView

_KEEPING = ("addi", "muli", "divi", "remi", "mini", "exti", "trunci", "assume", "reshape")


class _Natural(Forward[bool]):
    """Whether an index is never negative. One that overflows selects a tile wholly outside its
    array, which Tile IR leaves undefined, so sums and products count as exact."""

    def tracks(self, value: Value) -> bool:
        return value.is_integer

    def unknown(self, value: Value) -> bool:
        return self.analyses[Ranges][value].least >= 0

    def of_counter(self, loop: Op, value: Value, facts: list[bool]) -> bool:
        return facts[0]

    def of_result(self, op: Op, value: Value, facts: list[bool]) -> bool:
        if op.name == "select":
            return all(facts[1:])
        return self.unknown(value) or (op.name in _KEEPING and all(facts))

    def join(self, value: Value, a: bool, b: bool) -> bool:
        return a and b


@rule("make_tensor_view", "make_partition_view", "make_strided_view", "make_gather_scatter_view")
def _view(cx: Context, op: Op) -> None:
    """An access looks up what it needs."""
    if isinstance(op.result.type, TensorView) and op.result.type.multicast:
        raise refuse("a multicast array")


def _text(cx: Context, size: Size) -> str:
    """Not through `get`: only to index by a parameter is not to compute with it."""
    return str(size) if isinstance(size, int) else cx.values[size].text


def _extent(cx: Context, size: Size, result: Value) -> str:
    if isinstance(size, int) or cx.get(size).is_literal:
        return cast(_text(cx, size), result.number)
    text = cx.get(size).text
    return text if size.number == result.number else cast(text, result.number)


@rule("get_tensor_shape")
def _tensor_shape(cx: Context, op: Op) -> list[Held]:
    pairs = zip(tensor_of(op.operand("tensor")).shape, op.results, strict=True)
    return [Held(cx.let(_extent(cx, size, result))) for size, result in pairs]


@rule("get_index_space_shape")
def _index_space(cx: Context, op: Op) -> list[Held | None]:
    view, shape = op.operand("view").view, tensor_of(op.operand("view")).shape
    return [
        Held(cx.let(f"tl.cdiv({_extent(cx, shape[dim], result)}, {step})", "tiles"))
        if cx.graph.users[result]
        else None
        for dim, step, result in zip(view.dim_map, view.steps, op.results, strict=True)
    ]


def array_name(cx: Context, address: Value) -> str:
    """The parameter that an address most plainly comes from."""
    while address.op is not None and address.op.inputs:
        address = address.op.inputs[0]
    return cx.values[address].text if address in cx.graph.parameters else "data"


def _short_index(cx: Context, index: Value) -> str:
    """The low 32 bits. Julia's literals make many an index 64 bits wide."""
    held, op = cx.get(index), unwrap(index).op
    if held.is_literal or index.number == I32:
        return held.text
    if op is not None and op.name == "exti" and op.inputs[0].number == I32:
        return cx.get(op.inputs[0]).text
    if op is not None and op.name in OPERATORS and index.number == I64:
        lhs, rhs = (_short_index(cx, each) for each in op.inputs)
        if all(abs(cx.ranges.constant(each) or 0) < 1 << 31 for each in op.inputs):
            return cx.let(f"{lhs} {OPERATORS[op.name]} {rhs}")
    return cx.let(cast(held.text, I32))


def product(index: str, factor: object) -> str:
    if index == "0" or str(factor) == "1":
        return index
    return str(factor) if index == "1" else f"{index} * {factor}"


def start_of(cx: Context, op: Op, axis: int) -> str:
    """Of a tile along an axis, in 32 bits. Block ids and counters alone make no far index."""
    index, step = op.operands["index"][axis], op.address.view.steps[axis]
    is_given = Varies.MEMORY in cx.analyses[Uniformity][index] or not cx.scalars.isdisjoint(
        cx.analyses[Origins].of_data(index)
    )
    is_given |= abs(cx.analyses[Affine][index].constant) * step >= 1 << 24
    is_far = max(map(abs, cx.ranges[index])) * step > 1 << 31
    if is_given and is_far and not stated_inside(op)[axis]:
        return f"{cx.helper('start_of')}({cx.typed(index).text}, {step})"
    return product(_short_index(cx, index), step)


def _position(cx: Context, op: Op, axis: int, name: str) -> Held:
    """Of each of the tile's elements, along an axis."""
    view, index = op.address.view, op.operands["index"][axis]
    if axis == view.sparse_dim:
        axes = (axis,) * (view.tile[axis] > 1)
        text = cx.whole(index)
        return Held(text if cx.unit.function.small_arrays else cx.let(cast(text, I64)), axes)
    if cx.unit.function.small_arrays and index.number.bits >= 32:
        start = start_of(cx, op, axis)
    else:
        start = product(cx.let(cast(cx.get(index).text, I64)), view.steps[axis])
    if view.tile[axis] == 1:
        return Held(start if start.isdigit() else cx.let(start))
    lanes = arange(cx, view.tile[axis])
    return Held(
        cx.let(lanes if start == "0" else f"{start} + {lanes}", name, is_kept=True), (axis,)
    )


def _locate_tile(cx: Context, op: Op) -> tuple[Held, Held | None]:
    """The pointers and the mask of a view access."""
    view, (base, shape, strides) = op.address.view, tensor_of(op.address)
    long = [axis for axis, size in enumerate(view.tile) if size > 1]
    names = dict(zip(long[::-1], ("cols", "rows") if long[1:] else ("offsets",), strict=False))
    terms, tests = [cx.values[base]], []
    for axis, is_inside in enumerate(stated_inside(op)):
        position, dim = _position(cx, op, axis, names.get(axis, "layers")), view.dim_map[axis]
        if position.text != "0":
            stride = _text(cx, strides[dim])
            terms.append(position._replace(text=f"({product(position.along(long), stride)})"))
        if not is_inside:
            test = f"{position.text} < {_text(cx, shape[dim])}"
            if not cx.analyses[_Natural][op.operands["index"][axis]]:
                test = f"({position.text} >= 0) & ({test})"
            tests.append(Held(cx.let(test, "inside"), position.axes))
    # Scalars first, so that they are added once.
    terms[1:] = sorted(terms[1:], key=lambda term: bool(term.axes))
    pointers = cx.let(" + ".join(each.text for each in terms), f"{array_name(cx, base)}_ptrs")
    if not tests:
        return Held(pointers, tuple(long)), None
    axes = axes_of(*tests)
    mask = cx.let(" & ".join(each.along(axes) for each in tests), "mask")
    return Held(pointers, tuple(long)), Held(mask, axes)


def locate(cx: Context, op: Op) -> tuple[str, str | None]:
    """The pointers, with all of the tile's long axes, and a mask that broadcasts to them."""
    if "view" in op.operands:
        pointers, mask = _locate_tile(cx, op)
    else:
        pointers = full(cx.whole(op.address), op.address)
        mask = cx.get(given) if (given := op.optional("mask")) else None
        if variable := cx.variables.get(pointers.text):
            variable.name = f"{array_name(cx, op.address)}_ptrs"
    if mask is None or mask.text == "True":
        return pointers.text, None
    if (variable := cx.variables.get(mask.text)) and not variable.is_named:
        variable.name = "mask"
    return pointers.text, mask.along(pointers.axes)
