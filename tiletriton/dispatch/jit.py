"""Kernels that compile a variant for each signature when they first meet it."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

from tiletriton.abi.aliasing import alias_groups, is_written, twins
from tiletriton.abi.arguments import HOST, Call, Flat
from tiletriton.abi.grid import Grid, parse_grid
from tiletriton.abi.interface import Interface
from tiletriton.abi.kernel import Binary, Program
from tiletriton.abi.parameters import PointerParameter
from tiletriton.abi.signature import Bound, Signature
from tiletriton.abi.sizes import GridClass, Sizes, argument_classes, grid_class
from tiletriton.base import settings, targets
from tiletriton.base.cards import CARDS
from tiletriton.base.errors import ArgumentError, TileTritonError
from tiletriton.base.forking import COMPILING
from tiletriton.base.lru import LRUCache
from tiletriton.base.options import Options, plain
from tiletriton.base.targets import Target
from tiletriton.dispatch.dispatcher import Dispatcher, Selection, Validity, device_for
from tiletriton.dispatch.observers import Observed, Variant
from tiletriton.dispatch.placement import device_at
from tiletriton.dispatch.porting import outline, port
from tiletriton.driver import cache, pipeline
from tiletriton.driver.job import Job
from tiletriton.frontends.source import Source
from tiletriton.runtime.calls import flat_names
from tiletriton.runtime.device import Device, Loaded
from tiletriton.runtime.devices import default_place, default_target
from tiletriton.runtime.streams import submitter
from tiletriton.tuning import winners

T = TypeVar("T")

_MAX_VARIANTS = 256
#: Lets equal kernels share one module.
_shared: LRUCache[Loaded] = LRUCache(_MAX_VARIANTS)
#: A module that a bound launch or a graph has kept is not loaded a second time.
_alive: WeakValueDictionary[Hashable, Loaded] = WeakValueDictionary()
#: Globals hold the user's data. So they outlast any variant, and all variants share them.
_globals: dict[Hashable, object] = {}


class Request(NamedTuple):
    """The keyword arguments that came with a kernel."""

    target: Target | None
    name: str | None
    tune: bool
    options: Options
    #: That of the example arguments.
    grid: Grid | None = None

    @classmethod
    def parse(cls, given: dict[str, Any]) -> Request:
        options = dict(given)
        target, name, tune, grid = (
            options.pop(x, None) for x in ("target", "name", "tune", "grid")
        )
        if not isinstance(name := plain(name), str | None):
            raise ArgumentError(f"a kernel's name is a string, not {name!r}")
        if not isinstance(tune := plain(tune), bool | None):
            raise ArgumentError(f"option tune must be True or False, not {tune!r}")
        return cls(
            None if target is None else targets.target(target),
            name,
            settings.tune() if tune is None else tune,
            Options.parse(options),
            None if grid is None else parse_grid(grid),
        )


class Translation(NamedTuple):
    """A call, as far as the front end takes it."""

    job: Job
    signature: Signature
    bound: Bound
    interface: Interface

    def sized(self, grid: Grid | None, multiprocessors: int | None) -> Job:
        """The job for a launch of this size, on a card of that."""
        if multiprocessors is None:
            return self.job
        arguments = argument_classes(self.interface, self.bound.values)
        blocks = grid and grid_class(self.interface, grid, multiprocessors)
        return replace(self.job, sizes=Sizes(arguments, blocks))


class Example(NamedTuple):
    """What a launch with some example arguments would compile. It keeps no array alive."""

    job: Job
    signature: Signature
    #: Where a winner could be found: the device, and the size class.
    tuning: tuple[Device, winners.SizeClass] | None
    #: False for host arrays with no target, which need no binary.
    is_for_gpu: bool
    #: For each flat argument.
    names: tuple[str, ...]
    call: Call

    def best(self) -> tuple[Job, bool]:
        """The job as it stands now, and whether tuning chose it."""
        winner = self.tuning and winners.find(winners.problem(self.job, *self.tuning))
        if not winner or winner.microseconds is None:
            return self.job, False
        return replace(self.job, options=winner.options), True


class JitDispatcher(Dispatcher):
    example: Example

    def __init__(self, source: Source, request: Request) -> None:
        super().__init__()
        self._source, self._request = source, request
        self.name = request.name or source.name
        self.location, self.revision = source.location, source.revision
        self._bytecodes: LRUCache[tuple[bytes, Interface]] = LRUCache(_MAX_VARIANTS)
        self._variants: LRUCache[Loaded] = LRUCache(_MAX_VARIANTS)

    def describe(self, args: Sequence[object], *, general: bool = False) -> Example:
        """`args` may hold descriptions of arrays. If `general`, they may overlap or be empty."""
        if not isinstance(args, tuple | list):
            kind = type(args).__name__
            raise ArgumentError(f"`args` is a tuple of example arguments, not a {kind}")
        try:
            call = self._source.read(args)
            place, target = call.place, self._request.target
            if target is None and place is not None and place != HOST:
                target = device_at(place).target
            translation = self.translate(call, target or default_target(), general=general)
        except TileTritonError as error:
            error.location = error.location or self.location
            raise
        tuning = None
        if self._request.tune:
            tuning = device_at(place or default_place()), winners.size_class(call.arrays)
        job, signature, bound, _ = translation
        names, is_for_gpu = _flat_names(bound), place != HOST or target is not None
        if is_for_gpu:
            card = device_at(place).multiprocessors if place and place != HOST else None
            job = translation.sized(
                self._request.grid, card or CARDS[job.target.name].multiprocessors
            )
        return Example(job, signature, tuning, is_for_gpu, names, outline(call))

    def code(self, stage: str, after: str | None) -> str:
        job = self.example.best()[0]
        if stage == "triton" and after is None:
            return port(self._source, self.example.call, job).text
        return cache.render(job, stage, after, self.example.names)

    def compiled(self) -> tuple[Program, Binary, bool]:
        job, is_tuned = self.example.best()
        return *cache.build(job), is_tuned

    def select(self, args: Sequence[object], grid: Grid, stream: object) -> Selection:
        call, device, translation = self._read(args, stream)
        (_, signature, bound, interface), entry = translation, translation.interface.name
        job = translation.sized(grid, count := device.multiprocessors)
        suits = partial(_is_of_class, job.sizes.grid, interface, count)
        self._follow(job)
        validity = Validity.SAME_CLASSES
        pending = _Pending(call, bound.values, grid, stream, device, job.name or entry)
        if self._request.tune:
            problem = winners.problem(job, device, winners.size_class(call.arrays))
            winner = winners.find(problem) or pending.tune(problem)
            job = replace(job, options=winner.options) if winner else job
            validity = validity if winner else Validity.NONE
        key = device, job, cache.switches()
        loaded = self._variants.get(key, lambda: self._load(device, job, entry))
        if settings.observers():
            kernel = pending.name, self._source, signature, _flat_names(bound)
            loaded = Observed(Variant(*kernel, job, device, loaded, outline(call)))
        return Selection(call, bound, device, loaded, validity, interface.alike, suits)

    def probe(self, args: Sequence[object], grid: object, stream: object, seconds: float) -> None:
        """Run a launch in another process, on copies. See `tuning.probe`."""
        call, device, translation = self._read(args, stream)
        job = translation.sized(blocks := parse_grid(grid), device.multiprocessors)
        pending = _Pending(call, translation.bound.values, blocks, stream, device, self.name or "")
        pending.probe(job, seconds)

    def _read(self, args: Sequence[object], stream: object) -> tuple[Call, Device, Translation]:
        call, wanted = self._source.read(args, stream), self._request.target
        device = device_for(call)
        if device.target and wanted and wanted.name != device.target.name:
            raise ArgumentError(f"the kernel is for {wanted}, and the GPU is {device.target}")
        return call, device, self.translate(call, device.target or wanted or default_target())

    def _follow(self, job: Job) -> None:
        """Unless it was given one, the example gets the grid of a launch with its arguments."""
        example = vars(self).get("example")
        if example and job.sizes.grid and not self._request.grid:
            sizes = example.job.sizes._replace(grid=job.sizes.grid)
            if replace(example.job, sizes=sizes) == job:
                self.example = example._replace(job=job)

    def translate(self, call: Call, target: Target, *, general: bool = False) -> Translation:
        declared = self._source.declare(call)
        bytecode, interface = self._bytecode(declared, target)
        # Bytecode has no other way to tell where its source is.
        self.location = self.location or interface.location
        signature = declared.refined(call, interface)
        # Only now is it known which arrays are written. If one overlaps another argument, the
        # front end has to start again, and keep their accesses in order.
        bindings = signature.pair(call)
        groups = alias_groups(bindings)
        pointers = [each for each in bindings if isinstance(each.parameter, PointerParameter)]
        if general and len(pointers) > 1 and any(map(is_written, pointers)):
            groups = {each.position: 0 for each in pointers}
        if groups:
            bytecode, interface = self._bytecode(declared := declared.aliased(groups), target)
            signature = declared.refined(call, interface)
        if general:
            signature = signature.allowing_empty_arrays()
        elif groups or interface.alike:
            signature = signature.with_twins(twins(signature.pair(call), interface.alike))
        job = Job(bytecode, self.name, signature.specialization(), target, self._request.options)
        return Translation(job, signature, signature.bind(call), interface)

    def _bytecode(self, declared: Signature, target: Target) -> tuple[bytes, Interface]:
        def make() -> tuple[bytes, Interface]:
            bytecode = self._source.bytecode(declared, target)
            interface = pipeline.read_interface(bytecode, self.name)
            if target.matrix_instruction != "wgmma":
                # There, a tile that two dots share would wait in registers.
                interface = replace(interface, alike=())
            return bytecode, interface

        return self._bytecodes.get((declared, target.name, self.revision and self.revision()), make)

    def _load(self, device: Device, job: Job, entry: str) -> Loaded:
        kernel = cache.kernel_for(job, needs_binary=bool(device.target))
        key = device, job.of_any_size(), kernel.program.options, cache.switches()

        def load() -> Loaded:
            with COMPILING:
                loaded = device.load(kernel)
            if kernel.program.globals:
                # A module's entries share its globals, and a kernel under a new name has its own.
                module, alias = hashlib.sha256(job.bytecode).digest(), job.name or entry
                owner = device, job.target.name, module, alias != entry and alias
                loaded.globals = _globals.setdefault(owner, loaded.globals)
            return loaded

        if self._variants.has_evicted:
            # The inline caches would keep the modules of dropped variants loaded.
            self.forget_launches()
        return _shared.get(key, lambda: _alive.get(key) or _alive.setdefault(key, load()))


def _is_of_class(
    known: GridClass | None, interface: Interface, multiprocessors: int | None, grid: Grid
) -> bool:
    return not multiprocessors or grid_class(interface, grid, multiprocessors) == known


def _flat_names(bound: Bound) -> tuple[str, ...]:
    return tuple(name for each in bound.bindings for name in flat_names(each))


class _Pending(NamedTuple):
    """A launch that is yet to start, and that trials may copy."""

    call: Call
    values: Sequence[Flat]
    grid: Grid
    stream: object
    device: Device
    name: str

    def tune(self, problem: winners.Problem) -> winners.Winner | None:
        with COMPILING:
            from tiletriton.tuning.search import tune

        return self._in_order(partial(tune, problem))

    def probe(self, job: Job, seconds: float) -> None:
        with COMPILING:
            from tiletriton.tuning.search import probe

        self._in_order(partial(probe, job, seconds))

    def _in_order(self, trials: Callable[[Device, int, Sequence[Flat], Grid, str], T]) -> T:
        """Trials read the arrays, so they are ordered with the arrays' streams as a launch is."""
        found: list[T] = []

        def run(handle: int) -> None:
            found.append(trials(self.device, handle, self.values, self.grid, self.name))

        submitter(self.call.arrays, self.device)(run, self.stream)
        return found[0]


def unload() -> None:
    """Let go of the modules that no kernel refers to."""
    _shared.clear()
    _alive.clear()
