"""Lowers a prepared function to a `Program`."""

from __future__ import annotations

import re
from collections.abc import Iterable

from tiletriton.abi.kernel import Parameter, Program
from tiletriton.analysis.bounds import Check
from tiletriton.analysis.contiguity import Contiguity
from tiletriton.analysis.descriptors import route_accesses
from tiletriton.analysis.effects import Origins
from tiletriton.analysis.width import access_width
from tiletriton.backends.triton.builder import Builder, i32
from tiletriton.backends.triton.explicit import driver as explicit
from tiletriton.backends.triton.lowering import (  # noqa: F401  (they register rules)
    atomics,
    control,
    conversion,
    debugging,
    dot,
    floats,
    functions,
    integers,
    memory,
    reduction,
    shape,
    storage,
    views,
)
from tiletriton.backends.triton.lowering.context import Context
from tiletriton.backends.triton.lowering.freestanding import FreestandingContext
from tiletriton.ir.core import Function, Op
from tiletriton.passes.unit import Unit
from tiletriton.ttir.types import Type

_MASKS = {Check.ELEMENTS: "masked", Check.TILE: "one check"}
#: Symbols of PTX and of Triton.
_RESERVED = re.compile(r"WARP_SZ|global_smem|vprintf|assert(Message|File|Func)_\d+")


def symbol_for(name: str) -> str:
    """A name that PTX and AMDGCN accept."""
    plain = re.sub(r"\W", "_", name, flags=re.ASCII)[:200]
    return plain if plain[:1].isalpha() and not _RESERVED.fullmatch(plain) else f"kernel{plain}"


def lower(unit: Unit, context: type[Context] | None = None) -> Program:
    """The kernel has been through all passes."""
    function, target, schedule, analyses = unit.function, unit.target, unit.schedule, unit.analyses
    symbol = symbol_for(function.name)
    initial_globals, offsets = storage.lay_out_globals(unit.module.globals)
    loads, stores, is_explicit = schedule.tma_loads, schedule.tma_stores, bool(schedule.roles)
    routing = route_accesses(analyses, target, loads=loads, stores=stores, explicit=is_explicit)
    context = context or (Context if target.hosted else FreestandingContext)
    cx = context(Builder(symbol, function.location), target, schedule, analyses, offsets, routing)
    parameters = _declare_parameters(cx, function)
    for route in cx.routing.routes.values():
        if route.descriptor not in cx.descriptors:
            block = "x".join(map(str, route.descriptor.block))
            kind = Type(f"!tt.tensordesc<{block}x{route.descriptor.element}>")
            cx.descriptors[route.descriptor] = cx.b.argument(kind)
    cx.lower(function.body.ops[:-1])
    return Program(
        name=symbol,
        target=target.name,
        ttir=cx.b.finish(),
        options=schedule.as_options(unit.options),
        location=function.location,
        parameters=parameters,
        descriptors=tuple(cx.descriptors),
        implicit=tuple(cx.implicit),
        state=bytes(cx.state),
        scratch_size=cx.scratch_size,
        prints=tuple(cx.prints),
        written=analyses[Origins].written(),
        small_arrays=function.small_arrays,
        remarks=_remarks(cx, function.body.walk()),
        globals=initial_globals if "globals" in cx.implicit else b"",
        gluon=explicit.write(unit, cx, symbol, _declare_parameters) if schedule.roles else "",
        route=schedule.route or "",
        parts=schedule.parts,
        estimate=schedule.estimate,
    )


def _remarks(cx: Context, ops: Iterable[Op]) -> tuple[str, ...]:
    """Once for each access of the source, whatever copies the passes have made of it."""
    accesses = (op for op in ops if op.is_load or op.is_store)
    found = dict.fromkeys((op.location or op, _remark(cx, op)) for op in accesses)
    return tuple(remark for _, remark in found)


def _remark(cx: Context, op: Op) -> str:
    if op in cx.routing.routes:
        how = "TMA"
    elif "view" not in op.operands:
        axis = cx.analyses[Contiguity].contiguous_axis(op)
        layout = "not known to be contiguous" if axis is None else f"contiguous along axis {axis}"
        layout = layout if op.payload.tile.count > 1 else "one element"
        how = f"computed pointers, {layout} (no TMA: not a view)"
    else:
        checks = set(cx.bounds.checks(op))
        mask = next((words for check, words in _MASKS.items() if check in checks), "unmasked")
        width, reason = access_width(cx.analyses, op, cx.threads)
        how = (
            f"pointers, {mask}, {width} bytes at a time{reason and f' because {reason}'} "
            f"(no TMA: {cx.routing.refusals[op]})"
        )
    what = f"{'load' if op.is_load else 'store'} of {op.payload.type}"
    return f"{op.location or 'unknown line'}: {what}: {how}"


def _declare_parameters(cx: Context, function: Function) -> tuple[Parameter, ...]:
    """Parameters that nothing reads are left out, so our runtime need not pack them."""
    parameters = []
    for position, value in enumerate(function.body.arguments):
        if not cx.users[value] and cx.target.hosted:
            continue
        kind, divisor = cx.type(value), function.facts[position].divisor
        # Booleans and 8-bit floats travel as bytes.
        passed = kind if kind.bits > 8 else Type("i8")
        hints = {"tt.divisibility": i32(divisor)} if divisor > 1 else {}
        if kind.is_pointer and cx.small_arrays and cx.target.vendor.buffer_ops:
            hints["tt.pointer_range"] = i32(32)
        argument = cx.b.argument(passed, hints)
        is_bool = kind.element == "i1"
        cx.values[value] = (
            argument.compare("ne", 0) if is_bool else cx.b.bitcast(argument, kind.element)
        )
        parameters.append(Parameter(position, passed.element))
    return tuple(parameters)
