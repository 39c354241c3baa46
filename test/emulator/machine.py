"""A machine with two cards of one kind: what HIP keeps, and what tests may look at."""

import contextlib
import ctypes
import dataclasses
import functools
import itertools
import math
import threading
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from code_object import explicit_arguments

from emulator.chip import Fault, Kernel
from emulator.memory import Allocation, release
from emulator.status import HipError, Status, require
from emulator.streams import Stream

CARDS, COMPUTE_UNITS, RESIDENT_BLOCKS = 2, 3, 2
GLOBAL_CAPTURE, RELAXED_CAPTURE = 0, 2
NON_BLOCKING, LEGACY_STREAM = 1, 1

_kernel_of = functools.lru_cache(maxsize=64)(Kernel)


class Card(NamedTuple):
    arch: str
    wavefront: int = 64
    lds: int = 64 << 10

    @property
    def chip(self):
        return self.arch.partition(":")[0]


CHIPS = {
    card.chip: card
    for card in (
        Card("gfx90a:sramecc+:xnack-"),
        Card("gfx942:sramecc+:xnack-"),
        Card("gfx950:sramecc+:xnack-", lds=160 << 10),
        Card("gfx1100", wavefront=32),
        Card("gfx1201", wavefront=32),
    )
}


@dataclasses.dataclass
class Module:
    kernel: Kernel
    device: int


class Dispatch(NamedTuple):
    note: dict
    grid: tuple
    block: tuple
    shared_memory: int
    stream: int
    device: int
    #: The arguments, as the kernel reads them.
    segment: bytes


class Thread(threading.local):
    device, capture_mode, last_error = 0, GLOBAL_CAPTURE, Status.hipSuccess


class Machine:
    #: `plugged_in` sets this.
    cupy = None
    _handles = itertools.count(0x7F00_0000_1000, 0x100)

    def __init__(self, card):
        self.card, self.thread, self.memory_left = card, Thread(), 16 << 30
        #: The modules, streams, events and graphs, by their handles.
        self.objects, self.allocations = {}, {}
        self.dispatches, self.instructions = [], 0
        #: A made-up time that tests can predict: wider blocks are faster.
        self.clock = 0.0
        self._null_streams = [Stream(number) for number in range(CARDS)]

    def register(self, thing):
        self.objects[handle := next(self._handles)] = thing
        return handle

    def find(self, handle, kind):
        thing = self.objects.get(handle)
        require(isinstance(thing, kind), Status.hipErrorInvalidHandle, "invalid resource handle")
        return thing

    def all(self, kind):
        return [each for each in list(self.objects.values()) if isinstance(each, kind)]

    # Memory

    def allocate(self, size, device):
        require(size <= self.memory_left, Status.hipErrorOutOfMemory, "out of memory")
        return Allocation.new(size, device)

    def map(self, allocation):
        self.allocations[allocation.address] = allocation
        return allocation.address

    def free(self, address):
        self.allocations.pop(address, None)
        release(address)

    def owner(self, address):
        return next((x for x in list(self.allocations.values()) if x.holds(address)), None)

    def check_range(self, address, size):
        owner = self.owner(address)
        require(
            owner and owner.holds(address, size), Status.hipErrorInvalidValue, "invalid argument"
        )

    def bytes_in_use(self):
        return sum(each.size for each in self.allocations.values() if each.device is not None)

    # Streams

    def stream(self, handle):
        return (
            self.find(handle, Stream)
            if handle > LEGACY_STREAM
            else self._null_streams[self.thread.device]
        )

    def _streams(self):
        return self._null_streams + self.all(Stream)

    def _peers(self, stream):
        """The null stream and the blocking streams of its card wait for each other."""
        null = self._null_streams[stream.device]
        if stream is not null:
            return [] if stream.flags & NON_BLOCKING else [null]
        return [
            x for x in self.all(Stream) if x.device == null.device and not x.flags & NON_BLOCKING
        ]

    def enqueue(self, handle, work):
        stream = self.stream(handle)
        if stream.capture is None:
            for peer in self._peers(stream):
                if not (mark := peer.mark()).is_reached():
                    stream.add(mark.wait)
        stream.add(work)

    def wait(self, handle):
        self.refuse_in_capture()
        stream = self.stream(handle)
        require(stream.capture is None, Status.hipErrorStreamCaptureUnsupported, "it is capturing")
        self.enqueue(handle, lambda: None)
        stream.mark().wait()

    def synchronize(self):
        for stream in self._streams():
            stream.mark().wait()

    def refuse_in_capture(self):
        is_capturing = any(each.capture is not None for each in self.all(Stream))
        require(
            self.thread.capture_mode == RELAXED_CAPTURE or not is_capturing,
            Status.hipErrorStreamCaptureUnsupported,
            "operation not permitted when stream is capturing",
        )

    # Kernels

    def load(self, image):
        with _reported_as(Status.hipErrorInvalidImage):
            kernel = _kernel_of(image)
        is_ours = kernel.note["target"] == self.card.chip
        require(is_ours, Status.hipErrorNoBinaryForGpu, "no kernel image is available")
        return self.register(Module(kernel, self.thread.device))

    def launch(self, handle, grid, block, shared_memory, stream, parameters):
        module = self.find(handle, Module)
        note, device = module.kernel.note, self.thread.device
        require(module.device == device, Status.hipErrorInvalidDevice, "invalid device ordinal")
        require(
            self.stream(stream).device == device,
            Status.hipErrorInvalidHandle,
            "another card's stream",
        )
        require(
            all(0 < blocks * items < 1 << 32 for blocks, items in zip(grid, block, strict=True))
            and block[0] == math.prod(block) <= note["max_flat_workgroup_size"]
            and shared_memory + note["group_segment_fixed_size"] <= self.card.lds,
            Status.hipErrorInvalidValue,
            "invalid argument",
        )
        segment = bytearray(note["kernarg_segment_size"])
        for slot, pointer in zip(explicit_arguments(note), parameters, strict=False):
            start, size = slot["offset"], slot["size"]
            segment[start : start + size] = ctypes.string_at(pointer, size)
        dispatch = Dispatch(note, grid, block, shared_memory, stream, device, bytes(segment))
        # A queued launch keeps its code alive, and a graph does not.
        kept = module if self.stream(stream).capture is None else None
        self.enqueue(stream, lambda: self._run(kept or self.find(handle, Module), dispatch))
        self.dispatches.append(dispatch)

    def _run(self, module, dispatch):
        owners = None, dispatch.device
        reached = [
            (x.address, x.size) for x in list(self.allocations.values()) if x.device in owners
        ]
        with _reported_as(Status.hipErrorLaunchFailure):
            self.instructions += module.kernel.run(
                dispatch.grid, dispatch.block[0], dispatch.shared_memory, dispatch.segment, reached
            )
        self.clock += math.prod(dispatch.grid) / dispatch.block[0]

    # For tests

    def new_stream(self, flags=NON_BLOCKING):
        return self.register(Stream(self.thread.device, flags))

    def array(self, host):
        """A CuPy array whose copy has ended."""
        array = self.cupy.asarray(host)
        self.cupy.cuda.get_current_stream().synchronize()
        return array

    def use(self, handle):
        """Makes a stream CuPy's current one."""
        self.cupy.cuda.Stream.from_external(
            SimpleNamespace(__cuda_stream__=lambda: (0, handle))
        ).use()
        return handle

    def peek(self, array):
        """A CuPy array's contents as they are now, with no wait."""
        data = (ctypes.c_uint8 * array.nbytes).from_address(array.data.ptr)
        return np.ndarray(array.shape, array.dtype, data, 0, array.strides)

    @contextlib.contextmanager
    def capture(self, handle):
        """In the global mode, as PyTorch does. Yields the function that replays the graph."""
        stream = self.stream(handle)
        graph = stream.capture = []
        try:
            yield lambda: self.replay(graph, handle)
        finally:
            stream.capture = None

    def replay(self, graph, handle):
        for work in graph:
            self.enqueue(handle, work)


@contextlib.contextmanager
def _reported_as(status):
    try:
        yield
    except Fault as fault:
        raise HipError(status, str(fault)) from None
