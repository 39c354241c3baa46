"""Finds for each node of one graph the node of the other that does its job.

Nodes that compute the same are paired first. From those, pairs spread along the edges, the best
supported first, which carries the matching across the places that differ.
"""

from __future__ import annotations

import heapq
import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator

from tiletriton.diffing.graph import PARAMETER, Graph, Node
from tiletriton.ir.types import Tile

Label = Callable[[Node], Hashable]
#: A node with more users of one kind than this says too little about which is which.
_MOST_CANDIDATES = 64
_FAMILIES = [
    {"make_partition_view", "make_strided_view", "make_gather_scatter_view"},
    {"load_view_tko", "load_ptr_tko"},
    {"store_view_tko", "store_ptr_tko"},
]


def match(a: Graph, b: Graph) -> dict[Node, Node]:
    """Each paired node of either graph, and its partner."""
    matcher = _Matcher(a, b)
    for label in (_exact, _loose):
        matcher.pair_by(_colours(a, b, label, matcher.partners).__getitem__)
    matcher.spread()
    matcher.bridge()
    for label in (_exact, _loose):
        matcher.pair_by(label)
        matcher.spread()
    matcher.pair_twins(_colours(a, b, _exact, matcher.partners).__getitem__)
    return matcher.partners


def _has_same_positions(a: Graph, b: Graph) -> bool:
    """Whether parameters correspond by position. cuTile.jl adds one at the end."""
    return all(
        ("ptr" in str(x.types)) == ("ptr" in str(y.types))
        for x, y in zip(a.parameters, b.parameters, strict=False)
    )


def _exact(node: Node) -> Hashable:
    return node.name, node.types, repr(node.attributes)


def _loose(node: Node) -> Hashable:
    return node.name, node.attributes.get("side")


def _colours(a: Graph, b: Graph, label: Label, partners: dict[Node, Node]) -> dict[Node, int]:
    """Nodes have one colour if their labels, and those of all that they depend on, are equal.

    A back edge has the colour of the round before, so rounds repeat until they tell no more apart.
    """
    colours: dict[Node, int] = {}
    count = -1
    while count < (count := len(set(colours.values()))):
        earlier, colours = colours, {}
        palette: dict[Hashable, int] = defaultdict(itertools.count().__next__)
        for node in itertools.chain(a.nodes, b.nodes):
            if node in partners or node.name == PARAMETER:
                colours[node] = palette[frozenset((node, partners.get(node)))]
                continue
            sources = (
                (role, result, palette[label(x)] if x.is_literal else known.get(x, -1))
                for role, (x, result), is_back in node.edges
                for known in [earlier if is_back else colours]
            )
            waits = frozenset(colours.get(x.node) for x in node.waits) if label is _exact else None
            colours[node] = palette[label(node), waits, *sorted(sources)]
    return colours


class _Matcher:
    def __init__(self, a: Graph, b: Graph) -> None:
        self.partners: dict[Node, Node] = {}
        self._graphs = a, b
        self._places = {node: n for graph in (a, b) for n, node in enumerate(graph.nodes)}
        self._fresh: list[tuple[Node, Node]] = []
        self._is_positional = _has_same_positions(a, b)
        for x, y in zip(a.parameters, b.parameters, strict=False) if self._is_positional else ():
            if x in self._places and y in self._places:
                self._pair(x, y)

    def pair_by(self, key: Label) -> None:
        """Those that are alone with their key on each side."""
        for ours, theirs in self._classes(key):
            if len(ours) == len(theirs) == 1:
                self._pair(*ours, *theirs)

    def pair_twins(self, key: Label) -> None:
        """Those that nothing tells apart go in program order."""
        for ours, theirs in self._classes(key):
            rest = (y for y in theirs if y not in self.partners)
            for x in ours:
                if x not in self.partners and (y := next(rest, None)):
                    self._pair(x, y)
                    self.spread()

    def bridge(self) -> None:
        """Pair nodes of one kind that lie between the same pairs, with others in the way."""
        above, below = self._nearest(downwards=True), self._nearest(downwards=False)
        found = [
            (len(above[x] ^ above[y]) + len(below[x] ^ below[y]), x, y)
            for ours, theirs in self._classes(_loose)
            if max(len(ours), len(theirs)) <= _MOST_CANDIDATES
            for x, y in itertools.product(ours, theirs)
            if above[x] & above[y] and below[x] & below[y] and _has_tiles(x) and _has_tiles(y)
        ]
        for _, x, y in sorted(found, key=lambda each: each[0]):
            if x not in self.partners and y not in self.partners:
                self._pair(x, y)
                self.spread()

    def _nearest(self, *, downwards: bool) -> dict[Node, set[int]]:
        """For each open node, the first pairs on its ways up, or down. Pairs go by number."""
        found: dict[Node, set[int]] = defaultdict(set)
        for graph in self._graphs:
            for node in filter(self._is_open, graph.nodes[:: 1 if downwards else -1]):
                for other in node.sources() if downwards else (user for _, user in node.users):
                    partner = self.partners.get(other)
                    found[node] |= {min(id(other), id(partner))} if partner else found[other]
        return found

    def spread(self) -> None:
        queue: list[tuple[float, int, int, int, Node, Node]] = []
        serial = itertools.count()
        while self._fresh or queue:
            while self._fresh:
                for x, y in self._candidates(*self._fresh.pop()):
                    if score := self._score(x, y):
                        places = self._places[x], self._places[y]
                        heapq.heappush(queue, (-score, *places, next(serial), x, y))
            if queue:
                x, y = heapq.heappop(queue)[-2:]
                if x not in self.partners and y not in self.partners:
                    self._pair(x, y)

    def _pair(self, x: Node, y: Node) -> None:
        self.partners |= {x: y, y: x}
        self._fresh.append((x, y))

    def _is_open(self, node: Node) -> bool:
        is_settled = node.name == PARAMETER and self._is_positional
        return not (node in self.partners or node.is_literal or is_settled)

    def _classes(self, key: Label) -> Iterable[tuple[list[Node], list[Node]]]:
        classes: dict[Hashable, tuple[list[Node], list[Node]]] = defaultdict(lambda: ([], []))
        for side, graph in enumerate(self._graphs):
            for node in filter(self._is_open, graph.nodes):
                classes[key(node)][side].append(node)
        return classes.values()

    def _candidates(self, x: Node, y: Node) -> Iterator[tuple[Node, Node]]:
        groups: dict[Hashable, tuple[list[Node], list[Node]]] = defaultdict(lambda: ([], []))
        for side, node in enumerate((x, y)):
            for (direction, _), other in _neighbours(node):
                if self._is_open(other):
                    groups[direction][side].append(other)
        for ours, theirs in groups.values():
            if max(len(ours), len(theirs)) <= _MOST_CANDIDATES:
                yield from itertools.product(ours, theirs)

    def _score(self, x: Node, y: Node) -> float:
        """0 if they can't be partners. Ops of two kinds must agree in inputs and in a use."""
        theirs = set(_neighbours(y))
        shared = [way for way, each in _neighbours(x) if (way, self.partners.get(each)) in theirs]
        if x.name != y.name and not any({x.name, y.name} <= each for each in _FAMILIES):
            inputs = {self.partners.get(each) for each in x.sources()} == set(y.sources())
            is_used_alike = any(direction == "user" for direction, _ in shared)
            is_computed = x.is_pure and y.is_pure and x.types == y.types
            return 0.1 if inputs and is_used_alike and is_computed else 0
        waits = {self.partners.get(each.node) for each in x.waits} == {w.node for w in y.waits}
        likeness = [waits, *(feature(x) == feature(y) for feature in (_exact, _literals, _future))]
        return len(shared) + (1 + sum(likeness)) / 5


def _literals(node: Node) -> Hashable:
    return frozenset((role, _exact(use.node)) for role, use, _ in node.edges if use.node.is_literal)


def _future(node: Node) -> Hashable:
    """The kinds of its users, and of theirs."""
    return frozenset(
        (user.name, frozenset(each.name for _, each in user.users[:_MOST_CANDIDATES]))
        for _, user in node.users
    )


def _has_tiles(node: Node) -> bool:
    """Scalar arithmetic is too much alike to be paired from afar."""
    types = (*node.types, *(edge.use.type for edge in node.edges))
    return any(isinstance(kind, Tile) and kind.count > 1 for kind in types)


def _neighbours(node: Node) -> Iterator[tuple[tuple[str, Hashable], Node]]:
    for role, (source, result), _ in node.edges:
        yield ("source", (role, result)), source
    for (role, (_, result), _), user in node.users:
        yield ("user", (role, result)), user
