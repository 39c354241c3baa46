"""NVIDIA GPUs. The three driver calls that CuPy lacks go through ctypes."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

from tiletriton.abi.arguments import Word
from tiletriton.abi.grid import Grid
from tiletriton.abi.kernel import Binary, Descriptor, Program, TensorMapLayout
from tiletriton.base.errors import DeviceError
from tiletriton.runtime.device import evaluate
from tiletriton.runtime.gpu import TENSOR_MAP_BYTES, DriverLaunch, Gpu, GpuKernel

_SHARED_WITHOUT_OPT_IN = 48 << 10
_MAX_DYNAMIC_SHARED, _NON_PORTABLE_CLUSTERS = 8, 14
_MAX_PORTABLE_CLUSTER = 8
_PROGRAMMATIC_SERIALIZATION = 6

#: `CUtensorMapDataType` by element size. Only the rounding to tf32 depends on more than the size.
_MAP_TYPES, _MAP_TF32 = {1: 0, 2: 1, 4: 2, 8: 4}, 11
_L2_PROMOTION_128B = 2
_LAST_DRIVER_WITH_SMALL_MAP_FAULT, _SMALL_TENSOR = 13010, 128 << 10


class _LaunchAttribute(ctypes.Structure):
    _fields_ = (("id", ctypes.c_int64), ("value", ctypes.c_int32 * 16))


class _LaunchConfig(ctypes.Structure):
    _fields_ = (
        ("sizes", ctypes.c_uint32 * 7),
        ("stream", ctypes.c_void_p),
        ("attributes", ctypes.POINTER(_LaunchAttribute)),
        ("count", ctypes.c_uint32),
    )


class Cuda(Gpu):
    def __init__(self, cupy: Any, number: int) -> None:
        super().__init__(cupy, number)
        self.target = self.target.for_driver(self.runtime.driverGetVersion() // 1000)
        self._libcuda = ctypes.CDLL("libcuda.so.1")
        self._tensor_map = functools.lru_cache(maxsize=4096)(self._encode_tensor_map)

    def chip_name(self) -> str:
        return f"sm_{self.properties['major']}{self.properties['minor']}"

    def current_query(self) -> Callable[[], int]:
        query: Callable[[], int] = self.driver.ctxGetCurrent
        return query

    def configure(self, function: int, program: Program, binary: Binary) -> None:
        if binary.shared_memory > _SHARED_WITHOUT_OPT_IN:
            self.driver.funcSetAttribute(function, _MAX_DYNAMIC_SHARED, binary.shared_memory)
        if program.cluster > _MAX_PORTABLE_CLUSTER:
            self.driver.funcSetAttribute(function, _NON_PORTABLE_CLUSTERS, 1)

    def driver_launch(self, grid: Grid, threads: int, *, dependent: bool) -> DriverLaunch:
        plain: DriverLaunch = self.driver.launchKernel
        return self._launch_dependent if dependent and self.target.dependent_launch else plain

    def _launch_dependent(self, function: int, *rest: int) -> None:
        *sizes, stream, parameters, _ = rest
        attribute = _LaunchAttribute(_PROGRAMMATIC_SERIALIZATION, (1,))
        config = _LaunchConfig(tuple(sizes), stream, ctypes.pointer(attribute), 1)
        pointers = ctypes.c_void_p(function), ctypes.c_void_p(parameters), None
        self._call("cuLaunchKernelEx", ctypes.byref(config), *pointers)

    def exchange_capture_mode(self, mode: ctypes.c_int) -> None:
        self._call("cuThreadExchangeStreamCaptureMode", ctypes.byref(mode))

    def tensor_maps(self, kernel: GpuKernel, words: Sequence[Word]) -> list[bytes]:
        maps = []
        pairs = zip(kernel.program.descriptors, kernel.binary.tensor_maps, strict=True)
        for descriptor, layout in pairs:
            shape, strides = evaluate(descriptor.shape, words), evaluate(descriptor.strides, words)
            address = words[descriptor.base]
            maps.append(self._tensor_map(descriptor, layout, address, shape, strides))
        return maps

    def _encode_tensor_map(
        self,
        descriptor: Descriptor,
        layout: TensorMapLayout,
        address: int,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
    ) -> bytes:
        """The driver lists dimensions innermost first, and strides in bytes."""
        rank, size = len(shape), descriptor.element_size
        space = ctypes.create_string_buffer(2 * TENSOR_MAP_BYTES)
        start = -ctypes.addressof(space) % TENSOR_MAP_BYTES
        with self.active():
            self._call(
                "cuTensorMapEncodeTiled",
                ctypes.byref(space, start),
                _MAP_TF32 if descriptor.round_to_tf32 else _MAP_TYPES[size],
                rank,
                ctypes.c_void_p(address),
                (ctypes.c_uint64 * rank)(*reversed(shape)),
                (ctypes.c_uint64 * rank)(*(stride * size for stride in reversed(strides))),
                (ctypes.c_uint32 * rank)(*reversed(layout.box)),
                (ctypes.c_uint32 * rank)(*[1] * rank),
                0,  # no interleaving
                layout.swizzle,
                _L2_PROMOTION_128B,
                0,  # pad with zeros
            )
        encoded = bytearray(space.raw[start : start + TENSOR_MAP_BYTES])
        span = size * sum((n - 1) * step for n, step in zip(shape, (*strides, 1), strict=True))
        if (
            span + 1 < _SMALL_TENSOR
            and self.runtime.driverGetVersion() <= _LAST_DRIVER_WITH_SMALL_MAP_FAULT
        ):
            # These drivers set a bit that is wrong for small tensors. CUTLASS clears it too.
            encoded[10] &= ~0x20
        return bytes(encoded)

    def _call(self, name: str, *arguments: object) -> None:
        if status := getattr(self._libcuda, name)(*arguments):
            text = ctypes.c_char_p()
            self._libcuda.cuGetErrorString(status, ctypes.byref(text))
            raise DeviceError(f"{name} failed: {(text.value or b'unknown error').decode()}")
