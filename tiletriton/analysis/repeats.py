"""Which operands could serve several dots from one buffer, as where the keys are the values too.

`wgmma` reads a matrix of 16-bit elements from shared memory either way round. For a dot that is too
short for it, the matrix would wait in registers, which costs more than a second load.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from itertools import combinations

from tiletriton.analysis.affine import Affine
from tiletriton.analysis.contiguity import can_mirror, long_axes
from tiletriton.analysis.feeds import Feeds
from tiletriton.analysis.graph import FlowGraph
from tiletriton.analysis.manager import Analyses
from tiletriton.ir.core import Op, Value
from tiletriton.ir.traits import Trait

#: The height of one `wgmma`.
MIN_SIDE = 64


def readers(analyses: Analyses) -> dict[Op, list[Op]]:
    """For each load of such a matrix, the dots of its own block that take it as it is."""
    graph, found = analyses[FlowGraph], dict[Op, list[Op]]()
    for dot in analyses.function.body.find(Trait.DOT):
        for feed in filter(None, analyses[Feeds].of_dot(dot)):
            load, tile = feed.load, feed.load.result.tile
            is_matrix = tile.element.size == 2 and len(long_axes(tile.shape)) == 2
            if is_matrix and not feed.conversions and graph.homes[load] is graph.homes[dot]:
                found.setdefault(load, []).append(dot)
    return dict(sorted(found.items(), key=lambda item: graph.order[item[0].result]))


def are_tall(dots: Sequence[Op], *, mirrored: bool) -> bool:
    return all(dot.result.tile.shape[-1 if mirrored else -2] >= MIN_SIDE for dot in dots)


def repeats(analyses: Analyses) -> Iterator[tuple[Op, Op]]:
    """Pairs of loads, the earlier first, that would take the same elements from one array."""
    dots, groups = readers(analyses), dict[Hashable, list[Op]]()
    for load in dots:
        if load.is_weak and "view" in load.operands and load.address.view.sparse_dim is None:
            groups.setdefault((analyses[FlowGraph].homes[load], _cut(load)), []).append(load)
    for first, second in (pair for loads in groups.values() for pair in combinations(loads, 2)):
        indices = zip(_indices(first), _indices(second), strict=True)
        is_same = all(analyses[Affine].difference(a, b) == 0 for a, b in indices)
        if is_same and _can_be_tall(analyses, dots[first] + dots[second]):
            yield first, second


def _can_be_tall(analyses: Analyses, dots: Sequence[Op]) -> bool:
    return are_tall(dots, mirrored=False) or (
        are_tall(dots, mirrored=True) and all(map(can_mirror, analyses.function.body.walk()))
    )


def _cut(load: Op) -> Hashable:
    """How it cuts tiles from its array, whatever the order of their axes."""
    view = load.address.view
    return view.tensor, view.padding, *sorted(zip(view.dim_map, view.tile, view.steps, strict=True))


def _indices(load: Op) -> list[Value]:
    """In the order of the array's axes."""
    by_dim = dict(zip(load.address.view.dim_map, load.operands["index"], strict=True))
    return [by_dim[dim] for dim in sorted(by_dim)]
