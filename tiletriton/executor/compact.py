"""Two forms of a value that spare work for each element. Most ops take only plain arrays."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tiletriton.executor.table import Data, Function


class Shifted(NamedTuple):
    """Integers or pointers, as the sum of two values: one has a single lane, the other one row."""

    bases: Data
    offsets: Data


class Repeated(NamedTuple):
    """Floats that several blocks have loaded from the same place, as in a matmul."""

    tiles: Data
    #: For each block, the number of its tile.
    choices: Data


def dense(value: Data) -> Data:
    if type(value) is Shifted:
        return value.bases + value.offsets
    return value.tiles[value.choices] if type(value) is Repeated else value


def rows_of(value: Data, rows: Data) -> Data:
    """A value for some of a batch's blocks."""
    if type(value) is Shifted:
        return Shifted(rows_of(value.bases, rows), value.offsets)
    if type(value) is Repeated:
        return Repeated(value.tiles, value.choices[rows])
    return value[rows] if isinstance(value, np.ndarray) and len(value) > 1 else value


def once_a_tile(function: Function, value: Data) -> Data:
    """Apply a function of one array to a value of any form."""
    if type(value) is Repeated:
        return Repeated(function(value.tiles), value.choices)
    return function(dense(value))
