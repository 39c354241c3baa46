"""Which facts about its arguments a kernel would gain from."""

from __future__ import annotations

from collections import defaultdict

from tiletriton.abi.interface import Formal, Interface, Pairs
from tiletriton.analysis.effects import Origins
from tiletriton.analysis.estimates import Estimates
from tiletriton.analysis.graph import FlowGraph
from tiletriton.analysis.manager import Analyses
from tiletriton.analysis.repeats import repeats
from tiletriton.analysis.views import extent_of, unwrap
from tiletriton.base.errors import BytecodeError
from tiletriton.ir.control import controls
from tiletriton.ir.core import DivBy, Value
from tiletriton.ir.traits import Trait
from tiletriton.ir.types import Pointer, Tile

_GRID_QUERIES = ("get_tile_block_id", "get_num_tile_blocks")


def interface(analyses: Analyses) -> Interface:
    function, origins = analyses.function, analyses[Origins]
    divisors: dict[Value, set[int]] = defaultdict(set)
    used: set[Value] = set()
    sizes: set[Value] = set()
    for op in function.body.walk():
        if op.name == "assume":
            if isinstance(predicate := op.attributes["predicate"], DivBy):
                divisors[unwrap(op.result)].add(predicate.divisor)
            continue
        used.update(map(unwrap, op.inputs))
        if op.name == "make_tensor_view":
            sizes.update(map(unwrap, op.operands["shape"] + op.operands["strides"]))
        if op.name == "make_partition_view":
            for axis, size in enumerate(op.result.view.tile):
                if isinstance(extent := extent_of(op.result, axis), Value):
                    divisors[unwrap(extent)].add(size)
    formals, counts = [], _loop_inputs(analyses)
    written, indirect = origins.written(), origins.written_indirectly()
    for position, value in enumerate(function.body.arguments):
        if not isinstance(value.type, Tile) or value.type.shape:
            raise BytecodeError(f"a kernel can't take a {value.type}", function.location)
        powers = frozenset(n for n in divisors[value] if n > 1 and not n & (n - 1))
        element = value.type.element
        formals.append(
            Formal(
                element=element.pointee if isinstance(element, Pointer) else element,
                is_pointer=isinstance(element, Pointer),
                used=value in used,
                is_size=value in sizes,
                divisors=powers,
                written=position in written,
                written_indirectly=position in indirect,
                bounds_a_loop=value in counts and value.is_integer,
            )
        )
    on_grid = any(x.op and x.op.name in _GRID_QUERIES for x in counts)
    largest = max((op.result.tile.count for op in function.body.find(Trait.DOT)), default=0)
    alike = _alike(analyses)
    return Interface(function.name, function.location, tuple(formals), on_grid, largest, alike)


def _alike(analyses: Analyses) -> Pairs:
    origins = analyses[Origins]
    pairs = (sorted(origins.of_access(a) | origins.of_access(b)) for a, b in repeats(analyses))
    return tuple(sorted({(each[0], each[1]) for each in pairs if len(each) == 2}))


def _loop_inputs(analyses: Analyses) -> set[Value]:
    """The scalars from which the kernel computes, with no load, how often its loops run."""
    loops, estimates = analyses.function.body.find(Trait.LOOP), analyses[Estimates]
    pending = [x for loop in loops for x in controls(loop)]
    found: set[Value] = set()
    while pending:
        if (value := pending.pop()) not in found and not (value.op and value.op.is_access):
            found.add(value)
            merge = analyses[FlowGraph].merges.get(value)
            pending += merge.sources + merge.controls if merge else estimates.sources(value)
    return found
