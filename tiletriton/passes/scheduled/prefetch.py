"""Overlaps a loop's loads with the work of earlier iterations.

Triton pipelines tiles through shared memory: a dot's operands, and others from three stages on.
For what it can't copy there, and in loops that it can't take, each iteration loads the next one's
tiles into registers.
"""

from __future__ import annotations

from tiletriton.analysis.lookahead import early_ops
from tiletriton.ir.control import body_of, carry, counter_of
from tiletriton.ir.core import Block, Op, Value
from tiletriton.ir.traits import Trait
from tiletriton.passes.canonical.dce import clean_up
from tiletriton.passes.emit import Emitter, copy_op, rebuilding
from tiletriton.passes.unit import Unit
from tiletriton.schedule.buffers import buffers_of


def run(unit: Unit) -> bool:
    body, stages = unit.function.body, unit.schedule.stages
    if stages == 1 or unit.schedule.roles:
        return False
    plans = {
        op: (
            buffers_of(unit.analyses, unit.target, op, stages),
            early_ops(unit.analyses, op).expressions,
        )
        for op in body.find(Trait.COUNTED)
    }
    for op, emit in rebuilding(body):
        if op in plans:
            buffers, expressions = plans[op]
            if buffers.is_requested:
                op.attributes["stages"] = stages
                for barrier in body_of(op).find(Trait.FENCE):
                    barrier.attributes["passable"] = True
            for load in buffers.in_shared_memory if buffers.is_partial else ():
                load.attributes["ahead"] = stages - 1
            if buffers.in_registers:
                own = set(body_of(op).ops).intersection(expressions)
                _load_ahead(op, buffers.in_registers, [x for x in expressions if x in own], emit)
        emit.ops.append(op)
    return bool(plans) and clean_up(unit)


def _load_ahead(loop: Op, loads: list[Op], expressions: list[Op], before: Emitter) -> None:
    body, counter, upper = body_of(loop), counter_of(loop), loop.operand("upper")
    types = [load.result.type for load in loads]

    def load_for(emit: Emitter, index: Value) -> list[Value]:
        renamed = {counter: index}
        emit.ops += [copy_op(op, renamed) for op in (*expressions, *loads)]
        # What they await lies before the loop, behind a barrier already.
        for copy in emit.ops[-len(loads) :]:
            copy.operands["token"] = []
        return [renamed[load.result] for load in loads]

    runs, skipped = Emitter([], loop.location), Emitter([], loop.location)
    runs.end("yield", load_for(runs, loop.operand("lower")))
    skipped.end("yield", skipped.undefined(types))
    has_first = before.less(loop.operand("lower"), upper, unsigned=loop.attributes["unsigned"])
    regions = [Block([], runs.ops), Block([], skipped.ops)]
    before.ops.append(
        first := Op("if", {"condition": [has_first]}, types, None, regions, loop.location)
    )

    # The last iteration loads its own tiles again, which is cheaper than a branch.
    ahead, step = Emitter([], loop.location), loop.operand("step")
    has_next = ahead.less(step, ahead.unsigned("subi", upper, counter), unsigned=True)
    following = load_for(
        ahead, ahead.select(has_next, ahead.unsigned("addi", counter, step), counter)
    )

    for load, initial, next_tile in zip(loads, first.results, following, strict=True):
        tile, token = load.results
        tile.op = None
        carry(loop, initial, tile, next_tile)
        name, waits = "join_tokens", {"token": load.operands["token"]}
        stand_in = Op(name, waits) if waits["token"] else Op("make_token")
        body.ops[body.ops.index(load)] = stand_in.adopt([token])
    body.ops[:0] = ahead.ops
