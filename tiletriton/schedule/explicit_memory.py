"""Shares out an explicit schedule's shared memory: to the rings, and to the tiles that leave."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from tiletriton.analysis.contiguity import long_axes
from tiletriton.analysis.descriptors import Route
from tiletriton.analysis.overlap import tile_loop
from tiletriton.base.options import Options
from tiletriton.ir.traits import Trait
from tiletriton.schedule.explicit_limits import ROWS, Subject
from tiletriton.schedule.schedule import Roles

MOST_STAGES = 12
#: Up to so many, a stage is worth a store in pieces. Their rows keep the bytes of a whole swizzle.
_ENOUGH_STAGES, _PIECES, _PIECE_ROW = 6, (1, 2, 4), 128
#: From so many turns on, one more stage gains more than a slower epilogue loses.
_HIDING_LOOP = 16
#: For the barriers, for what the roles capture, and what a block loses to the driver.
OVERHEAD = 2 << 10
#: A group converts a tile's layout in pieces of about this size.
SCRATCH = 8 << 10


class Shares(NamedTuple):
    roles: Roles
    stages: int
    #: There is also room for the tiles that TMA stores.
    tma_stores: bool


def share_out(subject: Subject, given: Options, roles: Roles, ctas: int, size: int) -> Shares:
    """Of a block's `size` bytes. A piece of a stored tile waits for the one before, so there are
    no more of them than it takes to gain the most stages."""
    can_cut = subject.only_accumulates and ctas == 1 and not _transposes(subject)
    pays = can_cut and (roles.in_turn or given.num_stages or subject.turns >= _HIDING_LOOP)
    cuts = (replace(roles, pieces=n) for n in (_PIECES if pays else (1,)))
    enough = given.num_stages or _ENOUGH_STAGES
    return max(
        (_shares(subject, given, each, ctas, size) for each in cuts),
        key=lambda each: min(each.stages, enough) * each.tma_stores,
    )


def pieces_of(store: Route, roles: Roles) -> int:
    """Only the columns of a tile that fills its consumer can be cut within each thread."""
    *_, rows, columns = store.descriptor.block
    is_full = rows >= ROWS * (1 if roles.in_turn else roles.groups)
    if store.axes[-1] < store.axes[-2] or not is_full:
        return 1
    return max(min(roles.pieces, columns * store.descriptor.element_size // _PIECE_ROW), 1)


def _transposes(subject: Subject) -> bool:
    """Whether a tile in registers is turned, after which its columns lie in different warps."""
    ops = subject.analyses.function.body.walk()
    return any(op.name == "permute" and op not in subject.streams.views for op in ops)


def _shares(subject: Subject, given: Options, roles: Roles, ctas: int, size: int) -> Shares:
    function, streams, routes = subject.analyses.function, subject.streams, subject.routing.routes
    loads = {x: x.result.tile.size // ctas ** (x in streams.sides["rhs"]) for x in streams.loads}
    room = size - OVERHEAD - _computed(subject, roles)
    room -= sum(each for op, each in loads.items() if op not in subject.looped)
    stores = [x for x in function.body.find(Trait.WRITES) if long_axes(x.payload.tile.shape)[1:]]
    pieces = (x.payload.tile.size // pieces_of(routes[x], roles) for x in stores if x in routes)
    staged = sum(pieces) * (2 if roles.in_turn else 1) // ctas
    stage, scratch = subject.in_one_loop(loads), SCRATCH * roles.groups
    with_tma = (room - staged - scratch * any(x not in routes for x in stores)) // stage
    tma_stores = given.tma_store
    if tma_stores is None:
        # A block that ends with the store would only wait for it.
        is_hidden = subject.only_accumulates or tile_loop(function) is not None
        least = given.num_stages or (3 if subject.only_accumulates else 2)
        tma_stores = is_hidden and with_tma >= least
    tma_stores = tma_stores and given.tma is not False
    wanted = given.num_stages or (MOST_STAGES if subject.only_accumulates else 2)
    fitting = with_tma if tma_stores else (room - scratch) // stage
    return Shares(roles, min(wanted, fitting), tma_stores)


def _computed(subject: Subject, roles: Roles) -> int:
    """For the operands that the groups put there themselves."""
    direct, left, right = subject.streams.direct, {}, {}
    for dot in subject.dots:
        lhs, rhs = dot.inputs[:2]
        if (dot, "rhs") not in direct:
            right[dot] = rhs.tile.size * roles.groups
        if (dot, "lhs") not in direct and lhs.op not in subject.looped:
            left[lhs] = lhs.tile.size * roles.consumers // roles.parts
    return sum(left.values()) + subject.in_one_loop(right)
