"""Gives each variable its name. Several share one, as in the kernel's source, where that is safe.

To Triton, a variable that a loop or a branch assigns must keep the type that it had before.
"""

from __future__ import annotations

import ast
import itertools
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from tiletriton.backends.source.identifiers import identifier
from tiletriton.backends.source.tidy import Body, Variables, branches, names

_Nest = tuple[tuple[int, bool], ...]


class _Use(NamedTuple):
    """Uses are numbered in the order of the text, and a statement reads before it writes."""

    number: int
    is_write: bool
    #: The bodies round it, outermost first, and whether each is a loop's.
    nest: _Nest


def name_variables(function: ast.FunctionDef, variables: Variables, taken: Collection[str]) -> None:
    uses: dict[str, list[_Use]] = defaultdict(list)
    _collect(function.body, ((0, False),), itertools.count(), uses)
    holders: dict[str, list[str]] = defaultdict(list)
    chosen = {}
    for key in filter(variables.__contains__, uses):
        base = identifier(variables[key].name or "value")
        for name in itertools.chain([base], (f"{base}_{n}" for n in itertools.count(2))):
            kind = variables[key].kind
            if name not in taken and all(
                _may_share(uses[each], uses[key], kind is not None and kind == variables[each].kind)
                for each in holders[name]
            ):
                break
        holders[name].append(key)
        chosen[key] = name
    for node in ast.walk(function):
        if isinstance(node, ast.Name):
            node.id = chosen.get(node.id, node.id)


def _collect(
    body: Body, nest: _Nest, numbers: itertools.count[int], uses: dict[str, list[_Use]]
) -> None:
    def add(found: list[str], *, is_write: bool) -> None:
        number = next(numbers)
        for name in found:
            uses[name].append(_Use(number, is_write, nest))

    for statement in body:
        own = [each for each in ast.iter_child_nodes(statement) if isinstance(each, ast.expr)]
        add(names(own), is_write=False)
        add(names(own, ast.Store), is_write=True)
        for branch in branches(statement):
            _collect(
                branch, (*nest, (id(branch), not isinstance(statement, ast.If))), numbers, uses
            )
        if isinstance(statement, ast.For | ast.While):
            # The next iteration may read whatever this one has read of the variables outside.
            inner = names([statement]) + names(own, ast.Store)
            add([x for x in inner if uses[x] and len(uses[x][0].nest) <= len(nest)], is_write=False)


def _may_share(holder: list[_Use], new: list[_Use], is_same_type: bool) -> bool:
    """The holder is the earlier of the two."""
    start, end = new[0], new[-1].number
    later = [each for each in holder if each.number >= start.number]
    has_ended = any(is_loop for _, is_loop in set(holder[0].nest) - set(start.nest))
    if start.nest != holder[0].nest and not (is_same_type or has_ended):
        return False
    if not later:
        return True
    is_set_again = later[0].is_write and later[0].nest == start.nest
    return is_set_again and later[0].number > end and start.nest == new[-1].nest
