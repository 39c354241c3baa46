"""Folds the integer ops that ranges decide.

Python's `%` and `//` arrive with corrections for negative operands. Those cost instructions, and
hide from Triton that neighbouring indices stay neighbours.
"""

from __future__ import annotations

from tiletriton.analysis.ranges import Ranges
from tiletriton.ir.core import Op, Value
from tiletriton.passes.canonical.dce import clean_up
from tiletriton.passes.emit import rebuilding
from tiletriton.passes.unit import Unit

_NEUTRAL = {"andi": -1, "ori": 0, "xori": 0}


def run(unit: Unit) -> bool:
    body, ranges = unit.function.body, unit.analyses[Ranges]
    ops = list(body.walk())
    tests = {op: ranges.constant(op.result) for op in ops if op.name in ("cmpi", *_NEUTRAL)}
    decided = {op: truth for op, truth in tests.items() if truth is not None}
    same = {op.result: x for op in ops if op not in decided and (x := _passed_on(op, ranges))}
    divisions = [op for op in ops if _needs_no_sign(op, ranges)]
    for op in divisions:
        op.attributes["signedness"] = "unsigned"
        if op.attributes.get("rounding") == "negative_inf":
            op.attributes["rounding"] = "zero"
    for op, emit in rebuilding(body) if decided else ():
        if op in decided:
            same[op.result] = emit.constant(decided[op], op.result.type)
        else:
            emit.ops.append(op)
    body.substitute(same)
    return bool(same or divisions) and clean_up(unit)


def _passed_on(op: Op, ranges: Ranges) -> Value | None:
    """The operand that the op's result always equals."""
    if op.name == "select" and (truth := ranges.constant(op.operand("condition"))) is not None:
        return op.operand("lhs" if truth else "rhs")
    if op.name in _NEUTRAL:
        for kept, other in (op.inputs, op.inputs[::-1]):
            if ranges.constant(other) == _NEUTRAL[op.name]:
                return kept
    return None


def _needs_no_sign(op: Op, ranges: Ranges) -> bool:
    if op.name not in ("divi", "remi") or op.attributes["signedness"] != "signed":
        return False
    return ranges[op.operand("lhs")].least >= 0 and ranges[op.operand("rhs")].least > 0
