"""Branches, loops and the grid."""

from __future__ import annotations

from collections.abc import Sequence

from tiletriton.analysis.loops import only_waits
from tiletriton.backends.triton.builder import i32
from tiletriton.backends.triton.lowering import ordering
from tiletriton.backends.triton.lowering.context import Context, Lowered, rule
from tiletriton.backends.triton.values import Value
from tiletriton.ir import core as ir
from tiletriton.ttir.types import Type

_GRID_QUERIES = {
    "get_tile_block_id": "tt.get_program_id",
    "get_num_tile_blocks": "tt.get_num_programs",
}


def grid_query(cx: Context, name: str, axis: int) -> Value:
    return cx.b.pure(name, [], Type("i32"), {"axis": i32(axis)})


@rule(*_GRID_QUERIES)
def _grid(cx: Context, op: ir.Op) -> list[Value]:
    x, y, z = (
        grid_query(cx, _GRID_QUERIES[op.name], axis) if cx.users[result] else cx.b.arange(1)
        for axis, result in enumerate(op.results)
    )
    if cx.schedule.parts_apart and op.name == "get_tile_block_id":
        return [cx.b.arith("remui", x, _tile_blocks(cx)), y, z]
    return [x >> cx.schedule.parts.bit_length() - 1, y, z]


def _tile_blocks(cx: Context) -> Value:
    return grid_query(cx, "tt.get_num_programs", 0) >> cx.schedule.parts.bit_length() - 1


@rule("get_part")
def _part(cx: Context, op: ir.Op) -> Value:
    block = grid_query(cx, "tt.get_program_id", 0)
    if cx.schedule.parts_apart:
        return cx.b.arith("divui", block, _tile_blocks(cx))
    return block & cx.schedule.parts - 1


@rule("implicit")
def _implicit(cx: Context, op: ir.Op) -> Value:
    return cx.implicit_argument(op.attributes["name"], cx.type(op.result))


def _tiles(values: Sequence[ir.Value]) -> list[ir.Value]:
    return [value for value in values if not value.is_token]


def _with_tokens(values: Sequence[ir.Value], lowered: Sequence[Value]) -> list[Lowered]:
    rest = iter(lowered)
    return [None if value.is_token else next(rest) for value in values]


def run_block(cx: Context, block: ir.Block, arguments: Sequence[Value] = ()) -> list[Value]:
    """Lower a block in place, and return the tiles that its terminator passes on."""
    cx.values.update(zip(block.arguments, _with_tokens(block.arguments, arguments), strict=True))
    cx.lower(block.ops[:-1])
    return [cx.get(value) for value in _tiles(block.terminator.inputs)]


@rule("if")
def _branch(cx: Context, op: ir.Op) -> list[Lowered]:
    b, condition = cx.b, cx.get(op.operand("condition"))
    if cx.in_combiner:
        taken, other = (run_block(cx, region) for region in op.regions)
        results = [b.select(condition, x, y) for x, y in zip(taken, other, strict=True)]
        return _with_tokens(op.results, results)
    types = [cx.type(value) for value in _tiles(op.results)]
    branch, results = b.create("scf.if", [condition], types, regions=2)
    for number, region in enumerate(op.regions):
        with b.region(branch, number):
            b.effect("scf.yield", run_block(cx, region))
    return _with_tokens(op.results, results)


@rule("for")
def _counted_loop(cx: Context, op: ir.Op) -> list[Lowered]:
    b, signed = cx.b, not op.attributes["unsigned"]
    bounds = [cx.get(op.operand(group)) for group in ("lower", "upper", "step")]
    counter = bounds[0].element
    # Triton's pipeliner compares as signed, so an unsigned counter gets more bits, or a bias.
    wide = "i32" if bounds[0].type.bits + (not signed) <= 32 else "i64"
    initial = [cx.get(value) for value in _tiles(op.operands["values"])]
    types = [value.type for value in initial]
    bias = 1 << 63 if counter == "i64" and not signed else 0
    lower, upper, step = (b.resize(bound, wide, signed=signed) for bound in bounds)
    operands = [lower ^ bias, upper ^ bias, step, *initial]
    attributes = {"tt.flatten": "unit"} if op.attributes["flatten"] else {}
    if op.attributes["stages"]:
        attributes["tt.num_stages"] = i32(op.attributes["stages"])
    loop, results = b.create("scf.for", operands, types, attributes, regions=1)
    with b.region(loop, 0, [Type(wide), *types]) as (index, *carried):
        arguments = [b.resize(index ^ bias, counter), *carried]
        b.effect("scf.yield", run_block(cx, op.regions[0], arguments))
    return _with_tokens(op.results, results)


@rule("while")
def _open_loop(cx: Context, op: ir.Op) -> list[Lowered]:
    b, initial = cx.b, [cx.get(value) for value in _tiles(op.operands["values"])]
    types = [value.type for value in initial]
    loop, results = b.create("scf.while", initial, types, regions=2)
    with b.region(loop, 0, types) as carried:
        b.effect("scf.condition", run_block(cx, op.regions[0], carried))
    with b.region(loop, 1, types) as carried:
        if only_waits(op):
            ordering.back_off(cx)
        b.effect("scf.yield", carried)
    return _with_tokens(op.results, results)
