"""Finds this machine's GPUs."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable
from typing import Any

from tiletriton.abi.arguments import HOST, Place
from tiletriton.base import settings
from tiletriton.base.errors import ArgumentError, DeviceError
from tiletriton.base.targets import Target, target
from tiletriton.runtime.device import Device

_EXTRAS = {"cuda": "`cuda` extra (`cuda12` for CUDA 12)", "hip": "`rocm` extra"}
_VENDORS = {"cuda": "nvidia", "hip": "amd"}
_preferred: list[str] = []


def use_rocm() -> None:
    """Make AMD the default, for reflection and launches where no array decides."""
    _preferred[:] = ["hip"]


def import_cupy(runtime: str | None = None) -> Any:
    """CuPy, built for `runtime`."""
    advice = f"install tiletriton with its {_EXTRAS[runtime or 'cuda']}"
    try:
        import cupy
    except ImportError as error:
        cause = str(error).strip().partition("\n")[0]
        raise DeviceError(f"launching on a GPU needs CuPy ({cause}); {advice}") from error
    if runtime not in (None, runtime_of(cupy)):
        raise DeviceError(f"the installed CuPy is not built for {runtime}; {advice}")
    return cupy


def runtime_of(cupy: Any) -> str:
    return "hip" if cupy.cuda.runtime.is_hip else "cuda"


@functools.cache
def cupy_stream(number: int) -> Callable[[], int]:
    """Gives the handle of CuPy's current stream on one device."""
    current = sys.modules["cupy"].cuda.get_current_stream
    return lambda: int(current(number).ptr)


@functools.cache
def gpu_at(place: Place) -> Device:
    from tiletriton.runtime.cuda import Cuda
    from tiletriton.runtime.hip import Hip

    return {"cuda": Cuda, "hip": Hip}[place.runtime](import_cupy(place.runtime), place.number)


def stand_in() -> Target | None:
    """The chip that the CPU stands in for, under a command such as `tiletriton run`."""
    return target(name) if (name := settings.stand_in()) else None


@functools.cache
def why_no_gpu() -> str | None:
    if stand_in():
        return "the CPU stands in for it"
    try:
        return None if import_cupy().cuda.runtime.getDeviceCount() else "CuPy finds no GPU"
    except (DeviceError, RuntimeError) as error:
        return str(error)


def default_place() -> Place:
    """The current GPU, if there is one of the preferred kind, else the host."""
    if why_no_gpu() or stand_in():
        return HOST
    cupy = import_cupy()
    runtime = runtime_of(cupy)
    return Place(runtime, cupy.cuda.runtime.getDevice()) if _preferred in ([], [runtime]) else HOST


def default_target() -> Target:
    """The default GPU's. With none, or one that we can't compile for, its vendor's usual chip."""
    place = default_place()
    if place != HOST:
        with contextlib.suppress(DeviceError):
            if found := gpu_at(place).target:
                return found
        return target(_VENDORS[place.runtime])
    return stand_in() or target(_VENDORS[_preferred[0] if _preferred else "cuda"])


def place_of(pointer: int) -> Place:
    """The GPU that owns an address."""
    if cause := why_no_gpu():
        raise DeviceError(cause)
    cupy = import_cupy()
    runtime = cupy.cuda.runtime
    try:
        number = runtime.pointerGetAttributes(pointer).device if pointer else runtime.getDevice()
    except RuntimeError:
        number = -1
    if number < 0:
        raise ArgumentError(f"the array's address {pointer:#x} belongs to no GPU")
    return Place(runtime_of(cupy), number)
