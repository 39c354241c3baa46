"""On AMD, runs a matmul's loop without checks for as long as its tiles are inside their arrays.

The rest of the loop keeps them, and mostly never runs. Triton has warps take turns at memory and at
the matrix unit only in a loop whose masks do not change.
"""

from __future__ import annotations

from tiletriton.analysis.affine import Affine, Form
from tiletriton.analysis.bounds import stated_inside
from tiletriton.analysis.graph import FlowGraph
from tiletriton.analysis.manager import Analyses
from tiletriton.analysis.overlap import only_accumulates
from tiletriton.analysis.ranges import Ranges
from tiletriton.analysis.views import Size, extent_of, unwrap
from tiletriton.ir.control import body_of, counter_of
from tiletriton.ir.core import Op, Value
from tiletriton.ir.traits import Trait
from tiletriton.ir.types import INDEX, with_axis
from tiletriton.passes.emit import Emitter, copy_op, rebuilding
from tiletriton.passes.unit import Unit

#: For a load and an axis along which the counter is its index, the array's extent.
Edges = dict[tuple[Op, int], Size]


def run(unit: Unit) -> bool:
    schedule = unit.schedule
    if unit.target.matrix_instruction != "v_mfma" or schedule.stages == 1 or schedule.flatten:
        return False
    body = unit.function.body
    found = {op: edges for op in body.find(Trait.COUNTED) if (edges := _edges(unit.analyses, op))}
    for op, emit in rebuilding(body) if found else ():
        if op in found:
            _peel(op, found[op], emit)
        emit.ops.append(op)
    return bool(found)


def _edges(analyses: Analyses, loop: Op) -> Edges:
    counter, ranges = counter_of(loop), analyses[Ranges]
    is_plain = counter.type == INDEX and not loop.attributes["unsigned"]
    if not is_plain or not only_accumulates(analyses, loop) or ranges[counter].least < 0:
        return {}
    if ranges.constant(loop.operand("step")) != 1:
        return {}
    edges: Edges = {}
    for load in (op for op in body_of(loop).ops if op.name == "load_view_tko"):
        view = load.address.view
        for axis, index in enumerate(load.operands["index"]):
            is_dense = axis != view.sparse_dim and view.steps[axis] == view.tile[axis]
            if stated_inside(load)[axis] or not is_dense:
                continue
            if analyses[Affine].exact(index) != Form.symbol(counter):
                continue
            if isinstance(extent := extent_of(load.address, axis), int):
                edges[load, axis] = min(extent, (1 << 31) - 1)
            elif extent.type == INDEX and analyses[FlowGraph].is_outside(unwrap(extent), loop):
                edges[load, axis] = unwrap(extent)
    return edges


def _peel(loop: Op, edges: Edges, emit: Emitter) -> None:
    """Emit a loop over the whole tiles, and leave `loop` the rest."""
    inner = copy_op(loop, {})
    copies = dict(zip(body_of(loop).ops, body_of(inner).ops, strict=True))
    middle = loop.operand("upper")
    for (load, axis), extent in edges.items():
        size = extent if isinstance(extent, Value) else emit.constant(extent, INDEX)
        whole = emit.signed("divi", size, emit.constant(load.address.view.tile[axis], INDEX))
        middle = emit.signed("mini", middle, whole)
        copy = copies[load]
        copy.attributes["inbounds"] = with_axis(stated_inside(copy), axis, True)
    middle = emit.signed("maxi", middle, loop.operand("lower"))
    inner.operands["upper"] = [middle]
    emit.ops.append(inner)
    loop.operands |= {"lower": [middle], "values": list(inner.results)}
    loop.attributes["stages"] = 1
