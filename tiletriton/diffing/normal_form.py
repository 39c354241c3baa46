"""Builds a kernel's graph, and leaves out what front ends differ in to no effect.

Equal pure ops are one node; unused ones, and reshapes of unit axes, are none. Assumptions become
facts about values, and tokens the order that they give. Each value that a loop carries is a node,
so those have no order.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from tiletriton.analysis.contiguity import long_axes, only_moves_unit_axes
from tiletriton.diffing.graph import EITHER, INSIDE, PARAMETER, UNLESS, Edge, Graph, Node, Use
from tiletriton.diffing.tokens import Tokens
from tiletriton.ir.core import Block, Bounded, DivBy, Function, Module, Op, Value, expect
from tiletriton.ir.literals import spell
from tiletriton.ir.traits import Trait
from tiletriton.ir.types import INDEX, TensorView, Tile, Type

#: `a > b` is written `b < a`.
_MIRRORED = {"gt": "lt", "ge": "le"}


def graph_of(module: Module, function: Function) -> Graph:
    builder = _Builder(module)
    parameters = [
        builder.part(PARAMETER, value, None, position=n)
        for n, value in enumerate(function.body.arguments)
    ]
    for each in parameters:
        each.location = function.location
    builder.block(function.body, None, "return")
    builder.tokens.order()
    nodes = _live(builder.nodes, builder.effects)
    for node in nodes:
        for edge in node.edges:
            edge.use.node.users.append((edge, node))
    return Graph(function.name, function.location, function.hints, parameters, nodes)


def _live(nodes: Sequence[Node], effects: Sequence[Node]) -> list[Node]:
    live, work = set(effects), list(effects)
    while work:
        fresh = set(work.pop().sources()) - live
        live |= fresh
        work += fresh
    return [node for node in nodes if node in live]


class _Builder:
    def __init__(self, module: Module) -> None:
        self.nodes: list[Node] = []
        self.effects: list[Node] = []
        self.tokens = Tokens()
        self._globals = {each.name: each for each in module.globals}
        self._uses: dict[Value, Use] = {}
        self._shared: dict[object, Node] = {}
        self._depth = 0

    def block(self, block: Block, parent: Node | None, ending: str) -> list[Op]:
        """Returns the terminators by which it may be left. `ending` is the one that is no exit."""
        exits: list[Op] = []
        place = [Edge(INSIDE, Use(parent))] if parent else []
        for op in block.ops:
            if op.has(Trait.TERMINATOR):
                exits.append(op)
                if op.name != ending:
                    self.effects.append(self._add(Node(op.name, edges=list(place)), op))
            elif op.has(Trait.BRANCH) or op.has(Trait.LOOP):
                node = self._add(Node(op.name, edges=list(place)), op)
                if leaving := (self._branch if op.has(Trait.BRANCH) else self._loop)(op, node):
                    exits += leaving
                    place = [*place[: bool(parent)], Edge(UNLESS, Use(node))]
            else:
                self._plain(op, place)
        return exits

    def part(self, name: str, value: Value, op: Op | None, *edges: Edge, **attributes: int) -> Node:
        node = self._add(Node(name, (value.type,), attributes, list(edges), is_part=True), op)
        self._uses[value] = Use(node)
        return node

    def _add(self, node: Node, op: Op | None) -> Node:
        node.location, node.depth = op.location if op else None, self._depth
        self.nodes.append(node)
        return node

    def _nested(self, block: Block, parent: Node | None, ending: str) -> list[Op]:
        self._depth += 1
        exits = self.block(block, parent, ending)
        self._depth -= 1
        return exits

    # Regions

    def _branch(self, op: Op, node: Node) -> list[Op]:
        node.edges.append(Edge("condition", self._uses[op.operand("condition")]))
        exits = self._nested(op.regions[0], node, "yield")
        other = self._add(Node("else", edges=[Edge(INSIDE, Use(node))], is_part=True), op)
        exits += self._nested(op.regions[1], other, "yield")
        ends = {name: x.terminator for name, x in zip(("then", "else"), op.regions, strict=True)}
        self._results(op, node, {name: end for name, end in ends.items() if end.name == "yield"})
        return [each for each in exits if each.name != "yield"]

    def _results(self, op: Op, node: Node, ends: dict[str, Op]) -> None:
        for n, result in enumerate(op.results):
            given = {role: end.operands["values"][n] for role, end in ends.items()}
            if result.is_token:
                self.tokens.follow(result, list(given.values()))
            else:
                edges = (Edge(role, self._uses[value]) for role, value in given.items())
                self.part("result", result, op, Edge("of", Use(node)), *edges)

    def _loop(self, op: Op, node: Node) -> list[Op]:
        body, starts = op.regions[0], op.operands["values"]
        arguments = body.arguments[op.has(Trait.COUNTED) :]
        if op.has(Trait.COUNTED):
            node.types, node.attributes = (body.arguments[0].type,), _attributes(op)
            node.edges += (Edge(x, self._uses[op.operand(x)]) for x in ("lower", "upper", "step"))
            self._uses[body.arguments[0]] = Use(node)
        self._depth += 1
        for value, start in zip(arguments, starts, strict=True):
            if not value.is_token:
                edges = Edge("of", Use(node)), Edge("start", self._uses[start])
                self.part("carried", value, op, *edges)
        self._depth -= 1
        exits = self._nested(body, node, "continue")
        onward, breaks = ([x for x in exits if x.name == name] for name in ("continue", "break"))
        for n, (value, start) in enumerate(zip(arguments, starts, strict=True)):
            self._carry(value, start, [each.operands["values"][n] for each in onward])
        if op.has(Trait.COUNTED):
            for n, (result, value) in enumerate(zip(op.results, arguments, strict=True)):
                if result.is_token:
                    lasts = [each.operands["values"][n] for each in onward]
                    self.tokens.follow(result, [starts[n], *lasts])
                else:
                    self.part("last", result, op, Edge("value", self._uses[value]))
        else:
            self._results(op, node, dict(_numbered("break", breaks)))
        return [each for each in exits if each.name == "return"]

    def _carry(self, value: Value, start: Value, nexts: list[Value]) -> None:
        if value.is_token:
            self.tokens.follow(value, [start], nexts)
        else:
            edges = (Edge(role, self._uses[x], True) for role, x in _numbered("next", nexts))
            self._uses[value].node.edges += edges

    def _combiner(self, op: Op) -> Iterator[Edge]:
        body = op.regions[0]
        self._depth += 1
        for n, value in enumerate(body.arguments):
            source = Edge("of", self._uses[op.operands["values"][n // 2]])
            self.part("element", value, op, source, side=n % 2)
        self._depth -= 1
        self._nested(body, None, "yield")
        for role, value in _numbered("combine", body.terminator.operands["values"]):
            yield Edge(role, self._uses[value])

    # Other ops

    def _plain(self, op: Op, place: list[Edge]) -> None:
        results = [value for value in op.results if not value.is_token]
        if op.is_pure and not results:
            for token in op.results:
                self.tokens.follow(token, op.inputs)
        elif (same := self._folded(op)) is not None:
            self._uses[op.result] = same
        else:
            types = tuple(value.type for value in results)
            node = Node(op.name, types, _attributes(op), list(self._edges(op)), is_pure=op.is_pure)
            node = self._share(node, op) if op.is_pure else self._effect(node, op, place)
            self._uses.update((value, Use(node, n)) for n, value in enumerate(results))

    def _effect(self, node: Node, op: Op, place: list[Edge]) -> Node:
        node.edges += place
        self.effects.append(self._add(node, op))
        self.tokens.add(op, node)
        return node

    def _share(self, node: Node, op: Op) -> Node:
        edges = sorted((role, id(use.node), use.result) for role, use, _ in node.edges)
        key = node.name, node.types, repr(node.attributes), *edges
        if key not in self._shared:
            self._shared[key] = self._add(node, op)
            if op.name == "get_global":
                variable = self._globals[node.attributes.pop("name")]
                values = _spelled(variable.values, Value(variable.type))
                node.attributes |= {"holds": variable.type, "value": values}
        return self._shared[key]

    def _edges(self, op: Op) -> Iterator[Edge]:
        groups, predicate = op.operands, op.attributes.get("predicate")
        if predicate in _MIRRORED:
            groups = {"lhs": groups["rhs"], "rhs": groups["lhs"]}
        for group, values in groups.items():
            uses = [self._uses[value] for value in values if not value.is_token]
            if group in ("shape", "strides") and isinstance(kind := op.result.type, TensorView):
                dynamic, sizes = iter(uses), getattr(kind, group)
                uses = [next(dynamic) if n is None else self._literal(str(n), INDEX) for n in sizes]
            if op.spec.operands[group].kind == "operand":
                role = EITHER if op.has(Trait.COMMUTATIVE) or predicate in ("eq", "ne") else group
                yield from (Edge(role, use) for use in uses)
            else:
                yield from (Edge(f"{group}[{n}]", use) for n, use in enumerate(uses))
        if op.has(Trait.COMBINER):
            yield from self._combiner(op)

    def _literal(self, text: str, kind: Type) -> Use:
        node = Node("constant", (kind,), {"value": text}, is_literal=True)
        return Use(self._shared.setdefault((text, kind), node))

    def _folded(self, op: Op) -> Use | None:
        """What an op's one result is equal to, if it needs no node."""
        if op.name == "constant" and len(values := op.attributes["value"]) == 1:
            return self._literal(_spelled(values, op.result), op.result.type)
        if op.name == "assume":
            self._assume(op, source := self._uses[op.operand("source")])
            return source
        if op.name not in ("reshape", "broadcast", "ptr_to_ptr") or op.attributes:
            return None
        source = self._uses[op.operand("source")]
        if source.node.is_literal:
            return self._literal(source.node.attributes["value"], op.result.type)
        if op.operand("source").type == op.result.type or only_moves_unit_axes(op):
            return source
        if not op.name == source.node.name == "reshape" or source.node.attributes:
            return None
        first = source.node.edges[0]
        shapes = (expect(Tile, kind).shape for kind in (first.use.type, op.result.type))
        if len({tuple(size for size in shape if size > 1) for shape in shapes}) == 1:
            return first.use
        return Use(self._share(Node(op.name, (op.result.type,), {}, [first], is_pure=True), op))

    def _assume(self, op: Op, use: Use) -> None:
        """The strongest of each kind stays."""
        node, predicate = use.node, op.attributes["predicate"]
        where = " in a region" if node.name == PARAMETER and self._depth else ""
        facts: list[tuple[str, Any, Any]]
        if isinstance(predicate, Bounded):
            facts = [("at least", predicate.lower, max), ("at most", predicate.upper, min)]
        elif isinstance(predicate, DivBy):
            groups = f" (every {predicate.every} along {predicate.along})" * bool(predicate.every)
            facts = [(f"divisor{groups}", predicate.divisor, math.lcm)] * (predicate.divisor > 1)
        else:
            facts = [("equal groups", predicate.groups, max)]
        for kind, value, stronger in facts:
            if value is not None and not node.is_literal:
                key = use.result, kind + where
                node.assumed[key] = stronger(node.assumed.get(key, value), value)
                node.assumed_at = node.assumed_at or op.location


def _numbered(role: str, items: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    return ((f"{role}[{n}]" if n else role, each) for n, each in enumerate(items))


def _spelled(patterns: Sequence[int], value: Value) -> str:
    return ", ".join(spell(pattern, value.number) for pattern in patterns)


def _attributes(op: Op) -> dict[str, Any]:
    found = dict(op.attributes)
    if op.name == "constant":
        found["value"] = _spelled(found["value"], op.result)
    if op.name in ("broadcast", "extract", "insert", "print_tko"):
        # Only to these does it matter where an operand's unit axes are, which no node says.
        tiles = (value.tile.shape for value in op.inputs if not value.is_token)
        found["axes"] = tuple(axis for shape in tiles for axis in long_axes(shape)) or None
    if "predicate" in found:
        found["predicate"] = _MIRRORED.get(found["predicate"], found["predicate"])
    if op.has(Trait.COMBINER):
        pairs = zip(found["identities"], op.results, strict=True)
        found["identities"] = ", ".join(_spelled([bits], value) for bits, value in pairs)
    return found
