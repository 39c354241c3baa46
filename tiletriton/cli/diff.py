"""Say how two kernels' Tile IR differs. The status is 0 if it does not, 1 if so, 2 on an error."""

from __future__ import annotations

import itertools
import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tiletriton.base import targets
from tiletriton.base.errors import ArgumentError, BytecodeError, TileTritonError
from tiletriton.base.targets import Target
from tiletriton.diffing import words
from tiletriton.diffing.comparison import Comparison, Kernel, compare
from tiletriton.diffing.findings import Finding, Side
from tiletriton.diffing.listing import Line
from tiletriton.ir.loader import load, read_file

_ERROR = 2
#: How many equal lines stand round a change, how many source lines follow a value, and how long
#: that may be.
_CONTEXT, _MOST_LINES, _LONGEST = 2, 4, 200


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("a", metavar="A", type=Path, help="Tile IR bytecode, or the text of tileirdisasm")
    add("b", metavar="B", type=Path, help="likewise")
    add("--name", action="append", help="the kernel, where a file has several; twice for A and B")
    add("--target", help="also show what each compiles to, for a chip such as sm_90 or gfx942")
    add("--all", action="store_true", help="leave no line out of the listing")
    add("--json", action="store_true", help="print everything as JSON")


def run(arguments: Namespace) -> int:
    try:
        return _run(arguments)
    except TileTritonError as error:
        print("tiletriton:", *str(error).split(), file=sys.stderr)
        return _ERROR


def _run(arguments: Namespace) -> int:
    target = targets.target(arguments.target) if arguments.target else None
    names = arguments.name or [None]
    if len(names) > 2:
        raise ArgumentError("give --name once for both files, or once for each")
    paths = arguments.a, arguments.b
    files = [read_file(path) for path in paths]
    a, b = map(_kernel, paths, files, (names[0], names[-1]))
    comparison = compare(a, b, target.name if target else None)
    names = a.function.name, b.function.name
    compiled = [_figures(*pair, target) for pair in zip(files, names, strict=True) if target]
    if arguments.json:
        print(json.dumps(_as_json(comparison, compiled), indent=1))
    else:
        for letter, path, name in zip("AB", paths, names, strict=True):
            print(f"{letter}: {words.plain(name)} in {path}")
        sections = [
            _findings(comparison.findings),
            _compiled(compiled, target) if target else [],
            _listing(comparison.listing, everything=arguments.all)
            if comparison.findings or arguments.all
            else [],
        ]
        for section in filter(None, map(list, sections)):
            print("", *section, sep="\n")
    return _ERROR if any("error" in each for each in compiled) else int(bool(comparison.findings))


def _kernel(path: Path, data: bytes, name: str | None) -> Kernel:
    try:
        module = load(data)
        return Kernel(module, module.entry(name))
    except TileTritonError as error:
        raise BytecodeError(f"{path}: {error}") from error


def _figures(data: bytes, name: str, target: Target) -> dict[str, Any]:
    """That one of them does not compile is worth seeing beside the differences."""
    from tiletriton.diffing.machine import figures

    try:
        return figures(data, name, target)
    except TileTritonError as error:
        return {"error": str(error)}


def _findings(findings: Sequence[Finding]) -> Iterator[str]:
    if not findings:
        yield "The kernels are the same."
    for is_count, group in itertools.groupby(findings, lambda each: each.kind == "op count"):
        if is_count:
            rows = [
                (f"  {x.subject}", x.a.value, x.b.value, _lines(x.a), _lines(x.b)) for x in group
            ]
            yield from _table([("op count", "A", "B", "only in A", "only in B"), *rows])
            continue
        for kind, subject, topic, a, b in group:
            yield f"{kind}: {subject}" + f" ({topic})" * bool(topic)
            yield from _table(
                [("  A", _cut(a.value), _lines(a)), ("  B", _cut(b.value), _lines(b))]
            )


def _cut(value: str) -> str:
    return value if len(value) <= _LONGEST else f"{value[:_LONGEST]}…"


def _lines(side: Side) -> str:
    more = len(side.lines) - _MOST_LINES
    return ", ".join(map(words.line, side.lines[:_MOST_LINES])) + f" and {more} more" * (more > 0)


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _compiled(figures: Sequence[dict[str, Any]], target: Target) -> Iterator[str]:
    def cell(value: object) -> str:
        if isinstance(value, dict):
            return ", ".join(f"{count} × {what}" for what, count in value.items()) or "none"
        return str(value)

    rows = [(f"For {target.name}", "A", "B")] + [
        (f"  {name.replace('_', ' ')}", *(cell(each.get(name, "")) for each in figures))
        for name in figures[0] | figures[1]
    ]
    return _table(rows)


def _listing(lines: Sequence[Line], *, everything: bool) -> Iterator[str]:
    widths = [
        max((len(words.line(place)) for place in column), default=0)
        for column in ([line.a for line in lines], [line.b for line in lines])
    ]
    changes = (n for n, line in enumerate(lines) if everything or line.mark != " ")
    shown = {n + offset for n in changes for offset in range(-_CONTEXT, _CONTEXT + 1)}
    for is_shown, group in itertools.groupby(range(len(lines)), shown.__contains__):
        numbers = list(group)
        if not is_shown and len(numbers) > 1:
            yield f"{'':{sum(widths) + 5}}… {len(numbers)} equal lines"
            continue
        for mark, text, a, b in (lines[n] for n in numbers):
            yield f"{words.line(a):<{widths[0]}} {words.line(b):<{widths[1]}}  {mark} {text}"


def _as_json(comparison: Comparison, compiled: Sequence[dict[str, Any]]) -> dict[str, Any]:
    def side(each: Side) -> dict[str, Any]:
        return {"value": each.value, "lines": list(map(str, each.lines))}

    return {
        "same": not comparison.findings,
        "differences": [
            {"kind": kind, "subject": subject, "topic": topic, "a": side(a), "b": side(b)}
            for kind, subject, topic, a, b in comparison.findings
        ],
        **({"compiled": dict(zip("ab", compiled, strict=True))} if compiled else {}),
        "listing": [
            {"mark": mark, "text": text, "a": a and str(a), "b": b and str(b)}
            for mark, text, a, b in comparison.listing
        ],
    }
