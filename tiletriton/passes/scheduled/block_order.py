"""Starts the longest blocks first, so that the last wave is made of short ones."""

from __future__ import annotations

from tiletriton.ir.core import Function, Value
from tiletriton.ir.types import INDEX
from tiletriton.passes.canonical.dce import clean_up
from tiletriton.passes.emit import Emitter
from tiletriton.passes.unit import Unit

#: Blocks are sorted within sections of about this many. Sorting all of a large grid would keep
#: apart the blocks that read the same data, until it has left the L2 cache.
SECTION = 1024
#: The same for blocks that each fill a multiprocessor, and so have larger tiles.
_SHORT_SECTION = 256


def run(unit: Unit) -> bool:
    """The blocks at one place on the other two axes form a line. A section takes a few lines, and
    runs the longest block of each, then the next, and so on."""
    if unit.schedule.longest_first is None:
        return False
    function, (axis, slope) = unit.function, unit.schedule.longest_first
    emit = Emitter([], function.location)
    grid, started = starting_order(emit)
    do, one = emit.unsigned, emit.constant(1, INDEX)
    first, second = (each for each in range(3) if each != axis)

    lines = do("muli", grid[first], grid[second])
    section = emit.constant(_SHORT_SECTION if unit.schedule.occupancy == 1 else SECTION, INDEX)
    width = do("maxi", do("divi", section, grid[axis]), one)
    if (chiplets := chiplets_of(unit)) > 1:
        # The blocks of a line, which read the same data, are then all dealt to one chiplet.
        rounded_up = do("addi", width, emit.constant(chiplets - 1, INDEX))
        width = do("andi", rounded_up, emit.constant(-chiplets, INDEX))
    section_size = do("muli", width, grid[axis])
    first_line = do("muli", do("divi", started, section_size), width)
    within = do("remi", started, section_size)
    width = do("mini", width, do("subi", lines, first_line))
    line = do("addi", first_line, do("remi", within, width))
    rank = do("divi", within, width)
    index = {
        axis: do("subi", do("subi", grid[axis], one), rank) if slope > 0 else rank,
        first: do("remi", line, grid[first]),
        second: do("divi", line, grid[first]),
    }
    renumber(function, index, emit)
    return clean_up(unit)


def chiplets_of(unit: Unit) -> int:
    """How many the tile blocks are dealt to. Those that share one's parts count as one."""
    return max(unit.target.chiplets // unit.schedule.parts, 1)


def starting_order(emit: Emitter) -> tuple[list[Value], Value]:
    """The grid, and this block's place in the order in which the hardware starts them."""
    grid = emit.op("get_num_tile_blocks", [INDEX] * 3, None).results
    x, y, z = emit.op("get_tile_block_id", [INDEX] * 3, None).results
    do = emit.unsigned
    # A grid of 2³¹ blocks or more would run for hours, since every block computes dots.
    return grid, do("addi", x, do("muli", grid[0], do("addi", y, do("muli", grid[1], z))))


def renumber(function: Function, index: dict[int, Value], emit: Emitter) -> None:
    """Give the block another id along each axis, which `emit` has computed."""
    function.body.substitute(
        {
            result: index[each]
            for op in function.body.walk()
            if op.name == "get_tile_block_id"
            for each, result in enumerate(op.results)
        }
    )
    function.body.ops[:0] = emit.ops
