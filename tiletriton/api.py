"""The functions that users call to compile a kernel."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from typing import Any

from tiletriton.abi import archive
from tiletriton.base.errors import ArgumentError
from tiletriton.base.targets import Target
from tiletriton.dispatch import export
from tiletriton.dispatch.dispatcher import Dispatcher
from tiletriton.dispatch.jit import JitDispatcher, Request
from tiletriton.dispatch.kernel import Kernel
from tiletriton.driver import cache
from tiletriton.frontends import cutile_julia, cutile_python
from tiletriton.frontends.source import Bytecode, Source
from tiletriton.runtime.operators import eagerly, is_compiling


def _source(kernel: object) -> Source:
    if isinstance(kernel, Source):
        return kernel
    if isinstance(kernel, bytes | bytearray | memoryview):
        return Bytecode(bytes(kernel))
    if cutile_python.is_kernel(kernel):
        return cutile_python.PythonKernel(kernel)
    if cutile_julia.is_julia_value(kernel):
        return cutile_julia.JuliaKernel(kernel)
    raise ArgumentError(
        "a kernel is a @ct.kernel, a Julia function or Tile IR bytecode, "
        f"not a {type(kernel).__name__}"
    )


def check_options(options: dict[str, Any]) -> None:
    """Raise now what a launch with these keyword arguments would."""
    Request.parse(options)


@functools.lru_cache(maxsize=256)
def _dispatchers_of(identity: object) -> dict[str, Dispatcher]:
    return {}


def dispatcher_attribute(options: dict[str, Any]) -> str:
    """The name under which a kernel keeps its dispatcher, so that the dispatcher dies with it."""
    return f"_tiletriton_dispatcher {options!r}" if options else "_tiletriton_dispatcher"


def dispatcher_for(kernel: object, options: dict[str, Any]) -> Dispatcher:
    """The one dispatcher that serves all launches of `kernel` with these options."""
    known: dict[str, Dispatcher]
    if cutile_python.is_kernel(kernel) or isinstance(kernel, Source):
        known = vars(kernel)
    elif isinstance(kernel, bytes | bytearray | memoryview):
        known = _dispatchers_of(bytes(kernel))
    elif cutile_julia.is_julia_value(kernel):
        known = _dispatchers_of(cutile_julia.identity(kernel))
    else:
        known = {}
    key = dispatcher_attribute(options)
    return known.get(key) or known.setdefault(
        key, JitDispatcher(_source(kernel), Request.parse(options))
    )


def launch(
    kernel: object,
    grid: int | Sequence[int],
    *args: object,
    stream: object = None,
    dependent: bool = False,
    **options: Any,
) -> None:
    """Run a `@ct.kernel`, a Julia function or Tile IR bytecode over a grid of blocks.

    The arrays decide the device: host arrays run on the CPU executor, and device arrays on their
    GPU, on `stream` or else the current stream of their library. With `dependent`, the kernel may
    start before its predecessor on the stream ends. `options` are those of `triton_kernel`.
    """
    if is_compiling():
        eagerly(launch, kernel, grid, *args, stream=stream, dependent=dependent, **options)
        return
    dispatcher_for(kernel, options).launch(grid, args, stream, dependent)


def _with_example(kernel: object, args: Sequence[object], **options: Any) -> JitDispatcher:
    dispatcher = JitDispatcher(_source(kernel), Request.parse(options))
    dispatcher.example = dispatcher.describe(args)
    return dispatcher


def triton_kernel(
    kernel: object,
    args: Sequence[object],
    *,
    target: str | Target | None = None,
    name: str | None = None,
    **options: Any,
) -> Kernel:
    """Compile a kernel for arguments like `args`, where an `ArraySpec` may stand for an array.

    `target` defaults to the arrays' GPU, else the default GPU, else sm_90. `options`, such as
    `num_warps` and `num_stages`, override the compiler's choices. With `tune=True`, the first
    launch in each size class finds the fastest of the remaining choices.
    """
    dispatcher = _with_example(kernel, args, target=target, name=name, **options)
    example = dispatcher.example
    step = cache.build if example.is_for_gpu else cache.lower
    step(example.best()[0], isolated=example.tuning is not None)
    return Kernel(dispatcher)


def code_triton(
    kernel: object,
    args: Sequence[object],
    *,
    stage: str = "ttir",
    after: str | None = None,
    target: str | Target | None = None,
    **options: Any,
) -> str:
    """The code that a launch with arguments like `args` would run. This needs no GPU.

    `stage` is structured, ttir, ttgir or llir, then ptx or sass for NVIDIA and amdgcn for AMD.
    The stage triton is a module of `@triton.jit` source. With `after`, the code is the Tile IR
    after the pass of that name.
    """
    return Kernel(_with_example(kernel, args, target=target, **options)).code(stage, after=after)


def export_kernel(
    kernel: object,
    args: Sequence[object],
    path: str | os.PathLike[str],
    *,
    targets: Sequence[str | Target] | None = None,
    fallbacks: Sequence[Sequence[object]] = (),
    name: str | None = None,
    **options: Any,
) -> None:
    """Compile a kernel for arguments like `args`, and save it in one file for `load_kernel`.

    `targets` defaults to the one that `triton_kernel` would take. `fallbacks` are further example
    arguments, whose variants a launch tries in order when it does not fit the first.
    """
    if "target" in options or not (targets is None or (type(targets) in (list, tuple) and targets)):
        raise ArgumentError("`export_kernel` takes `targets`, a list of one or more targets")
    if not isinstance(fallbacks, tuple | list):
        raise ArgumentError("`fallbacks` is a list of tuples of example arguments")
    chips = [None] if targets is None else targets
    requests = [Request.parse({**options, "target": each, "name": name}) for each in chips]
    archive.save(export.compile_ahead(_source(kernel), requests, [args, *fallbacks]), path)
