"""Launches kernels that were compiled ahead of time. It needs no compiler and no front end."""

from __future__ import annotations

import itertools
import os
from collections.abc import Hashable, Sequence

from tiletriton.abi import archive
from tiletriton.abi.arguments import Bits
from tiletriton.abi.grid import Grid
from tiletriton.abi.kernel import Binary, CompiledKernel, Program
from tiletriton.abi.variant import Archive
from tiletriton.base.errors import ArgumentError
from tiletriton.base.forking import COMPILING
from tiletriton.dispatch.dispatcher import Dispatcher, Selection, Validity, device_for
from tiletriton.dispatch.kernel import Kernel
from tiletriton.runtime.calls import labels, read_call
from tiletriton.runtime.device import Device, Loaded
from tiletriton.runtime.devices import default_target


def load_kernel(path: str | os.PathLike[str]) -> Kernel:
    """Open a file that `export_kernel` wrote. This needs no compiler and no front end.

    The file holds machine code: load only files that you trust.
    """
    return Kernel(ExportedDispatcher(archive.load(path)))


class ExportedDispatcher(Dispatcher):
    def __init__(self, stored: Archive) -> None:
        super().__init__()
        self.name, self.location = stored.name, None
        self._variants, self._captured = stored.variants, list(map(Bits, stored.captured))
        self._labels = labels(stored.parameter_names, len(stored.parameter_names))
        self._targets = list(dict.fromkeys(each.program.target for each in stored.variants))
        facts = (
            x for each in stored.variants for x in enumerate(each.signature.specialization().facts)
        )
        self._alike = tuple({(x.same_as, n) for n, x in facts if x.same_as is not None})
        self._loaded: dict[Hashable, Loaded] = {}
        self._globals: dict[Hashable, object] = {}

    def code(self, stage: str, after: str | None) -> str:
        if (asked := after or stage) != "ttir":
            raise ArgumentError(f"an exported kernel keeps only the stage 'ttir', not {asked!r}")
        return self.compiled()[0].ttir

    def compiled(self) -> tuple[Program, Binary, bool]:
        first = next(each for each in self._variants if each.program.target == self._usual_target())
        return first.program, first.binary, first.tuned

    def _usual_target(self) -> str:
        name = default_target().name
        return name if name in self._targets else self._targets[0]

    def select(self, args: Sequence[object], grid: Grid, stream: object) -> Selection:
        try:
            return self._first_that_fits(args, stream)
        except ArgumentError as error:
            raise ArgumentError(f"the exported kernel {self.name}: {error.message}") from None

    def _first_that_fits(self, args: Sequence[object], stream: object) -> Selection:
        """A number is converted only if no variant takes it as it is.

        A refusal gives the last variant's reason, as that is the most general one.
        """
        if len(args) != len(self._labels):
            raise ArgumentError(f"it takes {len(self._labels)} arguments, but got {len(args)}")
        call = read_call(args, self._labels, stream, self._captured)
        device = device_for(call)
        target = self._target_on(device)
        numbers = [n for n, each in enumerate(self._variants) if each.program.target == target]
        for convert, number in itertools.product((False, True), numbers):
            try:
                bound = self._variants[number].signature.bind(call, convert=convert)
            except ArgumentError as error:
                refusal = error
                continue
            # Whether a conversion is exact depends on more than the number's class.
            validity = Validity.SAME_ARGUMENTS if convert else Validity.SAME_CLASSES
            return Selection(call, bound, device, self._load(device, number), validity, self._alike)
        raise refusal

    def _target_on(self, device: Device) -> str:
        if device.target and device.target.name not in self._targets:
            raise ArgumentError(
                f"it is for {' and '.join(self._targets)}, and the GPU is {device.target.name}"
            )
        return device.target.name if device.target else self._usual_target()

    def _load(self, device: Device, number: int) -> Loaded:
        if (loaded := self._loaded.get((device, number))) is None:
            variant = self._variants[number]
            with COMPILING:
                loaded = device.load(CompiledKernel(variant.program, variant.binary))
            key = device, variant.program.globals
            loaded.globals = self._globals.setdefault(key, loaded.globals)
        return self._loaded.setdefault((device, number), loaded)
