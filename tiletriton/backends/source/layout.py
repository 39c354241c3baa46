"""Prints statements in the usual style, with long ones broken at their brackets."""

from __future__ import annotations

import ast
import copy
import json
from collections.abc import Iterator, Sequence

from tiletriton.backends.source.tidy import Body

WIDTH = 100
_INDENT = "    "
_SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.BitAnd: "&", ast.BitOr: "|"}


class _DoubleQuotes(ast.NodeTransformer):
    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        if not isinstance(node.value, str):
            return node
        return ast.Name(json.dumps(node.value, ensure_ascii=not node.value.isprintable()))


def _text(node: ast.AST) -> str:
    return ast.unparse(_DoubleQuotes().visit(copy.deepcopy(node)))


def _bare(node: ast.expr) -> str:
    is_several = isinstance(node, ast.Tuple) and len(node.elts) > 1
    return _text(node)[1:-1] if is_several else _text(node)


def bracketed(head: str, items: Sequence[str], tail: str, depth: int) -> Iterator[str]:
    """On one line, or with as many items on each further line as fit."""
    indent = _INDENT * depth
    if len(line := f"{indent}{head}{', '.join(items)}{tail}") <= WIDTH:
        yield line
        return
    yield indent + head
    line = ""
    for item in items:
        if line and len(f"{indent}{_INDENT}{line} {item},") > WIDTH:
            yield f"{indent}{_INDENT}{line}"
            line = ""
        line = f"{line} {item},".lstrip()
    yield f"{indent}{_INDENT}{line}"
    yield indent + tail


def _broken(head: str, value: ast.expr, tail: str, depth: int) -> Iterator[str]:
    indent = _INDENT * depth
    if len(line := f"{indent}{head}{_bare(value)}{tail}") <= WIDTH:
        yield line
    elif isinstance(value, ast.Call) and len(f"{indent}{head}{_text(value.func)}") < WIDTH:
        items = [_text(each) for each in (*value.args, *value.keywords)]
        yield from bracketed(f"{head}{_text(value.func)}(", items, f"){tail}", depth)
    else:
        yield f"{indent}{head}("
        yield from (f"{indent}{_INDENT}{each}" for each in _terms(value, WIDTH - len(indent) - 4))
        yield f"{indent}){tail}"


def _terms(value: ast.expr, width: int) -> list[str]:
    """A long sum, a term to a line."""
    text = _bare(value)
    if len(text) > width and isinstance(value, ast.BinOp) and text.startswith(_text(value.left)):
        return [*_terms(value.left, 0), text.removeprefix(_text(value.left)).strip()]
    return [text]


def _assignment(statement: ast.Assign, depth: int) -> Iterator[str]:
    target, value = _bare(statement.targets[0]), statement.value
    if isinstance(value, ast.BinOp) and type(value.op) in _SIGNS and _text(value.left) == target:
        return _broken(f"{target} {_SIGNS[type(value.op)]}= ", value.right, "", depth)
    return _broken(f"{target} = ", value, "", depth)


def lines_of(body: Body, depth: int = 1) -> Iterator[str]:
    """An outermost loop stands between blank lines."""
    for place, statement in enumerate(body):
        neighbours = body[max(place - 1, 0) : place + 1]
        if depth == 1 and place and any(isinstance(x, ast.For | ast.While) for x in neighbours):
            yield ""
        match statement:
            case ast.Assign():
                yield from _assignment(statement, depth)
            case ast.Expr(value) | ast.Return(value) if value:
                head = "return " * isinstance(statement, ast.Return)
                yield from _broken(head, value, "", depth)
            case ast.For(target, values):
                yield from _broken(f"for {_text(target)} in ", values, ":", depth)
            case ast.While(test) | ast.If(test):
                yield from _broken(f"{type(statement).__name__.lower()} ", test, ":", depth)
            case _:
                yield _INDENT * depth + _text(statement)
        yield from lines_of(getattr(statement, "body", []), depth + 1)
        if otherwise := getattr(statement, "orelse", None):
            yield f"{_INDENT * depth}else:"
            yield from lines_of(otherwise, depth + 1)
