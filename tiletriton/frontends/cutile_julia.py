"""cuTile.jl, inside this process through juliacall."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from tiletriton.errors import FrontEndError
from tiletriton.frontends.source import Source
from tiletriton.runtime.arguments import Call
from tiletriton.targets import Target


@dataclass(frozen=True)
class Constant:
    """A Julia kernel's compile-time argument."""

    value: object


def why_not_installed() -> str | None:
    return "the Julia front end is not written yet"


def is_julia_value(value: object) -> bool:
    juliacall = sys.modules.get("juliacall")
    return juliacall is not None and isinstance(value, juliacall.AnyValue)


def identity(function: object) -> Hashable:
    return function


class JuliaKernel(Source):
    def __init__(self, function: object) -> None:
        raise FrontEndError(str(why_not_installed()))

    def flatten(self, args: Sequence[object]) -> Call:
        raise NotImplementedError

    def bytecode(self, signature: Hashable, target: Target) -> bytes:
        raise NotImplementedError
