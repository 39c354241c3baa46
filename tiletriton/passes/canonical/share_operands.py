"""Loads a matrix once for all the dots that take it, as where the keys are the values too.

CSE leaves large tiles alone, since they would wait in registers. These wait in shared memory.
"""

from __future__ import annotations

from tiletriton.analysis.contiguity import long_axes
from tiletriton.analysis.repeats import repeats
from tiletriton.analysis.views import tensor_of, unwrap
from tiletriton.ir.core import Op, Value
from tiletriton.passes.canonical.dce import clean_up
from tiletriton.passes.emit import Emitter, rebuilding
from tiletriton.passes.unit import Unit


def run(unit: Unit) -> bool:
    if unit.target.matrix_instruction != "wgmma":
        return False
    earliest: dict[Op, Op] = {}
    for first, second in repeats(unit.analyses):
        if _source(first) == _source(second):
            earliest.setdefault(second, first)
    if not earliest:
        return False
    same: dict[Value, Value] = {}
    for op, emit in rebuilding(unit.function.body):
        if load := earliest.get(op):
            same.update(
                zip(op.results, (_rearranged(emit, load, op), load.results[1]), strict=True)
            )
        else:
            emit.ops.append(op)
    unit.function.body.substitute(same)
    return clean_up(unit)


def _source(load: Op) -> list[object]:
    """The array, and what the load comes after."""
    pointer, shape, strides = tensor_of(load.address)
    sizes = (unwrap(x) if isinstance(x, Value) else x for x in (pointer, *shape, *strides))
    return [*sizes, *load.operands["token"]]


def _rearranged(emit: Emitter, load: Op, other: Op) -> Value:
    """The tile of `load`, as `other` would give it."""
    tile, view = load.result, load.address.view
    if _long_dims(load) != _long_dims(other):
        matrix = emit.reshape(tile, tuple(view.tile[axis] for axis in long_axes(view.tile)))
        tile = emit.transpose(matrix)
    return emit.reshape(tile, other.result.tile.shape)


def _long_dims(load: Op) -> list[int]:
    view = load.address.view
    return [view.dim_map[axis] for axis in long_axes(view.tile)]
