"""Loads and launches kernels through CuPy: the part that CUDA and HIP share."""

from __future__ import annotations

import contextlib
import ctypes
import math
import random
from abc import abstractmethod
from array import array
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from tiletriton.compiler import cache
from tiletriton.compiler.pipeline import Job
from tiletriton.errors import ArgumentError, DeviceError, Location
from tiletriton.plan import LOG_CAPACITY, LOG_HEADER, Binary, Program
from tiletriton.runtime import printing
from tiletriton.runtime.arguments import ArrayList, Flat, Grid, Seed, Slot, slot_of
from tiletriton.runtime.arrays import cupy_stream
from tiletriton.runtime.device import Device, Loaded, Packer, Prepared, Run
from tiletriton.targets import Target, target
from tiletriton.transform.persistent import GRID_ARGUMENTS

#: Takes the function, three grid and three block sizes, shared memory, the stream, the address
#: of the parameter pointers, and 0.
Launcher = Callable[..., None]
#: A `Launcher` that lacks only its last three arguments.
Start = Callable[[int, int, int], None]

_WORD = 8
TENSOR_MAP_BYTES = 128
_seeds = random.SystemRandom()
#: A graph may replay these at any time, so they are never unloaded.
_captured: set[GpuKernel] = set()


class Gpu(Device):
    target: Target

    def __init__(self, cupy: Any, number: int) -> None:
        self.cupy, self.number = cupy, number
        self.driver, self.runtime = cupy.cuda.driver, cupy.cuda.runtime
        with self.active():
            self.properties = self.runtime.getDeviceProperties(number)
            try:
                self.target = target(self.chip_name())
            except ArgumentError as error:
                raise DeviceError(f"this GPU is not supported: {error}") from None
            self.current, self.identity = self.current_query(), self.current_query()()

    @abstractmethod
    def chip_name(self) -> str: ...

    @abstractmethod
    def current_query(self) -> Callable[[], int]:
        """A fast call that identifies the device that is ready for use on this thread."""

    @abstractmethod
    def configure(self, function: int, program: Program, binary: Binary) -> None:
        """Prepare a function that was just loaded."""

    @abstractmethod
    def launcher(self, grid: Grid, threads: int, *, dependent: bool) -> Launcher: ...

    def tensor_maps(self, kernel: GpuKernel, slots: Sequence[Slot]) -> list[bytes]:
        return []

    @contextlib.contextmanager
    def active(self, location: Location | None = None) -> Iterator[None]:
        """Make this the thread's device, and report the driver's failures as ours."""
        try:
            previous = self.runtime.getDevice()
            self.runtime.setDevice(self.number)
            try:
                yield
            finally:
                if previous != self.number:
                    self.runtime.setDevice(previous)
        except (RuntimeError, MemoryError) as error:
            raise DeviceError(f"GPU {self.number} reported: {error}", location) from error

    def load(self, job: Job) -> Loaded:
        return GpuKernel(self, *cache.build(job))

    def default_stream(self) -> int:
        return cupy_stream(self.number)()

    def time(self, run: Run, stream: int, *, flush_cache: bool) -> float:
        runtime = self.runtime
        with self.active(), contextlib.ExitStack() as cleanup:
            start, end = runtime.eventCreate(), runtime.eventCreate()
            cleanup.callback(runtime.eventDestroy, start)
            cleanup.callback(runtime.eventDestroy, end)
            # Clearing memory also keeps the GPU busy, so that the launch's host time is hidden.
            size = 2 * self.properties["l2CacheSize"] if flush_cache else 1 << 20
            filler = self.cupy.cuda.alloc(size)
            for _ in range(1 if flush_cache else 16):
                runtime.memsetAsync(filler.ptr, 0, size, stream)
            runtime.eventRecord(start, stream)
            run(stream)
            runtime.eventRecord(end, stream)
            runtime.eventSynchronize(end)
            return float(runtime.eventElapsedTime(start, end)) * 1000

    def upload(self, address: int, data: bytes, stream: int) -> None:
        source = ctypes.create_string_buffer(data, len(data))
        kind = self.runtime.memcpyHostToDevice
        self.runtime.memcpyAsync(address, ctypes.addressof(source), len(data), kind, stream)
        self.runtime.streamSynchronize(stream)

    def download(self, address: int, size: int, stream: int) -> bytes:
        data = ctypes.create_string_buffer(size)
        kind = self.runtime.memcpyDeviceToHost
        self.runtime.memcpyAsync(ctypes.addressof(data), address, size, kind, stream)
        self.runtime.streamSynchronize(stream)
        return data.raw

    @contextlib.contextmanager
    def outside_capture(self) -> Iterator[int]:
        """A stream on which to set a kernel up, whatever the caller's stream is doing."""
        stream = self.runtime.streamCreateWithFlags(self.runtime.streamNonBlocking)
        try:
            yield stream
        finally:
            self.runtime.streamDestroy(stream)


class Parameters:
    """A kernel's parameters, and the array of pointers to them that a launch takes.

    A scalar has a word to itself, of which the driver reads as many low bytes as it needs.
    """

    def __init__(
        self, head: Sequence[int], maps: Sequence[bytes] = (), tail: Sequence[int] = ()
    ) -> None:
        self._data = data = array("Q", [*head, *tail])
        words = len(data)
        if maps:
            data.frombytes(b"".join(maps))
        start = data.buffer_info()[0]
        end = start + _WORD * words
        pointers = [*range(start, end, _WORD)]
        if maps:
            at = len(head)
            pointers[at:at] = range(end, end + TENSOR_MAP_BYTES * len(maps), TENSOR_MAP_BYTES)
        self._pointers = array("Q", pointers)
        self.address = self._pointers.buffer_info()[0]


class GpuKernel(Loaded):
    def __init__(self, gpu: Gpu, program: Program, binary: Binary) -> None:
        self.gpu, self.program, self.binary = gpu, program, binary
        #: The positions of the flat arguments that are parameters.
        self.used = [position for position, _ in program.parameters]
        with gpu.active(program.location):
            self._module = gpu.cupy.cuda.function.Module()
            self._module.load(binary.image)
            self._function: int = self._module.get_function(program.name).ptr
            gpu.configure(self._function, program, binary)
            if program.state:
                with gpu.outside_capture() as stream:
                    self._state = gpu.cupy.cuda.Memory(len(program.state))
                    gpu.upload(self._state.ptr, program.state, stream)
            if program.options.persistent:
                resident = gpu.driver.occupancyMaxActiveBlocksPerMultiprocessor(
                    self._function, binary.threads, binary.shared_memory
                )
                self._wave = max(resident, 1) * gpu.properties["multiProcessorCount"]

    def _blocks(self, grid: Grid) -> Grid:
        options = self.program.options
        ctas = options.num_ctas or 1
        if options.persistent:
            if math.prod(grid) + self._wave >= 1 << 31:
                raise ArgumentError("a persistent kernel takes fewer than 2^31 blocks")
            grid = (min(math.prod(grid), max(self._wave // ctas, 1)), 1, 1)
        return grid[0] * ctas, grid[1], grid[2]

    def prepare(self, values: Sequence[Flat], grid: Grid, *, dependent: bool) -> Prepared:
        program, gpu, binary = self.program, self.gpu, self.binary
        blocks, slots = self._blocks(grid), list(map(slot_of, values))
        launcher = gpu.launcher(blocks, binary.threads, dependent=dependent)
        shape = (*blocks, binary.threads, 1, 1, binary.shared_memory)
        start = partial(launcher, self._function, *shape)
        supplied = dict(zip(GRID_ARGUMENTS, grid, strict=True))
        if program.state:
            supplied["state"] = self._state.ptr
        sizes = {
            "scratch": program.scratch_size * math.prod(blocks),
            "triton": binary.global_scratch * math.prod(blocks),
            "log": LOG_CAPACITY if program.prints else 0,
        }
        pack: Packer
        if any(sizes.values()) or not all(isinstance(slots[at], int) for at in self.used):
            pack = partial(_StagedLaunch, self, start, supplied, sizes)
        else:
            pack = partial(self._plain_launch, start, self.implicit(supplied))
        return Prepared(pack(slots), pack)

    def _plain_launch(self, start: Start, tail: list[int], words: Sequence[Any]) -> Run:
        gpu, program = self.gpu, self.program
        maps = gpu.tensor_maps(self, words) if program.descriptors else ()
        parameters = Parameters([words[at] for at in self.used], maps, tail)
        current, identity = gpu.current, gpu.identity

        def run(stream: int, switched: bool = False) -> None:
            if current() != identity and not switched:
                with gpu.active(program.location):
                    return run(stream, True)
            try:
                if stream and gpu.runtime.streamIsCapturing(stream):
                    _captured.add(self)
                return start(stream, parameters.address, 0)
            except RuntimeError as error:
                message = f"{program.name} did not launch: {error}"
                raise DeviceError(message, program.location) from error

        return run

    def implicit(self, supplied: dict[str, int]) -> list[int]:
        """Triton adds two pointers of its own: global scratch memory, and the profiler's."""
        return [*(supplied[name] for name in self.program.implicit), supplied.get("triton", 0), 0]


class _StagedLaunch:
    """A launch that needs something new each time: a seed, a list's table, scratch or a log."""

    def __init__(
        self,
        kernel: GpuKernel,
        start: Start,
        supplied: dict[str, int],
        sizes: dict[str, int],
        slots: Sequence[Slot],
    ) -> None:
        self._kernel, self._start, self._supplied = kernel, start, supplied
        self._slots = [slots[at] for at in kernel.used]
        self._maps = kernel.gpu.tensor_maps(kernel, slots)
        self._sizes = {name: size for name, size in sizes.items() if size}

    def __call__(self, stream: int) -> None:
        gpu, program = self._kernel.gpu, self._kernel.program
        with gpu.active(program.location), contextlib.ExitStack() as cleanup:
            needs_host = program.prints or any(isinstance(slot, ArrayList) for slot in self._slots)
            if stream and gpu.runtime.streamIsCapturing(stream):
                if needs_host:
                    message = "a kernel that prints or takes a list can't be captured in a graph"
                    raise DeviceError(message, program.location)
                _captured.add(self._kernel)

            def allocate(size: int) -> int:
                address: int = gpu.runtime.mallocAsync(max(size, 1), stream)
                cleanup.callback(gpu.runtime.freeAsync, address, stream)
                return address

            def resolve(slot: Slot) -> int:
                if not isinstance(slot, ArrayList):
                    return _seeds.getrandbits(32) if isinstance(slot, Seed) else slot
                table = slot.table([each.pointer for each in slot.arrays])
                gpu.upload(address := allocate(len(table)), table, stream)
                return address

            supplied = self._supplied | {name: allocate(n) for name, n in self._sizes.items()}
            if program.prints:
                gpu.runtime.memsetAsync(supplied["log"], 0, LOG_CAPACITY, stream)
            scalars = list(map(resolve, self._slots))
            parameters = Parameters(scalars, self._maps, self._kernel.implicit(supplied))
            self._start(stream, parameters.address, 0)
            if program.prints:
                size = printing.used_bytes(gpu.download(supplied["log"], LOG_HEADER, stream))
                printing.show(gpu.download(supplied["log"], size, stream), program.prints)
