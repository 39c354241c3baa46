"""The way to the compiler: a result comes from memory, else from disk, else from the pipeline."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from tiletriton.abi.kernel import Binary, CompiledKernel, Program
from tiletriton.backends.triton.switches import code_switches
from tiletriton.base import settings
from tiletriton.base.codec import Format
from tiletriton.base.errors import TileTritonError
from tiletriton.base.forking import COMPILING
from tiletriton.base.lru import LRUCache
from tiletriton.driver import disk, pipeline, stages
from tiletriton.driver.job import Job

T = TypeVar("T")


class Compiled(NamedTuple):
    program: Program
    binary: Binary


# A key covers the source, so these formats need no history.
_PROGRAM, _BINARY = Format("program", 1, Program), Format("binary", 1, Compiled)
_TEXT = Format("binary", 1, str)
_memory: LRUCache[Any] = LRUCache(256)


def _run(step: Callable[..., T], job: Job, *rest: object, isolated: bool = False) -> T:
    if not (isolated or settings.isolate()):
        with COMPILING:
            return step(job, *rest)
    with COMPILING:
        from tiletriton.driver import workers

    try:
        return workers.run(step, job, *rest)
    except TileTritonError as error:
        # A crash knows no source line.
        error.location = error.location or pipeline.read_interface(job.bytecode, job.name).location
        raise


def _cached(form: Format[T], key: tuple[Hashable, ...], make: Callable[[], T]) -> T:
    def fetch() -> T:
        name = disk.key(*key)
        if (result := disk.read(form, name)) is None:
            disk.write(form, name, result := make())
        return result

    found: T = _memory.get((form, key, code_switches()), fetch)
    return found


def lower(job: Job, *, isolated: bool = False) -> Program:
    return _cached(_PROGRAM, (job,), lambda: _run(pipeline.lower, job, isolated=isolated))


def build(job: Job, *, isolated: bool = False) -> Compiled:
    """Jobs that differ only in their sizes share their code, if they get the same schedule."""
    first = lower(job, isolated=isolated)

    @functools.cache
    def make() -> Compiled:
        return Compiled(*_run(pipeline.build, job, None, first, isolated=isolated))

    program, binary = _cached(_BINARY, (job.of_any_size(), first.options), make)
    if program.options != first.options or pipeline.roomier(job, first, binary):
        # The sizes decide what a fallback leaves open, and how many spills a cap is worth.
        return _cached(_BINARY, (job,), make)
    return Compiled(replace(program, estimate=first.estimate), binary)


def assembly(job: Job) -> str:
    """The PTX or AMDGCN of the job's binary."""
    program = build(job).program
    key = (job.of_any_size(), program.options, "assembly")
    return _cached(_TEXT, key, lambda: _run(stages.assembly, job, program))


def kernel_for(job: Job, *, needs_binary: bool, isolated: bool = False) -> CompiledKernel:
    if needs_binary:
        return CompiledKernel(*build(job, isolated=isolated))
    return CompiledKernel(lower(job, isolated=isolated))


def switches() -> Hashable:
    return code_switches()


def render(job: Job, stage: str, after: str | None, names: Sequence[str]) -> str:
    return _run(stages.render, job, stage, after, names)


def forget() -> None:
    """Empty the memory, and leave the disk as it is."""
    _memory.clear()
