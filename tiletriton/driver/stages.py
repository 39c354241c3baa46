"""Shows a compilation: the code at any point of it, and where its time goes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tiletriton.abi.kernel import Program
from tiletriton.base.errors import ArgumentError
from tiletriton.driver import pipeline
from tiletriton.driver.job import Job
from tiletriton.ir.loader import load
from tiletriton.ir.printer import print_module
from tiletriton.passes import order
from tiletriton.passes.manager import PassManager

STAGES = ("structured", "ttir", "ttgir", "llir", "ptx", "sass", "amdgcn")


def render(job: Job, stage: str, after: str | None = None, names: Sequence[str] = ()) -> str:
    """One stage, or the Tile IR `after` a pass. `names` are those of the flat parameters."""
    vendor = job.target.vendor
    if stage not in STAGES:
        raise ArgumentError(f"unknown stage {stage!r}; the stages are {', '.join(STAGES)}")
    if after is not None and stage not in STAGES[:2]:
        raise ArgumentError(f"ask for the stage {stage!r} or for the code after a pass, not both")
    if after is not None or stage == "structured":
        return _tile_ir(job, after, names)
    if stage in STAGES[4:] and stage not in vendor.assembly_stages:
        ends = " and ".join(vendor.assembly_stages)
        raise ArgumentError(f"{job.target.name} has no stage {stage!r}; its code ends in {ends}")

    from tiletriton.backends.triton.compilation import Compilation

    return Compilation(pipeline.build(job)[0], job.target).text(stage)


def _tile_ir(job: Job, after: str | None, names: Sequence[str]) -> str:
    if after is None:
        module = load(job.bytecode)
    else:
        manager, unit = PassManager(last=_pass_called(after)), pipeline.read_unit(job)
        pipeline.run_passes(unit, manager)
        module = unit.module
    if names:
        for value, name in zip(module.entry(job.name).body.arguments, names, strict=False):
            value.name = name
    return print_module(module)


def _pass_called(text: str) -> str:
    name = str(text).strip().lower().replace("_", "-")
    if name not in order.NAMES:
        raise ArgumentError(f"unknown pass {text!r}; the passes are {', '.join(order.NAMES)}")
    return name


def timings(job: Job) -> dict[str, float]:
    """The seconds that each step takes, in their order."""
    from tiletriton.backends.triton.compilation import Compilation

    # The first run loads the libraries, and finds the options that fit the chip.
    fitted, manager = replace(job, options=pipeline.build(job)[0].options), PassManager()
    program = pipeline.lower(fitted, manager)
    with manager.timing("Triton"):
        Compilation(program, job.target).binary()
    return manager.seconds


def assembly(job: Job, program: Program) -> str:
    from tiletriton.backends.triton.compilation import Compilation

    return Compilation(program, job.target).text(job.target.vendor.assembly_stages[0])
