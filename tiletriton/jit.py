"""Kernels that compile a variant for each kind of arguments when they first meet it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from tiletriton import settings, targets
from tiletriton.analysis.parameters import Interface
from tiletriton.compiler import cache, pipeline
from tiletriton.compiler.pipeline import Job
from tiletriton.errors import ArgumentError, TileTritonError, UnsupportedError
from tiletriton.frontends.patterns import CallPattern
from tiletriton.frontends.source import Source
from tiletriton.launcher import Launcher, Selection, current_stream, device_for
from tiletriton.options import Options
from tiletriton.recent import Recent
from tiletriton.runtime.arguments import Call, Flat, Grid, encode
from tiletriton.runtime.arrays import HOST
from tiletriton.runtime.device import Device, Loaded
from tiletriton.runtime.devices import default_place, default_target, device_at
from tiletriton.runtime.streams import stream_handle
from tiletriton.targets import Target
from tiletriton.tuning import winners

_MAX_VARIANTS = 256
#: Lets equal kernels share one module, and its globals.
_shared: Recent[Loaded] = Recent(_MAX_VARIANTS)


class Request(NamedTuple):
    """The keyword arguments that came with a kernel."""

    target: Target | None
    name: str | None
    tune: bool
    options: Options

    @classmethod
    def parse(cls, given: dict[str, Any]) -> Request:
        options = dict(given)
        target, name, tune = (options.pop(each, None) for each in ("target", "name", "tune"))
        if not isinstance(name, str | None):
            raise ArgumentError(f"a kernel's name is a string, not {name!r}")
        if not isinstance(tune, bool | None):
            raise ArgumentError(f"option tune must be True or False, not {tune!r}")
        return cls(
            None if target is None else targets.target(target),
            name,
            settings.tune() if tune is None else tune,
            Options.parse(options),
        )


class Example(NamedTuple):
    """What a launch with some example arguments would compile. It keeps no array alive."""

    job: Job
    interface: Interface
    #: Where a winner could be found: the device, and the size class.
    tuning: tuple[Device, winners.SizeClass] | None
    #: False for host arrays with no target, which need no binary.
    is_for_gpu: bool

    def best(self) -> tuple[Job, bool]:
        """The job as it stands now, and whether tuning chose it."""
        winner = self.tuning and winners.find(winners.problem(self.job, *self.tuning))
        if not winner or winner.microseconds is None:
            return self.job, False
        return replace(self.job, options=winner.options), True


class JitLauncher(Launcher):
    example: Example

    def __init__(self, source: Source, request: Request) -> None:
        super().__init__()
        self._source, self._request = source, request
        self.name = request.name or source.name
        self.location, self.revision = source.location, source.revision
        self._bytecodes: Recent[tuple[bytes, Interface]] = Recent(_MAX_VARIANTS)
        self._variants: Recent[Loaded] = Recent(_MAX_VARIANTS)
        self._patterns: Recent[CallPattern] = Recent(_MAX_VARIANTS)

    def describe(self, args: Sequence[object]) -> Example:
        """`args` may hold descriptions of arrays."""
        if not isinstance(args, tuple | list):
            kind = type(args).__name__
            raise ArgumentError(f"`args` is a tuple of example arguments, not a {kind}")
        try:
            call = self._source.flatten(args)
            place, target = call.place, self._request.target
            if target is None and place not in (None, HOST):
                target = device_at(place).target
            job, interface, _ = self._job(call, target or default_target())
        except TileTritonError as error:
            error.location = error.location or self.location
            raise
        tuning = None
        if self._request.tune:
            tuning = device_at(place or default_place()), winners.size_class(call.arrays)
        return Example(job, interface, tuning, place != HOST or target is not None)

    def code(self, stage: str) -> str:
        return cache.render(self.example.best()[0], stage)

    def compiled(self) -> tuple[cache.Compiled, bool]:
        job, is_tuned = self.example.best()
        return cache.build(job), is_tuned

    def select(self, args: Sequence[object], grid: Grid, stream: object) -> Selection:
        call, wanted = self._source.flatten(args), self._request.target
        device = device_for(call)
        if device.target and wanted not in (None, device.target):
            raise ArgumentError(f"the kernel is for {wanted}, and the GPU is {device.target}")
        job, interface, values = self._job(call, device.target or wanted or default_target())
        winner = None
        if self._request.tune:
            problem = winners.problem(job, device, winners.size_class(call.arrays))
            if (winner := winners.find(problem)) is None:
                from tiletriton.tuning.search import tune

                handle = current_stream(call, device)() if stream is None else stream_handle(stream)
                winner = tune(problem, device, handle, values, grid, self.name or interface.name)
            job = replace(job, options=winner.options) if winner else job
        loaded = self._variants.get((device, job), lambda: self._load(device, job))
        pattern, is_final = partial(self._pattern, args), bool(winner) or not self._request.tune
        return Selection(call, device, loaded, values, interface, pattern, is_final)

    def _pattern(self, args: Sequence[object]) -> CallPattern | None:
        """Which argument is an array, a scalar or a constant follows from their types."""
        try:
            return self._patterns.get(tuple(map(type, args)), lambda: self._source.pattern(args))
        except UnsupportedError:
            return None

    def _load(self, device: Device, job: Job) -> Loaded:
        if self._variants.has_evicted:
            # Ready launches would keep the modules of dropped variants loaded.
            self.forget_launches()
        return _shared.get((device, job), lambda: device.load(job))

    def _job(self, call: Call, target: Target) -> tuple[Job, Interface, list[Flat]]:
        def translate() -> tuple[bytes, Interface]:
            bytecode = self._source.bytecode(call.signature, target)
            return bytecode, pipeline.read_interface(bytecode, self.name)

        key = call.signature, target.name, self.revision and self.revision()
        bytecode, interface = self._bytecodes.get(key, translate)
        values, specialization = encode(call, interface)
        job = Job(bytecode, self.name, specialization, target, self._request.options)
        return job, interface, values


def unload() -> None:
    """Let go of the modules that no kernel refers to."""
    _shared.clear()
