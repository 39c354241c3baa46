"""Makes the record of one launch: its work and its causes, and on a GPU its time."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from tiletriton.abi.arguments import Flat, arrays_in
from tiletriton.abi.grid import Grid
from tiletriton.abi.kernel import CompiledKernel
from tiletriton.abi.sizes import Sizes, argument_classes, grid_class
from tiletriton.base.cards import CARDS, Card
from tiletriton.base.errors import DeviceError
from tiletriton.base.targets import Target
from tiletriton.driver.job import Job
from tiletriton.driver.pipeline import read_interface
from tiletriton.profiling.diagnosis import diagnose
from tiletriton.profiling.records import LaunchProfile
from tiletriton.profiling.subject import Code, Subject
from tiletriton.runtime.gpu import Gpu
from tiletriton.tuning.accesses import accesses
from tiletriton.tuning.sandbox import Sandbox
from tiletriton.tuning.timing import Effort, race
from tiletriton.tuning.trial import Trial
from tiletriton.tuning.workbench import Workbench

EFFORT = Effort(5, 25, 0.1)
#: CUDA's attributes for the two clocks, in kHz, and the memory's width in bits.
_CLOCK, _MEMORY_CLOCK, _BUS_WIDTH = 13, 36, 37


def card_of(device: Gpu | None, target: Target) -> Card:
    """The GPU's own figures where it tells them. HIP's do not give the bandwidth."""
    card = CARDS[target.name]
    if device is None:
        return card
    name = device.properties["name"]
    card = card._replace(
        name=name.decode() if isinstance(name, bytes) else name,
        multiprocessors=device.properties["multiProcessorCount"],
    )
    if not target.capability:
        return card
    clock, memory, width = (
        device.runtime.deviceGetAttribute(each, device.number)
        for each in (_CLOCK, _MEMORY_CLOCK, _BUS_WIDTH)
    )
    bandwidth = 2 * memory * width / 8e6 or card.gigabytes_per_second
    return card._replace(gigahertz=clock / 1e6 or card.gigahertz, gigabytes_per_second=bandwidth)


def describe(name: str, subject: Subject, grid: Grid) -> LaunchProfile:
    code = subject.code
    binary, (blocks, share, limit) = code.binary, code.occupancy
    return LaunchProfile(
        kernel=name,
        location=code.program.location,
        grid=grid,
        shapes=[array.shape for value in subject.values for array in arrays_in(value)],
        target=code.target.name,
        card=subject.card.name,
        options=code.program.options.chosen(),
        registers=binary.registers,
        spilled_bytes=binary.spilled_bytes,
        shared_memory=binary.shared_memory,
        blocks_per_multiprocessor=blocks,
        occupancy=share,
        occupancy_limit=limit,
        flops=subject.flops,
        bytes=subject.bytes,
        is_exact=subject.is_exact,
        dot_microseconds=sum(map(subject.seconds_of, subject.dots)) * 1e6,
        memory_microseconds=subject.bytes / subject.card.bandwidth * 1e6,
        estimated_microseconds=_estimated(subject),
        limit=code.program.estimate.limit if code.program.estimate else "",
        causes=diagnose(subject),
    )


def _estimated(subject: Subject) -> float:
    """The model's figure is for a class of launches, and the last class stands for any more."""
    program, least = subject.code.program, subject.least_seconds * 1e6
    if program.estimate is None:
        return least
    crowd = subject.blocks * program.parts / subject.card.multiprocessors
    scale = crowd / program.estimate.blocks if crowd > 1 else 1
    return max(program.estimate.microseconds * scale, least)


def sized(job: Job, card: Card, values: Sequence[Flat], grid: Grid) -> Job:
    """The job that this card would have, where the CPU has stood in for it."""
    interface = read_interface(job.bytecode, job.name)
    blocks = grid_class(interface, grid, card.multiprocessors)
    return replace(job, sizes=Sizes(argument_classes(interface, values), blocks))


def time_on_copies(
    job: Job, code: Code, bench: Workbench, values: Sequence[Flat], grid: Grid
) -> float | None:
    """The median microseconds. None if no copy can stand in for the memory, or there is no room."""
    if (used := accesses(job, values)) is not None:
        with contextlib.suppress(DeviceError):
            trial = Trial(
                CompiledKernel(code.program, code.binary), Sandbox(bench, values, used), grid
            )
            return race({trial: trial.time}, EFFORT)[trial].microseconds
    return None
