"""Roughly how large a launch is. It guides the schedule, and no code relies on it.

Launches fall into few classes, and those that get the same schedule share their code.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from tiletriton.abi.arguments import Flat
from tiletriton.abi.grid import Grid
from tiletriton.abi.interface import Interface

#: The classes of blocks for each multiprocessor. Powers of two follow.
_CROWDS = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2, 3, 4, 6, 8)
#: A block with such an accumulator fills a multiprocessor. Half of it takes this share of its time.
HUGE_DOT, _HALF_TILE = 128 * 256, 0.535


class GridClass(NamedTuple):
    #: Blocks for each multiprocessor, rounded.
    crowd: float
    #: Rounded down to powers of two, if the bounds of a loop depend on them.
    extents: tuple[int, ...] = ()
    #: For huge dots, the numbers of parts of each block with which the last wave is so empty that
    #: twice as many would end sooner.
    ragged: tuple[int, ...] = ()


class Sizes(NamedTuple):
    #: The flat arguments on which the bounds of a loop depend, rounded down to powers of two.
    arguments: tuple[int | None, ...] = ()
    grid: GridClass | None = None


UNKNOWN_SIZES = Sizes()


def grid_class(interface: Interface, grid: Grid, multiprocessors: int) -> GridClass:
    blocks = math.prod(grid) / multiprocessors
    return GridClass(
        crowd_class(blocks),
        tuple(map(_rounded, grid)) if interface.loops_over_grid else (),
        tuple(
            parts
            for parts in (1, 2)
            if interface.largest_dot >= parts * HUGE_DOT
            and math.ceil(2 * parts * blocks) * _HALF_TILE < math.ceil(parts * blocks)
        ),
    )


def crowd_class(blocks: float) -> float:
    return float(next((each for each in _CROWDS if blocks <= each), 2 ** round(math.log2(blocks))))


def argument_classes(interface: Interface, values: Sequence[Flat]) -> tuple[int | None, ...]:
    """Integers of one `integer_class` have the same."""
    pairs = zip(interface.formals, values, strict=True)
    return tuple(
        _count(x, formal.element.bits) if formal.bounds_a_loop else None for formal, x in pairs
    )


def _count(value: Flat, bits: int) -> int | None:
    return _rounded(value) if isinstance(value, int) and 0 <= value < 1 << bits - 1 else None


def _rounded(number: int) -> int:
    return 1 << number.bit_length() >> 1
