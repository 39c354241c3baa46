"""Two kernels, compared."""

from __future__ import annotations

from typing import NamedTuple

from tiletriton.diffing.findings import Finding, Side, find
from tiletriton.diffing.graph import Graph
from tiletriton.diffing.listing import Line, align
from tiletriton.diffing.matching import match
from tiletriton.diffing.mirror import mirror
from tiletriton.diffing.normal_form import graph_of
from tiletriton.ir.core import Function, Module

_MIRRORED = Finding(
    "axis order",
    "all arrays and tiles",
    "",
    Side("as written", ()),
    Side("the reverse of what is shown here, as cuTile.jl writes them", ()),
)


class Kernel(NamedTuple):
    module: Module
    function: Function


class Comparison(NamedTuple):
    #: Empty if they are the same.
    findings: list[Finding]
    listing: list[Line]


def compare(a: Kernel, b: Kernel, chip: str | None = None) -> Comparison:
    """`b` may be changed. It is taken with its axes reversed if that leaves fewer differences."""
    plain = _compare(graph_of(*a), graph_of(*b), chip)
    if len(plain.findings) < 2:
        return plain
    mirror(b.function)
    findings, listing = _compare(graph_of(*a), graph_of(*b), chip)
    is_closer = len(findings) + 1 < len(plain.findings)
    return Comparison([_MIRRORED, *findings], listing) if is_closer else plain


def _compare(a: Graph, b: Graph, chip: str | None) -> Comparison:
    partners = match(a, b)
    return Comparison(find(a, b, partners, chip), align(a, b, partners))
