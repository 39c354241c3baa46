"""The launch path, which kernels that compile on demand and exported ones share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from tiletriton.compiler.cache import Compiled
from tiletriton.errors import ArgumentError, Location, TileTritonError
from tiletriton.runtime import operators
from tiletriton.runtime.arguments import Call, Flat, Grid, parse_grid
from tiletriton.runtime.arrays import HOST, Array
from tiletriton.runtime.device import Device, Loaded
from tiletriton.runtime.devices import default_place, device_at
from tiletriton.runtime.fingerprints import fingerprint
from tiletriton.runtime.streams import stream_handle

_MAX_REMEMBERED = 1024


class Ready(NamedTuple):
    """A launch that needs only its stream."""

    run: Callable[[int], None]
    current_stream: Callable[[], int]
    device: Device


class Selection(NamedTuple):
    """The code for one launch, and its arguments."""

    call: Call
    device: Device
    loaded: Loaded
    values: list[Flat]
    #: False while a later launch with the same arguments might get better code.
    is_final: bool = True


class Launcher(ABC):
    name: str | None
    location: Location | None
    #: For a kernel that can be redefined, a fast call whose result changes when it may have been.
    revision: Callable[[], Hashable] | None = None

    def __init__(self) -> None:
        self._ready: dict[Hashable, Ready] = {}

    @abstractmethod
    def select(self, args: Sequence[object], grid: Grid, stream: object) -> Selection: ...

    @abstractmethod
    def code(self, stage: str) -> str:
        """A stage of the variant for the example arguments."""

    @abstractmethod
    def compiled(self) -> tuple[Compiled, bool]:
        """The variant for the example arguments, and whether tuning chose it."""

    def launch(
        self, grid: object, *args: object, stream: object = None, dependent: bool = False
    ) -> None:
        run, current_stream, _ = self.find(grid, args, dependent, stream)
        run(current_stream() if stream is None else stream_handle(stream))

    def find(
        self, grid: object, args: Sequence[object], dependent: bool, stream: object = None
    ) -> Ready:
        """Arguments that were seen before, addresses and all, have their launch ready."""
        key = fingerprint(grid, args, dependent)
        if self.revision and key is not None:
            key = self.revision(), key
        if (ready := self._ready.get(key)) is not None:
            return ready
        if operators.tracing.get():
            # PyTorch is only learning an operator's shapes, from tensors that have no memory.
            return Ready(lambda stream: None, lambda: 0, device_at(HOST))
        try:
            ready, reusable = self._prepare(parse_grid(grid), args, dependent, stream)
        except TileTritonError as error:
            error.location = error.location or self.location
            raise
        if reusable and key is not None:
            if len(self._ready) >= _MAX_REMEMBERED:
                self._ready.clear()
            self._ready[key] = ready
        return ready

    def _prepare(
        self, grid: Grid, args: Sequence[object], dependent: bool, stream: object
    ) -> tuple[Ready, bool]:
        call, device, loaded, values, is_final = self.select(args, grid, stream)
        for position in loaded.program.written:
            if isinstance(array := values[position], Array) and not array.writable:
                number = sum(isinstance(each, Array) for each in values[: position + 1])
                message = (
                    f"{loaded.program.name} writes to array argument {number}, which is read-only"
                )
                raise ArgumentError(message, loaded.program.location)
        run, reusable = loaded.prepare(values, grid, dependent=dependent)
        ready = Ready(run, current_stream(call, device), device)
        return ready, reusable and is_final and bool(call.arrays)


def device_for(call: Call) -> Device:
    if any(array.place is None for array in call.arrays):
        raise ArgumentError("a launch needs real arrays, not descriptions of them")
    return device_at(call.place or default_place())


def current_stream(call: Call, device: Device) -> Callable[[], int]:
    return next((array.stream for array in call.arrays if array.stream), device.default_stream)
