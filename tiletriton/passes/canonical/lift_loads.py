"""Starts small loads before the stores that precede them, where no token orders the two.

`ptxas` takes any two pointers to overlap. So in `load, store, load, store`, as an unrolled loop
has them, a thread would wait for each load by itself.
"""

from __future__ import annotations

from tiletriton.ir.core import Block, Op, Value
from tiletriton.ir.traits import Trait
from tiletriton.passes.unit import Unit

#: What may pass one store. Larger tiles keep the memory busy by themselves.
MAX_LOADS, MAX_BYTES = 8, 8 << 10


def run(unit: Unit) -> bool:
    body = unit.function.body
    # Dots leave no registers to spare.
    return not body.find(Trait.DOT) and sum(map(_lift, body.blocks())) > 0


def _lift(block: Block) -> bool:
    before, block.ops, start = block.ops, [], 0
    while start < len(before):
        stretch, loads = _stretch(before, start)
        lifted, needed = set(loads), {x for op in loads for x in op.inputs}
        for op in reversed(stretch):
            if not needed.isdisjoint(op.results):
                lifted.add(op)
                needed.update(op.inputs)
        block.ops += sorted(stretch, key=lambda op: op not in lifted)
        start += len(stretch)
    return block.ops != before


def _stretch(ops: list[Op], start: int) -> tuple[list[Op], list[Op]]:
    """The ops from `start` on that some loads can pass together, and those loads."""
    if not (ops[start].is_store and ops[start].is_weak):
        return [ops[start]], []
    late: set[Value] = set()
    loads: list[Op] = []
    for end in range(start, len(ops)):
        op = ops[end]
        if not (op.is_pure or ((op.is_load or op.is_store) and op.is_weak)):
            break
        is_ready = late.isdisjoint(op.inputs)
        if is_ready and op.is_load:
            size = sum(each.result.tile.size for each in (*loads, op))
            if len(loads) == MAX_LOADS or size > MAX_BYTES:
                break
            loads.append(op)
        if not is_ready or not op.is_pure or op.regions:
            late.update(op.results)
    return ops[start:end], loads
