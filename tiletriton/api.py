"""The functions that users call."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from tiletriton import targets
from tiletriton.compiler import cache
from tiletriton.errors import ArgumentError
from tiletriton.frontends import cutile_julia, cutile_python
from tiletriton.frontends.source import Bytecode, Source
from tiletriton.kernel import Kernel
from tiletriton.options import Options
from tiletriton.targets import Target

#: The attribute under which a `@ct.kernel` keeps its `Kernel`s, so that they die with it.
_KERNELS = "_tiletriton_kernels"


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


def _new_kernel(
    kernel: object, *, target: str | Target | None = None, name: str | None = None, **options: Any
) -> Kernel:
    if not isinstance(name, str | None):
        raise ArgumentError(f"a kernel's name is a string, not {name!r}")
    chip = None if target is None else targets.target(target)
    return Kernel(_source(kernel), chip, name, Options.parse(options))


@functools.lru_cache(maxsize=1024)
def _kernels_of(identity: object) -> dict[object, Kernel]:
    return {}


def kernel_for(kernel: object, options: dict[str, Any]) -> Kernel:
    """The one `Kernel` that serves all launches of `kernel` with these options."""
    if cutile_python.is_kernel(kernel):
        known = vars(kernel).setdefault(_KERNELS, {})
    elif isinstance(kernel, bytes | bytearray | memoryview):
        known = _kernels_of(bytes(kernel))
    elif cutile_julia.is_julia_value(kernel):
        known = _kernels_of(cutile_julia.identity(kernel))
    else:
        known = {}
    key = repr(options) if options else ""
    found: Kernel | None = known.get(key)
    if found is None:
        found = known[key] = _new_kernel(kernel, **options)
    return found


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
    GPU, on `stream` or else the current stream of their library. `options` are those of
    `triton_kernel`.
    """
    kernel_for(kernel, options).launch(grid, *args, stream=stream, dependent=dependent)


def _with_example(kernel: object, args: Sequence[object], **options: Any) -> tuple[Kernel, bool]:
    if not isinstance(args, tuple | list):
        raise ArgumentError(f"`args` is a tuple of example arguments, not a {type(args).__name__}")
    result = _new_kernel(kernel, **options)
    return result, result._set_example(args)[1]


def triton_kernel(
    kernel: object,
    args: Sequence[object],
    *,
    target: str | Target | None = None,
    name: str | None = None,
    **options: Any,
) -> Kernel:
    """Compile a kernel for arguments like `args`, where an `ArraySpec` may stand for an array.

    `target` defaults to the arrays' GPU, else the default GPU, else sm_90. `options` override the
    compiler's choices: `num_warps`, `num_stages`, `occupancy`, `num_ctas`, `tma`, `persistent`,
    and on AMD `matrix_instr_nonkdim` and `kpack`.
    """
    result, for_gpu = _with_example(kernel, args, target=target, name=name, **options)
    (cache.build if for_gpu else cache.lower)(result._example)
    return result


def code_triton(
    kernel: object,
    args: Sequence[object],
    *,
    stage: str = "ttir",
    target: str | Target | None = None,
    **options: Any,
) -> str:
    """The code that a launch with arguments like `args` would run. This needs no GPU.

    `stage` is structured, ttir, ttgir or llir, then ptx or sass for NVIDIA and amdgcn for AMD.
    """
    return _with_example(kernel, args, target=target, **options)[0].code(stage)
