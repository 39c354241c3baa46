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
from torch.utils import checkpoint

from tiletriton.base.targets import Target
from tiletriton.frontends.cutile_python import compute_capability
from tiletriton.harness import card
from tiletriton.harness.card import Scope, always, nothing
from tiletriton.harness.torch_tensors import (
    CUDA,
    CudaIsHost,
    from_dlpack,
    is_cuda,
    mark,
    on_gpu,
    restore_storage,
    storage_tag,
    tensors_in,
)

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
        **dict.fromkeys(("reset_peak_memory_stats", "reset_max_memory_allocated", "_sleep")),
        "memory_summary": "",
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


def _gloo_for_nccl() -> Iterator[Patch]:
    def join_on_host(backend: object = None, *rest: Any, **named: Any) -> None:
        join("gloo", *rest, **named | {"device_id": None})

    if torch.distributed.is_available():
        join = torch.distributed.init_process_group
        yield patch.object(torch.distributed, "init_process_group", join_on_host)


def _in_mode(function: Callable[..., object], *args: object, **kwargs: object) -> object:
    with CudaIsHost():
        return function(*args, **kwargs)


def _threads() -> Iterator[Patch]:
    """A mode belongs to one thread."""
    start = threading.Thread.start

    def start_in_mode(thread: threading.Thread) -> None:
        vars(thread)["run"] = functools.partial(_in_mode, thread.run)
        start(thread)

    yield patch.object(threading.Thread, "start", start_in_mode)
    yield CudaIsHost()


def _autograd() -> Iterator[Patch]:
    """A mode is off inside what it handles, such as `backward`, and does not see gradients made."""
    run, apply = torch.autograd._engine_run_backward, BackwardCFunction.apply
    register, current = torch.Tensor.register_hook, threading.local()

    def run_in_mode(roots: object, *args: object, **kwargs: object) -> object:
        current.is_on_gpu = any(map(on_gpu, tensors_in(roots)))
        return _in_mode(run, roots, *args, **kwargs)

    def placed(gradients: Any) -> Any:
        return mark(gradients) if getattr(current, "is_on_gpu", False) else gradients

    def register_placing(tensor: object, hook: Callable[[object], object]) -> object:
        with torch._C.DisableTorchFunction():
            return register(tensor, lambda gradient: hook(placed(gradient)))

    yield patch.object(torch.autograd, "_engine_run_backward", run_in_mode)
    yield patch.object(BackwardCFunction, "apply", lambda node, *given: apply(node, *placed(given)))
    yield patch.object(torch.Tensor, "register_hook", register_placing)
    # A checkpoint looks at a tensor's device once inside an op, and once outside.
    checks = checkpoint._allowed_determinism_checks_to_fns
    yield patch.dict(checks, default=lambda x: {"shape": x.shape, "dtype": x.dtype})


def _files() -> Iterator[Patch]:
    """`torch.save` records where a storage is, and `torch.load` puts it there again."""
    places = [(0, storage_tag, restore_storage), *torch.serialization._package_registry]
    yield patch.object(torch.serialization, "_package_registry", places)


def _profilers() -> Iterator[Patch]:
    begin = torch.profiler.profile.__init__

    def begin_on_host(self: object, **named: Any) -> None:
        begin(self, **named | {"activities": [torch.profiler.ProfilerActivity.CPU]})

    marks = "range_push", "range_pop", "range_start", "range_end", "mark"
    nvtx: dict[str, Any] = {"range": Scope, **dict.fromkeys(marks, nothing)}
    yield patch.multiple(torch.cuda.nvtx, **nvtx)
    yield patch.multiple(torch.cuda.profiler, start=nothing, stop=nothing, profile=Scope)
    yield patch.object(torch.autograd.profiler, "emit_nvtx", Scope)
    yield patch.object(torch.profiler.profile, "__init__", begin_on_host)


def _patches(target: Target) -> Iterator[Patch]:
    yield patch.multiple(torch.cuda, **_cuda_module(target))
    yield patch.object(torch, "from_dlpack", from_dlpack)
    yield patch.object(torch._C, "_cuda_getCurrentRawStream", always(0), create=True)
    yield patch.object(torch, "Generator", _Generator)
    # It would write code for the GPU.
    yield patch.dict(os.environ, TORCHDYNAMO_DISABLE="1")
    for patches in _autocast, _gloo_for_nccl, _autograd, _files, _profilers, _threads:
        yield from patches()


@contextmanager
def cuda_on_host(target: Target) -> Iterator[None]:
    with ExitStack() as stack:
        for each in _patches(target):
            stack.enter_context(each)
        yield
