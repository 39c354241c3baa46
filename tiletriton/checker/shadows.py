"""Gives each value of a function a shadow, which says for each lane where it went wrong.

A shadow is zero, or the number of an `Origin`. With `UNDEFINED` set, the lane could hold anything.
Without it, the lane overflowed or is not finite, which matters only to an address or a store.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from tiletriton.checker.sites import SITE_BITS
from tiletriton.executor.syntax import Function, Node, Region, Variable
from tiletriton.executor.table import EFFECTFUL
from tiletriton.ttir.types import Type

UNDEFINED = 1 << SITE_BITS

_REARRANGING = frozenset(
    f"tt.{name}"
    for name in (
        "splat",
        "broadcast",
        "expand_dims",
        "reshape",
        "unsplat",
        "trans",
        "join",
        "split",
    )
)
#: Their rules take the operands, and then the operands' shadows.
_WITH_VALUES = {
    "arith.select": "select",
    "arith.andi": "and",
    "arith.muli": "and",
    "arith.ori": "or",
    "tt.dot": "dot",
}
#: They report what reaches them.
_SINKS = frozenset(("check.index", "check.pointers", "check.stored"))


def add_shadows(function: Function) -> Function:
    shadows = _Shadows(function.slots)
    nodes = shadows.rewrite(function.body.nodes[:-1])
    end = Node("check.end", [], [], {}, [], None)
    body = Region(function.body.arguments, [*nodes, end, function.body.nodes[-1]])
    return replace(function, body=body, slots=shadows.slots)


class _Shadows:
    def __init__(self, slots: int) -> None:
        self.slots = slots
        #: A value that has none is always right.
        self._of: dict[Variable, Variable] = {}
        self._nodes: list[Node] = []

    def rewrite(self, nodes: Iterable[Node]) -> list[Node]:
        for node in nodes:
            if node.regions:
                self._control(node)
            elif node.name in EFFECTFUL:
                self._effect(node)
            else:
                self._pure(node)
        return self._nodes

    def _variable(self, like: Variable) -> Variable:
        self.slots += 1
        return Variable(self.slots - 1, Type("i16", like.type.shape))

    def _define(self, values: Sequence[Variable]) -> list[Variable]:
        self._of.update({value: self._variable(value) for value in values})
        return [self._of[value] for value in values]

    def _get(self, values: Sequence[Variable]) -> list[Variable]:
        return [self._of.get(value) or self._clean(value) for value in values]

    def _clean(self, value: Variable) -> Variable:
        shadow = self._variable(value)
        self._nodes.append(Node("arith.constant", [], [shadow], {"value": "0"}, [], None))
        return shadow

    def _emit(self, node: Node, name: str, operands: list[Variable]) -> None:
        attributes = {key: x for key, x in node.attributes.items() if key != "tt.divisibility"}
        results = self._define(node.results)
        self._nodes.append(Node(name, operands, results, attributes, [], node.location))

    def _pure(self, node: Node) -> None:
        operands, name = node.operands, node.name
        known = [self._of[each] for each in operands if each in self._of]
        if name.startswith("check."):
            self._nodes.append(replace(node, name="tt.broadcast", operands=operands[:1]))
            if known or "shadow" in node.attributes:
                self._emit(node, name, [*operands, *self._get(operands)])
            return
        self._nodes.append(node)
        if not known:
            return
        if name in _REARRANGING:
            self._emit(node, name, self._get(operands))
        elif name == "tt.gather":
            self._emit(node, name, [*self._get(operands[:1]), operands[1]])
        elif name in _WITH_VALUES:
            self._emit(node, f"shadow.{_WITH_VALUES[name]}", [*operands, *self._get(operands)])
        elif len(known) == 1:
            self._of[node.results[0]] = known[0]
        else:
            self._emit(node, "shadow.join", known)

    def _effect(self, node: Node) -> None:
        if node.name in _SINKS:
            node = replace(node, operands=[*node.operands, *self._get(node.operands)])
        elif node.name == "tt.assert":
            self._steer(node, node.operands, "an assertion")
        elif node.name == "check.slice":
            self._steer(node, node.operands, f"the index of an {node.string('op')}")
        self._nodes.append(node)
        if node.name == "tt.load" and len(node.operands) == 3 and node.operands[2] in self._of:
            operands = [node.operands[1], self._of[node.operands[2]]]
            self._emit(node, "shadow.padding", operands)

    def _steer(self, node: Node, values: Sequence[Variable], what: str) -> None:
        for shadow in filter(None, map(self._of.get, values)):
            attributes = {"what": f'"{what}"'}
            self._nodes.append(Node("check.branch", [shadow], [], attributes, [], node.location))

    def _control(self, node: Node) -> None:
        """The shadows of the values that an op carries come after them."""
        count = len(node.results)
        steering, carried = _split(node.operands, 0 if node.name == "scf.if" else count)
        self._steer(node, steering, "a branch" if node.name == "scf.if" else "a loop's bounds")
        operands = [*node.operands, *self._get(carried)]
        if node.name == "scf.for" and steering[0] in self._of:
            self._of[node.regions[0].arguments[0]] = self._of[steering[0]]
        regions = [self._region(node, region) for region in node.regions]
        results = [*node.results, *self._define(node.results)]
        self._nodes.append(replace(node, operands=operands, results=results, regions=regions))

    def _region(self, owner: Node, region: Region) -> Region:
        count, arguments, end = len(owner.results), region.arguments, region.nodes[-1]
        if owner.name.startswith("tt."):
            left, right = _split(arguments, count)
            arguments = [*left, *self._define(left), *right, *self._define(right)]
        elif arguments:
            arguments = [*arguments, *self._define(_split(arguments, count)[1])]
        outer, self._nodes = self._nodes, []
        self.rewrite(region.nodes[:-1])
        condition, passed = _split(end.operands, count)
        self._steer(owner, condition, "a loop's condition")
        end = replace(end, operands=[*end.operands, *self._get(passed)])
        nodes, self._nodes = self._nodes, outer
        return Region(arguments, [*nodes, end])


def _split(values: list[Variable], last: int) -> tuple[list[Variable], list[Variable]]:
    return values[: len(values) - last], values[len(values) - last :]
