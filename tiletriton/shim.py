"""Brings unmodified cuTile Python code here: `ct.launch`, and the timing of `cuda.tile.tune`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from tiletriton.api import check_options, kernel_for, launcher_attribute
from tiletriton.errors import ArgumentError, FrontEndError, TileTritonError
from tiletriton.frontends import cutile_python
from tiletriton.launcher import Launcher, Ready
from tiletriton.runtime import operators
from tiletriton.runtime.streams import stream_handle

_options: dict[str, Any] = {}
_attribute = launcher_attribute(_options)
_hooks = ExitStack()
#: Hears of each launch that cuTile's front end lets through. One that we refuse has no launcher.
observer: Callable[[Launcher | None, Sequence[object]], None] | None = None


def install_shim(**options: Any) -> None:
    """Make `ct.launch` and `cuda.tile.tune` use tiletriton, with the options of `triton_kernel`.

    `ct.launch(None, grid, kernel, args)` then takes host arrays too.
    """
    global _attribute
    check_options(options)
    uninstall_shim()
    _options.update(options)
    _attribute = sys.intern(launcher_attribute(options))
    _hooks.enter_context(cutile_python.hooked(_launch, _time))


def uninstall_shim() -> None:
    """Give `ct.launch` and `cuda.tile.tune` back to NVIDIA's compiler."""
    global _attribute
    _hooks.close()
    _options.clear()
    _attribute = launcher_attribute(_options)


def _ready(
    stream: object, grid: object, kernel: object, args: Sequence[object], dependent: bool
) -> Ready:
    if not isinstance(args, (tuple, list)):
        raise ArgumentError(f"a kernel's arguments come in a tuple, not a {type(args).__name__}")
    try:
        launcher = getattr(kernel, _attribute, None) or kernel_for(kernel, _options)
        ready = launcher.find(grid, args, dependent, stream)
    except TileTritonError as error:
        cause = error.__cause__
        if cause is None or not isinstance(error, FrontEndError | ArgumentError):
            if observer:
                observer(None, args)
            raise
    else:
        if observer:
            observer(launcher, args)
        return ready
    # Code that was written for cuTile expects cuTile's own errors.
    raise cause


def _launch(
    stream: object,
    grid: Sequence[int],
    kernel: object,
    args: Sequence[object],
    /,
    *,
    programmatic_dependent_launch: bool = False,
) -> None:
    if operators.is_compiling():
        # To `torch.compile`, a launch is a break in the graph, as it is without the shim.
        named = {"programmatic_dependent_launch": programmatic_dependent_launch}
        operators.eagerly(_launch, stream, grid, kernel, args, **named)
        return
    run, current_stream, _ = _ready(stream, grid, kernel, args, programmatic_dependent_launch)
    run(current_stream() if stream is None else stream_handle(stream))


def _time(
    stream: object,
    grid: Sequence[int],
    kernel: object,
    args: Sequence[object],
    flush_l2: bool = True,
) -> float:
    run, current_stream, device = _ready(stream, grid, kernel, args, False)
    handle = current_stream() if stream is None else stream_handle(stream)
    elapsed = device.time(run, handle, flush_cache=flush_l2)
    if device.target is None:
        # The tuner repeats a launch until its time settles, which the CPU executor's never does.
        # It makes a new kernel of each candidate, so each keeps its first time.
        elapsed = vars(kernel).setdefault("_tiletriton_first_time", elapsed)
    return elapsed
