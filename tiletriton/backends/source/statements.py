"""Finds the statement that an op came from, and so what the source calls its result.

Bytecode holds no names, only lines. Where the file can't be read, values get general names.
"""

from __future__ import annotations

import ast
import bisect
import linecache
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tiletriton.analysis.graph import FlowGraph
from tiletriton.analysis.manager import Analyses
from tiletriton.base.errors import Location
from tiletriton.ir.core import Op, Value
from tiletriton.ir.traits import Trait

_JULIA_TARGETS = re.compile(r"\s*\(?(\w+(?:\s*,\s*\w+)*)\)?\s*\.?[-+*/&|]?=(?!=)")
_JULIA_LOOP = re.compile(r"\s*for\s+(\w+)")
_JULIA_FUNCTION = re.compile(r"(?:@\w+ )?(?:function\s+(\w+)|(\w+)!?\(.*\)\s*=(?!=))")


class Statement(NamedTuple):
    line: int = 0
    #: What it assigns.
    targets: tuple[str, ...] = ()
    #: The line and the column of each target's own expression, if it has one.
    starts: tuple[tuple[int, int], ...] = ()
    #: The function that it is in, and the names that it mentions.
    function: str = ""
    mentions: frozenset[str] = frozenset()
    #: Of the last loop that begins at or above it.
    counter: str = "_"


class SourceNames:
    def __init__(self, analyses: Analyses) -> None:
        self._function, self._users = analyses.function, analyses[FlowGraph].users
        self._files: dict[str, dict[int, Statement]] = {}
        self._outcomes: dict[Statement, list[Value]] = defaultdict(list)
        for op in self._function.body.walk():
            if not (op.has(Trait.CHEAP) or op.has(Trait.REARRANGES)):
                self._outcomes[self.at(op)] += filter(self._outlives_its_statement, op.results)

    def at(self, op: Op) -> Statement:
        if (location := op.location) is None:
            return Statement()
        file = location.file
        if file not in self._files:
            read = _of_julia if file.endswith(".jl") else _of_python
            self._files[file] = dict(read(linecache.getlines(file)))
        return self._files[file].get(location.line) or Statement(location.line)

    def of(self, value: Value) -> str | None:
        """The name that a statement gives to an op's result."""
        op = value.op
        # What passes add has the place of the function.
        if op is None or op.location is None or op.location == self._function.location:
            return None
        statement = self.at(op)
        if not statement.targets or not self._outlives_its_statement(value):
            return None
        if statement.starts or len(statement.targets) == 1:
            is_part = any(self.at(each) == statement for each in self._users[value])
            return None if is_part else _by_column(statement, op.location)
        # The results of one call come last. Earlier ones are parts that other statements share.
        pairs = zip(self._outcomes[statement][::-1], statement.targets[::-1], strict=False)
        return dict(pairs).get(value)

    def _outlives_its_statement(self, value: Value) -> bool:
        """Other than as an argument of a function that the statement calls."""
        own = self.at(value.op) if value.op and not value.is_token else None
        others = (self.at(user) for user in self._users[value])
        return bool(own and any(x != own and x.function not in own.mentions for x in others))


def _by_column(statement: Statement, location: Location) -> str:
    place = bisect.bisect(statement.starts, (location.line, location.column))
    return statement.targets[max(place - 1, 0)]


def _of_python(lines: list[str]) -> Iterator[tuple[int, Statement]]:
    try:
        tree = ast.parse("".join(lines))
    except (SyntaxError, ValueError):
        return
    # Inner functions and statements come later, and take their own lines.
    for function in (each for each in ast.walk(tree) if isinstance(each, ast.FunctionDef)):
        for node in (each for each in ast.walk(function) if isinstance(each, ast.stmt)):
            statement = _python_statement(node, function.name)
            yield from ((n, statement) for n in range(node.lineno, (node.end_lineno or 0) + 1))


def _python_statement(node: ast.stmt, function: str) -> Statement:
    target = node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", None)
    parts = target.elts if isinstance(target, ast.Tuple) else [target]
    names = tuple(each.id for each in parts if isinstance(each, ast.Name) and each.id != "_")
    if isinstance(node, ast.For) or (value := getattr(node, "value", None)) is None:
        return Statement(node.lineno, function=function, counter=names[0] if names else "_")
    values = getattr(value, "elts", ())
    starts = tuple((x.lineno, x.col_offset) for x in values if len(values) == len(names))
    mentions = frozenset(each.id for each in ast.walk(value) if isinstance(each, ast.Name))
    return Statement(node.lineno, names, starts, function, mentions - {function})


def _of_julia(lines: list[str]) -> Iterator[tuple[int, Statement]]:
    """Julia gives a whole statement the number of its first line, and a loop that of its body."""
    function, counter = "", "_"
    for number, line in enumerate(lines, 1):
        if found := _JULIA_FUNCTION.match(line):
            function = found[1] or found[2]
        if found := _JULIA_LOOP.match(line):
            counter = found[1]
        found = _JULIA_TARGETS.match(line)
        targets = tuple(re.findall(r"_*[^\W_]\w*", found[1])) if found else ()
        mentions = frozenset(re.findall(r"\w+", line)) - {function}
        yield number, Statement(number, targets, (), function, mentions, counter)
