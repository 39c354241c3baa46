"""The steps from bytecode to a program and its binary, in order."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from tiletriton.abi.interface import Interface
from tiletriton.abi.kernel import Binary, Program
from tiletriton.analysis.manager import Analyses
from tiletriton.analysis.parameters import interface
from tiletriton.backends.triton.limits import Excess, Resource, first_excess
from tiletriton.base.errors import CompileError
from tiletriton.base.options import LEAST_MAX_K, Options
from tiletriton.base.targets import AMD, Target
from tiletriton.driver.job import Job
from tiletriton.driver.setbacks import setback
from tiletriton.driver.spills import with_fewest_spills
from tiletriton.ir.loader import load
from tiletriton.passes.canonical.early_exits import remove_early_exits
from tiletriton.passes.canonical.slice_dots import deepest_dot
from tiletriton.passes.manager import PassManager
from tiletriton.passes.order import CANONICAL, SCHEDULED
from tiletriton.passes.unit import Unit
from tiletriton.schedule.buffers import LEAST_STAGED
from tiletriton.schedule.model import Model

if TYPE_CHECKING:
    from tiletriton.backends.triton.compilation import Compilation

#: The bytes that a thread may spill for each of its registers, under a cap that the model chose:
#: to keep a grid in one wave, and to keep one of two blocks. One of more is worth less.
_SPILL_FOR_A_WAVE, _SPILL_FOR_A_BLOCK = 2, 1


def read_interface(bytecode: bytes, name: str | None) -> Interface:
    function = load(bytecode).entry(name)
    remove_early_exits(function)
    return interface(Analyses(function))


def read_unit(job: Job) -> Unit:
    """The kernel as the front end wrote it, with what is known of its arguments."""
    module = load(job.bytecode)
    function = module.entry(job.name)
    module.functions, function.name = [function], job.name or function.name
    function.facts, function.small_arrays = job.specialization
    function.sizes = job.sizes
    return Unit(module, function, job.target, job.options)


def run_passes(unit: Unit, manager: PassManager) -> None:
    manager.run(CANONICAL, unit)
    if not manager.has_stopped:
        with manager.timing("model"):
            unit.schedule = Model(unit.analyses, unit.target, unit.schedule).schedule(unit.options)
        manager.run(SCHEDULED, unit)


def lower(job: Job, manager: PassManager | None = None) -> Program:
    from tiletriton.backends.triton.lowering import driver

    manager = manager or PassManager()
    with manager.timing("reading"):
        unit = read_unit(job)
    run_passes(unit, manager)
    with manager.timing("lowering"):
        return driver.lower(unit)


def _canonical(job: Job) -> Unit:
    PassManager().run(CANONICAL, unit := read_unit(job))
    return unit


def candidates(job: Job) -> list[Options]:
    """The configurations that are worth timing, the default first."""
    unit = _canonical(job)
    return Model(unit.analyses, job.target, unit.schedule).candidates(job.options)


def plain(job: Job) -> Options:
    """The configuration that asks the least of Triton, as a reference for the others."""
    return replace(job.options, num_stages=1, tma=False, persistent=False, reorder=False)


def build(
    job: Job,
    start: Callable[[Program, Target], Compilation] | None = None,
    lowered: Program | None = None,
) -> tuple[Program, Binary]:
    built = _fitting(job, start, lowered)
    if job.target.vendor != AMD and not built[0].dots:
        return built
    return with_fewest_spills(job, built, lower, lambda job, program: _fitting(job, start, program))


def _fitting(
    job: Job, start: Callable[[Program, Target], Compilation] | None, lowered: Program | None
) -> tuple[Program, Binary]:
    """Compile, and again with a fallback for as long as Triton fails or the code does not fit."""
    from tiletriton.backends.triton.compilation import Compilation

    is_pinned = job.options.occupancy or job.options.max_registers
    while True:
        program, lowered = lowered or lower(job), None
        compilation, chosen = (start or Compilation)(program, job.target), program.options
        if program.gluon:
            if (found := setback(compilation, job.options)) is None:
                return program, compilation.binary()
            program, binary = build(replace(job, options=found.fallback.over(job.options)), start)
            return found.noted(program), binary
        try:
            excess = first_excess(compilation)
        except CompileError:
            if (fallback := _plainer(chosen, job.target)) is None:
                raise
        else:
            if excess:
                fallback = _fallback(job, program, excess)
            elif is_pinned or not (fallback := roomier(job, program, compilation.binary())):
                return program, compilation.binary()
        job = replace(job, options=fallback.over(job.options))


def roomier(job: Job, program: Program, binary: Binary) -> Options | None:
    """What to give up, where the cap that lets more blocks in spills more than that is worth."""
    chosen, estimate = program.options, program.estimate
    blocks, cap = chosen.occupancy or 1, chosen.max_registers or job.target.thread_registers
    if blocks == 1 or cap >= job.target.thread_registers:
        return None
    share = binary.spilled_bytes / cap
    is_one_wave = estimate and estimate.blocks <= blocks and program.parts == 1
    if share > _SPILL_FOR_A_WAVE:
        fewer = blocks * 2 // 3
    elif share > _SPILL_FOR_A_BLOCK * (2 / blocks) ** 2 and not is_one_wave:
        fewer = blocks - 1 - blocks // 8
    else:
        return None
    # Without dots, a second stage waits in registers, and a third moves both to shared memory.
    if chosen.num_stages == LEAST_STAGED - 1 and not (program.dots or job.options.num_stages):
        deeper = Options(num_warps=chosen.num_warps, num_stages=LEAST_STAGED)
        if lower(replace(job, options=deeper.over(job.options))).options.occupancy == blocks:
            return deeper
    # Between several dots, a third stage hides less than a second block does.
    is_deep = (chosen.num_stages or 1) > 2 and not job.options.num_stages
    if is_deep and fewer == 1 and program.dots > 1:
        return Options(num_warps=chosen.num_warps, num_stages=2)
    return Options(num_warps=chosen.num_warps, occupancy=fewer)


def _plainer(chosen: Options, target: Target) -> Options | None:
    """The next thing to give up where Triton fails, for most of its failures need one of these."""
    if chosen.persistent:
        return Options(persistent=False)
    if chosen.num_stages != 1:
        return Options(num_stages=1)
    # `ptxas` spills what it can, but needs registers for all of an MMA's accumulator at once.
    if chosen.max_registers and chosen.max_registers < target.thread_registers:
        warps = chosen.num_warps or 1
        if chosen.max_registers == target.registers_for(warps * target.warp_size):
            return Options(num_warps=warps // 2)
        return Options(max_registers=target.thread_registers)
    return None


def _fallback(job: Job, program: Program, excess: Excess) -> Options:
    """The next thing to give up, for less of a resource."""
    chosen, (resource, needed, available) = program.options, excess
    is_shared = resource is Resource.SHARED_MEMORY
    if resource is Resource.REGISTERS and chosen.num_warps and chosen.num_warps > 1:
        return Options(num_warps=chosen.num_warps // 2)
    if chosen.persistent:
        return (
            Options(tma_store=False)
            if is_shared and chosen.tma_store
            else Options(persistent=False)
        )
    if chosen.num_stages and chosen.num_stages > 1:
        stages = chosen.num_stages - 1
        if is_shared:
            stages = min(stages, math.ceil(chosen.num_stages * available / needed))
        return Options(num_stages=stages)
    if is_shared and program.descriptors:
        return Options(tma=False)
    if is_shared and (depth := deepest_dot(_canonical(job).function)) > LEAST_MAX_K:
        return Options(max_k=depth // 2)
    raise CompileError(
        f"{program.name} needs {needed} {resource.value} even without pipelining, "
        f"and {job.target.name} has {available}; use smaller tiles",
        program.location,
    )
