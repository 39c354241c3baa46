"""The steps from bytecode to a program and its binary, in order."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from tiletriton.analysis.imbalance import growing_axis
from tiletriton.analysis.parameters import Interface, interface
from tiletriton.compiler import model
from tiletriton.errors import ArgumentError, BytecodeError, CompileError, TileTritonError
from tiletriton.options import Options
from tiletriton.plan import Binary, Program, Specialization
from tiletriton.targets import Target
from tiletriton.tileir.ir import Function, Module
from tiletriton.tileir.printer import print_module
from tiletriton.tileir.reader import read
from tiletriton.transform.barriers import insert_barriers
from tiletriton.transform.block_order import run_longest_first
from tiletriton.transform.common_values import share_common_values
from tiletriton.transform.dead_code import remove_dead_code
from tiletriton.transform.dot_order import swap_dot_operands
from tiletriton.transform.early_exits import remove_early_exits
from tiletriton.transform.persistent import make_persistent
from tiletriton.transform.prefetch import prefetch_loops
from tiletriton.transform.specialize import specialize
from tiletriton.transform.unroll import unroll_short_loops

STAGES = ("structured", "ttir", "ttgir", "llir", "ptx", "sass", "amdgcn")


@dataclass(frozen=True)
class Job:
    """Everything that decides a compiled kernel."""

    bytecode: bytes
    #: Picks one of several entries, and names the result.
    name: str | None
    specialization: Specialization
    target: Target
    options: Options


@contextmanager
def _ill_typed_is_malformed() -> Iterator[None]:
    """The reader checks the encoding. Operands that don't fit their op show up in the passes."""
    try:
        yield
    except TileTritonError:
        raise
    except (LookupError, ValueError, TypeError, ArithmeticError, StopIteration) as error:
        raise BytecodeError(f"the Tile IR is malformed ({error!r})") from error


def read_interface(bytecode: bytes, name: str | None) -> Interface:
    with _ill_typed_is_malformed():
        return interface(read(bytecode).entry(name))


def _prepare(job: Job) -> tuple[Module, Function]:
    """The rewrites that come before the choice of a configuration."""
    module = read(job.bytecode)
    function = module.entry(job.name)
    function.name = job.name or function.name
    remove_early_exits(function)
    specialize(function, job.specialization.facts)
    if job.options.unroll is not False:
        unroll_short_loops(function)
    share_common_values(function)
    remove_dead_code(function)
    insert_barriers(function)
    if job.target.matrix_instruction == "wgmma":
        swap_dot_operands(function)
        remove_dead_code(function)
    return module, function


def lower(job: Job) -> Program:
    from tiletriton.lowering import driver

    with _ill_typed_is_malformed():
        module, function = _prepare(job)
        options = model.configure(function, job.target, job.options)
        if options.reorder and (axis := growing_axis(function)) is not None:
            run_longest_first(function, axis)
        if options.persistent:
            make_persistent(function)
        prefetch_loops(function, options.num_stages or 1)
        remove_dead_code(function)
        return driver.lower(module, function, job.specialization, job.target, options)


def candidates(job: Job) -> list[Options]:
    """The configurations that are worth timing, the default first."""
    with _ill_typed_is_malformed():
        return model.candidates(_prepare(job)[1], job.target, job.options)


def plain(job: Job) -> Options:
    """The configuration that asks the least of Triton, as a reference for the others."""
    return replace(
        job.options, num_stages=1, num_ctas=1, tma=False, persistent=False, reorder=False
    )


def build(job: Job) -> tuple[Program, Binary]:
    """Compile, giving up whatever it takes to fit the target's shared memory."""
    from tiletriton.compiler.triton import Compilation

    while True:
        program = lower(job)
        compilation = Compilation(program, job.target)
        if program.options.num_ctas != 1 and compilation.shares_memory_across_blocks():
            # Such code faults: Triton lets a block end while its peers still read its memory.
            job = replace(job, options=replace(job.options, num_ctas=1))
            continue
        needed = compilation.shared_memory()
        if needed <= job.target.shared_memory:
            return program, compilation.binary()
        leaner = _leaner(program)
        if leaner is None:
            raise CompileError(
                f"{program.name} needs {needed} bytes of shared memory even without pipelining, "
                f"and {job.target.name} has {job.target.shared_memory}; use smaller tiles",
                program.location,
            )
        job = replace(job, options=leaner)


def _leaner(program: Program) -> Options | None:
    options = program.options
    if options.persistent:
        return replace(options, persistent=False)
    if options.num_stages and options.num_stages > 1:
        return replace(options, num_stages=options.num_stages - 1)
    return replace(options, tma=False) if program.descriptors else None


def render(job: Job, stage: str) -> str:
    """One stage of the compilation, as text."""
    vendor = job.target.vendor
    if stage not in STAGES:
        raise ArgumentError(f"unknown stage {stage!r}; the stages are {', '.join(STAGES)}")
    if stage == "structured":
        with _ill_typed_is_malformed():
            return print_module(read(job.bytecode))
    if stage in STAGES[4:] and stage not in vendor.assembly_stages:
        ends = " and ".join(vendor.assembly_stages)
        raise ArgumentError(f"{job.target.name} has no stage {stage!r}; its code ends in {ends}")

    from tiletriton.compiler.triton import Compilation

    return Compilation(build(job)[0], job.target).text(stage)
