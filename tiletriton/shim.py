"""Brings unmodified cuTile Python code here: `ct.launch`, and the timing of `cuda.tile.tune`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from tiletriton.api import check_options, dispatcher_attribute, dispatcher_for
from tiletriton.base.errors import ArgumentError, FrontEndError, TileTritonError
from tiletriton.dispatch import observers
from tiletriton.dispatch.dispatcher import Dispatcher
from tiletriton.dispatch.jit import JitDispatcher
from tiletriton.frontends import cutile_python
from tiletriton.runtime.operators import eagerly, is_compiling

_options: dict[str, Any] = {}
_attribute = dispatcher_attribute(_options)
_hooks = ExitStack()
_FIRST_TIME = "_tiletriton_first_time"
#: Hears of each launch that tiletriton refuses, and cuTile's front end would not.
on_refusal: Callable[[], None] | None = None


def install_shim(**options: Any) -> None:
    """Make `ct.launch` and `cuda.tile.tune` use tiletriton, with the options of `triton_kernel`.

    `ct.launch(None, grid, kernel, args)` then takes host arrays too.
    """
    global _attribute
    check_options(options)
    uninstall_shim()
    _options.update(options)
    _attribute = sys.intern(dispatcher_attribute(options))
    _hooks.enter_context(cutile_python.hooked(_launch, _time, _time_again, _probe))


def uninstall_shim() -> None:
    """Give `ct.launch` and `cuda.tile.tune` back to NVIDIA's compiler."""
    global _attribute
    _hooks.close()
    _options.clear()
    _attribute = dispatcher_attribute(_options)


def _launch(
    stream: object,
    grid: Sequence[int],
    kernel: object,
    args: Sequence[object],
    /,
    *,
    programmatic_dependent_launch: bool = False,
) -> None:
    if is_compiling():
        # To `torch.compile`, a launch is a break in the graph, as it is without the shim.
        named = {"programmatic_dependent_launch": programmatic_dependent_launch}
        eagerly(_launch, stream, grid, kernel, args, **named)
        return
    try:
        dispatcher = getattr(kernel, _attribute, None)
        if dispatcher is None or on_refusal or type(args) is not tuple:
            dispatcher = _prepare(stream, grid, kernel, args, programmatic_dependent_launch)
        dispatcher.launch(grid, args, stream, programmatic_dependent_launch)
        return
    except (FrontEndError, ArgumentError) as error:
        if (cause := error.__cause__) is None:
            raise
    # Code that was written for cuTile expects cuTile's own errors.
    raise cause


def _prepare(
    stream: object, grid: object, kernel: object, args: Sequence[object], dependent: bool
) -> Dispatcher:
    if not isinstance(args, tuple | list):
        raise ArgumentError(f"a kernel's arguments come in a tuple, not a {type(args).__name__}")
    if not on_refusal:
        return dispatcher_for(kernel, _options)
    try:
        dispatcher = dispatcher_for(kernel, _options)
        dispatcher.find(grid, args, stream, dependent)
    except TileTritonError as error:
        if error.__cause__ is None or not isinstance(error, FrontEndError | ArgumentError):
            on_refusal()
        raise
    return dispatcher


def _probe(
    stream: object, grid: Sequence[int], kernel: object, args: Sequence[object], seconds: float
) -> None:
    try:
        dispatcher = _prepare(stream, grid, kernel, args, False)
        assert isinstance(dispatcher, JitDispatcher)
        dispatcher.probe(args, grid, stream, seconds)
    except (FrontEndError, ArgumentError) as error:
        raise error.__cause__ or error from None


def _time(
    stream: object,
    grid: Sequence[int],
    kernel: object,
    args: Sequence[object],
    flush_l2: bool = True,
) -> float:
    try:
        ready = _prepare(stream, grid, kernel, args, False).find(grid, args, stream, False)
    except (FrontEndError, ArgumentError) as error:
        raise error.__cause__ or error from None
    if ready is None:
        return 0.0
    device, times = ready.template.device, []

    def time(handle: int) -> None:
        times.append(device.time(ready.run, handle, flush_cache=flush_l2))

    # An observer's own work would decide which candidate wins.
    with observers.paused():
        ready.submit(time, stream)
    if device.target is None:
        vars(kernel)[_FIRST_TIME] = times[0]
    return times[0]


def _time_again(stream: object, grid: Sequence[int], kernel: object, *rest: Any) -> float:
    """The tuner repeats a launch until its time settles, which the CPU executor's never does. It
    makes a new kernel of each candidate, so each runs once."""
    first: float | None = getattr(kernel, _FIRST_TIME, None)
    return _time(stream, grid, kernel, *rest) if first is None else first
