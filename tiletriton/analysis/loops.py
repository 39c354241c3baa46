"""The kinds of loop that call for a treatment of their own."""

from __future__ import annotations

from tiletriton.analysis.affine import Affine
from tiletriton.analysis.graph import FlowGraph
from tiletriton.analysis.manager import Analyses
from tiletriton.analysis.ranges import Ranges
from tiletriton.analysis.trends import Trends, scaled, steady
from tiletriton.analysis.uniformity import Uniformity, Varies
from tiletriton.ir.control import body_of, bounds_of, carried, counter_of
from tiletriton.ir.core import Op, Value
from tiletriton.ir.traits import Trait

_ARITHMETIC = ("addi", "subi", "muli")


def dots_in(loop: Op) -> list[Op]:
    return body_of(loop).find(Trait.DOT)


def is_uniform(analyses: Analyses, loop: Op) -> bool:
    """Whether every block runs a counted loop over the same range."""
    return analyses[Uniformity].is_uniform(*bounds_of(loop))


def uneven_axis(analyses: Analyses) -> tuple[int, int] | None:
    """The one axis along which blocks loop over ever more dots (+1), as in causal attention, or
    over ever fewer (-1), as in its gradients of K and V."""
    found: set[tuple[int, int]] = set()
    for loop in analyses.function.body.find(Trait.COUNTED):
        if dots_in(loop) and not strides_over_grid(analyses, loop):
            lower, upper, _ = (analyses[Trends][bound] for bound in bounds_of(loop))
            found |= steady(upper | scaled(lower, -1))
    # Where a loop was split, its last part may shrink as the first one grows.
    found = {each for each in found if each[1] > 0} or found
    return found.pop() if len(found) == 1 else None


def strides_over_grid(analyses: Analyses, loop: Op) -> bool:
    """Whether blocks take turns at a counted loop's work, as in a hand-made persistent kernel.

    Then some index advances further from one iteration to the next than from block to block.
    """
    if Varies.GRID in analyses[Uniformity][loop.operand("step")]:
        return True
    # Where a sum of block id and counter is used for anything but a longer sum, it is an index.
    uses = (op for op in body_of(loop).walk() if op.name not in _ARITHMETIC)
    indices = {x for op in uses for x in op.inputs if analyses[Affine].tracks(x)}
    advances = (_advances(analyses, loop, index) for index in (counter_of(loop), *indices))
    return any(0 < per_block < per_iteration for per_block, per_iteration in advances)


def _advances(analyses: Analyses, loop: Op, index: Value) -> tuple[int, int]:
    """How far an index moves from one block to the next, and may in one iteration."""
    affine, ranges, counter = analyses[Affine], analyses[Ranges], counter_of(loop)
    form = affine[index] + affine[loop.operand("lower")] * affine[index].terms.get(counter, 0)
    per_block, per_count = [], 0
    for symbol, coefficient in form.terms.items():
        name = symbol.op and symbol.op.name
        if name == "get_tile_block_id":
            per_block.append(abs(coefficient))
        elif symbol is counter:
            per_count += abs(coefficient)
        elif name == "muli" and (factor := _factor_of_counter(analyses, loop, symbol)):
            per_count += abs(coefficient) * ranges[factor].greatest
    return min(per_block, default=0), per_count * ranges[loop.operand("step")].greatest


def _factor_of_counter(analyses: Analyses, loop: Op, product: Value) -> Value | None:
    lhs, rhs = analyses[FlowGraph].sources(product)
    for counted, factor in ((lhs, rhs), (rhs, lhs)):
        if counter_of(loop) in analyses[Affine][counted].terms:
            return factor if analyses[Uniformity].is_uniform(factor) else None
    return None


def only_waits(loop: Op) -> bool:
    """Whether a loop does nothing but poll memory, until another block has changed it."""
    accesses = [op for op in body_of(loop).walk() if op.is_access]
    polls = len(accesses) == 1 and not (accesses[0].is_store or accesses[0].is_weak)
    return polls and all(each.argument.is_token for each in carried(loop))
