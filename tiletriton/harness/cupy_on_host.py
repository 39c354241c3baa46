"""A `cupy` on top of NumPy, whose arrays' launches go to the CPU executor. It needs no CuPy."""

from __future__ import annotations

import functools
import importlib.machinery
import time
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from tiletriton.frontends.cutile_python import compute_capability
from tiletriton.harness import card, cupy_arrays
from tiletriton.harness.card import Scope, always, nothing
from tiletriton.harness.cupy_arrays import asnumpy, ndarray, on_gpu, sampler
from tiletriton.runtime.devices import default_target


class _Device(cupy_arrays.Device):
    @property
    def compute_capability(self) -> str:
        return "".join(map(str, compute_capability(default_target())))

    @property
    def attributes(self) -> dict[str, int]:
        return {"MultiProcessorCount": card.MULTIPROCESSORS, "L2CacheSize": card.CACHE}


class _Stream(card.Stream):
    null = ptds = card.Stream()


class _Generator:
    def __init__(self, kind: Callable[[Any], object], seed: Any = None) -> None:
        self._host = kind(seed)

    def __getattr__(self, name: str) -> Any:
        return sampler(getattr(self._host, name), name)


def _properties(device: int) -> dict[str, object]:
    chip = default_target()
    major, minor = compute_capability(chip)
    return {
        "name": f"CPU executor for {chip.name}".encode(),
        "major": major,
        "minor": minor,
        "multiProcessorCount": card.MULTIPROCESSORS,
        "warpSize": chip.warp_size,
        "sharedMemPerBlockOptin": chip.shared_memory,
        "sharedMemPerMultiprocessor": chip.shared_memory,
        "totalGlobalMem": card.MEMORY,
        "l2CacheSize": card.CACHE,
    }


def _comparison(check: Callable[..., None], name: str) -> Callable[..., None]:
    return lambda *args, **kwargs: check(
        *(asnumpy(each) if isinstance(each, ndarray) else each for each in args), **kwargs
    )


def _benchmark(
    func: Callable[..., object], args: Any = (), kwargs: Any = None, *rest: object, **named: object
) -> object:
    """One call is enough for a time that means nothing."""
    start = time.perf_counter()
    func(*args, **kwargs or {})
    seconds = np.array([time.perf_counter() - start])
    return SimpleNamespace(cpu_times=seconds, gpu_times=seconds[None])


class _Loader:
    def __init__(self, module: ModuleType) -> None:
        self.create_module, self.exec_module = always(module), nothing


def _module(
    name: str, source: object = None, adapt: Any = on_gpu, /, **names: object
) -> ModuleType:
    """A module of `names`, and of all else that NumPy's module `source` has."""

    def find(attribute: str) -> object:
        if attribute.startswith("_") or not hasattr(source, attribute):
            raise AttributeError(
                f"{name}.{attribute} needs a GPU: the CPU does not stand in for it"
            )
        value = getattr(source, attribute)
        is_function = callable(value) and not isinstance(value, type)
        return adapt(value, attribute) if is_function else value

    module = ModuleType(name)
    loader: Any = _Loader(module)
    spec = importlib.machinery.ModuleSpec(name, loader, is_package=True)
    vars(module).update(names, __getattr__=find, __spec__=spec, __path__=[])
    return module


def _cuda_modules() -> list[ModuleType]:
    runtime = _module(
        "cupy.cuda.runtime",
        is_hip=False,
        getDevice=always(0),
        getDeviceCount=always(1),
        getDeviceProperties=_properties,
        memGetInfo=always((card.MEMORY, card.MEMORY)),
        CUDARuntimeError=RuntimeError,
        **dict.fromkeys(("setDevice", "deviceSynchronize", "streamSynchronize"), nothing),
        **dict.fromkeys(("profilerStart", "profilerStop"), nothing),
    )
    cuda = _module(
        "cupy.cuda",
        is_available=always(True),
        Device=_Device,
        Event=card.Event,
        Stream=_Stream,
        ExternalStream=_Stream,
        get_current_stream=always(_Stream.null),
        get_elapsed_time=card.Event.elapsed_time,
    )
    nvtx = _module("cupy.cuda.nvtx", **dict.fromkeys(("RangePush", "RangePop", "Mark"), nothing))
    return [cuda, runtime, nvtx]


@functools.cache
def modules() -> dict[str, ModuleType]:
    pool = SimpleNamespace(free_all_blocks=nothing, used_bytes=always(0), total_bytes=always(0))
    found: list[ModuleType] = [
        _module(
            "cupy",
            np,
            __version__="14.0.0",
            ndarray=ndarray,
            asnumpy=asnumpy,
            is_available=always(True),
            get_default_memory_pool=always(pool),
            get_default_pinned_memory_pool=always(pool),
            get_array_module=lambda *args: found[0] if ndarray in map(type, args) else np,
        ),
        _module(
            "cupy.random",
            np.random,
            sampler,
            default_rng=functools.partial(_Generator, np.random.default_rng),
            RandomState=functools.partial(_Generator, np.random.RandomState),
        ),
        _module("cupy.linalg", np.linalg),
        _module("cupy.fft", np.fft),
        _module("cupy.testing", np.testing, _comparison),
        *_cuda_modules(),
        _module("cupyx"),
        _module("cupyx.profiler", benchmark=_benchmark, time_range=Scope, profile=Scope),
    ]
    named = {module.__name__: module for module in found}
    for name, module in named.items():
        if parent := name.rpartition(".")[0]:
            setattr(named[parent], name.rpartition(".")[2], module)
    return named
