"""Marks the loops without matrix products whose loads Triton should pipeline.

Triton pipelines the operands of a dot by itself, and other loads only when a loop asks.
"""

from __future__ import annotations

from tiletriton.analysis.effects import LOADS
from tiletriton.analysis.operands import MMA
from tiletriton.tileir.ir import Function


def prefetch_loops(function: Function, stages: int) -> None:
    ops = list(function.body.walk())
    if stages == 1 or any(op.name in MMA for op in ops):
        return
    for loop in (op for op in ops if op.name == "for"):
        names = {op.name for op in loop.regions[0].walk()}
        if names & LOADS and not names & {"for", "while"}:
            loop.attributes["stages"] = stages
