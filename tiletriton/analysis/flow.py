"""Where values come from and go to. Control flow must be structured (see `early_exits`)."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

from tiletriton.tileir.ir import Block, Op, Value

Users = Mapping[Value, list[Op]]


def users(body: Block) -> Users:
    """The ops that read each value, once for each operand."""
    found: dict[Value, list[Op]] = defaultdict(list)
    for op in body.walk():
        for value in op.inputs:
            found[value].append(op)
    return found


def carried(loop: Op) -> list[Value]:
    """The arguments of a loop's body that pass from one iteration to the next."""
    arguments = loop.regions[0].arguments
    return arguments[1:] if loop.name == "for" else arguments


def forwarded(op: Op) -> Iterator[tuple[Value, Value]]:
    """The (source, destination) pairs of values that a branch or loop passes along."""
    if op.name == "if":
        for region in op.regions:
            yield from zip(region.terminator.operands["values"], op.results, strict=True)
    elif op.name in ("for", "while"):
        for sources in (op.operands["values"], op.regions[0].terminator.operands["values"]):
            yield from zip(sources, carried(op), strict=True)
            yield from zip(sources, op.results, strict=True)


def propagate(
    body: Block, marks: Mapping[Value, int], follows: Callable[[Value], bool]
) -> dict[Value, int]:
    """Spread bit sets from marked values to all that derive from them, through `follows` values."""
    edges: dict[Value, list[Value]] = defaultdict(list)
    for op in body.walk():
        direct = () if op.regions else ((a, b) for a in op.inputs for b in op.results)
        for source, destination in (*direct, *forwarded(op)):
            if follows(source) and follows(destination):
                edges[source].append(destination)
    reached = defaultdict(int, marks)
    # Later definitions first, so that straight-line code needs a single pass for each mark.
    work = list(marks)[::-1]
    while work:
        source = work.pop()
        for destination in edges[source]:
            if reached[source] & ~reached[destination]:
                reached[destination] |= reached[source]
                work.append(destination)
    return reached
