"""Matrices of 16-bit floats, with each two neighbours in one word as the matrix unit takes them.

LLVM gives each number that a loop carries a register of its own, and packs them again in each turn.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from tiletriton.backends.triton.explicit import layouts
from tiletriton.backends.triton.lowering.intrinsics import assembly
from tiletriton.backends.triton.values import Value
from tiletriton.ttir.types import Type

if TYPE_CHECKING:
    from tiletriton.backends.triton.explicit.builder import GluonBuilder


class Pairs:
    """For matrices of one type, in the layout of an accumulator."""

    def __init__(self, b: GluonBuilder, matrix: Type) -> None:
        self._b, self._matrix, (rows, columns) = b, matrix, matrix.shape
        steps = layouts.accumulator_steps(matrix, b.warps, ())
        self._whole = matrix, layouts.tensor(matrix, layouts.linear(steps))
        stacked = [[[row, column // 2, column % 2] for row, column in each] for each in steps]
        kind = Type(matrix.element, (rows, columns // 2, 2))
        self._stacked = kind, layouts.tensor(kind, layouts.linear(stacked))
        self._layout = layouts.linear([[x[:2] for x in each if not x[2]] for each in stacked])
        self.words = self._half("i32")

    def _half(self, element: str) -> tuple[Type, str]:
        kind = Type(element, self._stacked[0].shape[:2])
        return kind, layouts.tensor(kind, self._layout)

    def _op(self, name: str, element: str, *operands: Value) -> Value:
        return self._b.spelled(name, operands, [self._half(element)])[1][0]

    def pack(self, matrix: Value) -> Value:
        b = self._b
        _, whole = b.spelled("ttg.convert_layout", [matrix], [self._whole])
        _, stacked = b.spelled("tt.reshape", whole, [self._stacked])
        _, halves = b.spelled("tt.split", stacked, [self._half(matrix.element)] * 2)
        # From shifts, `ptxas` would not see that one instruction can round both numbers.
        attributes = assembly("mov.b32 $0, {$1, $2};", "=r,h,h", pure=True)
        return b.spelled("tt.elementwise_inline_asm", halves, [self.words], attributes)[1][0]

    def unpack(self, words: Value) -> Value:
        value = {"value": f"dense<16> : {self.words[1]}"}
        _, shift = self._b.spelled("arith.constant", [], [self.words], value)
        halves = [
            self._op("tt.bitcast", self._matrix.element, self._op("arith.trunci", "i16", each))
            for each in (words, self._op("arith.shrui", "i32", words, *shift))
        ]
        _, stacked = self._b.spelled("tt.join", halves, [self._stacked])
        return self._b.spelled("tt.reshape", stacked, [self._whole])[1][0]
