"""Which loads of a loop can start in an earlier iteration, and where their tiles would wait."""

from __future__ import annotations

from typing import NamedTuple

from tiletriton.analysis.graph import FlowGraph
from tiletriton.analysis.manager import Analyses
from tiletriton.analysis.marks import Marks, is_data
from tiletriton.analysis.memory_order import MemoryOrder
from tiletriton.analysis.ranges import Ranges
from tiletriton.analysis.width import gather_width, view_width
from tiletriton.ir.control import body_of, is_innermost
from tiletriton.ir.core import Block, Op, Value
from tiletriton.ir.traits import Trait

#: The least that a thread can copy to shared memory without waiting.
_COPY_BYTES = 4


class Early(NamedTuple):
    """What an iteration can do knowing only its counter, in program order."""

    loads: list[Op]
    expressions: list[Op]
    #: For ops under branches, each condition and the value that it must have.
    guards: dict[Op, tuple[tuple[Value, bool], ...]]


def early_ops(analyses: Analyses, loop: Op) -> Early:
    body, order, early = body_of(loop), analyses[MemoryOrder], Early([], [], {})
    inside = sum(map(order.set_of, body.walk()))
    is_fenced = any(op.has(Trait.FENCE) and op.name != "barrier" for op in body.walk())
    late = set(body.arguments[1:])

    def visit(block: Block, guards: tuple[tuple[Value, bool], ...]) -> None:
        for op in block.ops:
            is_ready = late.isdisjoint(x for x in op.inputs if not x.is_token)
            if is_ready and op.has(Trait.BRANCH):
                for region, truth in zip(op.regions, (True, False), strict=True):
                    visit(region, (*guards, (op.operand("condition"), truth)))
            elif is_ready and op.is_pure and not op.regions and not _is_token(op):
                if not guards or _may_speculate(analyses, op):
                    early.expressions.append(op)
                    early.guards[op] = guards
                    continue
            elif is_ready and op.is_weak_load and not is_fenced:
                is_free = not order.conflicts(op) & inside
                if is_free and (not guards or _may_leave_branch(analyses, op, loop)):
                    early.loads.append(op)
                    early.guards[op] = guards
            late.update(op.results)

    visit(body, ())
    return early


def _is_token(op: Op) -> bool:
    return any(each.is_token for each in op.results)


def _may_speculate(analyses: Analyses, op: Op) -> bool:
    if op.name in ("divi", "remi"):
        return analyses[Ranges][op.operand("rhs")].least > 0
    return not op.has(Trait.PARTIAL)


def _may_leave_branch(analyses: Analyses, load: Op, loop: Op) -> bool:
    """It needs its token there, and a mask. A view's is an index outside the array."""
    graph = analyses[FlowGraph]
    has_token = all(
        graph.is_outside(x, loop) or graph.homes[x] is body_of(loop) for x in load.operands["token"]
    )
    return has_token and ("view" not in load.operands or scalar_axis(load) is not None)


def scalar_axis(access: Op) -> int | None:
    """The first axis of a view access whose index is one integer, with room to be far outside."""
    indices = enumerate(access.operands["index"])
    return next((n for n, x in indices if x.number.bits >= 32 and not x.tile.shape), None)


def can_copy(analyses: Analyses, load: Op) -> bool:
    """Whether Triton can copy a load's tile to shared memory while the threads go on."""
    width = view_width if "view" in load.operands else gather_width
    return load.result.tile.count > 1 and width(analyses, load) >= _COPY_BYTES


def can_stage(analyses: Analyses, loop: Op) -> bool:
    """Whether Triton's pipeliner, which moves loads whatever they must follow, keeps a loop right.

    It waits for a tile where that is first used, so what overwrites the tile must be such a use.
    A barrier stays in its iteration but not in its place, so a store may only follow itself.
    """
    ops, order = list(body_of(loop).walk()), analyses[MemoryOrder]
    fences = [op for op in ops if op.has(Trait.FENCE)]
    if not is_innermost(loop) or any(op.is_load and not op.is_weak for op in ops):
        return False
    if any(op.name != "barrier" for op in fences) or (
        fences and any(x.has(Trait.DOT) for x in ops)
    ):
        return False
    inside, loads = sum(map(order.set_of, ops)), [op for op in ops if op.is_load]
    if any(order.conflicts(op) & inside for op in loads):
        return False
    bits = {op.result: order.set_of(op) for op in loads}
    used = Marks(analyses, bits, lambda x: is_data(x) and x not in body_of(loop).arguments)
    return not any(
        order.conflicts_across(op) & inside & ~order.set_of(op)
        or order.conflicts_within(op) & inside & ~used[op.operand("value")]
        for op in ops
        if op.has(Trait.WRITES)
    )
