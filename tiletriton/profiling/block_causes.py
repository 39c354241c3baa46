"""Causes in the size of a block, the number of blocks, and the types that they compute in."""

from __future__ import annotations

import math
from collections.abc import Iterator

from tiletriton.analysis.loops import strides_over_grid
from tiletriton.analysis.register_pressure import RegisterPressure
from tiletriton.base.elements import F64
from tiletriton.ir.core import Op
from tiletriton.ir.traits import Trait
from tiletriton.ir.types import Tile
from tiletriton.profiling.causes import Cause, cause
from tiletriton.profiling.dot_causes import L2_FACTOR
from tiletriton.profiling.subject import Subject

#: A multiprocessor starts a block in about so many cycles.
_START_CYCLES = 150
#: Roughly the operations of a division, and of a function such as `exp`, in f64.
_F64_OPERATIONS = {"addf": 2, "subf": 2, "mulf": 2, "fma": 2, "ftof": 8, "maxf": 4, "minf": 4}
_F64_FUNCTION = 60


def find(subject: Subject) -> Iterator[Cause]:
    yield from _spills(subject)
    yield from _doubles(subject)
    if subject.has_grid:
        yield from _few_blocks(subject)
        yield from _tiny_blocks(subject)


def _spills(subject: Subject) -> Iterator[Cause]:
    binary, pressure = subject.code.binary, subject.analyses[RegisterPressure]
    tiles = [op for op in subject.counts if op.results and pressure.words(op.result)]
    if not binary.spilled_bytes or not tiles:
        return
    op = max(tiles, key=lambda x: (pressure.words(x.result), x.is_load or x.has(Trait.DOT)))
    runs = max(
        subject.counts[x]
        for x in tiles
        if pressure.words(x.result) * 4 >= pressure.words(op.result)
    )
    yield cause(
        "spills",
        op.location,
        f"each thread spills {binary.spilled_bytes} bytes beyond its {binary.registers} registers; "
        f"the largest tile is this {op.result.type}",
        "use smaller tiles, in a loop if need be, and ask for no more occupancy than they leave",
        runs * binary.threads * 2 * binary.spilled_bytes / (L2_FACTOR * subject.card.bandwidth),
    )


def _is_double(op: Op) -> bool:
    tiles = [x.type for x in (*op.inputs, *op.results) if isinstance(x.type, Tile)]
    return op.is_pure and op.has(Trait.ELEMENTWISE) and any(x.element == F64 for x in tiles)


def _doubles(subject: Subject) -> Iterator[Cause]:
    if any(op.payload.tile.element == F64 for op in subject.accesses):
        return
    work = {
        op: count * op.result.tile.count * _F64_OPERATIONS.get(op.name, _F64_FUNCTION)
        for op, count in subject.counts.items()
        if op.results and _is_double(op)
    }
    if work:
        seconds = sum(work.values()) / subject.card.rate(subject.card.f64_flops)
        yield cause(
            "f64",
            next(iter(work)).location,
            "the kernel computes in float64 from here on, though no array has that type",
            "keep to float32; in Julia, write literals as 0.5f0",
            seconds - subject.least_seconds / 2,
        )


def _few_blocks(subject: Subject) -> Iterator[Cause]:
    blocks, count = (
        subject.blocks * (subject.code.program.options.num_ctas or 1),
        subject.card.multiprocessors,
    )
    loops = subject.function.body.find(Trait.COUNTED)
    is_sized = any(strides_over_grid(subject.analyses, each) for each in loops)
    if not 0 < blocks < 4 * count or (is_sized and not subject.is_on_card):
        return
    waves = math.ceil(blocks / count)
    text = f"{blocks} block{'s' * (blocks > 1)} leave{'s' * (blocks == 1)} "
    text += f"{waves * count - blocks} of {count} multiprocessors idle"
    text += " in the last wave" * (waves > 1)
    # A multiprocessor can draw more than its share of the bandwidth, though not of the flops.
    alone = max(
        subject.bytes / subject.card.bandwidth / 1.5, sum(map(subject.seconds_of, subject.dots))
    )
    yield cause(
        "few-blocks",
        subject.function.location,
        text,
        "divide the work among more blocks, with smaller tiles or shorter loops",
        alone * waves * count / blocks - subject.least_seconds,
    )


def _tiny_blocks(subject: Subject) -> Iterator[Cause]:
    is_started = subject.blocks and not subject.code.program.options.persistent
    if subject.accesses and subject.is_exact and is_started:
        each = sum(map(subject.moved, subject.accesses)) / subject.blocks
        yield cause(
            "tiny-blocks",
            max(subject.accesses, key=subject.moved).location,
            f"each of {subject.blocks:,} blocks moves only {each:.0f} bytes, "
            "so starting them takes longer than their work",
            "use larger tiles, of 4 KiB or more, and fewer blocks",
            subject.blocks * _START_CYCLES / subject.card.rate(1) - subject.least_seconds,
        )
