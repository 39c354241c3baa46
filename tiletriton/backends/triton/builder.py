"""Builds one `tt.func`, sharing equal pure ops and folding the trivial ones."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from tiletriton.backends.triton.values import Value
from tiletriton.base.errors import BytecodeError, Location
from tiletriton.ttir.enums import FLOAT_PREDICATES, INTEGER_PREDICATES
from tiletriton.ttir.mlir import ir, new_context
from tiletriton.ttir.types import Shape, Type

_RIGHT_IDENTITIES = {"muli": 1, "divui": 1} | dict.fromkeys(
    ("addi", "subi", "ori", "xori", "shli", "shrui", "shrsi"), 0
)
_COMMUTATIVE = ("addi", "muli", "ori", "xori")
_FOLDS = {"addi": int.__add__, "subi": int.__sub__, "muli": int.__mul__}

#: Attributes by name, each in MLIR's syntax.
Attributes = Mapping[str, str]


def i32(number: int) -> str:
    return f"{number} : i32"


def i32_array(numbers: Sequence[int]) -> str:
    return f"array<i32: {', '.join(map(str, numbers))}>"


def boolean(flag: bool) -> str:
    return "true" if flag else "false"


def string(text: str) -> str:
    """Any text as a string attribute. Bytes outside plain ASCII are written in hexadecimal."""
    escaped = (
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\' else f"\\{byte:02X}"
        for byte in text.encode(errors="replace")
    )
    return f'"{"".join(escaped)}"'


class Builder:
    """Ops go to the end of the current block. Shapes are checked here, before C++ sees them."""

    def __init__(self, name: str, location: Location | None) -> None:
        self._context = new_context()
        self._parsed: dict[tuple[str, str], Any] = {}
        #: The results of the pure ops that are in scope, the innermost block's last.
        self._known: dict[object, list[Value]] = {}
        self._argument_types: list[Type] = []
        self._argument_attributes: list[str] = []
        self._place: Location | None = None
        self._location = ir.Location.unknown(self._context)
        # A call with no location at all fails in Triton's AMD pipeline.
        self.locate(location or Location(name, 0))
        self._module = ir.Module.create(self._location)
        self._end = ir.InsertionPoint(self._module.body)
        attributes = {"sym_name": string(name), "sym_visibility": '"public"', "noinline": "false"}
        self._function = self.create("tt.func", [], [], attributes, regions=1)[0]
        self._entry = self._function.regions[0].blocks.append()
        self._end = ir.InsertionPoint(self._entry)

    @property
    def scope(self) -> object:
        """Identifies the current block."""
        return self._end

    def locate(self, location: Location | None) -> None:
        """Attribute the ops that follow to a source position."""
        if location is not None and location is not self._place:
            self._place = location
            line, column = (number % (1 << 31) for number in (location.line, location.column))
            self._location = ir.Location.file(location.file, line, column, self._context)

    def argument(self, kind: Type, attributes: Attributes | None = None) -> Value:
        """Add an argument to the function."""
        pairs = ", ".join(f"{name} = {text}" for name, text in (attributes or {}).items())
        self._argument_attributes.append(f"{{{pairs}}}")
        self._argument_types.append(kind)
        return Value(self, self._entry.add_argument(self._type(kind), self._location), kind)

    def finish(self) -> str:
        """The module's text."""
        self.effect("tt.return")
        signature = f"({', '.join(map(str, self._argument_types))}) -> ()"
        attributes = self._function.attributes
        attributes["function_type"] = self._attribute(signature)
        attributes["arg_attrs"] = self._attribute(f"[{', '.join(self._argument_attributes)}]")
        operation = self._module.operation
        return str(operation.get_asm(enable_debug_info=True, print_generic_op_form=True))

    # Ops in general

    def create(
        self,
        name: str,
        operands: Sequence[Value],
        types: Sequence[Type],
        attributes: Attributes | None = None,
        regions: int = 0,
    ) -> tuple[Any, list[Value]]:
        op = ir.Operation.create(
            name,
            results=[self._type(each) for each in types],
            operands=[value.handle for value in operands],
            attributes={key: self._attribute(text) for key, text in (attributes or {}).items()},
            regions=regions,
            loc=self._location,
            ip=self._end,
        )
        pairs = zip(op.results, types, strict=True)
        return op, [Value(self, handle, kind, None, op, self._end) for handle, kind in pairs]

    def effect(
        self,
        name: str,
        operands: Sequence[Value] = (),
        types: Sequence[Type] = (),
        attributes: Attributes | None = None,
    ) -> list[Value]:
        """An op with side effects."""
        return self.create(name, operands, types, attributes)[1]

    def pure(
        self,
        name: str,
        operands: Sequence[Value],
        kind: Type,
        attributes: Attributes | None = None,
    ) -> Value:
        """An op without side effects. An equal one that is in scope is used again."""
        key = (name, kind, *operands, *(attributes or {}).items())
        if (results := self._known.get(key)) is None:
            results = self._known[key] = self.effect(name, operands, [kind], attributes)
        return results[0]

    @contextmanager
    def region(self, op: Any, number: int, types: Sequence[Type] = ()) -> Iterator[list[Value]]:
        """Fill one of an op's regions, whose block takes arguments of these types."""
        outer, visible = self._end, len(self._known)
        block = op.regions[number].blocks.append()
        self._end = ir.InsertionPoint(block)
        handles = [block.add_argument(self._type(each), self._location) for each in types]
        yield [Value(self, handle, kind) for handle, kind in zip(handles, types, strict=True)]
        self._end = outer
        while len(self._known) > visible:
            self._known.popitem()

    def annotate(self, value: Value, name: str, text: str) -> None:
        value.op.attributes[name] = self._attribute(text)

    # Constants

    def constant(self, bits: int, kind: Type) -> Value:
        """Every element holds this bit pattern."""
        if kind.is_pointer:
            return self.pure("tt.int_to_ptr", [self.constant(bits, kind.of("i64"))], kind)
        bits &= (1 << kind.bits) - 1
        if kind.element == "i1":
            text = boolean(bool(bits))
        else:
            text = hex(bits) if kind.is_float else str(bits - (bits >> kind.bits - 1 << kind.bits))
        if kind.shape:
            text = f"dense<{text}> : {kind}"
        elif kind.element != "i1":
            text = f"{text} : {kind}"
        value = self.pure("arith.constant", [], kind, {"value": text})
        value.constant = bits
        return value

    def real(self, number: float, kind: Type) -> Value:
        """An f32 or f64 constant."""
        data = struct.pack("<f" if kind.element == "f32" else "<d", number)
        return self.constant(int.from_bytes(data, "little"), kind)

    def arange(self, count: int) -> Value:
        """0 … count - 1, as i32. A single element is a scalar."""
        if count == 1:
            return self.constant(0, Type("i32"))
        return self.pure(
            "tt.make_range", [], Type("i32", (count,)), {"start": i32(0), "end": i32(count)}
        )

    # Element-wise ops

    def match(self, *operands: Value | int) -> list[Value]:
        """Give operands one shape, and Python integers the type of the last value among them."""
        values = [each for each in operands if isinstance(each, Value)]
        shape = max((value.shape for value in values), key=len)
        if any(value.shape not in ((), shape) for value in values):
            raise BytecodeError(f"mismatched operands: {', '.join(str(v.type) for v in values)}")
        kind = Type(values[-1].element, shape)
        return [
            self.splat(each, shape) if isinstance(each, Value) else self.constant(each, kind)
            for each in operands
        ]

    def arith(self, name: str, lhs: Value | int, rhs: Value | int) -> Value:
        a, b = self.match(lhs, rhs)
        if name in _FOLDS and a.constant is not None and b.constant is not None:
            return self.constant(_FOLDS[name](a.constant, b.constant), a.type)
        if name in _COMMUTATIVE and a.constant is not None:
            a, b = b, a
        if b.constant is not None and b.constant == _RIGHT_IDENTITIES.get(name):
            return a
        if b.constant == 0 and name == "muli":
            return b
        return self.pure(f"arith.{name}", [a, b], a.type)

    def compare(self, predicate: str, lhs: Value, rhs: Value | int) -> Value:
        a, b = self.match(lhs, rhs)
        name, names = (
            ("cmpf", FLOAT_PREDICATES) if a.type.is_float else ("cmpi", INTEGER_PREDICATES)
        )
        attributes = {"predicate": f"{names.index(predicate)} : i64"}
        return self.pure(f"arith.{name}", [a, b], a.type.of("i1"), attributes)

    def select(self, condition: Value, taken: Value | int, other: Value | int) -> Value:
        condition, a, b = self.match(condition, taken, other)
        if condition.constant is not None:
            return a if condition.constant else b
        if a.type.is_pointer:
            # A select between pointers would cost the whole kernel AMD's buffer instructions.
            return self.bitcast(self.select(condition, self.bits(a), self.bits(b)), a.element)
        return self.pure("arith.select", [condition, a, b], a.type)

    def cast(self, name: str, value: Value, element: str) -> Value:
        return self.pure(name, [value], value.type.of(element))

    def resize(self, value: Value, element: str, *, signed: bool = False) -> Value:
        """An integer at another width."""
        wanted, bits = value.type.of(element), value.type.bits
        if value.constant is not None:
            sign = value.constant >> bits - 1 << bits if signed else 0
            return self.constant(value.constant - sign, wanted)
        if wanted.bits == bits:
            return value
        name = "trunci" if wanted.bits < bits else "extsi" if signed else "extui"
        return self.cast(f"arith.{name}", value, element)

    def bitcast(self, value: Value, element: str) -> Value:
        wanted = value.type.of(element)
        if wanted == value.type:
            return value
        if value.constant is not None and not wanted.is_pointer:
            return self.constant(value.constant, wanted)
        if wanted.is_pointer != value.type.is_pointer:
            return self.cast(
                "tt.int_to_ptr" if wanted.is_pointer else "tt.ptr_to_int", value, element
            )
        return self.cast("tt.bitcast", value, element)

    def bits(self, value: Value) -> Value:
        """The value as integers of its own width."""
        return self.bitcast(value, f"i{value.type.bits}")

    def offset(self, pointer: Value, elements: Value | int) -> Value:
        if isinstance(elements, int):
            elements = self.constant(elements, Type("i32" if elements < 1 << 31 else "i64"))
        pointer, elements = self.match(pointer, elements)
        if elements.constant == 0:
            return pointer
        return self.pure("tt.addptr", [pointer, elements], pointer.type)

    # Shapes

    def splat(self, value: Value, shape: Shape) -> Value:
        kind = Type(value.element, shape)
        if value.shape == shape:
            return value
        if value.constant is not None:
            return self.constant(value.constant, kind)
        return self.pure("tt.splat", [value], kind)

    def reshape(self, value: Value, shape: Shape) -> Value:
        """Row-major. New unit axes come from `expand_dims`, which layouts pass through freely."""
        kind = Type(value.element, shape)
        if kind.count != value.type.count:
            raise BytecodeError(f"can't reshape {value.type} to {kind}")
        if value.constant is not None or not value.shape or value.shape == shape:
            return self.splat(value, shape)
        if not shape:
            return self.pure("tt.unsplat", [value], kind)
        if tuple(size for size in shape if size > 1) != value.shape:
            return self.pure("tt.reshape", [value], kind)
        for axis, size in enumerate(shape):
            if size == 1:
                wider = Type(value.element, (*value.shape[:axis], 1, *value.shape[axis:]))
                value = self.pure("tt.expand_dims", [value], wider, {"axis": i32(axis)})
        return value

    def broadcast(self, value: Value, sizes: Shape, shape: Shape) -> Value:
        """Stretch the unit axes of a value, seen with shape `sizes`, to `shape`."""
        if len(sizes) != len(shape) or any(
            a not in (1, b) for a, b in zip(sizes, shape, strict=True)
        ):
            raise BytecodeError(f"can't broadcast shape {sizes} to {shape}")
        if not value.shape or value.constant is not None:
            return self.splat(value, shape)
        value = self.reshape(value, sizes)
        return (
            value
            if sizes == shape
            else self.pure("tt.broadcast", [value], Type(value.element, shape))
        )

    def along(self, vector: Value, axis: int, shape: Shape) -> Value:
        """Lay a vector along one axis of `shape`, and repeat it along the others."""
        sizes = tuple(size if each == axis else 1 for each, size in enumerate(shape))
        return self.broadcast(vector, sizes, shape)

    def transpose(self, value: Value, order: Sequence[int]) -> Value:
        kind = Type(value.element, tuple(value.shape[axis] for axis in order))
        if list(order) == sorted(order):
            return value
        if value.constant is not None:
            return self.constant(value.constant, kind)
        return self.pure("tt.trans", [value], kind, {"order": i32_array(order)})

    def join(self, first: Value, second: Value) -> Value:
        """Stack two values along a new last axis."""
        if not first.shape:
            return self.select(self.arange(2).compare("eq", 0), first, second)
        return self.pure("tt.join", [first, second], Type(first.element, (*first.shape, 2)))

    def split(self, value: Value) -> list[Value]:
        """Undo `join`. The value has at least two axes."""
        key = ("tt.split", value)
        if key not in self._known:
            half = Type(value.element, value.shape[:-1])
            self._known[key] = self.effect("tt.split", [value], [half, half])
        return self._known[key]

    def reduce(self, name: str, value: Value, axis: int) -> Value:
        """Combine along an axis with one `arith` op."""
        result = Type(value.element, value.shape[:axis] + value.shape[axis + 1 :])
        op, results = self.create("tt.reduce", [value], [result], {"axis": i32(axis)}, regions=1)
        with self.region(op, 0, [Type(value.element)] * 2) as (a, b):
            self.effect("tt.reduce.return", [self.arith(name, a, b)])
        return results[0]

    def _type(self, kind: Type) -> Any:
        return self._parse("Type", str(kind))

    def _attribute(self, text: str) -> Any:
        return self._parse("Attribute", text)

    def _parse(self, category: str, text: str) -> Any:
        if (category, text) not in self._parsed:
            self._parsed[category, text] = getattr(ir, category).parse(text, context=self._context)
        return self._parsed[category, text]
