"""Kernels compiled ahead of time: their file, and their launch, which needs no compiler."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tiletriton.analysis.parameters import Formal, Interface
from tiletriton.codec import Format, FormatError
from tiletriton.compiler import cache, disk
from tiletriton.errors import ArgumentError, FileError
from tiletriton.frontends.matching import Match
from tiletriton.frontends.patterns import CallPattern
from tiletriton.jit import Example
from tiletriton.launcher import Launcher, Selection, device_for
from tiletriton.plan import Binary, Program, Specialization
from tiletriton.recent import Recent
from tiletriton.runtime.arguments import Grid, encode
from tiletriton.runtime.device import Device, Loaded
from tiletriton.runtime.devices import default_target
from tiletriton.tileir.types import Number, Pointer


class Slot(NamedTuple):
    """The type of a flat argument: a number, or a pointer to one."""

    element: str
    bits: int
    is_pointer: bool = False

    @classmethod
    def of(cls, kind: Number | Pointer) -> Slot:
        number = kind.pointee if isinstance(kind, Pointer) else kind
        return cls(number.name, number.bits, isinstance(kind, Pointer))

    def formal(self) -> Formal:
        number = Number(self.element, self.bits)
        return Formal(Pointer(number) if self.is_pointer else number, False, False, frozenset())


@dataclass(frozen=True)
class Variant:
    """The kernel for one target and one kind of arguments."""

    pattern: CallPattern
    slots: tuple[Slot, ...]
    specialization: Specialization
    program: Program
    binary: Binary
    tuned: bool = False

    @classmethod
    def of(cls, example: Example, pattern: CallPattern) -> Variant:
        job, tuned = example.best()
        if example.tuning and not example.tuning[0].target:
            # What was fastest on the CPU executor says nothing about a GPU.
            job, tuned = example.job, False
        slots = tuple(Slot.of(formal.type) for formal in example.interface.formals)
        return cls(pattern, slots, job.specialization, *cache.build(job), tuned)


@dataclass(frozen=True)
class Archive:
    name: str
    #: In the order of preference.
    variants: tuple[Variant, ...]

    def __post_init__(self) -> None:
        if not self.variants:
            raise ValueError("no variants")


#: test/test_formats.py holds every record in here to its stored form.
FORMAT = Format("kernel", 1, Archive)


def _path(given: str | os.PathLike[str]) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise ArgumentError(f"expected a path, got {type(given).__name__}")
    return Path(given)


def save(archive: Archive, path: str | os.PathLike[str]) -> None:
    file = _path(path)
    try:
        disk.replace_file(file, FORMAT.dumps(archive), 0o666)
    except (OSError, ValueError) as error:
        raise FileError(f"can't write {file}: {getattr(error, 'strerror', error)}") from error


def load(path: str | os.PathLike[str]) -> Archive:
    file = _path(path)
    try:
        return FORMAT.read(file)
    except (OSError, ValueError, FormatError) as error:
        raise FileError(f"can't load {file}: {getattr(error, 'strerror', error)}") from error


class ExportedLauncher(Launcher):
    def __init__(self, archive: Archive) -> None:
        super().__init__()
        self.name, self.location = archive.name, None
        self._variants = archive.variants
        self._targets = list(dict.fromkeys(each.program.target for each in archive.variants))
        self._interfaces = [
            Interface(archive.name, None, tuple(slot.formal() for slot in variant.slots))
            for variant in archive.variants
        ]
        self._loaded: Recent[Loaded] = Recent(1024)

    def code(self, stage: str) -> str:
        if stage != "ttir":
            raise ArgumentError(f"an exported kernel keeps only the stage 'ttir', not {stage!r}")
        return self.compiled()[0].program.ttir

    def compiled(self) -> tuple[cache.Compiled, bool]:
        first = next(each for each in self._variants if each.program.target == self._usual_target())
        return cache.Compiled(first.program, first.binary), first.tuned

    def _usual_target(self) -> str:
        name = default_target().name
        return name if name in self._targets else self._targets[0]

    def select(self, args: Sequence[object], grid: Grid, stream: object) -> Selection:
        """The first variant that accepts the arguments. A refusal gives the last one's reason."""
        refusal = None
        for number in range(len(self._variants)):
            try:
                if selection := self._try(number, args):
                    return selection
            except ArgumentError as error:
                refusal = error
        assert refusal is not None
        raise ArgumentError(f"the exported kernel {self.name}: {refusal.message}")

    def _try(self, number: int, args: Sequence[object]) -> Selection | None:
        """None if the variant is for another target."""
        variant, interface = self._variants[number], self._interfaces[number]
        match = Match(variant.pattern, args)
        device = device_for(match.call)
        if variant.program.target != self._target_on(device):
            return None
        values, actual = encode(match.call, interface)
        match.check(values, variant.specialization, actual)
        loaded = self._load(device, number)
        return Selection(match.call, device, loaded, values, interface, lambda: variant.pattern)

    def _target_on(self, device: Device) -> str:
        if device.target and device.target.name not in self._targets:
            raise ArgumentError(
                f"it is for {' and '.join(self._targets)}, and the GPU is {device.target.name}"
            )
        return device.target.name if device.target else self._usual_target()

    def _load(self, device: Device, number: int) -> Loaded:
        variant = self._variants[number]

        def load() -> Loaded:
            from tiletriton.runtime.gpu import Gpu, GpuKernel

            if isinstance(device, Gpu):
                return GpuKernel(device, variant.program, variant.binary)
            from tiletriton.runtime.cpu.device import CpuKernel

            return CpuKernel(variant.program)

        return self._loaded.get((device, number), load)
