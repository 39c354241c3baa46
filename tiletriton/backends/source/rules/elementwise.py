"""What the rules for elementwise ops share: their operands come as text of matching axes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from tiletriton.backends.source.context import Context, Held, axes_of, rule
from tiletriton.base.elements import BF16, F16, F32, I1, I32, I64
from tiletriton.ir.core import Op, Value
from tiletriton.ir.types import INDEX

#: Triton gives a Python number one of these types, wherever it stands.
_DEFAULTS = (I1, I32, F32)
#: Beside a tensor of one of these, an operator gives it that type.
_ADAPTING = (*_DEFAULTS, I64, F16, BF16)

_F = TypeVar("_F", bound=Callable[..., str])


def apply(
    cx: Context, values: Sequence[Value], write: Callable[..., str], *, is_operator: bool = False
) -> Held:
    plain = _ADAPTING if is_operator else _DEFAULTS
    operands = [cx.get(x) if x.tile.element in plain else cx.typed(x) for x in values]
    if all(each.is_literal for each in operands):
        operands[0] = cx.typed(values[0])
    if is_operator and not operands[0].is_literal and (short := _before_widening(values[1])):
        operands[1] = cx.get(short)
    return combine(cx, operands, write)


def _before_widening(value: Value) -> Value | None:
    """The i32 scalar that a value repeats as i64. An operator widens that by itself."""
    while value.op is not None and value.op.name in ("broadcast", "reshape"):
        value = value.op.inputs[0]
    op = value.op
    if op is None or op.name != "exti" or op.attributes["signedness"] != "signed":
        return None
    return op.inputs[0] if op.inputs[0].type == INDEX and value.number == I64 else None


def combine(cx: Context, operands: Sequence[Held], write: Callable[..., str]) -> Held:
    axes = axes_of(*operands)
    return Held(cx.let(write(*(each.along(axes) for each in operands))), axes)


def elementwise(*names: str) -> Callable[[_F], _F]:
    """For a function of the context, the op and the text of each operand."""

    def register(function: _F) -> _F:
        @rule(*names)
        def lower(cx: Context, op: Op) -> Held:
            return apply(cx, op.inputs, lambda *operands: function(cx, op, *operands))

        return function

    return register
