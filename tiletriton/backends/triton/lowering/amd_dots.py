"""The factors of AMD's matrix instructions for floats of eight bits and fewer."""

from __future__ import annotations

from tiletriton.analysis.feeds import Feeds
from tiletriton.backends.triton.builder import i32, i32_array
from tiletriton.backends.triton.lowering.context import Context
from tiletriton.backends.triton.lowering.shape import pack_nibbles
from tiletriton.backends.triton.values import Value
from tiletriton.base.elements import F4E2M1FN, F8E4M3FN, F8E5M2, F8E8M0FNU
from tiletriton.ir.core import Op
from tiletriton.ttir.enums import SCALED_FORMATS

#: One scale is for this many elements. The smaller instruction is 16 × 16 × 128.
_GROUP, _LEAST = 32, (16, 16, 128)
_ONES, _MAGNITUDES, _SIGNS = 0x01010101, 0x7F7F7F7F, 0x80808080


def as_fnuz(cx: Context, op: Op, side: str, codes: Value) -> Value:
    """Half of each f8E4M3FN, as f8E4M3FNUZ. That has no -0, and its one NaN in that place.

    Four codes are changed at a time, which are neighbours in memory, and so in one register.
    """
    b, rank, feed = cx.b, len(codes.shape), cx.analyses[Feeds][op.operand(side)]
    order = [*range(rank)]
    if feed and feed.contiguous_axis == -2:
        order[-2:] = order[:-3:-1]
    rows = b.transpose(codes, order)
    fours = b.reshape(rows, (*rows.shape[:-1], rows.shape[-1] // 4, 2, 2))
    (first, third), (second, fourth) = map(b.split, b.split(fours))
    word = b.resize(first, "i32")
    for shift, byte in ((8, second), (16, third), (24, fourth)):
        word |= b.resize(byte, "i32") << shift

    magnitudes = word & _MAGNITUDES
    is_nan, is_not_zero = (magnitudes + _ONES) >> 7 & _ONES, magnitudes + _MAGNITUDES
    word = (magnitudes + is_nan) | (word & is_not_zero & _SIGNS)

    first, second, third, fourth = (b.resize(word >> shift, "i8") for shift in range(0, 32, 8))
    rows = b.reshape(b.join(b.join(first, third), b.join(second, fourth)), rows.shape)
    return b.bitcast(b.transpose(rows, order), "f8E4M3FNUZ")


def has_scaled_instruction(cx: Context, op: Op) -> bool:
    """For any other `tt.dot_scaled`, Triton applies the scales itself, and gets the least wrong."""
    lhs, rhs, acc, *scales = op.inputs
    *batch, m, n = acc.tile.shape
    sizes = m, n, (k := lhs.tile.shape[-1])
    return (
        cx.target.scaled_dots
        and batch in ([], [1])
        and all(each.number in (F8E4M3FN, F8E5M2, F4E2M1FN) for each in (lhs, rhs))
        and all(each.number == F8E8M0FNU for each in scales)
        and k == _GROUP * scales[0].tile.shape[-1]
        and all(size >= least for size, least in zip(sizes, _LEAST, strict=True))
    )


def scaled_dot(cx: Context, op: Op, matrices: list[Value]) -> Value:
    lhs, rhs, acc, lhs_scale, rhs_scale = matrices
    numbers = [op.operand(side).number for side in ("lhs", "rhs")]
    factors = [
        pack_nibbles(matrix, k_axis) if number == F4E2M1FN else matrix
        for matrix, k_axis, number in zip((lhs, rhs), (1, 0), numbers, strict=True)
    ]
    attributes = {
        "a_elem_type": i32(SCALED_FORMATS.index(numbers[0].name)),
        "b_elem_type": i32(SCALED_FORMATS.index(numbers[1].name)),
        "fastMath": "false",
        "operandSegmentSizes": i32_array([1] * 5),
    }
    operands = [*factors, acc, lhs_scale, cx.b.transpose(rhs_scale, [1, 0])]
    return cx.b.pure("tt.dot_scaled", operands, acc.type, attributes)
