"""Brings unmodified cuTile Python code here: `ct.launch`, and the timing of `cuda.tile.tune`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tiletriton import targets
from tiletriton.api import kernel_for
from tiletriton.errors import ArgumentError, FrontEndError, TileTritonError
from tiletriton.frontends import cutile_python
from tiletriton.kernel import Ready
from tiletriton.options import Options
from tiletriton.runtime.streams import stream_handle

_options: dict[str, Any] = {}
_replaced: list[tuple[Any, str, Any]] = []
#: Hears of each launch that cuTile's front end lets through: kernel, arguments, and if we took it.
observer: Callable[[object, Sequence[object], bool], None] | None = None


def install_shim(**options: Any) -> None:
    """Make `ct.launch` and `cuda.tile.tune` use tiletriton, with the options of `triton_kernel`.

    `ct.launch(None, grid, kernel, args)` then takes host arrays too.
    """
    Options.parse({name: value for name, value in options.items() if name != "target"})
    if options.get("target") is not None:
        targets.target(options["target"])
    uninstall_shim()
    _options.update(options)
    for module, name, replacement in cutile_python.hooks(_launch, _time):
        _replaced.append((module, name, getattr(module, name)))
        setattr(module, name, replacement)


def uninstall_shim() -> None:
    """Give `ct.launch` and `cuda.tile.tune` back to NVIDIA's compiler."""
    while _replaced:
        setattr(*_replaced.pop())
    _options.clear()


def _ready(grid: object, kernel: object, args: Sequence[object], dependent: bool) -> Ready:
    if not isinstance(args, tuple | list):
        raise ArgumentError(f"a kernel's arguments come in a tuple, not a {type(args).__name__}")
    try:
        ready = kernel_for(kernel, _options)._find(grid, args, dependent)
    except TileTritonError as error:
        cause = error.__cause__
        if cause is None or not isinstance(error, FrontEndError | ArgumentError):
            if observer:
                observer(kernel, args, False)
            raise
    else:
        if observer:
            observer(kernel, args, True)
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
    run, current_stream, _ = _ready(grid, kernel, args, programmatic_dependent_launch)
    run(current_stream() if stream is None else stream_handle(stream))


def _time(
    stream: object,
    grid: Sequence[int],
    kernel: object,
    args: Sequence[object],
    flush_l2: bool = True,
) -> float:
    run, current_stream, device = _ready(grid, kernel, args, False)
    handle = current_stream() if stream is None else stream_handle(stream)
    return device.time(run, handle, flush_cache=flush_l2)
