"""TTIR types, and values with integer operators so that bit manipulation reads as arithmetic."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tiletriton.ttir.builder import Builder

Shape = tuple[int, ...]

FLOAT_BITS = {"f8E4M3FN": 8, "f8E5M2": 8, "f16": 16, "bf16": 16, "f32": 32, "f64": 64}


def pointer_to(element: str) -> str:
    return f"!tt.ptr<{element}>"


@dataclass(frozen=True, slots=True)
class Type:
    """A scalar, or a tensor of them. `element` is MLIR's spelling."""

    element: str
    shape: Shape = ()

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def is_float(self) -> bool:
        return self.element in FLOAT_BITS

    @property
    def is_pointer(self) -> bool:
        return self.element.startswith("!tt.ptr")

    @property
    def pointee(self) -> str:
        return self.element.removeprefix("!tt.ptr<").removesuffix(">")

    @property
    def bits(self) -> int:
        return 64 if self.is_pointer else FLOAT_BITS.get(self.element) or int(self.element[1:])

    def of(self, element: str) -> Type:
        """The same shape with other elements."""
        return Type(element, self.shape)

    def __str__(self) -> str:
        sizes = "".join(f"{size}x" for size in self.shape)
        return f"tensor<{sizes}{self.element}>" if self.shape else self.element


@dataclass(eq=False, slots=True)
class Value:
    """An SSA value. In operators, integers and scalars stretch to fit, and `>>` is unsigned."""

    builder: Builder
    handle: Any
    type: Type
    #: The bit pattern in every element, for a constant.
    constant: int | None = None
    #: The op that defines it, and the scope that holds the op.
    op: Any = None
    scope: object = None

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def element(self) -> str:
        return self.type.element

    def __add__(self, other: Value | int) -> Value:
        return self.builder.arith("addi", self, other)

    def __sub__(self, other: Value | int) -> Value:
        return self.builder.arith("subi", self, other)

    def __rsub__(self, other: int) -> Value:
        return self.builder.arith("subi", other, self)

    def __neg__(self) -> Value:
        return 0 - self

    def __mul__(self, other: Value | int) -> Value:
        return self.builder.arith("muli", self, other)

    def __and__(self, other: Value | int) -> Value:
        return self.builder.arith("andi", self, other)

    def __or__(self, other: Value | int) -> Value:
        return self.builder.arith("ori", self, other)

    def __xor__(self, other: Value | int) -> Value:
        return self.builder.arith("xori", self, other)

    def __invert__(self) -> Value:
        return self ^ -1

    def __lshift__(self, other: Value | int) -> Value:
        return self.builder.arith("shli", self, other)

    def __rshift__(self, other: Value | int) -> Value:
        return self.builder.arith("shrui", self, other)

    def compare(self, predicate: str, other: Value | int) -> Value:
        """An `arith` comparison, such as "ult" for integers or "oge" for floats."""
        return self.builder.compare(predicate, self, other)
