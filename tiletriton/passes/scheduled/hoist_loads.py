"""Takes a loop's loads out of its branches, with a mask, since only those can be pipelined."""

from __future__ import annotations

import functools

from tiletriton.analysis.lookahead import Early, early_ops, scalar_axis
from tiletriton.ir.control import body_of
from tiletriton.ir.core import Op, Value, expect
from tiletriton.ir.traits import Trait
from tiletriton.ir.types import BOOL
from tiletriton.passes.emit import Emitter
from tiletriton.passes.unit import Unit
from tiletriton.schedule.buffers import buffers_of


def run(unit: Unit) -> bool:
    analyses, stages = unit.analyses, 1 if unit.schedule.roles else unit.schedule.stages
    found = []
    for loop in unit.function.body.find(Trait.COUNTED) if stages > 1 else ():
        early, buffers = early_ops(analyses, loop), buffers_of(analyses, unit.target, loop, stages)
        if loads := {op for op in buffers.loads if early.guards.get(op)}:
            found.append((loop, early, loads))
    for each in found:
        _hoist(*each)
    return bool(found)


def _hoist(loop: Op, early: Early, moved: set[Op]) -> None:
    needed = {x for op in moved for x in (*op.inputs, *(each for each, _ in early.guards[op]))}
    for op in reversed(early.expressions):
        if early.guards[op] and not needed.isdisjoint(op.results):
            moved.add(op)
            needed.update(op.inputs)
    body, ops = body_of(loop), list[Op]()
    for op in body.ops:
        inside = [x for region in op.regions for x in region.walk() if x in moved]
        for each in inside:
            emit = Emitter(ops, each.location)
            if each.is_load:
                _mask(each, _conjunction(emit, early.guards[each]), emit)
            ops.append(each)
        ops.append(op)
        for block in (x for region in op.regions for x in region.blocks()) if inside else ():
            block.ops = [each for each in block.ops if each not in moved]
    body.ops = ops


def _conjunction(emit: Emitter, guards: tuple[tuple[Value, bool], ...]) -> Value:
    tests = (
        x if truth else emit.unsigned("xori", x, emit.constant(1, BOOL)) for x, truth in guards
    )
    return functools.reduce(functools.partial(emit.unsigned, "andi"), tests)


def _mask(load: Op, runs: Value, emit: Emitter) -> None:
    if "view" not in load.operands:
        mask = emit.splat(runs, load.result.tile.shape)
        given = load.optional("mask")
        load.operands["mask"] = [emit.unsigned("andi", mask, given) if given else mask]
        return
    indices = load.operands["index"]
    axis = expect(int, scalar_axis(load))
    indices[axis] = emit.select(runs, indices[axis], emit.constant(-1, indices[axis].type))
    # What was proved of it held only under the branch.
    load.attributes["inbounds"] = ()
