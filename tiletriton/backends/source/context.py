"""What the rules work with. They write one assignment for each step, which `tidy.py` then joins.

A value is held only along the axes on which it may vary. So a broadcast writes nothing, and an
index such as `[:, None]` appears where two values of different axes meet.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from tiletriton.analysis.contiguity import long_axes
from tiletriton.analysis.descriptors import Routing
from tiletriton.analysis.graph import FlowGraph
from tiletriton.analysis.ranges import Ranges
from tiletriton.backends.source.language import dtype, listed, literal
from tiletriton.backends.source.statements import SourceNames
from tiletriton.base.errors import TileTritonError, UnsupportedError
from tiletriton.ir.core import Op, Value
from tiletriton.ir.traits import Trait
from tiletriton.ir.types import Tile
from tiletriton.passes.unit import Unit

MAX_TILE_ELEMENTS = 1 << 20
_GENERAL_NAMES = {
    **dict.fromkeys(("cmpi", "cmpf"), "test"),
    **dict.fromkeys(("mmaf", "mmai"), "product"),
    "exti": "index",
    "reduce": "reduced",
    "extract": "piece",
    "select": "chosen",
}


class Held(NamedTuple):
    """A variable, or a number in Python's own terms."""

    text: str
    #: The tile's axes that the variable has.
    axes: tuple[int, ...] = ()
    is_literal: bool = False

    def along(self, axes: Sequence[int]) -> str:
        """The variable with these axes, which include its own."""
        if not self.axes or len(self.axes) == len(axes):
            return self.text
        return f"{self.text}[{', '.join(':' if n in self.axes else 'None' for n in axes)}]"


def axes_of(*values: Held) -> tuple[int, ...]:
    return tuple(sorted({axis for each in values for axis in each.axes}))


@dataclass
class Variable:
    #: What to call it, if it needs a name.
    name: str
    #: It stays a variable even if it is read only once.
    is_kept: bool = False
    #: The kernel's source has this name for it.
    is_named: bool = False
    is_pure: bool = True
    #: Equal for variables of one type in Triton. None where that is not known.
    kind: Hashable = None


#: A rule returns the op's results. Tokens and views need none.
Rule = Callable[["Context", Op], Held | Sequence[Held | None] | None]
_R = TypeVar("_R", bound=Rule)

RULES: dict[str, Rule] = {}


def rule(*names: str) -> Callable[[_R], _R]:
    def register(function: _R) -> _R:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def refuse(what: str) -> UnsupportedError:
    return UnsupportedError(f"{what} can't be ported to Triton's language")


@dataclass
class Needs:
    """What the kernel's code asks of its module and its launcher."""

    #: The names of those in `helpers.py`.
    helpers: dict[str, None] = field(default_factory=dict)
    #: The bodies of reductions and scans, each as the lines of a function.
    combiners: list[list[str]] = field(default_factory=list)
    #: The variables that it computes with, and does not only index by.
    computed: set[str] = field(default_factory=set)
    #: Positions of the parameters whose divisibility its hints rest on.
    divisible: set[int] = field(default_factory=set)
    has_assertions: bool = False


class Context:
    def __init__(self, unit: Unit, routing: Routing) -> None:
        self.unit, self.target, self.routing = unit, unit.target, routing
        self.analyses = unit.analyses
        self.graph, self.ranges = unit.analyses[FlowGraph], unit.analyses[Ranges]
        self.source, self.needs = unit.analyses[SourceNames], Needs()
        self.values: dict[Value, Held] = {}
        #: The parameter for each descriptor access.
        self.descriptors: dict[Op, str] = {}
        #: The loops that Triton is to unroll, with their numbers of iterations.
        self.unrolled: dict[Op, int] = {}
        #: Positions of the parameters that are no part of an array.
        self.scalars: set[int] = set()
        self.variables: dict[str, Variable] = {}
        self.lines: list[str] = []
        self.in_combiner = False
        self._known: ChainMap[str, str] = ChainMap()

    # Lines

    def write(self, line: str) -> None:
        self.lines.append("    " * len(self._known.maps) + line)

    @contextmanager
    def indented(self, header: str) -> Iterator[None]:
        self.write(f"{header}:")
        self._known = self._known.new_child()
        self.write("pass")
        yield
        self._known = self._known.parents

    @contextmanager
    def apart(self) -> Iterator[list[str]]:
        """Lines for another function."""
        outer = self.lines, self._known, self.values
        self.lines, self._known, self.values = [], ChainMap(), {}
        yield self.lines
        self.lines, self._known, self.values = outer

    def variable(self, name: str = "", *, is_kept: bool = False, is_pure: bool = True) -> str:
        key = f"_{len(self.variables)}"
        self.variables[key] = Variable(name, is_kept, is_pure=is_pure)
        return key

    def let(self, expression: str, name: str = "", *, is_kept: bool = False) -> str:
        """The variable that holds a pure expression."""
        if expression in self.variables or expression.isidentifier():
            return expression
        if expression not in self._known:
            self._known[expression] = self.variable(name, is_kept=is_kept)
            self.write(f"{self._known[expression]} = {expression}")
        return self._known[expression]

    def run(self, expression: str, name: str) -> str:
        """The variable that holds the result of an access."""
        variable = self.variable(name, is_pure=False)
        self.write(f"{variable} = {expression}")
        return variable

    def helper(self, name: str) -> str:
        self.needs.helpers[name] = None
        return name

    # Values

    def get(self, value: Value) -> Held:
        if value not in self.values:
            return self._captured(value)
        held = self.values[value]
        self.needs.computed.add(held.text)
        return held

    def _captured(self, value: Value) -> Held:
        """A combiner is a function of its own, and writes the kernel's constants again."""
        assert value.op is not None
        return self.constant(value, value.op.attributes["value"][0])

    def constant(self, value: Value, pattern: int) -> Held:
        text, is_literal = literal(int(pattern) if self.in_combiner else pattern, value.number)
        return Held(text, (), True) if is_literal else Held(self.let(text))

    def typed(self, value: Value) -> Held:
        """As a tensor of the value's own type."""
        held = self.get(value)
        if not held.is_literal:
            return held
        return Held(self.let(f"tl.full((), {held.text}, {dtype(value.number)})"))

    def whole(self, value: Value) -> str:
        """As a tensor with all of the value's long axes."""
        return self.filled(self.get(value), value.tile)

    def filled(self, held: Held, tile: Tile) -> str:
        axes = long_axes(tile.shape)
        shape = listed(tile.shape[axis] for axis in axes)
        if held.is_literal and held.text in ("0", "0.0") and axes:
            return self.let(f"tl.zeros({shape}, {dtype(tile.element)})", "zeros")
        if held.is_literal:
            return self.let(f"tl.full({shape}, {held.text}, {dtype(tile.element)})")
        if len(held.axes) == len(axes):
            return held.text
        return self.let(f"tl.broadcast_to({held.along(axes)}, {shape})")

    def is_natural(self, value: Value) -> bool:
        return self.ranges[value].least >= 0

    # Ops

    def lower(self, ops: Sequence[Op]) -> None:
        """Apply each op's rule. An error gets the op's source line."""
        for op in ops:
            try:
                self._lower_op(op)
            except TileTritonError as error:
                error.location = error.location or op.location
                raise

    def _lower_op(self, op: Op) -> None:
        if op.name not in RULES:
            raise refuse(f"the op {op.name}")
        for tile in (value.type for value in op.results if isinstance(value.type, Tile)):
            dtype(tile.element)
            if tile.count > MAX_TILE_ELEMENTS:
                raise refuse("a tile of more than 2^20 elements")
        returned = RULES[op.name](self, op)
        results = [returned] if isinstance(returned, Held) else returned or ()
        for value, held in zip(op.results, results, strict=False):
            if held is not None:
                self.define(value, held)
                self.name(held.text, value)

    def define(self, value: Value, held: Held) -> None:
        self.values[value] = held
        if variable := self.variables.get(held.text):
            variable.kind = dtype(value.tile.element), *(value.tile.shape[n] for n in held.axes)

    def name(self, key: str, value: Value) -> None:
        """Call a variable what the source calls the value, or else after its op."""
        variable, op = self.variables.get(key), value.op
        if variable is None or variable.is_named or op is None or op.has(Trait.LOOP):
            return
        if name := self.source.of(value):
            variable.name, variable.is_named, variable.is_kept = name, True, True
        part = "".join(f"{each}_part" for each in self.source.at(op).targets[:1])
        variable.name = variable.name or _GENERAL_NAMES.get(op.name, part)
