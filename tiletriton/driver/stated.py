"""What a kernel's bytecode states of its arguments, for when there is no launch to measure."""

from __future__ import annotations

from tiletriton.abi.arguments import VECTOR_BYTES
from tiletriton.abi.kernel import Fact, Specialization
from tiletriton.analysis.views import unwrap
from tiletriton.base.errors import BytecodeError
from tiletriton.driver.pipeline import read_interface
from tiletriton.ir.core import Block, DivBy, Function, Op, Value
from tiletriton.ir.loader import load
from tiletriton.ir.types import Tile


def stated(function: Function) -> Specialization:
    """Only what holds in every valid launch.

    An assumption counts if no use of its argument can run without it: not one under a branch, nor
    one that follows both a use and a way out.
    """
    for value in function.body.arguments:
        if not isinstance(value.type, Tile) or value.type.shape:
            raise BytecodeError(f"a kernel can't take a {value.type}", function.location)
    divisors = dict.fromkeys(function.body.arguments, 1)
    used: set[Value] = set()
    escaped: set[Value] = set()
    for op in function.body.ops:
        if op.name != "assume":
            inner = list(Block([], [op]).walk())
            used.update(unwrap(value) for each in inner for value in each.inputs)
            if any(each.name == "return" for each in inner):
                escaped |= used
        elif (source := unwrap(op.result)) in divisors and source not in escaped:
            divisors[source] = max(divisors[source], _divisor(op))
    return Specialization(tuple(Fact(None, n) for n in divisors.values()), small_arrays=False)


def typical(bytecode: bytes, name: str | None) -> Specialization:
    """Besides, arrays are aligned, not empty and small, as in most launches."""
    formals, facts = (
        read_interface(bytecode, name).formals,
        stated(load(bytecode).entry(name)).facts,
    )
    return Specialization(
        tuple(
            Fact(None, max(fact.divisor, VECTOR_BYTES * formal.is_pointer), positive=formal.is_size)
            for fact, formal in zip(facts, formals, strict=True)
        ),
        small_arrays=True,
    )


def _divisor(assumption: Op) -> int:
    predicate = assumption.attributes["predicate"]
    if not isinstance(predicate, DivBy):
        return 1
    return min(predicate.divisor & -predicate.divisor, 1 << 30)
