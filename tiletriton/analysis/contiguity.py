"""For each axis of a tile, the step from one element to the next.

In a tile of pointers it counts elements, so a step of 1 makes a gather as good as a view. It takes
no index to wrap round, and so may choose a way to load, but never what is loaded.
"""

from __future__ import annotations

from collections.abc import Sequence

from tiletriton.analysis.dataflow import Forward
from tiletriton.analysis.ranges import Ranges
from tiletriton.analysis.views import tensor_of
from tiletriton.ir.core import Op, Value
from tiletriton.ir.traits import Trait
from tiletriton.ir.types import Tile

#: 0 where nothing changes, as along a unit axis, and None where no one step is known.
Steps = tuple[int | None, ...]
#: A step counts if it holds within aligned groups of so many elements, as in `i % 64`.
VECTOR = 8


def long_axes(shape: Sequence[int]) -> list[int]:
    return [axis for axis, size in enumerate(shape) if size > 1]


def only_moves_unit_axes(op: Op) -> bool:
    if op.name != "reshape":
        return False
    before, after = op.operand("source").tile.shape, op.result.tile.shape
    return [n for n in before if n > 1] == [n for n in after if n > 1]


def can_mirror(op: Op) -> bool:
    """Whether it can work on transposed tiles. What depends on the order of elements can't."""
    if op.has(Trait.DOT):
        return len(op.result.tile.shape) == 2
    if op.name == "constant":
        return len(op.attributes["value"]) == 1 or len(op.result.tile.shape) < 2
    return op.name != "print_tko" and (op.name != "reshape" or only_moves_unit_axes(op))


def moved_axes(op: Op) -> dict[int, int] | None:
    """For an op that keeps its source's long axes whole, where each of them goes."""
    if op.name == "permute":
        return {before: after for after, before in enumerate(op.attributes["permutation"])}
    if op.name == "assume" or op.has(Trait.CONVERSION) or only_moves_unit_axes(op):
        before, after = (long_axes(x.tile.shape) for x in (op.operand("source"), op.result))
        return dict(zip(before, after, strict=True))
    return None


class Contiguity(Forward[Steps]):
    def of_access(self, access: Op) -> Steps:
        """The steps in memory along the axes of the tile that is loaded or stored."""
        address = access.address
        if isinstance(address.type, Tile):
            return self[address]
        view, strides = address.view, tensor_of(address).strides
        steps = [self.analyses[Ranges].constant(strides[dim]) for dim in view.dim_map]
        if (axis := view.sparse_dim) is not None:
            steps[axis] = None
        return tuple(step if size > 1 else 0 for step, size in zip(steps, view.tile, strict=True))

    def contiguous_axis(self, access: Op) -> int | None:
        """The tile's last axis whose elements are neighbours in memory."""
        return max((a for a, step in enumerate(self.of_access(access)) if step == 1), default=None)

    def tracks(self, value: Value) -> bool:
        is_tile = isinstance(value.type, Tile) and value.type.count > 1
        return is_tile and (value.is_integer or value.is_address)

    def unknown(self, value: Value) -> Steps:
        shape = value.type.shape if isinstance(value.type, Tile) else ()
        return tuple(None if size > 1 else 0 for size in shape)

    def of_result(self, op: Op, value: Value, facts: list[Steps]) -> Steps:
        axes = range(len(value.tile.shape))
        match op.name:
            case "constant" if len(op.attributes["value"]) == 1:
                return (0,) * len(axes)
            case "iota":
                return (1,)
            case "assume" | "broadcast" | "exti" | "trunci":
                return facts[0]
            case "permute" | "reshape" if (moved := moved_axes(op)) is not None:
                steps = {after: facts[0][before] for before, after in moved.items()}
                return tuple(steps.get(axis, 0) for axis in axes)
        if op.has(Trait.ELEMENTWISE) and op.is_pure:
            return tuple(self._step(op, [each[axis] for each in facts]) for axis in axes)
        return self.unknown(value)

    def join(self, value: Value, a: Steps, b: Steps) -> Steps:
        return tuple(x if x == y else None for x, y in zip(a, b, strict=True))

    def _step(self, op: Op, steps: list[int | None]) -> int | None:
        if set(steps) == {0}:
            return 0
        known = [step for step in steps if step is not None]
        if len(known) < len(steps):
            return None
        if op.name in ("addi", "offset"):
            return sum(known)
        if op.name == "subi":
            return known[0] - known[1]
        if op.name == "negi":
            return -known[0]
        lhs, rhs = (self.analyses[Ranges].constant(x) for x in (op.inputs[0], op.inputs[-1]))
        if op.name == "muli" and (factor := lhs if rhs is None else rhs) is not None:
            return sum(known) * factor
        is_division = op.name in ("divi", "remi") and op.attributes["signedness"] == "unsigned"
        if is_division and known == [1, 0] and rhs and not rhs % VECTOR:
            return int(op.name == "remi")
        if op.name == "shli" and rhs is not None and 0 <= rhs < op.result.number.bits:
            return known[0] << rhs
        return None
