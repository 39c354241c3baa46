"""Derives the producer and the consumers from a scheduled function."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

from tiletriton.analysis.contiguity import long_axes
from tiletriton.analysis.descriptors import Route, Routing
from tiletriton.analysis.manager import Analyses
from tiletriton.analysis.memory_order import MemoryOrder
from tiletriton.analysis.overlap import tile_loop
from tiletriton.analysis.streams import Streams
from tiletriton.ir.core import Block, Function, Op, Value, expect
from tiletriton.ir.traits import Trait
from tiletriton.passes.canonical.dce import clean_up
from tiletriton.passes.emit import copy_op
from tiletriton.passes.explicit.groups import Links, RowGroup, TurnGroup
from tiletriton.passes.explicit.operands import place_operands
from tiletriton.passes.explicit.protocol import Producer
from tiletriton.passes.explicit.resident import address_in_each_turn
from tiletriton.passes.explicit.rings import (
    Memory,
    Stream,
    assign_rings,
    in_shared_memory,
    slot_for,
)
from tiletriton.passes.explicit.split_rows import split_rows
from tiletriton.passes.explicit.waits import Waits
from tiletriton.passes.unit import Unit
from tiletriton.schedule.schedule import Roles


@dataclass(eq=False)
class Role:
    """A function, and what is known of its accesses. All roles have the kernel's parameters."""

    function: Function
    routes: dict[Op, Route]
    streams: dict[Op, Stream]
    #: The accesses that wait for another, or that another waits for.
    ordered: set[Op]

    def copy(self) -> Role:
        function, copies = _copied(self.function)
        return self.inherited(function, {copy: op for op, copy in copies.items()})

    def inherited(self, function: Function, origins: dict[Op, Op]) -> Role:
        """For a function whose ops are this one's, or were made from them."""
        pairs = [(op, origins.get(op, op)) for op in function.body.walk()]
        return Role(
            function,
            {op: self.routes[origin] for op, origin in pairs if origin in self.routes},
            {op: self.streams[origin] for op, origin in pairs if origin in self.streams},
            {op for op, origin in pairs if origin in self.ordered},
        )


class Cast(NamedTuple):
    memory: Memory
    consumers: list[Role]
    producer: Role


def derive(unit: Unit, routing: Routing) -> Cast:
    roles, memory = expect(Roles, unit.schedule.roles), Memory()
    whole = _prepare(unit, routing, memory)
    # A store that follows only itself writes the same tile again or another, so a group that has
    # the same rows of every tile need not wait for the others.
    rivals = [
        op for op in whole.ordered if op.is_access and (roles.in_turn or op not in whole.routes)
    ]
    is_ordered = roles.consumers > 1 and rivals
    shape = (2, 1) if roles.in_turn else (1, roles.consumers)
    links = Links(
        memory.add_barriers(2, 1) if roles.in_turn else None,
        memory.add_barriers(*shape) if is_ordered else None,
    )
    consumers = []
    for number in range(roles.consumers):
        role = whole.copy()
        if roles.parts > 1:
            origins = split_rows(role.function, number, roles.parts, role.streams)
            _clean_up(unit, role.function)
            role = role.inherited(role.function, origins)
        _consume(role, number, roles, memory, links)
        consumers.append(role)
    Producer(memory, whole.streams).rewrite(whole.function.body)
    for role in (*consumers, whole):
        _clean_up(unit, role.function)
    return Cast(memory, consumers, whole)


def _copied(function: Function) -> tuple[Function, dict[Op, Op]]:
    renamed: dict[Value, Value] = {}
    body = Block(function.body.arguments, [copy_op(op, renamed) for op in function.body.ops])
    return replace(function, body=body), dict(zip(function.body.walk(), body.walk(), strict=True))


def _clean_up(unit: Unit, function: Function) -> None:
    clean_up(Unit(unit.module, function, unit.target))


def _prepare(unit: Unit, routing: Routing, memory: Memory) -> Role:
    """A copy with no tokens, which says where tiles enter and leave shared memory."""
    roles, streams = expect(Roles, unit.schedule.roles), Streams(unit.analyses, routing)
    function, copies = _copied(unit.function)
    for op in function.body.walk():
        if "token" in op.operands and op.is_access:
            op.operands["token"] = []
    place_operands(function.body, copies, streams, routing)
    _clean_up(unit, function)
    slots = {copies[op]: slot_for(op, streams, unit.schedule.ctas) for op in streams.loads}
    rings = assign_rings(function.body, slots, memory, unit.schedule.stages, roles.parts)
    order = unit.analyses[MemoryOrder]
    return Role(
        function,
        {copies[op]: route for op, route in routing.routes.items()},
        {
            copies[op]: Stream(rings[copies[op]], axis == long_axes(op.result.tile.shape)[0])
            for op, axis in streams.loads.items()
        },
        {
            y
            for x, y in copies.items()
            if x.has(Trait.FENCE) or (x.is_access and not order.is_free(x))
        },
    )


def _consume(role: Role, number: int, roles: Roles, memory: Memory, links: Links) -> None:
    body = role.function.body
    turns = tile_loop(role.function)
    shared = in_shared_memory(body, role.streams)
    waits = Waits(Analyses(role.function), shared)
    group = (TurnGroup if roles.in_turn else RowGroup)(memory, role.streams, body, shared, waits)
    group.join(number, links)
    if isinstance(group, TurnGroup):
        group.share(expect(Op, turns), role.ordered)
    group.rewrite(body)
    if roles.is_crowded:
        address_in_each_turn(body, shared)
    body.ops.insert(-1, Op("store_wait", location=body.terminator.location))
