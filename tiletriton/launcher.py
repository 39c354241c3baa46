"""The launch path, which kernels that compile on demand and exported ones share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple, TypeVar

from tiletriton.analysis.parameters import Interface
from tiletriton.compiler.cache import Compiled
from tiletriton.errors import ArgumentError, Location, TileTritonError
from tiletriton.frontends.patterns import CallPattern
from tiletriton.frontends.templates import Roles, Template, layout, roles_of
from tiletriton.runtime import operators
from tiletriton.runtime.arguments import Call, Flat, Grid, parse_grid
from tiletriton.runtime.arrays import HOST, Array
from tiletriton.runtime.device import Device, Loaded, Packer, Run
from tiletriton.runtime.devices import default_place, device_at
from tiletriton.runtime.fingerprints import Fingerprint, fingerprint
from tiletriton.runtime.streams import stream_handle

T = TypeVar("T")
_MAX_REMEMBERED = 1024
_MAX_GRIDS = 16


class Ready(NamedTuple):
    """A launch that needs only its stream."""

    run: Run
    current_stream: Callable[[], int]
    device: Device


class Selection(NamedTuple):
    """The code for one launch, and its arguments."""

    call: Call
    device: Device
    loaded: Loaded
    values: list[Flat]
    interface: Interface
    #: Only the kinds of its arguments count. None if the front end can't tell them.
    pattern: Callable[[], CallPattern | None]
    #: False while a later launch with the same arguments might get better code.
    is_final: bool = True


class _Precedent(NamedTuple):
    template: Template
    loaded: Loaded
    ready: Ready
    #: By the rest of a fingerprint, after the arguments.
    packers: dict[Hashable, Packer | None]


class Launcher(ABC):
    name: str | None
    location: Location | None
    #: For a kernel that can be redefined, a fast call whose result changes when it may have been.
    revision: Callable[[], Hashable] | None = None

    def __init__(self) -> None:
        self._ready: dict[Hashable, Ready] = {}
        self._precedents: dict[Hashable, _Precedent] = {}
        #: By the types of the arguments.
        self._roles: dict[Hashable, Roles] = {}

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
            key += (self.revision(),)
        try:
            if (ready := self._ready.get(key)) is not None:
                return ready
        except TypeError:
            # Only a malformed grid has no hash, and it is refused below.
            key = None
        if operators.tracing.get():
            # PyTorch is only learning an operator's shapes, from tensors that have no memory.
            return Ready(lambda stream: None, lambda: 0, device_at(HOST))
        try:
            if key is None or (ready := self._repeat(key, grid, args, dependent)) is None:
                ready, selection = self._prepare(parse_grid(grid), args, dependent, stream)
                if key is None or selection is None:
                    return ready
                self._learn(key, args, selection, ready)
        except TileTritonError as error:
            error.location = error.location or self.location
            raise
        _remember(self._ready, key, ready)
        return ready

    def forget_launches(self) -> None:
        self._ready.clear()
        self._precedents.clear()

    def _prepare(
        self, grid: Grid, args: Sequence[object], dependent: bool, stream: object
    ) -> tuple[Ready, Selection | None]:
        """The selection comes back only if later launches may rely on it."""
        selection = self.select(args, grid, stream)
        call, device, loaded, values = selection[:4]
        for position in loaded.program.written:
            if isinstance(array := values[position], Array) and not array.writable:
                number = sum(isinstance(each, Array) for each in values[: position + 1])
                message = (
                    f"{loaded.program.name} writes to array argument {number}, which is read-only"
                )
                raise ArgumentError(message, loaded.program.location)
        run, repack = loaded.prepare(values, grid, dependent=dependent)
        ready = Ready(run, current_stream(call, device), device)
        return ready, selection if repack and selection.is_final and call.arrays else None

    def _layout(
        self, roles: Roles, key: Fingerprint, args: Sequence[object]
    ) -> tuple[Hashable, list[int]]:
        """A launch outside a PyTorch operator vouches for none of an operator's promises."""
        keys, addresses = layout(roles, args, key)
        revision = self.revision and key[-1]
        return (roles, revision, not operators.read_only.get(), *keys), addresses

    def _learn(
        self, key: Fingerprint, args: Sequence[object], selection: Selection, ready: Ready
    ) -> None:
        if (pattern := selection.pattern()) and (roles := roles_of(pattern, args)):
            template = Template(pattern, roles, selection.values, selection.interface)
            precedent = _Precedent(template, selection.loaded, ready, {})
            _remember(self._roles, tuple(map(type, args)), roles)
            _remember(self._precedents, self._layout(roles, key, args)[0], precedent)

    def _repeat(
        self, key: Fingerprint, grid: object, args: Sequence[object], dependent: bool
    ) -> Ready | None:
        if (roles := self._roles.get(tuple(map(type, args)))) is None:
            return None
        kinds, addresses = self._layout(roles, key, args)
        if (precedent := self._precedents.get(kinds)) is None:
            return None
        template, loaded, (_, stream, device), packers = precedent
        slots, dispatch = template.fill(args, addresses), key[len(args) :]
        if repack := packers.get(dispatch):
            return Ready(repack(slots), stream, device)
        run, repack = loaded.prepare(slots, parse_grid(grid), dependent=dependent)
        _remember(packers, dispatch, repack, _MAX_GRIDS)
        return Ready(run, stream, device)


def _remember(memo: dict[Hashable, T], key: Hashable, value: T, most: int = 0) -> None:
    """A plain dictionary is the quickest to read, so a full one starts afresh."""
    if len(memo) >= (most or _MAX_REMEMBERED):
        memo.clear()
    memo[key] = value


def device_for(call: Call) -> Device:
    if any(array.place is None for array in call.arrays):
        raise ArgumentError("a launch needs real arrays, not descriptions of them")
    return device_at(call.place or default_place())


def current_stream(call: Call, device: Device) -> Callable[[], int]:
    return next((array.stream for array in call.arrays if array.stream), device.default_stream)
