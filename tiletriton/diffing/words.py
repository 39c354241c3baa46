"""What the parts of a graph are called, in findings and in the listing."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import PurePath

from tiletriton.base.errors import Location
from tiletriton.diffing.graph import PARAMETER, Node, Use, Wait
from tiletriton.ir.types import TensorView, Tile, TileView, Type


def plain(value: object) -> str:
    if value is None or value == ():
        return "none"
    if isinstance(value, tuple):
        return f"[{', '.join(map(plain, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key}={plain(each)}' for key, each in value.items())}}}"
    if isinstance(value, bool):
        return str(value).lower()
    return text if (text := str(value)).isprintable() else repr(text)


def line(place: Location | None) -> str:
    return plain(f"{PurePath(place.file).name}:{place.line}") if place else ""


def title(node: Node) -> str:
    if node.name == PARAMETER:
        return f"parameter {node.attributes['position']}"
    return f"{node.name} value" if node.name in ("carried", "last") else node.name


def operand(use: Use, *, typed: bool = False) -> str:
    node = use.node
    if node.is_literal:
        return f"{node.attributes['value']}{f' : {use.type}' * typed}"
    which = f"#{use.result}" * (len(node.types) > 1)
    where = f" at {line(node.location)}" if node.location and node.name != PARAMETER else ""
    return f"{title(node)}{which}{where}"


def wait(each: Wait) -> str:
    return operand(Use(each.node)) + " (an earlier iteration)" * each.is_earlier_iteration


def shape(sizes: Sequence[int]) -> str:
    return "x".join(map(str, sizes)) or "scalar"


def aspects(kind: Type) -> dict[tuple[str, str], object]:
    """The parts of a type, by the kind and topic of a finding. An array's sizes are operands."""
    if isinstance(kind, Tile):
        return {("tile shape", ""): shape(kind.shape), ("type", ""): kind.element}
    if isinstance(kind, TensorView):
        return {("type", ""): kind.element, ("layout", "multicast"): kind.multicast}
    if isinstance(kind, TileView):
        is_strided = kind.kind == "strided_view"
        return {
            ("tile shape", ""): shape(kind.tile),
            ("type", ""): kind.tensor.element,
            ("padding", ""): kind.padding,
            ("layout", "dim_map"): kind.dim_map,
            ("layout", "traversal_strides"): kind.steps if is_strided else None,
            ("layout", "sparse_dim"): kind.sparse_dim,
        }
    return {}


def short_type(kind: Type) -> str:
    if isinstance(kind, TensorView):
        return f"array of {kind.element}"
    if not isinstance(kind, TileView):
        return str(kind).removeprefix("tile<").removesuffix(">")
    usual = (None, tuple(range(len(kind.tile))))
    parts = list(aspects(kind).items())[2:]
    rest = (f" {topic or name}={plain(x)}" for (name, topic), x in parts if x not in usual)
    return f"view of {shape(kind.tile)}x{kind.tensor.element}{''.join(rest)}"
