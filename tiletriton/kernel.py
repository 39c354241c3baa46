"""A kernel with its compiled variants, and the launch path."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tiletriton.analysis.parameters import Interface
from tiletriton.compiler import cache, pipeline
from tiletriton.compiler.pipeline import Job
from tiletriton.errors import ArgumentError, TileTritonError
from tiletriton.frontends.source import Source
from tiletriton.options import Options
from tiletriton.runtime.arguments import Call, Flat, encode, parse_grid
from tiletriton.runtime.arrays import HOST, Array
from tiletriton.runtime.device import Device, Loaded
from tiletriton.runtime.devices import default_place, default_target, device_at
from tiletriton.runtime.fingerprints import fingerprint
from tiletriton.runtime.streams import stream_handle
from tiletriton.targets import Target

_MAX_REMEMBERED = 1024


class Ready(NamedTuple):
    """A launch that needs only its stream."""

    run: Callable[[int], None]
    current_stream: Callable[[], int]
    device: Device


@dataclass(frozen=True)
class Report:
    """What the compiler made of a kernel."""

    name: str
    target: str
    #: The whole configuration, as keyword arguments that reproduce it.
    options: dict[str, Any]
    registers: int
    spilled_bytes: int
    shared_memory: int
    #: For each load and store of a view, how it was lowered and why.
    remarks: tuple[str, ...]

    def __str__(self) -> str:
        options = ", ".join(f"{name}={value}" for name, value in self.options.items())
        resources = (
            f"{self.registers} registers, {self.spilled_bytes} bytes spilled, "
            f"{self.shared_memory} bytes of shared memory"
        )
        return "\n  ".join([f"{self.name} for {self.target}", options, resources, *self.remarks])


@functools.lru_cache(maxsize=256)
def _load(device: Device, job: Job) -> Loaded:
    return device.load(job)


class Kernel:
    """A kernel, as `triton_kernel` returns it.

    Arguments with another alignment or other strides than the example's get their own variant,
    compiled on first use.
    """

    def __init__(
        self, source: Source, target: Target | None, name: str | None, options: Options
    ) -> None:
        self._source, self._target, self._options = source, target, options
        self._name = name or source.name
        self._example: Job | None = None
        self._bytecodes: dict[Hashable, tuple[bytes, Interface]] = {}
        self._variants: dict[tuple[Device, Job], Loaded] = {}
        self._ready: dict[Hashable, Ready] = {}
        self._revision: Hashable = None

    def __repr__(self) -> str:
        return f"<tiletriton.Kernel {self._name or 'from bytecode'}>"

    def launch(
        self,
        grid: int | Sequence[int],
        *args: object,
        stream: object = None,
        dependent: bool = False,
    ) -> None:
        """Run the kernel on the device of its arrays.

        `stream` defaults to the current stream of the arrays' library. With `dependent`, the kernel
        may start before its predecessor on the stream ends (programmatic dependent launch).
        """
        run, current_stream, _ = self._find(grid, args, dependent)
        run(current_stream() if stream is None else stream_handle(stream))

    def bind(
        self, grid: int | Sequence[int], *args: object, dependent: bool = False
    ) -> Callable[..., None]:
        """Check and pack a launch ahead. The result keeps `args`, and takes a `stream`."""
        run, current_stream, _ = self._find(grid, args, dependent)

        def launch(stream: object = None) -> None:
            run(current_stream() if stream is None else stream_handle(stream))

        vars(launch)["args"] = args
        return launch

    def code(self, stage: str = "ttir") -> str:
        """One stage of the variant for the example arguments. See `code_triton`."""
        assert self._example is not None
        return pipeline.render(self._example, stage)

    def report(self) -> Report:
        """The resources and the configuration of the variant for the example arguments."""
        assert self._example is not None
        program, binary = cache.build(self._example)
        return Report(
            program.name,
            program.target,
            program.options.chosen(),
            binary.registers,
            binary.spilled_bytes,
            binary.shared_memory,
            program.remarks,
        )

    def _set_example(self, args: Sequence[object]) -> tuple[Job, bool]:
        """Returns the job, and whether it is meant for a GPU."""
        self._forget_if_redefined()
        call = self._source.flatten(args)
        place = self._place(call)
        on_gpu = place not in (None, HOST)
        target = self._target or (place and on_gpu and device_at(place).target) or default_target()
        self._example = self._job(call, target)[0]
        return self._example, place != HOST or self._target is not None

    def _place(self, call: Call) -> Any:
        try:
            return call.place
        except TileTritonError as error:
            error.location = self._source.location
            raise

    def _forget_if_redefined(self) -> None:
        if self._source.revision and (revision := self._source.revision()) != self._revision:
            self._revision = revision
            self._bytecodes.clear()
            self._ready.clear()

    def _find(self, grid: object, args: Sequence[object], dependent: bool) -> Ready:
        """Arguments that were seen before, addresses and all, have their launch ready."""
        if self._source.revision:
            self._forget_if_redefined()
        key = fingerprint(grid, args, dependent)
        if (ready := self._ready.get(key)) is not None:
            return ready
        ready, reusable = self._prepare(grid, args, dependent)
        if reusable and key is not None:
            if len(self._ready) >= _MAX_REMEMBERED:
                self._ready.clear()
            self._ready[key] = ready
        return ready

    def _prepare(self, grid: object, args: Sequence[object], dependent: bool) -> tuple[Ready, bool]:
        call = self._source.flatten(args)
        try:
            blocks = parse_grid(grid)
            if any(array.place is None for array in call.arrays):
                raise ArgumentError("a launch needs real arrays, not descriptions of them")
            device = device_at(call.place or default_place())
            if device.target and self._target not in (None, device.target):
                raise ArgumentError(
                    f"the kernel is for {self._target}, and the GPU is {device.target}"
                )
        except TileTritonError as error:
            error.location = error.location or self._source.location
            raise
        job, values = self._job(call, device.target or self._target or default_target())
        if (loaded := self._variants.get((device, job))) is None:
            loaded = self._variants[device, job] = _load(device, job)
        for position in loaded.program.written:
            if isinstance(array := values[position], Array) and not array.writable:
                number = sum(isinstance(each, Array) for each in values[: position + 1])
                message = (
                    f"{loaded.program.name} writes to array argument {number}, which is read-only"
                )
                raise ArgumentError(message, loaded.program.location)
        run, reusable = loaded.prepare(values, blocks, dependent=dependent)
        stream = next(
            (array.stream for array in call.arrays if array.stream), device.default_stream
        )
        return Ready(run, stream, device), reusable and bool(call.arrays)

    def _job(self, call: Call, target: Target) -> tuple[Job, list[Flat]]:
        key = call.signature, target.name
        if (found := self._bytecodes.get(key)) is None:
            bytecode = self._source.bytecode(call.signature, target)
            found = self._bytecodes[key] = bytecode, pipeline.read_interface(bytecode, self._name)
        values, specialization = encode(call, found[1])
        return Job(found[0], self._name, specialization, target, self._options), values
