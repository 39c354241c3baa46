"""Makes one reduction of several that do not depend on one another, such as a sum and a sum of
squares. The warps then meet once for all of them."""

from __future__ import annotations

from tiletriton.analysis.commutativity import is_symmetric
from tiletriton.analysis.streams import reads
from tiletriton.ir.control import body_of
from tiletriton.ir.core import Block, Op, Value
from tiletriton.ir.traits import Trait
from tiletriton.passes.emit import Emitter
from tiletriton.passes.unit import Unit

#: Each operand's tile is in registers until the last is ready.
_MOST_OPERANDS = 4
#: So many ops may lie between two that are fused, which keeps the cost linear.
_WINDOW = 64


def run(unit: Unit) -> bool:
    body = unit.function.body
    # Beside dots, a row is within one warp, and each operand may have a layout of its own.
    if body.find(Trait.DOT):
        return False
    has_changed = False
    for block in body.blocks():
        place = 0
        while place < len(block.ops):
            is_fused = _can_fuse(block.ops[place]) and _fuse_with_next(block.ops, place)
            has_changed |= is_fused
            place += not is_fused
    return has_changed


def _can_fuse(op: Op) -> bool:
    """To one number, and in any order."""
    return op.name == "reduce" and op.result.tile.count == 1 and is_symmetric(body_of(op))


def _fuse_with_next(ops: list[Op], place: int) -> bool:
    """The ops in between that need the first one's result move behind the second."""
    first, before, after = ops[place], list[Op](), list[Op]()
    late = set(first.results)
    for end, op in enumerate(ops[place + 1 : place + _WINDOW], place + 1):
        if not op.is_pure or (op.regions and not op.has(Trait.COMBINER)):
            break
        if not late.isdisjoint(reads(op)):
            after.append(op)
            late.update(op.results)
        elif _can_fuse(op) and _are_alike(first, op):
            ops[place : end + 1] = [*before, _fused(first, op), *after]
            return True
        else:
            before.append(op)
    return False


def _are_alike(first: Op, second: Op) -> bool:
    kinds = {(op.inputs[0].tile.shape, op.attributes["dim"]) for op in (first, second)}
    return len(kinds) == 1 and len(first.inputs) + len(second.inputs) <= _MOST_OPERANDS


def _fused(first: Op, second: Op) -> Op:
    a, b = body_of(first), body_of(second)
    body = Emitter(a.ops[:-1] + b.ops[:-1], first.location)
    body.end("yield", a.terminator.inputs + b.terminator.inputs)
    identities = (*first.attributes["identities"], *second.attributes["identities"])
    operands: dict[str, list[Value]] = {"values": first.inputs + second.inputs}
    attributes = first.attributes | {"identities": identities}
    regions = [Block(a.arguments + b.arguments, body.ops)]
    fused = Op("reduce", operands, [], attributes, regions, first.location)
    return fused.adopt(first.results + second.results)
