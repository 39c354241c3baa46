"""Tells whether a block may wait for another. Two such blocks must not be in one batch."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from tiletriton.executor.syntax import Node, Region, Variable
from tiletriton.executor.table import EFFECTFUL


def may_wait(body: Region) -> bool:
    """A loop may wait if it ends on something that it reads from memory."""
    return any(_ends_on_memory(node) for node in body.walk() if node.name == "scf.while")


def _ends_on_memory(loop: Node) -> bool:
    nodes = [loop, *(node for region in loop.regions for node in region.walk())]
    reads = {
        result
        for node in nodes
        if node.name in EFFECTFUL and any(_is_address(each) for each in node.operands)
        for result in node.results
    }
    sources: dict[Variable, list[Variable]] = defaultdict(list)
    for node in nodes:
        for result, operands in _flows(node):
            sources[result] += operands
    pending, seen = [loop.regions[0].nodes[-1].operands[0]], set()
    while pending:
        if (value := pending.pop()) not in seen:
            seen.add(value)
            pending += sources[value]
    return not reads.isdisjoint(seen)


def _is_address(value: Variable) -> bool:
    return value.type.element.startswith("!tt.")


def _flows(node: Node) -> Iterator[tuple[Variable, list[Variable]]]:
    """Each value that an op defines, with those that decide it."""
    ends = [region.nodes[-1].operands for region in node.regions]
    if not node.name.startswith("scf."):
        for result in node.results:
            yield result, [*node.operands, *(each for end in ends for each in end)]
        return
    # The carried values come last in every list, after those that steer.
    count, given = len(node.results), [node.operands, *ends]
    if node.name == "scf.if":
        given[0] = node.operands + node.results
    steering = [each for values in given for each in values[: len(values) - count]]
    for values in node.results, *(region.arguments for region in node.regions):
        for back, value in enumerate(reversed(values), 1):
            yield value, steering + ([each[-back] for each in given] if back <= count else [])
