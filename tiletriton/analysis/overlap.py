"""What of a loop of dots can run under what: the next turn's work, or the next tile's."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tiletriton.analysis.feeds import Feeds
from tiletriton.analysis.graph import FlowGraph
from tiletriton.analysis.loops import dots_in
from tiletriton.analysis.manager import Analyses
from tiletriton.analysis.streams import holds, reads
from tiletriton.ir.control import body_of, carried, is_innermost
from tiletriton.ir.core import Function, Op, Value
from tiletriton.ir.traits import Trait


class Tail(NamedTuple):
    """The end of a turn: the dots of what earlier dots gave, with their loads and their readers."""

    ops: list[Op]
    #: What it reads of the rest of its turn.
    inputs: list[Value]
    #: The carried values that it gives, by position.
    outputs: dict[int, Value]


def downstream(ops: Sequence[Op], values: Iterable[Value]) -> set[Op]:
    """Those of a block's ops that depend on the values."""
    reached, found = set(values), set()
    for op in ops:
        if not reached.isdisjoint(reads(op)):
            found.add(op)
            reached.update(op.results)
    return found


def upstream(ops: Sequence[Op], values: Iterable[Value]) -> set[Op]:
    """Those of a block's ops that the values depend on."""
    needed, found = set(values), set()
    for op in reversed(ops):
        if not needed.isdisjoint(op.results):
            found.add(op)
            needed.update(reads(op))
    return found


def can_reorder(loop: Op) -> bool:
    """Whether it is a counted loop of dots whose ops need keep no order but that of their data."""
    if not loop.has(Trait.COUNTED) or not is_innermost(loop):
        return False
    body, dots = body_of(loop), dots_in(loop)
    has_effects = body.find(Trait.WRITES) or body.find(Trait.FENCE)
    return bool(dots) and set(dots) <= set(body.ops) and not has_effects


def tail_of(analyses: Analyses, loop: Op) -> Tail | None:
    """None unless the next turn's first dots can start before this turn's last ones."""
    if not can_reorder(loop):
        return None
    ops, dots, slots = body_of(loop).ops[:-1], dots_in(loop), carried(loop)
    computed = downstream(ops, [dot.result for dot in dots]).union(dots)
    feeding = upstream(ops, [x for dot in dots for x in dot.inputs[:2]])
    late = [op for op in dots if op.operand("lhs").op in computed and op not in feeding]
    results = downstream(ops, [dot.result for dot in late]).union(late)
    outputs = {n: each.following for n, each in enumerate(slots) if each.following.op in results}
    waiting = downstream(ops, [slots[n].argument for n in outputs])
    loading = upstream(ops, [dot.operand("rhs") for dot in late])
    if not late or not loading.isdisjoint(computed) or not waiting & set(dots) <= set(late):
        return None
    if not all(_has_own_operand(analyses, dot, loading) for dot in late):
        return None
    members = results | loading
    for op in reversed(ops):
        if op.has(Trait.CHEAP) and any(op.result in reads(each) for each in members):
            members.add(op)
    tail = [op for op in ops if op in members]
    outside = {
        *body_of(loop).arguments,
        *(x for op in ops if op not in members for x in op.results),
    }
    inputs = dict.fromkeys(x for op in tail for x in reads(op) if x in outside)
    return Tail(tail, list(inputs), outputs)


def _has_own_operand(analyses: Analyses, dot: Op, loading: set[Op]) -> bool:
    """A tile that the rest of the turn reads too would have to be loaded twice."""
    feed, users = analyses[Feeds][dot.operand("rhs")], analyses[FlowGraph].users
    if feed is None or feed.load not in loading:
        return not loading
    is_awaited = users[feed.load.results[-1]]
    return not is_awaited and all(len(users[op.result]) == 1 for op in (feed.load, *feed.path))


def only_accumulates(analyses: Analyses, loop: Op) -> bool:
    """Whether nothing in a loop reads what its dots give, but those dots as they add to it."""
    if not can_reorder(loop):
        return False
    users, dots = analyses[FlowGraph].users, dots_in(loop)
    chained: set[Op] = set()
    for each in carried(loop):
        value, chain = each.argument, []
        while len(users[value]) == 1 and (op := users[value][0]) in dots:
            if op.operand("acc") is not value:
                return False
            chain.append(op)
            value = op.result
        if value is each.following and len(users[value]) == 1:
            chained.update(chain)
    return chained == set(dots)


def tile_loop(function: Function) -> Op | None:
    """The loop of a persistent kernel: it holds all the work, and no turn needs another's."""
    body = function.body
    work = [op for op in body.walk() if op.has(Trait.DOT) or op.is_store or op.has(Trait.FENCE)]
    holders = [op for op in body.ops if holds(op, work)]
    if len(holders) != 1 or not (loop := holders[0]).has(Trait.COUNTED) or is_innermost(loop):
        return None
    return loop if all(x.is_token for x in loop.results) else None
