"""Transposes every tile of a kernel, if its dots run better that way round.

Matrix units take a computed operand from registers only on the left, and give a result whose rows
are contiguous. cuTile.jl writes each dot as Bᵀ · Aᵀ, so its attention has the wrong side
computed, and a product of row-major arrays the wrong axis contiguous. A row of a result also
lies within a few threads, where a column is spread over all the warps.
"""

from __future__ import annotations

from dataclasses import replace

from tiletriton.analysis.axes import closure
from tiletriton.analysis.contiguity import Contiguity, can_mirror, long_axes
from tiletriton.analysis.feeds import Feeds
from tiletriton.analysis.manager import Analyses
from tiletriton.analysis.repeats import MIN_SIDE, are_tall, readers
from tiletriton.analysis.work import Work
from tiletriton.ir.core import DivBy, Op, SameElements
from tiletriton.ir.traits import Trait
from tiletriton.ir.types import Tile, TileView, Type
from tiletriton.passes.canonical.cse import MAX_SHARED_BYTES
from tiletriton.passes.unit import Unit

#: So many reductions across warps cost more than one operand on the wrong side.
_REDUCTIONS_FOR_A_DOT = 2


def run(unit: Unit) -> bool:
    ops = list(unit.function.body.walk())
    if not all(map(can_mirror, ops)):
        return False
    if (_for_sharing(unit) or _preference(unit.analyses, ops)) <= 0:
        return False
    for op in ops:
        _mirror(op)
        for value in (*op.results, *(each for region in op.regions for each in region.arguments)):
            value.type = _mirrored(value.type)
    return True


def _for_sharing(unit: Unit) -> int:
    """Positive if it takes transposing for `wgmma` to read the large tiles that dots share."""
    dots = [
        dot
        for load, own in readers(unit.analyses).items()
        if len(own) > 1 and load.result.tile.size > MAX_SHARED_BYTES
        for dot in own
    ]
    gain = are_tall(dots, mirrored=True) - are_tall(dots, mirrored=False)
    return gain if unit.target.matrix_instruction == "wgmma" else 0


def _preference(analyses: Analyses, ops: list[Op]) -> int:
    """Positive if the transposed kernel is the better one."""
    dots = [op for op in ops if op.has(Trait.DOT)]
    if dots and (columns := _reduced_columns(analyses, dots)):
        return columns
    sides = sum(bool(lhs) - bool(rhs) for lhs, rhs in (analyses[Feeds].of_dot(op) for op in dots))
    if sides or len(dots) != 1 or min(dots[0].result.tile.shape) < MIN_SIDE:
        return sides
    if any(op.has(Trait.COMBINER) or op.name == "permute" for op in ops):
        return 0
    score, contiguous_axis = 0, analyses[Contiguity].contiguous_axis
    for store in (op for op in ops if op.is_store and "view" in op.operands):
        axes = long_axes(store.payload.tile.shape)
        if len(axes) == 2 and (axis := contiguous_axis(store)) is not None:
            score += 1 if axis == axes[0] else -1
    return score


def _reduced_columns(analyses: Analyses, dots: list[Op]) -> int:
    """1 if loops with no dots reduce the columns of results far more often than the dots run, as
    a triangular solve does. -1 for the rows."""
    if min(min(op.result.tile.shape) for op in dots) < MIN_SIDE:
        return 0
    phases, score = analyses[Work].phases, 0.0
    for phase in (each for each in phases if each.loop and not each.dots):
        for op in phase.exchanges:
            axes = long_axes(op.inputs[0].tile.shape)
            if len(axes) == 2 and any(x.op in dots for x in closure(analyses, op.inputs)):
                score += phase.repeats * (1 if op.attributes["dim"] == axes[0] else -1)
    least = _REDUCTIONS_FOR_A_DOT * sum(each.repeats * len(each.dots) for each in phases)
    return (score > least) - (score < -least)


def _mirrored(kind: Type) -> Type:
    if isinstance(kind, Tile):
        return Tile(kind.element, kind.shape[::-1])
    if not isinstance(kind, TileView):
        return kind
    sparse = None if kind.sparse_dim is None else len(kind.tile) - 1 - kind.sparse_dim
    tile, steps, dim_map = kind.tile[::-1], kind.steps[::-1], kind.dim_map[::-1]
    return replace(kind, tile=tile, steps=steps, dim_map=dim_map, sparse_dim=sparse)


def _mirrored_predicate(predicate: object, tile: Tile) -> object:
    if isinstance(predicate, DivBy) and predicate.along is not None:
        return predicate._replace(along=len(tile.shape) - 1 - predicate.along)
    return (
        SameElements(predicate.groups[::-1]) if isinstance(predicate, SameElements) else predicate
    )


def _mirror(op: Op) -> None:
    attributes, operands = op.attributes, op.operands
    if "index" in operands:
        operands["index"].reverse()
    if attributes.get("inbounds"):
        attributes["inbounds"] = attributes["inbounds"][::-1]
    if "dim" in attributes:
        attributes["dim"] = len(op.inputs[0].tile.shape) - 1 - attributes["dim"]
    if order := attributes.get("permutation"):
        attributes["permutation"] = tuple(len(order) - 1 - axis for axis in reversed(order))
    if op.name == "assume" and isinstance(op.result.type, Tile):
        attributes["predicate"] = _mirrored_predicate(attributes["predicate"], op.result.type)
    if op.name == "get_index_space_shape":
        op.results.reverse()
    if op.has(Trait.DOT):
        for table, suffix in ((operands, ""), (operands, "_scale"), (attributes, "_signedness")):
            left, right = f"lhs{suffix}", f"rhs{suffix}"
            if left in table:
                table[left], table[right] = table[right], table[left]
