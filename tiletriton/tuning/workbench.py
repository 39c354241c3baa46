"""What trials need of a device beyond launches: raw memory, in the order of one stream."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from tiletriton.abi.arguments import HOST, Place
from tiletriton.driver import cache
from tiletriton.driver.job import Job
from tiletriton.runtime.device import Device
from tiletriton.runtime.devices import gpu_at
from tiletriton.runtime.gpu import Gpu

Bytes = np.ndarray[Any, np.dtype[np.uint8]]


class Workbench:
    """This one is the host's."""

    def __init__(self, device: Device, stream: int) -> None:
        self.device, self.stream = device, stream

    @property
    def place(self) -> Place:
        return HOST

    def is_capturing(self) -> bool:
        return False

    def compile(self, job: Job) -> object:
        """Have a worker fill the cache. Equal results mean equal code."""
        return cache.lower(job, isolated=True)

    def allocate(self, size: int) -> tuple[int, object]:
        """An address, and the object that keeps it valid."""
        memory = np.empty(size, np.uint8)
        return memory.ctypes.data, memory

    def fill(self, address: int, byte: int, size: int) -> None:
        ctypes.memset(address, byte, size)

    def copy(self, destination: int, source: int, size: int) -> None:
        ctypes.memmove(destination, source, size)

    def fetch(self, address: int, size: int) -> Bytes:
        data = np.empty(size, np.uint8)
        self.copy(data.ctypes.data, address, size)
        return data


class _GpuWorkbench(Workbench):
    device: Gpu

    @property
    def place(self) -> Place:
        return Place(self.device.target.vendor.runtime, self.device.number)

    def is_capturing(self) -> bool:
        with self.device.active():
            return bool(self.stream and self.device.runtime.streamIsCapturing(self.stream))

    def compile(self, job: Job) -> object:
        program, binary = cache.build(job, isolated=True)
        return program.ttir, binary

    def allocate(self, size: int) -> tuple[int, object]:
        """Not from CuPy's pool, which would hold on to it afterwards."""
        with self.device.active():
            memory = self.device.cupy.cuda.Memory(size)
        return memory.ptr, memory

    def fill(self, address: int, byte: int, size: int) -> None:
        with self.device.active():
            self.device.runtime.memsetAsync(address, byte, size, self.stream)

    def copy(self, destination: int, source: int, size: int) -> None:
        runtime = self.device.runtime
        with self.device.active():
            runtime.memcpyAsync(destination, source, size, runtime.memcpyDefault, self.stream)

    def fetch(self, address: int, size: int) -> Bytes:
        data = super().fetch(address, size)
        with self.device.active():
            self.device.runtime.streamSynchronize(self.stream)
        return data


def workbench(device: Device, stream: int) -> Workbench:
    return (_GpuWorkbench if isinstance(device, Gpu) else Workbench)(device, stream)


def workbench_at(place: Place) -> Workbench:
    from tiletriton.executor.device import Cpu

    return workbench(Cpu() if place == HOST else gpu_at(place), 0)
