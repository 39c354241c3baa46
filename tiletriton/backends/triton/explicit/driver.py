"""Writes a kernel's roles as one Gluon function, with the signature that its TTIR has."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace

from tiletriton.abi.kernel import Descriptor
from tiletriton.analysis.contiguity import long_axes
from tiletriton.analysis.descriptors import Routing
from tiletriton.analysis.graph import FlowGraph
from tiletriton.analysis.manager import Analyses
from tiletriton.backends.triton.builder import i32, i32_array
from tiletriton.backends.triton.explicit import layouts
from tiletriton.backends.triton.explicit.builder import GluonBuilder
from tiletriton.backends.triton.explicit.layouts import Shared
from tiletriton.backends.triton.explicit.rules import RoleContext
from tiletriton.backends.triton.lowering.context import Context
from tiletriton.backends.triton.values import Value
from tiletriton.ir.core import Function, Op, expect
from tiletriton.passes.explicit.rings import Barriers, Slot
from tiletriton.passes.explicit.roles import Cast, Role, derive
from tiletriton.passes.unit import Unit
from tiletriton.schedule.explicit_memory import pieces_of
from tiletriton.schedule.schedule import Roles
from tiletriton.ttir.types import Type

#: What the roles may use, by the parameter, descriptor, name, ring, barriers or op that it is for.
Known = dict[Hashable, Value]


def write(
    unit: Unit, plain: Context, symbol: str, declare: Callable[[Context, Function], object]
) -> str:
    """`plain` has lowered the kernel to TTIR, and `declare` adds the parameters to a context."""
    cast = derive(unit, plain.routing)
    warps = unit.schedule.warps // len(cast.consumers)
    b = GluonBuilder(symbol, unit.function.location, unit.target, unit.schedule.ctas, warps)
    cx = Context(b, unit.target, unit.schedule, unit.analyses, {}, plain.routing)
    declare(cx, unit.function)
    known: Known = {x: cx.get(x) for x in cx.values}
    boxes = _boxes(cx, b, cast)
    known |= {each: b.argument(_descriptor_type(each, boxes[each])) for each in plain.descriptors}
    known |= {name: cx.implicit_argument(name, x.type) for name, x in plain.implicit.items()}
    memory = _allocate(cx, b, cast, boxes)
    _specialize(unit, b, cast, known | memory)
    if b.halves:
        # The other block may still arrive on a barrier of this one.
        b.spelled("ttng.cluster_barrier")
    # Triton would hand a buffer to others after its last op, while a copy may still be reading it.
    for buffer in memory.values():
        b.spelled("ttg.local_dealloc", [buffer])
    return b.finish()


def _matrix(cx: Context, slot: Slot, *count: int) -> Shared:
    return Shared(Type(cx.element(slot.element), (*count, *slot.shape)), slot.halves)


def _boxes(cx: Context, b: GluonBuilder, cast: Cast) -> dict[Descriptor, Shared]:
    """What each descriptor moves at a time. A group stores only its own rows, in pieces."""
    boxes, roles = {}, expect(Roles, cx.schedule.roles)
    for role in (cast.producer, *cast.consumers):
        for op, route in role.routes.items():
            if op in role.streams:
                box = _matrix(cx, role.streams[op].ring.slot)
            else:
                box = Shared(cx.type(op.payload), b.halves)
                if route.axes[-1] == long_axes(op.payload.tile.shape)[0]:
                    box = Shared(box.turned.kind, box.turned.halves)
                rows, columns = box.kind.shape
                piece = Type(box.kind.element, (rows, columns // pieces_of(route, roles)))
                box = replace(box, kind=piece)
            boxes[route.descriptor] = box
    return boxes


def _descriptor_type(descriptor: Descriptor, box: Shared) -> Type:
    rank = len(descriptor.block)
    sizes = "x".join(map(str, (1,) * (rank - 2) + box.kind.shape))
    layout = layouts.swizzled(box.kind, box.halves, rank=rank)
    return Type(f"!tt.tensordesc<{sizes}x{descriptor.element}, {layout}>")


def _barriers(b: GluonBuilder, barriers: Barriers) -> Shared:
    """Each block of a cluster has its own, unless both arrive on the first one's."""
    halves = (int(not barriers.is_common),) if b.halves else ()
    return Shared(Type("i64", (barriers.length, 1 + sum(halves))), halves, is_barrier=True)


def _buffers(cx: Context, role: Role) -> dict[Op, tuple[Role, Shared, Hashable]]:
    """A key for each `shared_store`. Operands that are read only in their own blocks share buffers
    with those of other blocks, as no dot outlasts the start or the end of a block of dots."""
    keys: dict[Op, tuple[Role, Shared, Hashable]] = {}
    users = Analyses(role.function)[FlowGraph].users
    for block in role.function.body.blocks():
        for number, op in enumerate(op for op in block.ops if op.name == "shared_store"):
            matrix = Shared(cx.type(op.result))
            matrix = Shared(matrix.turned.kind) if op.attributes["transposed"] else matrix
            keys[op] = role, matrix, number if set(users[op.result]) <= set(block.ops) else op
    return keys


def _allocate(cx: Context, b: GluonBuilder, cast: Cast, boxes: dict[Descriptor, Shared]) -> Known:
    kinds: dict[Hashable, Shared] = {x: _matrix(cx, x.slot, x.depth) for x in cast.memory.rings}
    for role in cast.consumers:
        stores = (route.descriptor for op, route in role.routes.items() if op.is_store)
        kinds |= {(role, descriptor): boxes[descriptor] for descriptor in stores}
        kinds |= {key: key[1] for key in _buffers(cx, role).values()}
    kinds |= {each: _barriers(b, each) for each in cast.memory.barriers}
    memory = {key: b.view("ttg.local_alloc", [], kind) for key, kind in kinds.items()}
    for barriers in cast.memory.barriers:
        for index in range(barriers.length):
            count = {"count": i32(barriers.count)}
            b.spelled("ttng.init_barrier", [b.item(memory[barriers], index)], attributes=count)
    b.proxy_fence()
    return memory


def _specialize(unit: Unit, b: GluonBuilder, cast: Cast, known: Known) -> None:
    """The first consumer has the function's own warps, and the registers that the rest leave."""
    roles, (first, *others) = expect(Roles, unit.schedule.roles), cast.consumers
    warps = [b.warps] * len(others) + [roles.producer_warps]
    attributes = {"partitionNumWarps": i32_array(warps)}
    if roles.registers:
        consumer, producer = roles.registers
        attributes["requestedRegisters"] = i32_array([consumer] * len(others) + [producer])
    op, _ = b.spelled("ttg.warp_specialize", attributes=attributes, regions=2)
    with b.region(op, 0):
        _lower(unit, b, cast, first, known)
        b.spelled("ttg.warp_yield")
    with b.region(op, 1):
        captures = list(known.values())
        holder, _ = b.spelled("ttg.warp_specialize.partitions", captures, regions=len(warps))
        for number, role in enumerate([*others, cast.producer]):
            with b.partition(holder, number, captures) as arguments:
                b.enter_role(layouts.WARPS)
                _lower(unit, b, cast, role, dict(zip(known, arguments, strict=True)))
                b.spelled("ttg.warp_return")


def _lower(unit: Unit, b: GluonBuilder, cast: Cast, role: Role, known: Known) -> None:
    body = role.function.body
    cx = RoleContext(
        *(b, unit.target, unit.schedule, Analyses(role.function), {}, Routing(role.routes)),
        rings=[(known[ring], known[ring.full]) for ring in cast.memory.rings],
        barriers=[known[each] for each in cast.memory.barriers],
        buffers={},
    )
    cx.buffers = {op: known[key] for op, key in _buffers(cx, role).items()}
    cx.values.update({x: known[x] for x in body.arguments if x in known})
    cx.descriptors = {key: x for key, x in known.items() if isinstance(key, Descriptor)}
    cx.implicit = {key: x for key, x in known.items() if isinstance(key, str)}
    b.staging = {x: known[role, key] for key, x in cx.descriptors.items() if (role, key) in known}
    copies = [stream for stream in role.streams.values() if stream.ring.slot.is_copied]
    if role is cast.producer and copies:
        # Its pointers are then computed where the copies use them.
        slot = _matrix(cx, copies[0].ring.slot).kind
        b.layout = b.coalesced(slot, transposed=copies[0].is_transposed)
    cx.lower(body.ops[:-1])
