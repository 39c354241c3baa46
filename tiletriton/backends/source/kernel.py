"""Writes the `@triton.jit` function."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from tiletriton.abi.arguments import VECTOR_BYTES
from tiletriton.abi.kernel import GRID_ARGUMENTS, Descriptor, Fact
from tiletriton.abi.parameters import ConstantParameter, ScalarParameter
from tiletriton.analysis.descriptors import Routing, route_accesses
from tiletriton.analysis.effects import Origins
from tiletriton.analysis.manager import Analyses
from tiletriton.backends.source.arguments import Argument, Slot
from tiletriton.backends.source.context import Context, Held, Needs
from tiletriton.backends.source.identifiers import identifier
from tiletriton.backends.source.language import dtype
from tiletriton.backends.source.layout import bracketed, lines_of
from tiletriton.backends.source.naming import name_variables
from tiletriton.backends.source.rules import (  # noqa: F401  (they register rules)
    atomics,
    control,
    conversions,
    dots,
    floats,
    integers,
    memory,
    reductions,
    shapes,
    views,
)
from tiletriton.backends.source.tidy import names, tidy
from tiletriton.base.elements import F32
from tiletriton.ir.core import Op
from tiletriton.ir.traits import Trait
from tiletriton.passes.unit import Unit

#: The common divisor of the sizes whose alignment Triton, which tests only for 16, would miss.
ALIGN = "ALIGN"
#: A descriptor's tile passes through shared memory, which must leave room for several blocks.
_MOST_STAGED_BYTES = 48 << 10


class KernelText(NamedTuple):
    #: The kernel, after its combiners.
    functions: list[str]
    #: Its parameters, in order.
    parameters: list[str]
    descriptors: dict[str, Descriptor]
    #: The sizes that `ALIGN` must divide.
    aligned: list[Slot]
    needs: Needs


def write_kernel(
    name: str,
    unit: Unit,
    arguments: Sequence[Argument],
    measured: Sequence[Fact],
    unrolled: dict[Op, int],
) -> KernelText:
    """`measured` are the facts of one launch. They choose descriptors, and no more."""
    slots = [slot for each in arguments for slot in each.slots]
    slots += [Slot("seed", "seed")][: len(measured) - len(slots)]
    cx = Context(unit, _route(unit, measured))
    cx.unrolled, values = unrolled, unit.function.body.arguments
    cx.values.update((value, Held(slot.name)) for value, slot in zip(values, slots, strict=True))
    cx.scalars.update(x.position for x in arguments if isinstance(x.parameter, ScalarParameter))
    descriptors = _name_descriptors(cx, slots)
    cx.lower(unit.function.body.ops[:-1])

    constants = [x.name for x in arguments if isinstance(x.parameter, ConstantParameter)]
    reals = [
        x.name for x, v in zip(slots, values, strict=True) if not v.is_address and v.number.is_float
    ]
    taken = {*constants, *descriptors, *(slot.name for slot in slots), name}
    *combiners, kernel = (
        _finish(cx, lines, {*constants, *reals}, taken)
        for lines in (*cx.needs.combiners, ["def kernel():", "    pass", *cx.lines])
    )
    used = set(names([kernel]))
    aligned = [x for x in _unevenly_aligned(cx, arguments, measured) if x.name in used]
    annotations = dict.fromkeys(GRID_ARGUMENTS, "tl.int32") | dict.fromkeys(
        constants, "tl.constexpr"
    )
    for slot, value in zip(slots, values, strict=True):
        # Without a type, an integer that is 1 would become a Python number.
        if not value.is_address and value.number != F32 and slot.name in cx.needs.computed:
            annotations[slot.name] = dtype(value.number)
    parameters = [x for x in _in_order(arguments, descriptors) if x in used]
    parameters += [ALIGN] * bool(aligned)
    annotations[ALIGN] = "tl.constexpr"
    typed = [f"{x}: {annotations[x]}" if x in annotations else x for x in parameters]
    lines = [
        *bracketed(f"def {name}(", typed, "):", 0),
        *["    # So that Triton knows how wide an access may be."] * bool(aligned),
        *(f"    {x.name} = {x.name} // {ALIGN} * {ALIGN}" for x in aligned),
        *[""] * bool(aligned),
        *lines_of(kernel.body),
    ]
    functions = [
        [f"def {each.name}({ast.unparse(each.args)}):", *lines_of(each.body)] for each in combiners
    ]
    texts = ["\n".join(["@triton.jit", *each]) for each in (*functions, lines)]
    return KernelText(texts, parameters, descriptors, aligned, cx.needs)


def _route(unit: Unit, measured: Sequence[Fact]) -> Routing:
    """`TensorDescriptor` checks by itself that an array is aligned and not empty."""
    facts = tuple(
        own
        if own.value is not None
        else own._replace(
            divisor=min(fact.divisor, VECTOR_BYTES), positive=fact.positive or bool(fact.value)
        )
        for own, fact in zip(unit.function.facts, measured, strict=True)
    )
    analyses, schedule = Analyses(replace(unit.function, facts=facts)), unit.schedule
    accesses = [op for op in unit.function.body.walk() if op.is_load or op.is_store]
    is_small = sum(op.payload.tile.size for op in accesses) <= _MOST_STAGED_BYTES
    also = accesses if is_small and not unit.function.body.find(Trait.DOT) else ()
    return route_accesses(
        analyses, unit.target, loads=schedule.tma_loads, stores=schedule.tma_stores, also=also
    )


def _name_descriptors(cx: Context, slots: Sequence[Slot]) -> dict[str, Descriptor]:
    named: dict[Descriptor, str] = {}
    for op, route in cx.routing.routes.items():
        if route.descriptor not in named:
            taken = [*named.values(), *(slot.name for slot in slots)]
            named[route.descriptor] = identifier(f"{slots[route.descriptor.base].name}_desc", taken)
        cx.descriptors[op] = named[route.descriptor]
    return {name: descriptor for descriptor, name in named.items()}


def _finish(cx: Context, lines: list[str], numbers: set[str], taken: set[str]) -> ast.FunctionDef:
    function = ast.parse("\n".join(lines)).body[0]
    assert isinstance(function, ast.FunctionDef)
    tidy(function, cx.variables, numbers)
    name_variables(function, cx.variables, taken | {each.arg for each in function.args.args})
    return function


def _in_order(arguments: Sequence[Argument], descriptors: dict[str, Descriptor]) -> Iterator[str]:
    """Arrays and scalars, then sizes, then constants."""
    for each in arguments:
        if each.slots:
            yield each.name
            yield from (name for name, x in descriptors.items() if x.base == each.position)
    yield from (slot.name for each in arguments for slot in each.slots[1:])
    yield from ["seed"] * all(each.name != "seed" for each in arguments)
    yield from GRID_ARGUMENTS
    yield from (each.name for each in arguments if not each.slots)


def _unevenly_aligned(
    cx: Context, arguments: Sequence[Argument], measured: Sequence[Fact]
) -> Iterator[Slot]:
    """The strides and the contiguous extents of arrays where a thread moves several elements."""
    threads, origins = cx.unit.schedule.warps * cx.target.warp_size, cx.analyses[Origins]
    accesses = (op for op in cx.unit.function.body.walk() if op.is_access)
    wide = (op for op in accesses if op.payload.tile.count > threads and op not in cx.descriptors)
    positions = {position for op in wide for position in origins.of_access(op)}
    for each in (x for x in arguments if x.is_array and x.position in positions):
        rank = len(each.slots) // 2
        for number, slot in enumerate(each.slots[1:], 1):
            matters = number > rank or each.slots[number + rank].fact.value == 1
            if matters and 4 <= measured[each.position + number].divisor < 16:
                yield slot
