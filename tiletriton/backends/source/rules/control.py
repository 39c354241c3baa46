"""Branches, loops, assertions and the grid."""

from __future__ import annotations

from collections.abc import Sequence

from tiletriton.backends.source.context import Context, Held, refuse, rule
from tiletriton.backends.source.language import cast, listed, unsigned
from tiletriton.backends.source.rules.integers import select
from tiletriton.backends.source.rules.shapes import full
from tiletriton.base.elements import I32, I64
from tiletriton.ir.control import body_of, bounds_of, carried, choices, counter_of
from tiletriton.ir.core import Block, Op, Value

_PIDS = ("pid", "pid_y", "pid_z")


@rule("get_tile_block_id", "get_num_tile_blocks")
def _grid(cx: Context, op: Op) -> list[Held | None]:
    """Along x, several neighbouring programs may share one block's work."""
    schedule = cx.unit.schedule

    def query(axis: int) -> str:
        share = f" // {schedule.parts}" * (axis == 0 and schedule.parts > 1)
        if op.name == "get_num_tile_blocks":
            return cx.let(f"tl.num_programs({axis}){share}", "blocks")
        if schedule.longest_first is None or schedule.persistent:
            return cx.let(f"tl.program_id({axis}){share}", _PIDS[axis])
        uneven, slope = schedule.longest_first
        axes = [uneven, *(n for n in range(3) if n != uneven)]
        arguments = listed([*axes, schedule.parts, slope < 0])
        found = cx.let(f"{cx.helper('longest_first')}{arguments}", "ids")
        return cx.let(f"{found}[{axes.index(axis)}]", _PIDS[axis])

    users = cx.graph.users
    return [Held(query(axis)) if users[x] else None for axis, x in enumerate(op.results)]


@rule("get_part")
def _part(cx: Context, op: Op) -> Held:
    return Held(cx.let(f"tl.program_id(0) % {cx.unit.schedule.parts}", "part", is_kept=True))


@rule("implicit")
def _implicit(cx: Context, op: Op) -> Held:
    return Held(op.attributes["name"])


@rule("assert")
def _assert(cx: Context, op: Op) -> None:
    if (holds := cx.typed(op.operand("condition"))) and cx.get(op.inputs[0]).text != "True":
        cx.needs.has_assertions = True
        cx.write(f"tl.device_assert({holds.text}, {op.attributes['message']!r})")


def _declare(cx: Context, values: Sequence[Value]) -> list[str]:
    """One variable for each tile, which several assignments will set."""
    names = []
    for value in values:
        names.append(cx.variable("value", is_kept=True))
        cx.define(value, full(names[-1], value))
    return names


def _assign(cx: Context, names: Sequence[str], values: Sequence[Value]) -> None:
    """All at once. They take the names of what they are given."""
    texts = [
        held.text if (held := cx.get(x)).is_literal and _is_default(x) else cx.whole(x)
        for x in values
    ]
    for name, text in zip(names, texts, strict=True):
        variable, given = cx.variables[name], cx.variables.get(text)
        if given and given.is_named and not variable.is_named:
            variable.name, variable.is_named = given.name, True
    if names:
        cx.write(f"{', '.join(names)} = {', '.join(texts)}")


def _is_default(value: Value) -> bool:
    """Whether a variable gets the value's type from a Python number."""
    return value.tile.count == 1 and value.number.name in ("i1", "i32", "f32")


def _tiles(values: Sequence[Value]) -> list[Value]:
    return [value for value in values if not value.is_token]


def _run(cx: Context, block: Block, names: Sequence[str]) -> None:
    cx.lower(block.ops[:-1])
    _assign(cx, names, _tiles(block.terminator.inputs))


@rule("if")
def _branch(cx: Context, op: Op) -> list[Held | None]:
    condition = op.operand("condition")
    is_choice = all(x.name == "constant" for region in op.regions for x in region.ops[:-1])
    if cx.in_combiner or (is_choice and all(x.is_token or x.tile.count == 1 for x in op.results)):
        for region in op.regions:
            cx.lower(region.ops[:-1])
        return [None if x.is_token else select(cx, condition, a, b) for x, a, b in choices(op)]
    if cx.target.vendor.buffer_ops and any(each.is_address for each in op.results):
        raise refuse(f"a pointer that a branch chooses, for {cx.target.name},")
    names = _declare(cx, _tiles(op.results))
    for header, region in zip((f"if {cx.typed(condition).text}", "else"), op.regions, strict=True):
        with cx.indented(header):
            _run(cx, region, names)
    return []


def _enter(cx: Context, loop: Op) -> list[str]:
    tiles = [each for each in carried(loop) if not each.argument.is_token]
    names = _declare(cx, [each.argument for each in tiles])
    for name, each in zip(names, tiles, strict=True):
        cx.values[each.result] = cx.values[each.argument]
        maker = each.initial.op
        if maker and maker.name == "constant" and each.initial.tile.count > 1:
            cx.name(name, each.initial)
        _assign(cx, [name], [each.initial])
    return names


def _bounds(cx: Context, op: Op) -> list[str]:
    """Triton's counters are signed, and have 32 bits or 64."""
    values, number = bounds_of(op), counter_of(op).number
    if op.attributes["unsigned"] and not all(map(cx.is_natural, values)):
        if number == I64:
            raise refuse("a loop over unsigned 64-bit integers")
        return [cx.let(cast(unsigned(cx.typed(x).text, number), I64)) for x in values]
    if number.bits < 32:
        return [cx.let(cast(cx.get(x).text, I32)) for x in values]
    lower, upper, step = (cx.get(x).text for x in values)
    if number == I64 and all(cx.get(x).is_literal for x in values):
        upper = cx.typed(values[1]).text
    return [lower, upper, step] if step != "1" else [upper] if lower == "0" else [lower, upper]


@rule("for")
def _counted_loop(cx: Context, op: Op) -> None:
    counter, names, bounds = counter_of(op), _enter(cx, op), _bounds(cx, op)
    given = {
        "num_stages": op.attributes["stages"],
        "flatten": op.attributes["flatten"],
        "loop_unroll_factor": cx.unrolled.get(op),
    }
    options = [f"{name}={value}" for name, value in given.items() if value]
    is_own = op.location != cx.unit.function.location or not cx.unit.schedule.persistent
    name = cx.source.at(op).counter if is_own else "tile"
    index = cx.variable(name if name.strip("_") else "i", is_kept=True)
    cx.define(counter, Held(index))
    with cx.indented(f"for {index} in {'tl.' * bool(options)}range({', '.join(bounds + options)})"):
        if counter.number.bits < 32 or op.attributes["unsigned"]:
            cx.variables[index].kind = None
            cx.define(counter, Held(cx.let(cast(index, counter.number))))
        _run(cx, body_of(op), names)


@rule("while")
def _open_loop(cx: Context, op: Op) -> None:
    names, goes_on = _enter(cx, op), cx.variable("goes_on", is_kept=True)
    cx.write(f"{goes_on} = True")
    with cx.indented(f"while {goes_on}"):
        _run(cx, body_of(op), [goes_on, *names])
