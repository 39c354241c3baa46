"""What the lowering rules work with: the value map, the types, and the kernel's extra memory.

A tile is held without its unit axes, so a tile of one element is a scalar. Reshapes that only add
or drop such axes then vanish, and none stands between a load and a dot to defeat pipelining.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from tiletriton.abi.kernel import Descriptor, PrintSite
from tiletriton.analysis.bounds import Bounds
from tiletriton.analysis.descriptors import Routing
from tiletriton.analysis.graph import FlowGraph
from tiletriton.analysis.manager import Analyses
from tiletriton.backends.triton.builder import Builder, i32
from tiletriton.backends.triton.values import Value
from tiletriton.base.elements import F8E4M3FN, F8E5M2, I1, I8, TF32, Number
from tiletriton.base.errors import BytecodeError, TileTritonError, UnsupportedError
from tiletriton.base.targets import Target
from tiletriton.ir import core as ir
from tiletriton.ir import types as t
from tiletriton.schedule.schedule import Schedule
from tiletriton.ttir.types import Shape, Type, pointer_to

MAX_TILE_ELEMENTS = 1 << 20
#: The alignment of the runtime's buffers.
BUFFER_ALIGNMENT = 256


@dataclass(frozen=True)
class Tensor:
    """A tensor view, or a tile view of one. It exists only while compiling."""

    base: Value
    shape: tuple[Value, ...]
    strides: tuple[Value, ...]


#: What a Tile IR value becomes. A token becomes None.
Lowered = Value | Tensor | None
#: A rule returns the op's results. Tokens at the end may be left out.
Rule = Callable[["Context", ir.Op], Lowered | Sequence[Lowered]]
_R = TypeVar("_R", bound=Rule)

RULES: dict[str, Rule] = {}


def rule(*names: str) -> Callable[[_R], _R]:
    def register(function: _R) -> _R:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def squeeze(shape: Sequence[int]) -> Shape:
    return tuple(size for size in shape if size > 1)


def squeezed_axis(shape: Sequence[int], axis: int) -> int:
    """Where an axis lies once the unit axes are gone."""
    return len(squeeze(shape[:axis]))


@dataclass
class Context:
    b: Builder
    target: Target
    schedule: Schedule
    analyses: Analyses
    #: The offset of each global in "globals".
    globals: dict[str, int]
    routing: Routing

    def __post_init__(self) -> None:
        self.small_arrays = self.analyses.function.small_arrays
        self.users, self.bounds = self.analyses[FlowGraph].users, self.analyses[Bounds]
        self.values: dict[ir.Value, Lowered] = {}
        self.descriptors: dict[Descriptor, Value] = {}
        self.implicit: dict[str, Value] = {}
        self.state = bytearray()
        self._state_offsets: dict[object, int] = {}
        self.scratch_size = 0
        self.prints: list[PrintSite] = []
        #: Inside the body of a reduction or scan, where each element takes its own branch.
        self.in_combiner = False

    @property
    def threads(self) -> int:
        return self.schedule.warps * self.target.warp_size

    # Types

    def element(self, element: Number | t.Pointer) -> str:
        """How an element is held. Types that Triton or the chip lacks are bit patterns in an i8."""
        if isinstance(element, t.Pointer):
            if element.multicast:
                raise UnsupportedError("multicast pointers are not supported")
            return pointer_to(self.stored(element.pointee))
        if element == TF32:
            return "f32"
        is_native = element.bits > 8 or element in (I1, I8)
        is_fp8 = self.target.fp8 and element in (F8E4M3FN, F8E5M2)
        return element.name if is_native or is_fp8 else "i8"

    def stored(self, number: Number) -> str:
        """How an element lies in memory."""
        return "i8" if number == I1 else self.element(number)

    def type(self, value: ir.Value) -> Type:
        tile = value.tile
        if tile.count > MAX_TILE_ELEMENTS:
            raise UnsupportedError(f"{tile} has more than 2^20 elements, which is Triton's limit")
        return Type(self.element(tile.element), squeeze(tile.shape))

    # Values

    def get(self, value: ir.Value) -> Value:
        return ir.expect(Value, self.values[value])

    def inputs(self, op: ir.Op) -> list[Value]:
        return [self.get(value) for value in op.inputs]

    def optional(self, op: ir.Op, group: str) -> Value | None:
        value = op.optional(group)
        return None if value is None else self.get(value)

    def tensor(self, value: ir.Value) -> Tensor:
        return ir.expect(Tensor, self.values[value])

    def lower(self, ops: Sequence[ir.Op]) -> None:
        """Apply each op's rule. An error gets the op's source line."""
        for op in ops:
            try:
                self._lower_op(op)
            except TileTritonError as error:
                error.location = error.location or op.location
                raise

    def rule_for(self, op: ir.Op) -> Rule | None:
        return RULES.get(op.name)

    def _lower_op(self, op: ir.Op) -> None:
        if (apply := self.rule_for(op)) is None:
            raise UnsupportedError(f"the op {op.name} is not supported")
        types = [self.type(v) if isinstance(v.type, t.Tile) else None for v in op.results]
        self.b.locate(op.location)
        returned = apply(self, op)
        results = list(returned) if isinstance(returned, Sequence) else [returned]
        results += [None] * (len(op.results) - len(results))
        for value, kind, result in zip(op.results, types, results, strict=False):
            if kind != (result.type if isinstance(result, Value) else None):
                raise BytecodeError(f"{op.name} can't give a {value.type} from its operands")
            self.values[value] = result

    # Memory that the runtime supplies

    def implicit_argument(self, name: str, kind: Type) -> Value:
        if name not in self.implicit:
            hints = {"tt.divisibility": i32(BUFFER_ALIGNMENT)} if kind.is_pointer else {}
            self.implicit[name] = self.b.argument(kind, hints)
        return self.implicit[name]

    def buffer(self, name: str, offset: Value | int, element: str) -> Value:
        """A pointer to a byte offset in "state", "globals", "log" or "scratch"."""
        base = self.implicit_argument(name, Type(pointer_to("i8")))
        return self.b.bitcast(self.b.offset(base, offset), pointer_to(element))

    def static(self, key: object, data: bytes, element: str) -> Value:
        """A pointer to memory that starts out as `data`, and lives as long as the kernel."""
        if key not in self._state_offsets:
            self.state += bytes(-len(self.state) % 16)
            self._state_offsets[key] = len(self.state)
            self.state += data
        return self.buffer("state", self._state_offsets[key], element)
