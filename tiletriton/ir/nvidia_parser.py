"""Reads the text that NVIDIA's `tileirdisasm` prints, with or without `-g`.

Each op has a syntax of its own there. But all list their operands in the order of the op table,
and their other words say which attribute they are, so one loop reads nearly all.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tiletriton.abi.kernel import Fact
from tiletriton.base.elements import I1
from tiletriton.base.errors import TileTritonError
from tiletriton.ir.core import Block, Function, Global, Module, Op, Value, expect
from tiletriton.ir.limits import MAX_NESTING, MAX_OPS
from tiletriton.ir.nvidia_scanner import NvidiaScanner
from tiletriton.ir.optable import ENUMS, MAJOR_VERSION, MINOR_VERSIONS, TILE_IR_OPS
from tiletriton.ir.structure import check_structure
from tiletriton.ir.traits import Trait
from tiletriton.ir.types import TOKEN, Tile, Type
from tiletriton.ir.verifier import verify

_NAME = r"%[-\w$.]+"
_WORDS = {
    "equal": "eq",
    "not_equal": "ne",
    "less_than": "lt",
    "less_than_or_equal": "le",
    "greater_than": "gt",
    "greater_than_or_equal": "ge",
    "no_signed_wrap": "nsw",
    "no_unsigned_wrap": "nuw",
    "no_wrap": "nw",
    "num_elem": "count",
    "optimization_hints": "hints",
    # Names before 13.4.
    "pow": "fpowf",
    "print": "print_tko",
}
#: Without an arrow, the result has the last of the listed types, but for these.
_RESULT_POSITIONS = {"fpowi": 0, "mmaf_scaled": 2}
_END_OF_WORDS = r"(?=:|->|\{|loc\(|\n|\Z)"


def parse_disassembly(text: str, source: str = "<text>") -> Module:
    """Parse and verify a module, or raise `BytecodeError` with the line in `source`."""
    parser = _Parser(text, source)
    try:
        module = parser.module()
    except TileTritonError as error:
        raise type(error)(error.message, error.location or parser.here()) from None
    for function in module.functions:
        check_structure(function)
    verify(module)
    return module


class _Parser(NvidiaScanner):
    def __init__(self, text: str, source: str) -> None:
        super().__init__(text, source)
        #: A name is used again once its region has ended.
        self._values: dict[str, Value] = {}
        self._depth = self._ops = 0

    def module(self) -> Module:
        module = Module((MAJOR_VERSION, MINOR_VERSIONS[-1]), [], [])
        self.skip_lines()
        if is_wrapped := self.take(r"module\b.*\{"):
            self.end_line()
        while not self.take(r"\}.*" if is_wrapped else r"\Z"):
            if self.take(r"global\b[ a-z]*@"):
                module.globals.append(self._global())
            else:
                module.functions.append(self._function())
            self.end_line()
        self.skip_lines()
        self.need(r"\Z", "one module")
        return module

    def _global(self) -> Global:
        name = self.symbol()
        alignment = self.integer() if self.take("alignment *=") else 0
        self.need("<")
        values = self.dense()
        self.need(":")
        tile = expect(Tile, self.type())
        self.location(self.here())
        return Global(name, tile, self._filling(values, tile), alignment)

    def _filling(self, values: tuple[int, ...], tile: Tile) -> tuple[int, ...]:
        if len(values) not in (1, tile.count):
            self.fail(f"{len(values)} numbers can't fill a {tile}")
        return values

    def _function(self) -> Function:
        line, self._values = self.here(), {}
        self.need("entry +@", "an entry or a global")
        name = self.symbol()
        parameters = self._arguments()
        hints = self.hints() if self.take("optimization_hints *=") else None
        body = self._block(parameters, "return")
        return Function(name, True, body, hints, self.location(line), (Fact(),) * len(parameters))

    def _arguments(self) -> list[Value]:
        def argument() -> Value:
            name = self.need(_NAME, "a value")[0]
            self.need(":")
            self._values[name] = Value(self.type())
            self.take(r"loc\([^()]*\)")
            return self._values[name]

        self.need(r"\(")
        return self.items(argument, ")")

    def _use(self) -> Value:
        name = self.need(rf"{_NAME}(?:#\d+)?", "a value")[0].removesuffix("#0")
        return self._values.get(name) or self.fail(f"{name} is not defined")

    def _block(self, arguments: Sequence[Value], ending: str) -> Block:
        """A terminator that passes nothing on may be left out."""
        self._depth += 1
        if self._depth > MAX_NESTING + 1:
            self.fail(f"control flow nests more than {MAX_NESTING} deep")
        self.need(r"\{")
        self.skip_lines()
        ops = []
        while not self.take(r"\}"):
            ops.append(self._op())
            self.end_line()
        ends = (n for n, op in enumerate(ops, 1) if op.has(Trait.TERMINATOR))
        self._depth -= 1
        return Block(list(arguments), ops[:end] if (end := next(ends, 0)) else [*ops, Op(ending)])

    def _op(self) -> Op:
        line, self._ops = self.here(), self._ops + 1
        if self._ops > MAX_OPS:
            self.fail(f"the text is over the limit of {MAX_OPS} ops")
        names = self._result_names()
        if (name := self._word("an op")) not in TILE_IR_OPS:
            self.fail(f"there is no op {name}")
        op = Op(name)
        types = self._loop(op) if op.has(Trait.LOOP) else self._ordinary(op, len(names))
        if len(types) != len(names):
            self.fail(f"{len(names)} results have {len(types)} types")
        op.adopt([Value(each) for each in types])
        if name == "constant" and types:
            self._filling(op.attributes["value"] or (), op.result.tile)
        if name == "get_global" and types:
            op.result.name = op.attributes["name"]
        self._values.update(zip(names, op.results, strict=True))
        op.location = self.location(line)
        return op

    def _result_names(self) -> list[str]:
        """`%a:2` defines `%a#0` and `%a#1`."""
        if not self.take("(?=%)"):
            return []
        groups = self.items(lambda: self.need(rf"({_NAME})(?::(\d{{1,5}}))?", "a value"), "=")
        return [f"{x[1]}#{n}" if n else x[1] for x in groups for n in range(int(x[2] or 1))]

    def _word(self, what: str) -> str:
        word = self.need(r"\w+", what)[0]
        return _WORDS.get(word, word)

    def _loop(self, op: Op) -> list[Type]:
        arguments: dict[str, Value] = {}
        if op.name == "for":
            op.attributes["unsigned"] = bool(self.take(r"unsigned\b"))
            counter = self.need(_NAME, "a counter")[0]
            for group, before in (("lower", r"in *\("), ("upper", "to"), ("step", ", *step")):
                self.need(before)
                op.operands[group] = [self._use()]
            self.need(r"\) *:")
            arguments[counter] = Value(self.type())

        def carried() -> Value:
            name = self.need(rf"({_NAME}) *=", "a value")[1]
            arguments[name] = Value((start := self._use()).type)
            return start

        if self.take(r"iter_values *\("):
            op.operands["values"] = self.items(carried, ")")
        listed = self.types() if self.take(":") else []
        types = self.types() if self.take("->") else [] if op.operands["values"] else listed
        self._values.update(arguments)
        op.regions = [self._block(list(arguments.values()), "continue")]
        return types

    def _ordinary(self, op: Op, count: int) -> list[Type]:
        positional: list[Value] = []
        while not self.take(_END_OF_WORDS):
            if self.take("(?=%)"):
                positional.append(self._use())
            elif not self.take(","):
                self._part(op)
        self._deal(op, positional)
        listed: list[Type] = self.types() if self.take(":") else [TOKEN]
        at = _RESULT_POSITIONS.get(op.name, max(len(listed) - 1, 0))
        types = self.types() if self.take("->") else listed[at : at + 1]
        if op.has(Trait.COMBINER):
            self.skip_lines()
            op.regions = [self._block(self._arguments(), "yield")]
        elif op.has(Trait.BRANCH):
            taken = self._block([], "yield")
            other = self._block([], "yield") if self.take("else") else Block([], [Op("yield")])
            op.regions = [taken, other]
        return types * count if len(types) == 1 else types

    def _deal(self, op: Op, values: list[Value]) -> None:
        """Give the operands without a name to the groups that have none yet."""
        groups = op.spec.operands
        for group, field in groups.items():
            if len(groups) == 1 or group not in ("index", "shape", "strides", "token"):
                count = 1 if field.kind == "operand" else len(values)
                op.operands[group] += values[:count]
                del values[:count]
        if values:
            self.fail(f"{op.name} has too many operands")
        mask = op.optional("mask")
        if mask and op.operands.get("padding") == [] and mask.tile.element != I1:
            op.operands |= {"mask": [], "padding": [mask]}

    def _part(self, op: Op) -> None:
        if self.take(r"\["):
            if "index" in op.operands:
                op.operands["index"] = self.items(self._use, "]")
            else:
                self._set(op, "ints", tuple(self.items(self.integer, "]")))
        elif self.take('(?=")'):
            self._set(op, "string", self.string())
        elif self.take("@"):
            self._set(op, "string", self.symbol())
        elif self.take("(?:dense)?<"):
            self._set(op, "dense", self.dense())
        elif self.take("(?=(div_by|bounded|same_elements)<)"):
            self._set(op, "tagged", self.plain())
        elif found := self.take(r"attributes *\{reduction = \w+<(\w+)>\}"):
            self._flag(op, found[1])
        elif self.take("(?:rounding|overflow)<"):
            self._flag(op, self._word("a mode"))
            self.need(">")
        else:
            word = self._word(f"a part of {op.name}")
            (self._named if self.take("=") else self._flag)(op, word)

    def _set(self, op: Op, kind: str, value: object) -> None:
        names = (name for name, field in op.spec.attributes.items() if field.kind == kind)
        op.attributes[next(names, "") or self.fail(f"{op.name} takes no such attribute")] = value

    def _flag(self, op: Op, word: str) -> None:
        """A boolean's name, or a value of the first enumeration that has it and is still open."""
        for name, field in op.spec.attributes.items():
            if field.kind == "bool" and name == word:
                op.attributes[name] = True
                return
            if word in ENUMS.get(field.kind, ()) and op.attributes[name] == field.default:
                op.attributes[name] = word
                return
        self.fail(f"{op.name} takes no {word}")

    def _named(self, op: Op, name: str) -> None:
        if name == "token" and name in op.operands:
            op.operands[name] = [self._use()]
        elif name in op.operands:
            # The static sizes are in the result's type too.
            self.need(r"\[")
            sizes = self.items(lambda: None if self.take(r"\d+") else self._use(), "]")
            op.operands[name] = [each for each in sizes if each]
        elif name in op.spec.attributes:
            op.attributes[name] = self._attribute(op.spec.attributes[name].kind)
        else:
            self.fail(f"{op.name} takes no {name}")

    def _attribute(self, kind: str) -> Any:
        if kind == "hints":
            return self.hints()
        if kind == "int":
            return self.integer()
        if kind == "bool":
            return self._truth()
        self.need(r"\[")
        if kind == "array":
            return tuple(self.items(self.typed_number, "]"))
        flags = tuple(self.items(self._truth, "]"))
        return flags if any(flags) else ()

    def _truth(self) -> bool:
        return self.need("true|false", "true or false")[0] == "true"
