"""The types of TTIR."""

from __future__ import annotations

import math
from dataclasses import dataclass

Shape = tuple[int, ...]

FLOAT_BITS = {"f16": 16, "bf16": 16, "f32": 32, "f64": 64} | dict.fromkeys(
    ("f8E4M3FN", "f8E4M3FNUZ", "f8E5M2"), 8
)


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
        if not self.shape:
            return self.element
        return f"tensor<{'x'.join(map(str, self.shape))}x{self.element}>"
