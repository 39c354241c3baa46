"""Skews loops of dots: each turn's last dots move into the next turn, behind its first ones.

The work between a turn's dots then runs while the matrix unit is busy with the turn before. Every
value is computed as it was. Loops that follow one another and end their turns alike, as those that
were split at a mask do, are skewed as one:

    if any loop runs:
        head of the first turn
        each loop, less that turn:  first dots, tail of the turn before, rest of the head
        tail of the last turn
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence

from tiletriton.analysis.graph import FlowGraph
from tiletriton.analysis.overlap import Tail, can_reorder, downstream, tail_of, upstream
from tiletriton.analysis.streams import reads
from tiletriton.ir.control import body_of, bounds_of
from tiletriton.ir.core import Block, Op, Value
from tiletriton.ir.traits import Trait
from tiletriton.passes.canonical.dce import clean_up
from tiletriton.passes.emit import Emitter, copy_op
from tiletriton.passes.merging import merge_ends
from tiletriton.passes.unit import Unit

Chain = dict[Op, Tail]


def run(unit: Unit) -> bool:
    body, skewed = unit.function.body, unit.schedule.skewed
    if not (skewed or unit.schedule.roles):
        return False
    loops = [op for op in body.walk() if can_reorder(op)]
    tails = {op: tail for op in loops if skewed and (tail := tail_of(unit.analyses, op))}
    chains = [(block, chain) for block in body.blocks() for chain in _chains(unit, block, tails)]
    for loop in loops:
        if loop not in tails:
            body_of(loop).ops[:-1] = _overlapped(body_of(loop).ops[:-1], [])
    for block, chain in chains:
        *earlier, last = chain
        emit = Emitter([], last.location)
        _skew(chain, emit)
        place = block.ops.index(last)
        block.ops[place : place + 1] = emit.ops
        block.ops = [op for op in block.ops if op not in earlier]
    return clean_up(unit)


def _chains(unit: Unit, block: Block, tails: Chain) -> list[Chain]:
    users = unit.analyses[FlowGraph].users
    chains: list[Chain] = []
    for op in block.ops:
        if op not in tails:
            continue
        previous = list(chains[-1])[-1] if chains else None
        if not (
            previous
            and op.operands["values"] == previous.results
            and all(len(users[x]) == 1 for x in previous.results)
            and all(
                x.is_pure for x in block.ops[block.ops.index(previous) + 1 : block.ops.index(op)]
            )
            and _form(tails[op]) == _form(tails[previous])
        ):
            chains.append({})
        chains[-1][op] = tails[op]
    return chains


def _form(tail: Tail) -> Hashable:
    """Equal for tails that compute the same from their inputs."""
    values = [*tail.inputs, *(x for op in tail.ops for x in op.results)]
    numbers = {value: (n, value.type) for n, value in enumerate(values)}
    ops = [
        (op.name, repr(op.attributes | {"inbounds": ()}), *(numbers.get(x, x) for x in reads(op)))
        for op in tail.ops
    ]
    return (*numbers.values(), *ops, *((n, numbers[x]) for n, x in tail.outputs.items()))


def _skew(chain: Chain, emit: Emitter) -> None:
    loops = list(chain)
    # A tail may now run for a turn of another loop, so it keeps only what all of them proved.
    for alike in zip(*(tail.ops for tail in chain.values()), strict=True):
        if proofs := [op.attributes["inbounds"] for op in alike if "inbounds" in op.attributes]:
            for op in alike:
                op.attributes["inbounds"] = tuple(map(all, zip(*proofs, strict=False)))
    initial = loops[0].operands["values"]
    runs = [emit.less(*bounds_of(x)[:2], unsigned=x.attributes["unsigned"]) for x in loops]

    def first_head(number: int, emit: Emitter) -> list[Value]:
        def head(emit: Emitter) -> list[Value]:
            loop = loops[number]
            return _head(loop, chain[loop], [loop.operand("lower"), *initial], emit)

        if number == len(loops) - 1:
            return head(emit)
        # The heads mostly differ in a mask alone, and each copy of the rest takes long to compile.
        later = functools.partial(first_head, number + 1)
        return merge_ends(_branch(emit, runs[number], head, later), emit)

    def skewed(emit: Emitter) -> list[Value]:
        state = first_head(0, emit)
        for number, loop in enumerate(loops):
            lower = emit.select(runs[number], _second_turn(loop, emit), loop.operand("lower"))
            for earlier in runs[:number]:
                lower = emit.select(earlier, loop.operand("lower"), lower)
            state = _rotated(loop, chain[loop], lower, state, emit)
        return _tail(chain[loops[-1]], state, emit)

    any_runs = functools.reduce(functools.partial(emit.unsigned, "ori"), runs)
    _branch(emit, any_runs, skewed, lambda emit: initial).adopt(loops[-1].results)


def _branch(emit: Emitter, condition: Value, *sides: Callable[[Emitter], list[Value]]) -> Op:
    regions = [Block([], []) for _ in sides]
    for region, side in zip(regions, sides, strict=True):
        inner = Emitter(region.ops, emit.location)
        inner.end("yield", side(inner))
    types = [x.type for x in regions[0].terminator.inputs]
    emit.ops.append(Op("if", {"condition": [condition]}, types, None, regions, emit.location))
    return emit.ops[-1]


def _second_turn(loop: Op, emit: Emitter) -> Value:
    """Of a loop that runs. The upper bound stands in for a counter that would pass it."""
    lower, upper, step = bounds_of(loop)
    is_inside = emit.less(step, emit.unsigned("subi", upper, lower), unsigned=True)
    return emit.select(is_inside, emit.unsigned("addi", lower, step), upper)


def _head(loop: Op, tail: Tail, arguments: Sequence[Value], emit: Emitter) -> list[Value]:
    """Emit a turn up to its tail. The state is then the tail's inputs and the other carried
    values."""
    body = body_of(loop)
    kept = [x for n, x in enumerate(body.terminator.inputs) if n not in tail.outputs]
    state, renamed = tail.inputs + kept, dict(zip(body.arguments, arguments, strict=True))
    needed = upstream(body.ops, state)
    emit.ops += [copy_op(op, renamed) for op in body.ops if op in needed]
    return [renamed.get(x, x) for x in state]


def _tail(tail: Tail, state: Sequence[Value], emit: Emitter) -> list[Value]:
    """Finish a turn, and return what the loop carried after it."""
    renamed = dict(zip(tail.inputs, state, strict=False))
    emit.ops += [copy_op(op, renamed) for op in tail.ops]
    values = list(state[len(tail.inputs) :])
    for position, value in tail.outputs.items():
        values.insert(position, renamed[value])
    return values


def _rotated(loop: Op, tail: Tail, lower: Value, state: list[Value], emit: Emitter) -> list[Value]:
    counter, *arguments = (Value(x.type) for x in (lower, *state))
    behind, ahead = Emitter([], loop.location), Emitter([], loop.location)
    following = _head(loop, tail, [counter, *_tail(tail, arguments, behind)], ahead)
    delayed = [op for op in behind.ops if op.has(Trait.DOT)]
    # A dot's next operand can take the registers of the last one only when that dot has ended.
    operands = upstream(behind.ops, [op.operand("lhs") for op in delayed])
    held = {x for op in (*operands, *delayed) for x in op.inputs}
    pairs = zip(arguments, following, strict=True)
    casts = [y.op for x, y in pairs if x in held and y.op and y.op.has(Trait.CONVERSION)]
    inner = Emitter(_overlapped(behind.ops + ahead.ops, delayed, casts), loop.location)
    inner.end("continue", following)
    operands_of_loop = loop.operands | {"lower": [lower], "values": state}
    body, types = Block([counter, *arguments], inner.ops), [x.type for x in state]
    emit.ops.append(Op("for", operands_of_loop, types, loop.attributes, [body], loop.location))
    return emit.ops[-1].results


def _overlapped(ops: list[Op], delayed: list[Op], last: Sequence[Op] = ()) -> list[Op]:
    """Start each dot as early as it can, and read what the delayed ones give as late."""
    dots = [op for op in ops if op.has(Trait.DOT)]
    computed = downstream(ops, [op.result for op in dots])
    first = [
        op for op in dots if op not in delayed and computed.isdisjoint(x.op for x in op.inputs[:2])
    ]
    first = [op for op in first if op not in computed or op.operand("acc").op in first]
    waiting = downstream(ops, [op.result for op in delayed])
    operands = upstream(ops, [op.operand("rhs") for op in dots]) - computed
    loads = [op for op in ops if op.is_load and op not in computed and op not in operands]
    rest = [op for op in ops if op not in operands and op not in last]
    rest.sort(key=lambda op: op in waiting)
    ordered: dict[Op, None] = {}
    for root in (*first, *delayed, *loads, *rest, *ops):
        if root not in ordered:
            needed = upstream(ops, reads(root))
            ordered |= dict.fromkeys(op for op in ops if op in needed or op is root)
    return list(ordered)
