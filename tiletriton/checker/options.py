"""The options that choose what to look for, which the command and the pytest plugin share."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tiletriton.base.errors import ArgumentError
from tiletriton.checker.findings import ON_REQUEST, Kind
from tiletriton.executor import poison


def configure(add: Callable[..., object], prefix: str) -> None:
    extras = ", ".join(sorted(ON_REQUEST))
    lists = {"metavar": "KINDS", "action": "append", "default": []}
    add(f"{prefix}also", **lists, help=f"look for these too, with commas between: {extras}, or all")
    add(f"{prefix}ignore", **lists, help="leave out these kinds of finding")


def _parse(texts: Sequence[str]) -> set[Kind]:
    names = {name.strip().lower() for text in texts for name in text.split(",")} - {""}
    if unknown := names - {*Kind, "all"}:
        raise ArgumentError(f"unknown kind {min(unknown)!r}; the kinds are {', '.join(Kind)}")
    return set(Kind) if "all" in names else set(map(Kind, names))


def kinds(also: Sequence[str], ignore: Sequence[str]) -> list[Kind]:
    return sorted(((set(Kind) - ON_REQUEST) | _parse(also)) - _parse(ignore))


def environment(wanted: Sequence[Kind]) -> dict[str, str]:
    return {poison.VARIABLE: "1"} if Kind.UNINITIALIZED in wanted else {}
