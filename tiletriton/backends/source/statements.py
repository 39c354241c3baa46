"""Finds the statement that an op came from, and the names that it assigns.

Bytecode holds no names, only lines. Where the file can't be read, values get general names.
"""

from __future__ import annotations

import ast
import bisect
import linecache
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from tiletriton.base.errors import Location

_JULIA_TARGETS = re.compile(
    r"\s*(?:for\s+(\w+)\s*(?:in\b|=|∈)|\(?(\w+(?:\s*,\s*\w+)*)\)?\s*\.?[-+*/&|]?=(?!=))"
)


class Statement(NamedTuple):
    file: str
    line: int
    #: What it assigns, or a loop's counter.
    targets: tuple[str, ...] = ()
    #: The line and the column of each target's own expression, if it has one.
    starts: tuple[tuple[int, int], ...] = ()


class Statements:
    def __init__(self) -> None:
        self._files: dict[str, dict[int, Statement]] = {}
        self._taken: Counter[Statement] = Counter()

    def take(self, location: Location | None) -> str | None:
        """The target for the expression here. Of the results of one call, it is the next."""
        statement = self.at(location)
        if location is None or not statement.targets:
            return None
        if statement.starts:
            place = bisect.bisect(statement.starts, (location.line, location.column))
            return statement.targets[max(place - 1, 0)]
        self._taken[statement] += 1
        return statement.targets[(self._taken[statement] - 1) % len(statement.targets)]

    def at(self, location: Location | None) -> Statement:
        if location is None:
            return Statement("", 0)
        file = location.file
        if file not in self._files:
            read = _of_julia if file.endswith(".jl") else _of_python
            self._files[file] = dict(read(file, linecache.getlines(file)))
        return self._files[file].get(location.line) or Statement(file, location.line)


def _of_python(file: str, lines: list[str]) -> Iterator[tuple[int, Statement]]:
    try:
        tree = ast.parse("".join(lines))
    except (SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
        if not isinstance(node, ast.stmt) or isinstance(node, ast.FunctionDef | ast.ClassDef):
            continue
        target = node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", None)
        parts = target.elts if isinstance(target, ast.Tuple) else [target]
        names = tuple(each.id for each in parts if isinstance(each, ast.Name) and each.id != "_")
        values = getattr(getattr(node, "value", None), "elts", ())
        starts = tuple((x.lineno, x.col_offset) for x in values if len(values) == len(names))
        # The statements of a body come later, and take their own lines.
        for line in range(node.lineno, (node.end_lineno or node.lineno) + 1):
            yield line, Statement(file, node.lineno, names, starts)


def _of_julia(file: str, lines: list[str]) -> Iterator[tuple[int, Statement]]:
    """Julia gives a whole statement the number of its first line."""
    for number, line in enumerate(lines, 1):
        if found := _JULIA_TARGETS.match(line):
            yield (
                number,
                Statement(file, number, tuple(re.findall(r"_*[^\W_]\w*", found[1] or found[2]))),
            )
