"""Parses TTIR text into plain Python objects."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tiletriton.base.errors import Location
from tiletriton.ttir.mlir import ir, new_context
from tiletriton.ttir.types import Type

_TENSOR = re.compile(r"tensor<((?:\d+x)+)(.*)>")
_FILE_LOCATION = re.compile(r'loc\((".*"):(\d+):(\d+)\)')
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")


@dataclass(frozen=True)
class Variable:
    """A value, and its place in a block's environment."""

    slot: int
    type: Type


@dataclass(frozen=True)
class Region:
    arguments: list[Variable]
    nodes: list[Node]

    def walk(self) -> Iterator[Node]:
        for node in self.nodes:
            yield node
            for region in node.regions:
                yield from region.walk()


@dataclass(frozen=True)
class Node:
    name: str
    operands: list[Variable]
    results: list[Variable]
    #: In MLIR's syntax.
    attributes: dict[str, str]
    regions: list[Region]
    location: Location | None

    @property
    def type(self) -> Type:
        return self.results[0].type

    def integers(self, name: str) -> list[int]:
        """The numbers in an attribute such as `3 : i32`, `dense<16> : …` or `array<i32: 1, 0>`."""
        text = self.attributes[name].removeprefix("array<i32").partition(" : ")[0]
        return [int(number) for number in re.findall(r"-?\d+", text)]

    def integer(self, name: str) -> int:
        return self.integers(name)[0]

    def string(self, name: str) -> str:
        return _unquote(self.attributes[name])


@dataclass(frozen=True)
class Function:
    body: Region
    #: What each argument claims to be divisible by.
    divisors: list[int]
    slots: int


def _unquote(literal: str) -> str:
    def unescape(match: re.Match[bytes]) -> bytes:
        return bytes.fromhex(match[1].decode()) if len(match[1]) == 2 else match[1]

    return _ESCAPE.sub(unescape, literal[1:-1].encode()).decode(errors="replace")


def _type(text: str) -> Type:
    tensor = _TENSOR.fullmatch(text)
    return Type(tensor[2], tuple(map(int, tensor[1].split("x")[:-1]))) if tensor else Type(text)


def parse(text: str) -> Function:
    variables: dict[Any, Variable] = {}

    def define(value: Any) -> Variable:
        variables[value] = Variable(len(variables), _type(str(value.type)))
        return variables[value]

    def region(source: Any) -> Region:
        block = source.blocks[0]
        arguments = [define(value) for value in block.arguments]
        return Region(arguments, [node(op.operation) for op in block.operations])

    def node(op: Any) -> Node:
        named = (op.attributes[number] for number in range(len(op.attributes)))
        where = _FILE_LOCATION.fullmatch(str(op.location))
        return Node(
            name=op.name,
            operands=[variables[value] for value in op.operands],
            results=[define(value) for value in op.results],
            attributes={each.name: str(each.attr) for each in named},
            regions=[region(each) for each in op.regions],
            location=Location(_unquote(where[1]), int(where[2]), int(where[3])) if where else None,
        )

    module = ir.Module.parse(text, new_context())
    function = module.body.operations[0].operation
    hints = (
        re.search(r"divisibility = (\d+)", str(each)) for each in function.attributes["arg_attrs"]
    )
    body = region(function.regions[0])
    return Function(body, [int(hint[1]) if hint else 1 for hint in hints], len(variables))
