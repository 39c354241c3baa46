"""The rules of the schedule's own ops. Every other op has one rule for both routes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tiletriton.backends.triton.builder import i32, i32_array
from tiletriton.backends.triton.explicit import layouts
from tiletriton.backends.triton.explicit.builder import GluonBuilder
from tiletriton.backends.triton.lowering.context import Context, rule, squeezed_axis
from tiletriton.backends.triton.lowering.intrinsics import assembly
from tiletriton.backends.triton.lowering.memory import descriptor_operands
from tiletriton.backends.triton.lowering.views import locate_tile
from tiletriton.backends.triton.values import Value
from tiletriton.ir.core import Op, expect
from tiletriton.ir.traits import Trait
from tiletriton.ttir.types import Type


@dataclass
class RoleContext(Context):
    b: GluonBuilder
    #: Each ring's array of slots, with its `full` barriers.
    rings: list[tuple[Value, Value]]
    barriers: list[Value]
    #: For each `shared_store`.
    buffers: dict[Op, Value]

    def lower(self, ops: Sequence[Op]) -> None:
        """A load that fills a slot is left to its `ring_fill`."""
        filling = {op.operand("source").op for op in ops if op.name == "ring_fill"}
        own, layouts_of = self.b.layout, self._passing(ops)
        for op in ops:
            if op not in filling:
                self.b.layout = layouts_of.get(op, own)
                super().lower([op])
        self.b.layout = own

    def _passing(self, ops: Sequence[Op]) -> dict[Op, str]:
        """An operand that is only converted on its way is loaded in the layout that it ends in."""
        found: dict[Op, str] = {}
        for load in (op for op in ops if op.name == "shared_load"):
            way, users = [load], self.users[load.result]
            while len(users) == 1 and users[0].has(Trait.CONVERSION):
                way, users = [*way, users[0]], self.users[users[0].result]
            kind, end = self.type(way[-1].result), users[0]
            if len(users) == 1 and end.has(Trait.DOT) and end.operand("lhs").op is way[-1]:
                parent = self.b.accumulator(end.result.tile.shape[-1], kind.bits)
                found |= dict.fromkeys(way, layouts.left_operand(parent, kind.bits))
            elif end.name == "shared_store" and not end.attributes["transposed"]:
                found |= dict.fromkeys(way, self.b.coalesced(kind))
        return found


def _barrier(cx: RoleContext, op: Op) -> Value:
    return cx.b.item(cx.barriers[op.attributes["barriers"]], cx.get(op.operand("index")))


def _true(cx: Context) -> Value:
    return cx.b.constant(1, Type("i1"))


def _oriented(cx: RoleContext, op: Op, matrix: Value) -> Value:
    return cx.b.transpose(matrix, (1, 0) if op.attributes["transposed"] else (0, 1))


@rule("mbarrier_wait")
def _wait(context: Context, op: Op) -> None:
    cx = expect(RoleContext, context)
    operands = [_barrier(cx, op), cx.get(op.operand("phase")), _true(cx)]
    segments = {"operandSegmentSizes": i32_array([1, 1, 1, 0])}
    cx.b.spelled("ttng.wait_barrier", operands, attributes=segments)


@rule("mbarrier_arrive")
def _arrive(context: Context, op: Op) -> None:
    cx = expect(RoleContext, context)
    operands = [_barrier(cx, op), cx.get(op.operand("index")).compare("sge", 0)]
    cx.b.spelled("ttng.arrive_barrier", operands, attributes={"count": i32(1)})


@rule("ring_fill")
def _fill(context: Context, op: Op) -> None:
    cx, load = expect(RoleContext, context), expect(Op, op.operand("source").op)
    b, index = cx.b, cx.get(op.operand("index"))
    slot, full = (b.item(array, index) for array in cx.rings[op.attributes["ring"]])
    if route := cx.routing.routes.get(load):
        descriptor, *coordinates = descriptor_operands(cx, load, route)
        halves = b.shared[slot].halves
        size = {"size": i32(slot.type.count * slot.type.bits // 8 >> sum(halves))}
        segments = {"operandSegmentSizes": i32_array([1, len(coordinates), 0, 1, 1, 1])}
        b.spelled("ttng.barrier_expect", [full, _true(cx)], attributes=size)
        b.spelled(
            "ttng.async_tma_copy_global_to_local",
            [descriptor, *coordinates, full, slot, _true(cx)],
            attributes=segments | ({"multicast": "unit"} if halves == (0, 0) else {}),
        )
        return
    if "view" in load.operands:
        pointers, mask = locate_tile(cx, load)
    else:
        pointers, mask = cx.get(load.operand("pointer")), cx.optional(load, "mask")
    layout = b.coalesced(slot.type, transposed=op.attributes["transposed"])
    pointers, *masks = (b.laid_out(x, layout) for x in (pointers, mask) if x)
    b.spelled(
        "ttg.async_copy_global_to_local",
        [pointers, _oriented(cx, op, slot), *masks],
        [(Type("token"), "!ttg.async.token")],
        {"operandSegmentSizes": i32_array([1, 1, len(masks), 0])},
    )
    b.spelled("ttng.async_copy_mbarrier_arrive", [full], attributes={"noIncrement": "unit"})


@rule("ring_slot")
def _slot(context: Context, op: Op) -> Value:
    cx = expect(RoleContext, context)
    slots, _ = cx.rings[op.attributes["ring"]]
    return _oriented(cx, op, cx.b.item(slots, cx.get(op.operand("index"))))


@rule("opaque")
def _opaque(cx: Context, op: Op) -> Value:
    source, move = cx.get(op.operand("source")), assembly("mov.b32 $0, $1;", "=r,r", pure=False)
    return cx.b.create("tt.elementwise_inline_asm", [source], [source.type], move)[1][0]


@rule("shared_slice")
def _slice(context: Context, op: Op) -> Value:
    cx, source = expect(RoleContext, context), op.operand("source")
    matrix, axis = cx.get(source), squeezed_axis(source.tile.shape, op.attributes["axis"])
    part = replace(cx.b.shared[matrix], kind=cx.type(op.result), whole=matrix.shape)
    offsets = i32_array([op.attributes["start"] * (each == axis) for each in range(2)])
    return cx.b.view("ttg.memdesc_subslice", [matrix], part, {"offsets": offsets})


@rule("shared_load")
def _load(context: Context, op: Op) -> Value:
    cx = expect(RoleContext, context)
    return cx.b.laid_out(cx.get(op.operand("source")))


@rule("shared_store")
def _store(context: Context, op: Op) -> Value:
    cx = expect(RoleContext, context)
    buffer = _oriented(cx, op, cx.buffers[op])
    cx.b.store_shared(cx.get(op.operand("source")), buffer)
    return buffer


@rule("dot_wait")
def _await_dots(context: Context, op: Op) -> list[Value]:
    cx = expect(RoleContext, context)
    return cx.b.await_dots(cx.inputs(op), op.attributes["pending"])


@rule("store_wait")
def _await_stores(context: Context, op: Op) -> None:
    b = expect(RoleContext, context).b
    if b.staging:
        b.await_stores(only_reads=not op.attributes["written"])


@rule("proxy_fence")
def _fence(context: Context, op: Op) -> None:
    expect(RoleContext, context).b.proxy_fence()
