"""Which facts about its arguments a kernel would gain from."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from tiletriton.analysis.scalars import tensor_of, unwrap
from tiletriton.errors import BytecodeError, Location
from tiletriton.tileir.ir import DivBy, Function, Value
from tiletriton.tileir.types import Number, Pointer, Tile


@dataclass(frozen=True)
class Formal:
    """One parameter of a kernel."""

    type: Number | Pointer
    used: bool
    #: It is an extent or a stride of a tensor view.
    is_size: bool
    #: Divisors worth testing the argument for: tile sizes along it, and what it is assumed to have.
    divisors: frozenset[int]


@dataclass(frozen=True)
class Interface:
    """A kernel as its caller sees it."""

    name: str
    location: Location | None
    formals: tuple[Formal, ...]


def interface(function: Function) -> Interface:
    divisors: dict[Value | int, set[int]] = defaultdict(set)
    used: set[Value] = set()
    sizes: set[Value] = set()
    for op in function.body.walk():
        if op.name == "assume":
            if isinstance(predicate := op.attributes["predicate"], DivBy):
                divisors[unwrap(op.result)].add(predicate.divisor)
            continue
        used.update(map(unwrap, op.inputs))
        if op.name == "make_tensor_view":
            sizes.update(map(unwrap, op.operands["shape"] + op.operands["strides"]))
        if op.name == "make_partition_view" and (tensor := tensor_of(op.result)):
            view = op.result.view
            for size, dim in zip(view.tile, view.dim_map, strict=True):
                divisors[tensor[1][dim]].add(size)
    formals = []
    for value in function.body.arguments:
        if not isinstance(value.type, Tile) or value.type.shape:
            raise BytecodeError(f"a kernel can't take a {value.type}", function.location)
        powers = frozenset(n for n in divisors[value] if n > 1 and not n & (n - 1))
        formals.append(Formal(value.type.element, value in used, value in sizes, powers))
    return Interface(function.name, function.location, tuple(formals))
