"""Keeps the addresses of tiles that stay in shared memory from taking registers.

The matrix unit gets a 64-bit descriptor for each step along K. LLVM computes those of a tile that
was loaded before a loop, such as attention's queries, before it too. Where the accumulators leave
no room for them they are spilled, and the dots wait for local memory.
"""

from __future__ import annotations

from tiletriton.analysis.streams import looped_ops
from tiletriton.ir.core import Block, Op, Value
from tiletriton.ir.traits import Trait
from tiletriton.ir.types import INDEX
from tiletriton.passes.emit import copy_op, rebuilding


def address_in_each_turn(body: Block, shared: dict[Value, Op]) -> None:
    """Of a consumer that takes its slots. `shared` has the values that lie in shared memory."""
    looped = looped_ops(body)
    for op, emit in rebuilding(body):
        for side in ("lhs", "rhs") if op in looped and op.has(Trait.DOT) else ():
            views = _views(op.operand(side), shared)
            if views and views[0] not in looped:
                index = views[0].operand("index")
                renamed = {index: emit.op("opaque", [INDEX], None, source=index).result}
                emit.ops += [copy_op(each, renamed) for each in views]
                op.operands[side] = [emit.ops[-1].result]
        emit.ops.append(op)


def _views(value: Value, shared: dict[Value, Op]) -> list[Op]:
    """The ops from a ring's slot to the value, if it lies in one."""
    if value not in shared or value.op is None or value.op.name == "shared_store":
        return []
    if value.op.name == "ring_slot":
        return [value.op]
    earlier = _views(value.op.operand("source"), shared)
    return earlier and [*earlier, value.op]
