"""The differences between two matched graphs, each named once, where it starts."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tiletriton.base.errors import Location
from tiletriton.diffing import words
from tiletriton.diffing.graph import EITHER, INSIDE, PARAMETER, UNLESS, Graph, Node, Use, Wait
from tiletriton.ir.hints import Hints, hints_for
from tiletriton.ir.optable import OPS
from tiletriton.ir.traits import Trait
from tiletriton.ir.types import Tile, Type

#: In the order in which they are listed.
KINDS = (
    "op count",
    "op",
    "tile shape",
    "type",
    "rounding",
    "flush to zero",
    "padding",
    "layout",
    "memory order",
    "constant",
    "operands",
    "control flow",
    "attribute",
    "assumption",
    "hint",
    "parameters",
)
_ATTRIBUTES = {
    "rounding": "rounding",
    "fast_acc": "rounding",
    "flush_to_zero": "flush to zero",
    "order": "memory order",
    "scope": "memory order",
    "inbounds": "assumption",
    "overflow": "assumption",
    "value": "constant",
    "identities": "constant",
}
_ROLES = {
    "padding": "padding",
    "shape": "layout",
    "strides": "layout",
    INSIDE: "control flow",
    UNLESS: "control flow",
}


class Side(NamedTuple):
    value: str
    lines: tuple[Location, ...]


class Finding(NamedTuple):
    kind: str
    #: The ops, and what of them differs if the kind does not say that.
    subject: str
    topic: str
    a: Side
    b: Side


def find(a: Graph, b: Graph, partners: dict[Node, Node], chip: str | None) -> list[Finding]:
    """Hints count for `chip`, or else for each chip that either kernel names."""
    finder = _Finder(partners, chip)
    found = [*_counts(a, b, partners), *_parameters(a, b, partners)]
    for name, x, y in finder.hints(a.hints, b.hints):
        found.append(Finding("hint", "kernel", name, _side(x, a.location), _side(y, b.location)))
    for node in a.nodes:
        found += finder.of_pair(node, partners[node]) if node in partners else ()
    return sorted(_merged(found), key=lambda finding: KINDS.index(finding.kind))


def _side(value: object, *lines: Location | None) -> Side:
    return Side(words.plain(value), tuple(filter(None, lines)))


def _without_unit_axes(node: Node, kind: Type) -> Type:
    """For a node that treats all elements alike."""
    is_alike = node.is_part or Trait.ELEMENTWISE in OPS[node.name].traits
    if not (is_alike and isinstance(kind, Tile)):
        return kind
    return Tile(kind.element, tuple(size for size in kind.shape if size > 1))


def _group(role: str) -> str:
    return role.partition("[")[0]


def _merged(findings: Sequence[Finding]) -> Iterator[Finding]:
    """One change shows at each op that it reaches."""
    groups = defaultdict(list)
    for each in findings:
        own = each.subject if each.kind == "op count" else None
        groups[each.kind, own, each.topic, each.a.value, each.b.value].append(each)
    for group in groups.values():
        yield group[0]._replace(
            subject=", ".join(dict.fromkeys(each.subject for each in group)),
            a=_joined([each.a for each in group]),
            b=_joined([each.b for each in group]),
        )


def _joined(sides: Sequence[Side]) -> Side:
    lines = {str(line): line for side in sides for line in side.lines}
    return Side(sides[0].value, tuple(lines.values()))


def _counts(a: Graph, b: Graph, partners: dict[Node, Node]) -> Iterator[Finding]:
    """With the lines of the ops that have no partner. A region's parts go with some such op."""
    lone = [[x for x in g.nodes if x not in partners and x.name != PARAMETER] for g in (a, b)]
    ops = [node for node in lone[0] + lone[1] if not node.is_part] or lone[0] + lone[1]
    totals = [Counter(node.name for node in graph.nodes) for graph in (a, b)]
    for name in dict.fromkeys(node.name for node in ops):
        sides = (
            _side(total[name], *(node.location for node in nodes if node.name == name))
            for total, nodes in zip(totals, lone, strict=True)
        )
        is_moved = totals[0][name] == totals[1][name]
        yield Finding("op count", name, "in other places" * is_moved, *sides)


def _parameters(a: Graph, b: Graph, partners: dict[Node, Node]) -> Iterator[Finding]:
    if len(a.parameters) != len(b.parameters):
        counts = (_side(len(graph.parameters), graph.location) for graph in (a, b))
        yield Finding("parameters", "kernel", "number", *counts)
        return
    for x, y in zip(a.parameters, b.parameters, strict=True):
        if x.types != y.types and x not in partners:
            types = (_side(node.types[0], node.location) for node in (x, y))
            yield Finding("parameters", words.title(x), "type", *types)


class _Finder:
    def __init__(self, partners: dict[Node, Node], chip: str | None) -> None:
        self._partners, self._chip = partners, chip
        #: For each node, the aspects in which its types differ from its partner's.
        self._changed: dict[Node, set[str]] = defaultdict(set)

    def of_pair(self, x: Node, y: Node) -> Iterator[Finding]:
        title = words.title(x)
        for kind, topic, ours, theirs in self._differences(x, y):
            yield Finding(kind, title, topic, _side(ours, x.location), _side(theirs, y.location))
        for key in sorted(x.assumed.keys() | y.assumed.keys()):
            if x.assumed.get(key) != y.assumed.get(key):
                sides = (_side(n.assumed.get(key), n.assumed_at or n.location) for n in (x, y))
                yield Finding("assumption", title, key[1], *sides)

    def hints(self, ours: Hints | None, theirs: Hints | None) -> Iterator[tuple[str, Any, Any]]:
        named = sorted({*(ours or ()), *(theirs or ())} - {"default"})
        chips = [self._chip] if self._chip else named or ["default"]
        for chip in chips:
            x, y = hints_for(ours, chip), hints_for(theirs, chip)
            for name in sorted(x.keys() | y.keys()):
                if x.get(name) != y.get(name):
                    yield name + f" for {chip}" * (len(chips) > 1), x.get(name), y.get(name)

    def _differences(self, x: Node, y: Node) -> Iterator[tuple[str, str, object, object]]:
        if x.name != y.name:
            yield "op", "", x.name, y.name
        yield from self._types(x, y)
        for name in x.attributes | y.attributes:
            ours, theirs = x.attributes.get(name), y.attributes.get(name)
            if x.name != y.name and not (name in x.attributes and name in y.attributes):
                continue
            if name == "hints":
                yield from (("hint", *each) for each in self.hints(ours, theirs))
            elif ours != theirs:
                kind = "parameters" if x.name == PARAMETER else _ATTRIBUTES.get(name, "attribute")
                is_named = name.replace("_", " ") == kind or name == "value"
                yield kind, "" if is_named else name, ours, theirs
        yield from self._operands(x, y)
        yield from self._waits(x, y)

    def _types(self, x: Node, y: Node) -> Iterator[tuple[str, str, object, object]]:
        """What only follows from an operand's difference is left out."""
        sources = (edge.use.node for edge in x.edges if not edge.is_back)
        inherited = {kind for source in sources for kind in self._changed[source]}
        for pair in zip(x.types, y.types, strict=False):
            ours, theirs = (words.aspects(_without_unit_axes(x, each)) for each in pair)
            for key in (key for key in ours if ours[key] != theirs.get(key, ours[key])):
                self._changed[x].add(key[0])
                if key[0] not in inherited or key[0] not in ("tile shape", "type"):
                    yield *key, ours[key], theirs[key]
        self._changed[x] |= inherited if not x.types else set()

    def _operands(self, x: Node, y: Node) -> Iterator[tuple[str, str, object, object]]:
        roles = dict.fromkeys(edge.role for edge in x.edges + y.edges)
        kinds = {_group(role): kind for role in roles if (kind := self._kind_of(x, y, role))}
        for group, kind in kinds.items():
            sides = [[edge.use for edge in n.edges if _group(edge.role) == group] for n in (x, y)]
            sides = self._unequal(x, y, EITHER) if group == EITHER else sides
            a, b = (", ".join(map(words.operand, uses)) for uses in sides)
            if a == b:
                a, b = (", ".join(words.operand(use, typed=True) for use in uses) for uses in sides)
            yield kind, "" if group in (EITHER, kind) else group, a or None, b or None

    def _unequal(self, x: Node, y: Node, role: str) -> list[list[Use]]:
        ours, theirs = ([edge.use for edge in node.edges if edge.role == role] for node in (x, y))
        if x.name != y.name and not (ours and theirs):
            return [[], []]
        for use in list(ours):
            if same := next((each for each in theirs if self._is_same(x, role, use, each)), None):
                ours.remove(use)
                theirs.remove(same)
        return [ours, theirs]

    def _kind_of(self, x: Node, y: Node, role: str) -> str | None:
        """How an operand differs. One that has no partner is among the counts already."""
        ours, theirs = self._unequal(x, y, role)
        nodes, kind = [use.node for use in ours + theirs], _ROLES.get(_group(role))
        computed = [node for node in nodes if not node.is_literal]
        if kind in ("padding", "layout") and computed != nodes:
            return kind
        if not nodes or any(n not in self._partners and n.name != PARAMETER for n in computed):
            return None
        return kind or ("operands" if computed else "constant")

    def _is_same(self, user: Node, role: str, ours: Use, theirs: Use) -> bool:
        if not (ours.node.is_literal and theirs.node.is_literal):
            return (self._partners.get(ours.node), ours.result) == theirs
        inputs = (user, *user.sources())
        a, b = (x.type and _without_unit_axes(user, x.type) for x in (ours, theirs))
        is_retyped = a == b or any(self._changed[each] for each in inputs)
        is_size = _group(role) in ("index", "shape", "strides")
        return (is_retyped or is_size) and ours.node.attributes == theirs.node.attributes

    def _waits(self, x: Node, y: Node) -> Iterator[tuple[str, str, object, object]]:
        def beyond(node: Node, other: Node) -> str | None:
            extra = (
                wait
                for wait in node.waits
                if wait.node in self._partners
                and Wait(self._partners[wait.node], wait.is_earlier_iteration) not in other.waits
            )
            return ", ".join(sorted(set(map(words.wait, extra)))) or None

        if any(sides := (beyond(x, y), beyond(y, x))):
            yield "memory order", "waits for", *sides
