"""Makes torch's `cuda` device stand for the host, where launches go to the CPU executor."""

from __future__ import annotations

import functools
import os
import threading
import unittest
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
from torch.autograd.function import BackwardCFunction

from tiletriton.base.targets import Target
from tiletriton.frontends.cutile_python import compute_capability
from tiletriton.harness import card
from tiletriton.harness.card import Scope, always, nothing
from tiletriton.harness.torch_tensors import CUDA, CudaIsHost, is_cuda, mark

Patch = AbstractContextManager[object]
_HostGenerator = torch.Generator


class _Stream(card.Stream):
    device, device_index = CUDA, 0


class _Graph:
    def __init__(self, *args: object, **kwargs: object) -> None:
        raise unittest.SkipTest("CUDA graphs need a GPU")


class _GeneratorType(type(_HostGenerator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _HostGenerator)


class _Generator(_HostGenerator, metaclass=_GeneratorType):  # type: ignore[misc, valid-type]
    device = CUDA

    def __new__(cls, device: object = "cpu") -> Any:
        return super().__new__(cls) if is_cuda(device) else _HostGenerator(device)


def _cuda_module(target: Target) -> dict[str, Any]:
    major, minor = compute_capability(target)
    properties = SimpleNamespace(
        name=f"CPU executor for {target.name}",
        major=major,
        minor=minor,
        multi_processor_count=card.MULTIPROCESSORS,
        max_threads_per_multi_processor=2048,
        warp_size=target.warp_size,
        shared_memory_per_block_optin=target.shared_memory,
        shared_memory_per_multiprocessor=target.shared_memory,
        total_memory=card.MEMORY,
        L2_cache_size=card.CACHE,
    )
    answers = {
        **dict.fromkeys(("is_available", "is_bf16_supported"), True),
        **dict.fromkeys(("current_stream", "default_stream"), _Stream()),
        **dict.fromkeys(("synchronize", "set_device", "set_stream", "empty_cache", "init")),
        **dict.fromkeys(("current_device", "memory_allocated", "max_memory_allocated"), 0),
        **dict.fromkeys(("memory_reserved", "max_memory_reserved"), 0),
        **dict.fromkeys(("reset_peak_memory_stats", "_sleep")),
        "is_current_stream_capturing": False,
        "device_count": 1,
        "mem_get_info": (card.MEMORY, card.MEMORY),
        "memory_stats": defaultdict(int),
        "get_device_capability": (major, minor),
        "get_device_name": properties.name,
        "get_device_properties": properties,
        "cudart": SimpleNamespace(cudaProfilerStart=always(0), cudaProfilerStop=always(0)),
    }
    generator = torch.default_generator
    return {name: always(value) for name, value in answers.items()} | {
        **dict.fromkeys(("stream", "device"), Scope),
        **dict.fromkeys(("Stream", "ExternalStream"), _Stream),
        **dict.fromkeys(("manual_seed", "manual_seed_all"), generator.manual_seed),
        "get_rng_state": lambda device=None: generator.get_state(),
        "set_rng_state": lambda state, device=None: generator.set_state(state),
        "Event": card.Event,
        "CUDAGraph": _Graph,
    }


def _autocast() -> Iterator[Patch]:
    """The host's autocast does the work, with the GPU's default type."""
    begin = torch.autocast.__init__

    def begin_on_host(
        self: Any, device_type: str, dtype: Any = None, *rest: Any, **named: Any
    ) -> None:
        if is_cuda(device_type):
            device_type, dtype = "cpu", dtype or torch.float16
        begin(self, device_type, dtype, *rest, **named)

    def on_host(ask: Callable[[str], object], device_type: str = "cuda") -> object:
        return ask("cpu" if is_cuda(device_type) else device_type)

    yield patch.object(torch.autocast, "__init__", begin_on_host)
    for name in ("is_autocast_enabled", "get_autocast_dtype"):
        yield patch.object(torch, name, functools.partial(on_host, getattr(torch, name)))


def _everywhere() -> Iterator[Patch]:
    """A mode belongs to one thread, and is off inside what it handles, such as `backward`."""
    backward, start = BackwardCFunction.apply, threading.Thread.start

    def in_mode(function: Callable[..., object], *args: object) -> object:
        with CudaIsHost():
            return function(*args)

    def backward_in_mode(context: object, *gradients: object) -> object:
        return in_mode(backward, context, *mark(gradients))

    def start_in_mode(thread: threading.Thread) -> None:
        vars(thread)["run"] = functools.partial(in_mode, thread.run)
        start(thread)

    yield patch.object(BackwardCFunction, "apply", backward_in_mode)
    yield patch.object(threading.Thread, "start", start_in_mode)
    yield CudaIsHost()


def _patches(target: Target) -> Iterator[Patch]:
    marks = "range_push", "range_pop", "range_start", "range_end", "mark"
    nvtx: dict[str, Any] = {"range": Scope, **dict.fromkeys(marks, nothing)}
    yield patch.multiple(torch.cuda, **_cuda_module(target))
    yield patch.multiple(torch.cuda.nvtx, **nvtx)
    yield patch.multiple(torch.cuda.profiler, start=nothing, stop=nothing, profile=Scope)
    yield patch.object(torch._C, "_cuda_getCurrentRawStream", always(0), create=True)
    yield patch.object(torch, "Generator", _Generator)
    # It would write code for the GPU.
    yield patch.dict(os.environ, TORCHDYNAMO_DISABLE="1")
    yield from _autocast()
    yield from _everywhere()


@contextmanager
def cuda_on_host(target: Target) -> Iterator[None]:
    with ExitStack() as stack:
        for each in _patches(target):
            stack.enter_context(each)
        yield
