"""Reverses the axes of every array and tile in a kernel, which then computes the same.

cuTile.jl writes its column-major tiles so, and a port would differ from its original in every line.
"""

from __future__ import annotations

from dataclasses import replace

from tiletriton.analysis.contiguity import only_moves_unit_axes
from tiletriton.ir.core import DivBy, Function, Op, SameElements
from tiletriton.ir.traits import Trait
from tiletriton.ir.types import TensorView, Tile, TileView, Type


def mirror(function: Function) -> None:
    """Only for a comparison: what Tile IR can't say that way round gets an attribute `reversed`."""
    for block in function.body.blocks():
        for op in block.ops:
            _mirror_op(op)
    for block in function.body.blocks():
        for value in (*block.arguments, *(x for op in block.ops for x in op.results)):
            value.type = _mirrored(value.type)


def _mirrored(kind: Type) -> Type:
    if isinstance(kind, Tile):
        return replace(kind, shape=kind.shape[::-1])
    if isinstance(kind, TensorView):
        return _mirrored_tensor(kind)
    if not isinstance(kind, TileView):
        return kind
    return replace(
        kind,
        tensor=_mirrored_tensor(kind.tensor),
        tile=kind.tile[::-1],
        steps=kind.steps[::-1],
        dim_map=_conjugate(kind.dim_map),
        sparse_dim=None if kind.sparse_dim is None else len(kind.tile) - 1 - kind.sparse_dim,
    )


def _mirrored_tensor(kind: TensorView) -> TensorView:
    return replace(kind, shape=kind.shape[::-1], strides=kind.strides[::-1])


def _conjugate(permutation: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(len(permutation) - 1 - axis for axis in reversed(permutation))


def _mirror_op(op: Op) -> None:
    operands, attributes = op.operands, op.attributes
    for group in operands.keys() & {"index", "shape", "strides"}:
        operands[group].reverse()
    if op.name in ("get_tensor_shape", "get_index_space_shape"):
        op.results.reverse()
    if "inbounds" in attributes:
        attributes["inbounds"] = attributes["inbounds"][::-1]
    if "permutation" in attributes:
        attributes["permutation"] = _conjugate(attributes["permutation"])
    if "dim" in attributes:
        attributes["dim"] = len(op.inputs[0].tile.shape) - 1 - attributes["dim"]
    if op.name == "assume":
        _mirror_assumption(op)
    if op.has(Trait.DOT):
        for table, suffix in ((operands, ""), (operands, "_scale"), (attributes, "_signedness")):
            if (left := f"lhs{suffix}") in table:
                table[left], table[f"rhs{suffix}"] = table[f"rhs{suffix}"], table[left]
    if _depends_on_order(op):
        attributes["reversed"] = True


def _mirror_assumption(op: Op) -> None:
    predicate = op.attributes["predicate"]
    if isinstance(predicate, SameElements):
        op.attributes["predicate"] = SameElements(predicate.groups[::-1])
    elif isinstance(predicate, DivBy) and predicate.along is not None:
        kind = op.result.type
        rank = len(kind.shape) if isinstance(kind, Tile | TensorView) else 1
        op.attributes["predicate"] = predicate._replace(along=rank - 1 - predicate.along)


def _depends_on_order(op: Op) -> bool:
    if op.name == "reshape":
        return not only_moves_unit_axes(op)
    if op.has(Trait.DOT):
        return len(op.result.tile.shape) > 2
    if op.name == "constant":
        return len(op.attributes["value"]) > 1 and len(op.result.tile.shape) > 1
    values = op.operands["values"] if op.name == "print_tko" else ()
    return any(len(value.tile.shape) > 1 for value in values)
