"""How many bytes one thread can move at once in a view access, and what limits that.

Triton's own axis analysis decides. This retraces it, to tell the user what to change.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from tiletriton.analysis.bounds import Bounds, Check
from tiletriton.analysis.contiguity import Contiguity
from tiletriton.analysis.divisibility import Divisibility, divisor_of
from tiletriton.analysis.manager import Analyses
from tiletriton.analysis.offsets import offsets_of
from tiletriton.analysis.ranges import Ranges
from tiletriton.analysis.views import tensor_of
from tiletriton.ir.core import Op

WIDEST = 16


def access_width(analyses: Analyses, access: Op, threads: int) -> tuple[int, str]:
    """The bytes, and the reason if they are fewer than `WIDEST`."""
    return min([(WIDEST, ""), *_limits(analyses, access, threads)], key=lambda pair: pair[0])


def view_width(analyses: Analyses, access: Op) -> int:
    """For however few threads."""
    return access_width(analyses, access, 1)[0]


def gather_width(analyses: Analyses, access: Op) -> int:
    """The same for an access through pointers, if its mask is no obstacle."""
    size, steps = access.payload.number.size, analyses[Contiguity]
    if steps.contiguous_axis(access) is None:
        return size
    if (offsets := offsets_of(analyses, access)) is None:
        return WIDEST
    divisor, widths = analyses[Divisibility], [WIDEST, analyses[Divisibility][offsets.base]]
    for coefficient, factors in offsets.terms:
        if not (coefficient == len(factors) == 1 and 1 in steps[factors[0].value]):
            widths.append(
                divisor_of(coefficient * math.prod(divisor[x] for x, _ in factors)) * size
            )
    return max(min(widths), size)


def _limits(analyses: Analyses, access: Op, threads: int) -> Iterator[tuple[int, str]]:
    view, (pointer, shape, strides) = access.address.view, tensor_of(access.address)
    size, inner = view.tensor.element.size, analyses[Contiguity].contiguous_axis(access)
    divisor = analyses[Divisibility].of
    if inner is None:
        yield size, "no dimension of the tile has stride 1"
        return
    yield max(divisor(pointer), size), f"the address is not a multiple of {WIDEST} bytes"
    for dim in view.dim_map:
        if dim != view.dim_map[inner] and analyses[Ranges].constant(shape[dim]) != 1:
            yield divisor(strides[dim]) * size, f"a stride is not a multiple of {WIDEST} bytes"
    start = divisor(access.operands["index"][inner]) * divisor(view.steps[inner])
    yield view.tile[inner] * size, f"the tile's rows are under {WIDEST} bytes"
    yield start * size, f"the tile may not start at a multiple of {WIDEST} bytes"
    if analyses[Bounds].checks(access)[inner] is Check.ELEMENTS:
        ends = divisor(shape[view.dim_map[inner]]) * size
        yield ends, f"the array's rows don't end on a multiple of {WIDEST} bytes"
    count = access.payload.tile.count
    yield max(count // threads, 1) * size, f"the tile is small for {threads} threads"
