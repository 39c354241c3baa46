"""Both kernels as one listing, in which partners share a line and a name."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tiletriton.base.errors import Location
from tiletriton.diffing import words
from tiletriton.diffing.graph import EITHER, INSIDE, PARAMETER, UNLESS, Graph, Node, Use
from tiletriton.ir.optable import OPS

#: Operands that their position does not explain.
_NAMED = ("mask", "padding", "step", "start", "next", "then", "else", "break", "combine", "of")

_Row = tuple[Node | None, Node | None]


class Line(NamedTuple):
    #: " " for a line of both kernels, "-" for one of the first, "+" for one of the second.
    mark: str
    text: str
    a: Location | None
    b: Location | None


def align(a: Graph, b: Graph, partners: dict[Node, Node]) -> list[Line]:
    rows, names = _rows(a, b, partners), {}
    for number, row in enumerate(rows):
        for node in filter(None, row):
            names[node] = f"%{number}"
    lines = []
    for x, y in rows:
        ours, theirs = (node and _text(node, names) for node in (x, y))
        if x and y and ours == theirs:
            lines.append(Line(" ", f"{'  ' * x.depth}{ours}", x.location, y.location))
            continue
        indent = "  " * (x or y or Node("")).depth
        lines += [Line("-", f"{indent}{ours}", x.location, None)] if x else []
        lines += [Line("+", f"{indent}{theirs}", None, y.location)] if y else []
    return lines


def _rows(a: Graph, b: Graph, partners: dict[Node, Node]) -> list[_Row]:
    """In the order of `a`, where a node of `b` alone follows the one before it in `b`. But what a
    row uses on either side comes before it."""
    rows: dict[Node, _Row] = {node: (node, partners.get(node)) for node in a.nodes}
    places, last = {node: (n, 0) for n, node in enumerate(a.nodes)}, -1
    for n, node in enumerate(b.nodes, 1):
        if node in partners:
            rows[node], last = rows[partners[node]], places[partners[node]][0]
        else:
            rows[node], places[node] = (None, node), (last, n)
    ordered: dict[_Row, None] = {}
    opened: set[_Row] = set()
    work = [rows[node] for node in sorted(places, key=places.__getitem__, reverse=True)]
    while work:
        if (row := work[-1]) in opened:
            ordered[work.pop()] = None
            continue
        opened.add(row)
        edges = (edge for node in filter(None, row) for edge in node.edges if not edge.is_back)
        sources = (rows[edge.use.node] for edge in edges if not edge.use.node.is_literal)
        work += reversed([each for each in sources if each not in opened])
    return list(ordered)


def _text(node: Node, names: dict[Node, str]) -> str:
    is_named = node.types or any(edge.role == "of" for edge, _ in node.users)
    parts = [f"{names[node]} =" if is_named else "", node.name]
    parts += [", ".join(_operands(node, names)), *_attributes(node)]
    if node.types:
        parts.append(f": {', '.join(dict.fromkeys(map(words.short_type, node.types)))}")
    if node.assumed:
        facts = (f"{kind} {words.plain(x)}" for (_, kind), x in sorted(node.assumed.items()))
        parts.append(f"assumed({', '.join(facts)})")
    return " ".join(filter(None, parts))


def _name(use: Use, names: dict[Node, str]) -> str:
    if use.node.is_literal:
        return str(use.node.attributes["value"])
    return names[use.node] + f"#{use.result}" * (len(use.node.types) > 1)


def _operands(node: Node, names: dict[Node, str]) -> Iterator[str]:
    groups: dict[str, list[str]] = {}
    for role, use, _ in node.edges:
        groups.setdefault(role.partition("[")[0], []).append(_name(use, names))
    for group, values in groups.items():
        text = ", ".join(sorted(values) if group == EITHER else values)
        if group in ("index", "shape", "strides"):
            yield f"{group}=[{text}]"
        elif group not in (INSIDE, UNLESS):
            yield f"{group}={text}" if group in _NAMED else text


def _attributes(node: Node) -> Iterator[str]:
    defaults = OPS[node.name].defaults if node.name in OPS else {}
    for name, value in node.attributes.items():
        if node.name == PARAMETER:
            yield str(value)
        elif value != defaults.get(name):
            yield name if value is True else f"{name}={words.plain(value):.200}"
