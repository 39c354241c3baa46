"""Puts the blocks that share operands on one chiplet, and so behind one L2 cache.

The hardware deals blocks to the chiplets in turn. After this pass, each takes one run of
neighbouring tiles instead.
"""

from __future__ import annotations

from tiletriton.ir.types import INDEX
from tiletriton.passes.canonical.dce import clean_up
from tiletriton.passes.emit import Emitter
from tiletriton.passes.scheduled.block_order import chiplets_of, renumber, starting_order
from tiletriton.passes.unit import Unit


def run(unit: Unit) -> bool:
    function, axes = unit.function, unit.schedule.chiplet_axes
    if axes is None:
        return False
    emit = Emitter([], function.location)
    grid, started = starting_order(emit)
    do, chiplets = emit.unsigned, emit.constant(chiplets_of(unit), INDEX)
    total = do("muli", do("muli", grid[0], grid[1]), grid[2])
    chiplet, turn = do("remi", started, chiplets), do("divi", started, chiplets)
    # The first few chiplets get one block more.
    longer = do("mini", chiplet, do("remi", total, chiplets))
    first = do("addi", do("muli", chiplet, do("divi", total, chiplets)), longer)
    rest, index = do("addi", first, turn), {}
    for axis in axes[:-1]:
        index[axis], rest = do("remi", rest, grid[axis]), do("divi", rest, grid[axis])
    renumber(function, index | {axes[-1]: rest}, emit)
    return clean_up(unit)
