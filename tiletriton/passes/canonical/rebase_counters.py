"""Counts from zero in a loop of dots that counts from one, as Julia's do, and uses only `j - 1`.

Triton's pipeliner computes that for a load some iterations ahead, and would then carry it in
registers to its other uses. The counter itself is at hand in every stage.
"""

from __future__ import annotations

from tiletriton.analysis.graph import FlowGraph
from tiletriton.analysis.loops import dots_in
from tiletriton.analysis.manager import Analyses
from tiletriton.analysis.ranges import Ranges
from tiletriton.ir.control import body_of, bounds_of, counter_of
from tiletriton.ir.core import Op
from tiletriton.ir.traits import Trait
from tiletriton.passes.canonical.dce import clean_up
from tiletriton.passes.emit import Emitter, rebuilding
from tiletriton.passes.unit import Unit


def run(unit: Unit) -> bool:
    body, analyses = unit.function.body, unit.analyses
    loops = (op for op in body.find(Trait.COUNTED) if dots_in(op))
    found = {loop: use for loop in loops if (use := _only_use(analyses, loop))}
    shifts = {op: analyses[Ranges].constant(use.operand("rhs")) or 0 for op, use in found.items()}
    sums = {op for loop in found for op in body_of(loop).walk() if op.name == "addi"}
    for op, emit in rebuilding(body) if found else ():
        if op in found:
            shift = emit.constant(shifts[op], counter_of(op).type)
            for bound in ("lower", "upper"):
                op.operands[bound] = [emit.unsigned("subi", op.operand(bound), shift)]
        elif op in sums:
            _add_constant_last(analyses, op, emit)
        emit.ops.append(op)
    body.substitute({use.result: counter_of(loop) for loop, use in found.items()})
    return bool(found) and clean_up(unit)


def _only_use(analyses: Analyses, loop: Op) -> Op | None:
    """If that subtracts a constant, which takes neither bound below zero."""
    ranges, users = analyses[Ranges], analyses[FlowGraph].users[counter_of(loop)]
    if [op.name for op in users] != ["subi"] or len(analyses[FlowGraph].users[users[0].result]) < 2:
        return None
    shift = ranges.constant(users[0].operand("rhs")) or 0
    is_safe = 0 < shift <= min(ranges[bound].least for bound in bounds_of(loop)[:2])
    return users[0] if is_safe and users[0].operand("lhs") is counter_of(loop) else None


def _add_constant_last(analyses: Analyses, add: Op, emit: Emitter) -> None:
    """LLVM would take `iota + 1` out of the loop, at a register for each of a thread's lanes."""
    for start, lanes in (add.inputs, add.inputs[::-1]):
        if lanes.op is None or lanes.op.name != "addi":
            continue
        iota, shift = lanes.op.inputs
        if iota.op and iota.op.name == "iota" and analyses[Ranges].constant(shift):
            add.operands |= {"lhs": [emit.unsigned("addi", start, iota)], "rhs": [shift]}
            # What was promised of the old sums need not hold of these.
            add.attributes = dict(add.spec.defaults)
            return
