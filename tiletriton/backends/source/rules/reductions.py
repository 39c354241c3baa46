"""Reductions and scans, with any body and any number of operands."""

from __future__ import annotations

from tiletriton.analysis.commutativity import is_commutative
from tiletriton.analysis.contiguity import long_axes
from tiletriton.backends.source.context import Context, Held, refuse, rule
from tiletriton.backends.source.language import cast, listed
from tiletriton.backends.source.rules.shapes import full, permuted, take_slice
from tiletriton.base.elements import I1
from tiletriton.ir.core import Block, Op, Value
from tiletriton.ir.traits import Trait

_BUILT_IN = {
    "reduce": {
        **dict.fromkeys(("addf", "addi"), "tl.sum"),
        **dict.fromkeys(("maxf", "maxi"), "tl.max"),
        **dict.fromkeys(("minf", "mini"), "tl.min"),
    },
    "scan": {"addf": "tl.cumsum", "addi": "tl.cumsum", "mulf": "tl.cumprod", "muli": "tl.cumprod"},
}
_PLAIN = (False, None, "nearest_even", "signed", "none", "nsw", "nuw", "nw")


def _built_in(op: Op) -> str | None:
    body = op.regions[0]
    step = body.ops[0]
    is_one_step = (
        len(body.ops) == 2
        and set(step.inputs) == set(body.arguments)
        and body.terminator.inputs == step.results
        and op.inputs[0].number != I1
    )
    is_plain = is_one_step and all(each in _PLAIN for each in step.attributes.values())
    return _BUILT_IN[op.name].get(step.name) if is_plain else None


def _captured(body: Block) -> list[Value]:
    """What a body reads from outside, other than constants. Each becomes one more operand."""
    own = {*body.arguments, *(value for op in body.walk() for value in op.results)}
    read = (value for op in body.walk() for value in op.inputs if value not in own)
    return list(dict.fromkeys(x for x in read if x.op is None or x.op.name != "constant"))


def _combiner(cx: Context, body: Block, outer: list[Value]) -> str:
    """Triton lists all accumulators and then all elements; Tile IR lists them in pairs."""
    if any(
        not (op.is_pure or op.has(Trait.BRANCH) or op.has(Trait.TERMINATOR)) for op in body.walk()
    ):
        raise refuse("a reduction or scan with a loop or an effect in its body")
    count = len(body.arguments) // 2 + len(outer)
    first, second = ([f"{side}{n if count > 1 else ''}" for n in range(count)] for side in "ab")
    names = first + second
    with cx.apart() as lines:
        cx.values.update(zip(body.arguments[::2] + outer, map(Held, first), strict=True))
        cx.values.update(zip(body.arguments[1::2], map(Held, second), strict=False))
        cx.in_combiner = True
        cx.lower(body.ops[:-1])
        cx.write(f"return {', '.join(cx.typed(x).text for x in body.terminator.inputs + outer)}")
        cx.in_combiner = False
    name = f"combine{len(cx.needs.combiners) or ''}"
    cx.needs.combiners.append([f"def {name}({', '.join(names)}):", *lines])
    return name


def _may_be_a_load(cx: Context, value: Value) -> bool:
    """Whether Triton may find it to be a load's result, once it has folded what it can."""
    op = value.op
    if op is None or op.regions or op.is_load:
        return bool(op and op.is_load)
    tiles = [each for each in op.inputs if not cx.get(each).is_literal]
    may_fold = len(tiles) == 1 or op.name == "select"
    return may_fold and op.name != "ftof" and any(_may_be_a_load(cx, each) for each in tiles)


def _may_leave_its_loop(cx: Context, op: Op, axis: int) -> bool:
    """Triton moves the reduction of a loaded matrix along its last axis out of a loop, whatever
    carries or reads the result."""
    source = op.inputs[0]
    is_last = 0 < axis == len(long_axes(source.tile.shape)) - 1
    is_nested = cx.graph.homes[op] is not cx.unit.function.body
    is_float = len(op.inputs) == 1 and source.number.is_float
    return is_last and is_nested and is_float and _may_be_a_load(cx, source)


@rule("reduce", "scan")
def _combine(cx: Context, op: Op) -> list[Held]:
    tile, dim = op.inputs[0].tile, op.attributes["dim"]
    if tile.shape[dim] == 1:
        moves = op.name == "reduce"
        return [
            held._replace(axes=tuple(n - (moves and n > dim) for n in held.axes))
            for held in map(cx.get, op.inputs)
        ]
    axis, operands = long_axes(tile.shape).index(dim), list(map(cx.whole, op.inputs))
    # `tl.reduce` pairs elements in any order.
    is_scan = op.name == "scan" or not is_commutative(op.regions[0])
    if not is_scan and _may_leave_its_loop(cx, op, axis):
        operands, axis = [permuted(cx, operands[0], [axis, *range(axis)])], 0
    # Triton's own reverse scan is wrong for some layouts.
    flip = f"tl.flip({{}}, {axis})" if op.attributes.get("reverse") else "{}"
    operands = [cx.let(flip.format(each)) for each in operands]
    if function := _built_in(op):
        text = f"{function}({operands[0]}, axis={axis})"
        is_widened = op.result.number.bits < 32
        results = [cx.let(cast(text, op.result.number) if is_widened else text)]
    else:
        function = "tl.associative_scan" if is_scan else "tl.reduce"
        outer = _captured(op.regions[0])
        given = operands + [
            cx.let(f"tl.broadcast({cx.typed(x).text}, {operands[0]})[0]") for x in outer
        ]
        several, combiner = (
            listed(given) if given[1:] else given[0],
            _combiner(cx, op.regions[0], outer),
        )
        results = [found := cx.let(f"{function}({several}, {axis}, {combiner})", "results")]
        if given[1:]:
            results = [cx.let(f"{found}[{n}]") for n in range(len(operands))]
    if is_scan and op.name == "reduce":
        last, pairs = str(tile.shape[dim] - 1), zip(results, op.inputs, strict=True)
        results = [take_slice(cx, text, each.tile, dim, 1, last)[0] for text, each in pairs]
    return [full(cx.let(flip.format(x)), y) for x, y in zip(results, op.results, strict=True)]
