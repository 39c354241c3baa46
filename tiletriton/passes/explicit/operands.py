"""Says where the dots' operands leave shared memory for registers, and where they enter it."""

from __future__ import annotations

from tiletriton.analysis.descriptors import Routing
from tiletriton.analysis.streams import SIDES, Streams, is_zero, looped_ops
from tiletriton.ir.core import Block, Op, Value
from tiletriton.ir.optable import OPS
from tiletriton.ir.traits import Trait
from tiletriton.passes.emit import Emitter, rebuilding


def place_operands(body: Block, copies: dict[Op, Op], streams: Streams, routing: Routing) -> None:
    """`streams` and `routing` describe the function whose ops have these `copies` in `body`.

    The matrix unit takes its right operand from shared memory. So it does a left one that is
    computed before the loop, which would hold its registers all the while.
    """
    originals, looped = {copy: op for op, copy in copies.items()}, looped_ops(body)
    shared = {copies[op].result for op in (*streams.loads, *streams.views)}
    #: What is to follow an op before a loop.
    early: dict[Op | None, list[Op]] = {}
    stored: dict[tuple[Value, str], Value] = {}
    for op, emit in rebuilding(body):
        original = originals[op]
        for group, values in op.operands.items():
            if original in streams.views or (original, group) in streams.direct:
                continue
            values[:] = [_loaded(x, emit) if x in shared else x for x in values]
            if op.has(Trait.DOT) and group in SIDES:
                value, maker = values[0], values[0].op
                if op in looped and maker in originals and maker not in looped:
                    if (value, group) not in stored:
                        where = Emitter(early.setdefault(maker, []), op.location)
                        stored[value, group] = _stored(value, group, where)
                    values[0] = stored[value, group]
                elif group == "rhs":
                    values[0] = _stored(value, group, emit)
        if original in routing.absorbed:
            op.name, op.spec, op.attributes = "bitcast", OPS["bitcast"], {}
        if op.has(Trait.DOT) and op.operand("lhs").number.bits == 8:
            _append_promoted(op, emit)
        else:
            emit.ops.append(op)
    for op, emit in rebuilding(body):
        emit.ops += [op, *early.get(op, ())]


def _loaded(value: Value, emit: Emitter) -> Value:
    return emit.op("shared_load", [value.type], None, source=value).result


def _stored(value: Value, side: str, emit: Emitter) -> Value:
    """The matrix unit transposes only 16-bit operands, so others are stored with K contiguous."""
    layout = {"transposed": side == "rhs" and value.number.size != 2}
    return emit.op("shared_store", [value.type], layout, source=value).result


def _append_promoted(dot: Op, emit: Emitter) -> None:
    """A dot of fp8 sums with fewer bits. Without `fast_acc` it starts from zero, and an addition
    that Triton would make while it is under way comes after it."""
    acc, total = dot.operand("acc"), dot.result
    if dot.attributes["fast_acc"] or is_zero(acc):
        emit.ops.append(dot)
    else:
        dot.operands["acc"] = [emit.constant(0, acc.type)]
        emit.ops.append(dot.adopt([Value(acc.type)]))
        emit.op("addf", [], None, lhs=acc, rhs=dot.result).adopt([total])
    dot.attributes["fast_acc"] = True
