"""From one assignment for each step to statements as a person writes them."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping

from tiletriton.backends.source.context import Variable

Body = list[ast.stmt]
Variables = Mapping[str, Variable]

#: An expression stays on a line of its own if joining would make a longer one than this.
_MOST_CHARACTERS = 88


def tidy(function: ast.FunctionDef, variables: Variables, numbers: Iterable[str]) -> None:
    """`numbers` are the parameters that may be Python's numbers, which have no methods."""
    while _drop_unread(function, variables):
        pass
    for body in list(bodies(function))[::-1]:
        while _coalesce(function, body, variables):
            pass
    for body in bodies(function):
        body[:] = [each for statement in body for each in _in_sequence(statement)]
    _Inliner(function, variables).run(function.body, {})
    # In Triton's interpreter, so are the counters of loops.
    counters = names((x.target for x in ast.walk(function) if isinstance(x, ast.For)), ast.Store)
    _Methods({*numbers, *counters}).visit(function)
    for node in ast.walk(function):
        if isinstance(node, ast.If) and not node.body and node.orelse:
            node.test, node.body, node.orelse = _negated(node.test), node.orelse, []
        if isinstance(node, ast.If | ast.For | ast.While | ast.FunctionDef) and not node.body:
            node.body = [ast.Pass()]


def branches(node: ast.AST) -> list[Body]:
    if isinstance(node, ast.If):
        return [node.body, node.orelse]
    return [node.body] if isinstance(node, ast.For | ast.While | ast.FunctionDef) else []


def bodies(node: ast.AST) -> Iterator[Body]:
    """Outermost first."""
    for body in branches(node):
        yield body
        for statement in body:
            yield from bodies(statement)


def names(nodes: Iterable[ast.AST], use: type[ast.expr_context] = ast.Load) -> list[str]:
    found = (each for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name))
    return [each.id for each in found if isinstance(each.ctx, use)]


def _target(statement: ast.stmt) -> str:
    """Empty unless it assigns one variable."""
    target = statement.targets[0] if isinstance(statement, ast.Assign) else None
    return target.id if isinstance(target, ast.Name) else ""


def _pairs(statement: ast.stmt) -> list[tuple[ast.Name, ast.expr]]:
    """The targets of an assignment, each with its value."""
    if not isinstance(statement, ast.Assign):
        return []
    target, value = statement.targets[0], statement.value
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        both = zip(target.elts, value.elts, strict=True)
        return [(name, each) for name, each in both if isinstance(name, ast.Name)]
    return [(target, value)] if isinstance(target, ast.Name) else []


def _drop_unread(function: ast.FunctionDef, variables: Variables) -> bool:
    read, has_changed = Counter(names([function])), False
    for body in list(bodies(function))[::-1]:
        for statement in body[::-1]:
            name = _target(statement)
            is_dead = name in variables and not read[name] and variables[name].is_pure
            if is_dead or isinstance(statement, ast.Pass):
                read.subtract(names([statement]))
                body.remove(statement)
                has_changed = True
    return has_changed


class _Methods(ast.NodeTransformer):
    """`tl.cast(x, t)` is `x.to(t)`."""

    def __init__(self, numbers: Container[str]) -> None:
        self._numbers = numbers

    def visit_Call(self, node: ast.Call) -> ast.Call:
        self.generic_visit(node)
        is_cast = ast.unparse(node.func) == "tl.cast"
        if is_cast and any(x != "float" and x not in self._numbers for x in names(node.args[:1])):
            node.func = ast.Attribute(node.args.pop(0), "to", ast.Load())
        return node


def _coalesce(function: ast.FunctionDef, body: Body, variables: Variables) -> bool:
    """Let one variable serve for both sides of a copy, as in `total = tl.dot(a, b, total)`."""
    for place, statement in enumerate(body):
        pairs = _pairs(statement)
        for target, value in pairs:
            if not isinstance(value, ast.Name) or value.id not in variables.keys() - {target.id}:
                continue
            first = next((n for n in range(place) if value.id in names([body[n]], ast.Store)), None)
            others = [each for _, each in pairs if each is not value]
            is_local = names(body, ast.Store).count(value.id) == names([function], ast.Store).count(
                value.id
            )
            if first is None or not is_local or value.id in names(body[place + 1 :] + others):
                continue
            if target.id in names(others) or _interferes(body[first:place], value.id, target.id):
                continue
            if not variables[target.id].is_named and variables[value.id].is_named:
                variables[target.id].name = variables[value.id].name
            old = value.id
            for node in ast.walk(function):
                if isinstance(node, ast.Name) and node.id == old:
                    node.id = target.id
            return True
    return False


def _interferes(body: Body, source: str, target: str) -> bool:
    """Whether the target is used on some path after the source has been set."""
    for place, statement in enumerate(body):
        if source not in names([statement], ast.Store):
            continue
        rest: list[ast.AST] = [*body[place + 1 :]]
        if isinstance(statement, ast.If):
            if any(_interferes(each, source, target) for each in branches(statement)):
                return True
        elif not isinstance(statement, ast.Assign):
            rest.append(statement)
        elif target in names([statement], ast.Store):
            return True
        return target in names(rest, ast.expr_context)
    return False


def _in_sequence(statement: ast.stmt) -> Body:
    """Several assignments for one that sets several variables, if no order is at stake."""
    if not (pairs := _pairs(statement)):
        return [statement]
    pairs = [(name, value) for name, value in pairs if getattr(value, "id", None) != name.id]
    if any(x.id in names(value for _, value in pairs[n + 1 :]) for n, (x, _) in enumerate(pairs)):
        return [statement]
    return [ast.Assign([name], value, lineno=0) for name, value in pairs]


def _negated(test: ast.expr) -> ast.expr:
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Invert):
        return test.operand
    if isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq):
        return ast.Compare(test.left, [ast.NotEq()], test.comparators)
    return ast.UnaryOp(ast.Not(), test)


class _Inliner:
    """Puts the value of a variable that is read once in the place of that read."""

    def __init__(self, function: ast.FunctionDef, variables: Variables) -> None:
        self._variables = variables
        self._reads = Counter(names([function]))
        self._writes = Counter(names([function], ast.Store))

    def run(self, body: Body, outer: dict[str, tuple[ast.Assign, Body]]) -> None:
        ready, previous = dict(outer), None
        for statement in list(body):
            written = set(names([statement], ast.Store))
            if isinstance(statement, ast.For | ast.While | ast.If):
                header = statement.iter if isinstance(statement, ast.For) else statement.test
                if not isinstance(statement, ast.While):
                    self._fill(statement, header, ready, body)
                ready = {
                    x: each for x, each in ready.items() if written.isdisjoint(names(each[:1]))
                }
                for branch in branches(statement):
                    self.run(branch, ready)
            else:
                has_moved = self._fill(statement, statement, ready, body, previous)
                ready = {
                    x: each for x, each in ready.items() if written.isdisjoint(names(each[:1]))
                }
                if (name := _target(statement)) and has_moved:
                    self._variables[name].is_pure = False
            previous = None
            if isinstance(statement, ast.Assign) and self._is_passing(name := _target(statement)):
                if self._variables[name].is_pure:
                    ready[name] = statement, body
                else:
                    previous = statement

    def _is_passing(self, name: str) -> bool:
        if name not in self._variables or self._variables[name].is_kept:
            return False
        return self._reads[name] == self._writes[name] == 1

    def _fill(
        self,
        statement: ast.stmt,
        part: ast.AST,
        ready: dict[str, tuple[ast.Assign, Body]],
        body: Body,
        access: ast.Assign | None = None,
    ) -> bool:
        """An `access` may move only into the next statement. Returns whether it did."""
        found = dict(ready) | ({_target(access): (access, body)} if access else {})
        room, has_moved = _MOST_CHARACTERS - self._length(part), False
        for name in sorted(found.keys() & names([part]), key=lambda x: self._length(found[x][0])):
            definition, home = found[name]
            growth = self._length(definition.value) - self._length(ast.Name(name, ast.Load()))
            if growth <= max(room, 12):
                room, has_moved = room - growth, has_moved or definition is access
                _Substitution(name, definition.value).visit(statement)
                home.remove(definition)
        return has_moved

    def _length(self, node: ast.AST) -> int:
        own = (each for each in names([node], ast.expr_context) if each in self._variables)
        growth = sum(len(self._variables[each].name or "value") - len(each) for each in own)
        text = ast.unparse(node)
        # A cast will be shorter as a method.
        return len(text) + growth - 5 * text.count("tl.cast(")


class _Substitution(ast.NodeTransformer):
    def __init__(self, name: str, value: ast.expr) -> None:
        self._name, self._value = name, value

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self._value if node.id == self._name else node
