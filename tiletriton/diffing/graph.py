"""A kernel as a graph, in which only what an op depends on says where it is."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tiletriton.base.errors import Location
from tiletriton.ir.hints import Hints
from tiletriton.ir.types import Type

#: The roles of an op's parent, and of the last op before it that may leave their block.
INSIDE, UNLESS = "inside", "unless"
#: The role of both operands of a commutative op.
EITHER = "either"
PARAMETER = "parameter"


class Use(NamedTuple):
    """One result of a node."""

    node: Node
    result: int = 0

    @property
    def type(self) -> Type | None:
        return self.node.types[self.result] if self.node.types else None


class Edge(NamedTuple):
    role: str
    use: Use
    #: The source comes later, as what the next iteration starts with does.
    is_back: bool = False


class Wait(NamedTuple):
    node: Node
    is_earlier_iteration: bool


@dataclass(eq=False)
class Node:
    """An op, or one value that passes into or out of a region. Tokens are no values here."""

    name: str
    types: tuple[Type, ...] = ()
    attributes: dict[str, Any] = field(default_factory=dict)
    edges: list[Edge] = field(default_factory=list)
    location: Location | None = None
    #: How far a listing indents it.
    depth: int = 0
    #: A number that fills a tile. It is part of the ops that use it.
    is_literal: bool = False
    #: It stands for no op of Tile IR.
    is_part: bool = False
    is_pure: bool = False
    #: What is assumed of each result, by the result's number and the kind of fact.
    assumed: dict[tuple[int, str], Any] = field(default_factory=dict)
    assumed_at: Location | None = None
    #: The effects that tokens put before it.
    waits: set[Wait] = field(default_factory=set)
    users: list[tuple[Edge, Node]] = field(default_factory=list)

    def sources(self) -> Iterator[Node]:
        return (edge.use.node for edge in self.edges if not edge.use.node.is_literal)


@dataclass
class Graph:
    name: str
    location: Location | None
    hints: Hints | None
    parameters: list[Node]
    #: In program order, the parameters first. Only back edges lead to later nodes.
    nodes: list[Node]
