"""Loads and launches kernels through CuPy: the part that CUDA and HIP share."""

from __future__ import annotations

import contextlib
import ctypes
import math
import random
import weakref
from abc import abstractmethod
from array import array
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

from tiletriton.abi.arguments import ArrayList, Flat, Seed, Word
from tiletriton.abi.grid import Grid
from tiletriton.abi.kernel import (
    GRID_ARGUMENTS,
    LOG_CAPACITY,
    LOG_HEADER,
    Binary,
    CompiledKernel,
    Program,
)
from tiletriton.base.errors import ArgumentError, DeviceError, Location
from tiletriton.base.targets import Target, target
from tiletriton.runtime import printing
from tiletriton.runtime.device import Device, Loaded, Packer, Run

#: Takes the function, three grid and three block sizes, shared memory, the stream, the address
#: of the parameter pointers, and 0.
DriverLaunch = Callable[..., None]
#: A `DriverLaunch` that lacks only its last three arguments.
Start = Callable[[int, int, int], None]

_WORD = 8
#: Another name for stream 0.
_LEGACY_STREAM = 1
_RELAXED_CAPTURE = 2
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
            self.multiprocessors = self.properties["multiProcessorCount"]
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
    def driver_launch(self, grid: Grid, threads: int, *, dependent: bool) -> DriverLaunch: ...

    @abstractmethod
    def exchange_capture_mode(self, mode: ctypes.c_int) -> None: ...

    def tensor_maps(self, kernel: GpuKernel, words: Sequence[Word]) -> list[bytes]:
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

    def load(self, kernel: CompiledKernel) -> Loaded:
        assert kernel.binary is not None
        return GpuKernel(self, kernel.program, kernel.binary)

    def default_stream(self) -> int:
        return int(self.cupy.cuda.get_current_stream(self.number).ptr)

    def order(self, earlier: int, later: int) -> None:
        runtime = self.runtime
        with self.active():
            earlier, later = (0 if each == _LEGACY_STREAM else each for each in (earlier, later))
            captures = {bool(each and runtime.streamIsCapturing(each)) for each in (earlier, later)}
            if earlier == later or len(captures) > 1:
                # Nothing can order a graph's later replays with the work that a stream has now.
                return
            if 0 in (earlier, later) and not runtime.streamGetFlags(earlier or later):
                # The two are in order already, and an event would also wait for all other streams.
                return
            event = runtime.eventCreateWithFlags(runtime.eventDisableTiming)
            try:
                runtime.eventRecord(event, earlier)
                runtime.streamWaitEvent(later, event)
            finally:
                runtime.eventDestroy(event)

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
        """The driver has staged the bytes when this returns, so nothing waits for the stream."""
        source = ctypes.create_string_buffer(data, len(data))
        kind = self.runtime.memcpyHostToDevice
        self.runtime.memcpyAsync(address, ctypes.addressof(source), len(data), kind, stream)

    def download(self, address: int, size: int, stream: int) -> bytes:
        data = ctypes.create_string_buffer(size)
        kind = self.runtime.memcpyDeviceToHost
        self.runtime.memcpyAsync(ctypes.addressof(data), address, size, kind, stream)
        self.runtime.streamSynchronize(stream)
        return data.raw

    @contextlib.contextmanager
    def outside_capture(self) -> Iterator[int]:
        """A stream on which to set a kernel up, whatever the caller's stream is doing."""
        with self._relaxed():
            stream = self.runtime.streamCreateWithFlags(self.runtime.streamNonBlocking)
            try:
                yield stream
            finally:
                self.runtime.streamDestroy(stream)

    def release(self, resources: list[object]) -> None:
        """The garbage collector may do this at any time, even in the middle of a capture."""
        with contextlib.suppress(DeviceError, RuntimeError), self._relaxed():
            resources.clear()

    @contextlib.contextmanager
    def _relaxed(self) -> Iterator[None]:
        """A capture fails if its thread allocates or frees, unless it calls that safe."""
        mode = ctypes.c_int(_RELAXED_CAPTURE)
        self.exchange_capture_mode(mode)
        try:
            yield
        finally:
            self.exchange_capture_mode(mode)


class Parameters:
    """A kernel's parameters, and the array of pointers to them that a launch takes.

    A scalar has a word to itself, of which the driver reads as many low bytes as it needs.
    """

    __slots__ = ("_data", "_pointers", "address")

    def __init__(self, words: Sequence[int], maps: Sequence[bytes] = (), maps_at: int = 0) -> None:
        """The tensor maps come before the word at `maps_at`."""
        self._data = data = array("Q", words)
        if maps:
            data.frombytes(b"".join(maps))
        self._pointers, self.address = _pointers(
            data.buffer_info()[0], len(words), len(maps), maps_at
        )


@lru_cache(maxsize=256)
def _pointers(start: int, words: int, maps: int, maps_at: int) -> tuple[array[int], int]:
    """A launch that is not kept leaves its memory to the next, which can then share this table."""
    end = start + _WORD * words
    pointers = [*range(start, end, _WORD)]
    pointers[maps_at:maps_at] = range(end, end + maps * TENSOR_MAP_BYTES, TENSOR_MAP_BYTES)
    table = array("Q", pointers)
    return table, table.buffer_info()[0]


class GpuKernel(Loaded):
    globals: Any

    def __init__(self, gpu: Gpu, program: Program, binary: Binary) -> None:
        self.gpu, self.program, self.binary = gpu, program, binary
        #: The positions of the flat arguments that are parameters.
        self.used = [position for position, _ in program.parameters]
        with gpu.active(program.location):
            module = gpu.cupy.cuda.function.Module()
            #: What is unloaded or freed with this kernel.
            self._resources: list[object] = [module]
            weakref.finalize(self, gpu.release, self._resources).atexit = False
            module.load(binary.image)
            self._function: int = module.get_function(program.name).ptr
            gpu.configure(self._function, program, binary)
            state, self.globals = self._buffer(program.state), self._buffer(program.globals)
            self._resources += state, self.globals
            self._supplied = {"state": state.ptr} if state is not None else {}
            if program.options.persistent:
                resident = gpu.driver.occupancyMaxActiveBlocksPerMultiprocessor(
                    self._function, binary.threads, binary.shared_memory
                )
                self._wave = max(resident, 1) * gpu.properties["multiProcessorCount"]

    def _buffer(self, data: bytes) -> Any:
        if not data:
            return None
        with self.gpu.outside_capture() as stream:
            memory = self.gpu.cupy.cuda.Memory(len(data))
            self.gpu.upload(memory.ptr, data, stream)
            self.gpu.runtime.streamSynchronize(stream)
        return memory

    def _blocks(self, grid: Grid) -> Grid:
        options = self.program.options
        ctas = options.num_ctas or 1
        if options.persistent:
            if math.prod(grid) + self._wave >= 1 << 31:
                raise ArgumentError("a persistent kernel takes fewer than 2^31 blocks")
            grid = (min(math.prod(grid), max(self._wave // ctas, 1)), 1, 1)
        return grid[0] * ctas, grid[1], grid[2]

    def packer(self, values: Sequence[Flat], grid: Grid, *, dependent: bool) -> Packer:
        program, gpu, binary = self.program, self.gpu, self.binary
        blocks = self._blocks(grid)
        launcher = gpu.driver_launch(blocks, binary.threads, dependent=dependent)
        shape = (*blocks, binary.threads, 1, 1, binary.shared_memory)
        start = partial(launcher, self._function, *shape)
        supplied = self._supplied | dict(zip(GRID_ARGUMENTS, grid, strict=True))
        if self.globals is not None:
            supplied["globals"] = self.globals.ptr
        sizes = {
            "scratch": program.scratch_size * math.prod(blocks),
            "triton": binary.global_scratch * math.prod(blocks),
            "log": LOG_CAPACITY if program.prints else 0,
        }
        if any(sizes.values()) or any(isinstance(values[at], ArrayList | Seed) for at in self.used):
            return partial(_StagedLaunch, self, start, supplied, sizes)
        return partial(self._plain_launch, start, self.implicit(supplied))

    def _plain_launch(self, start: Start, tail: list[int], words: Sequence[Any]) -> Run:
        maps = self.gpu.tensor_maps(self, words) if self.program.descriptors else ()
        parameters = Parameters([words[at] for at in self.used] + tail, maps, len(self.used))
        return partial(self._run, start, parameters)

    def _run(
        self, start: Start, parameters: Parameters, stream: int, is_active: bool = False
    ) -> None:
        gpu = self.gpu
        if gpu.current() != gpu.identity and not is_active:
            with gpu.active(self.program.location):
                return self._run(start, parameters, stream, True)
        try:
            if stream and gpu.runtime.streamIsCapturing(stream):
                _captured.add(self)
            return start(stream, parameters.address, 0)
        except RuntimeError as error:
            message = f"{self.program.name} did not launch: {error}"
            raise DeviceError(message, self.program.location) from error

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
        words: Sequence[Word],
    ) -> None:
        self._kernel, self._start, self._supplied = kernel, start, supplied
        self._words = [words[at] for at in kernel.used]
        self._maps = kernel.gpu.tensor_maps(kernel, words)
        self._sizes = {name: size for name, size in sizes.items() if size}

    def __call__(self, stream: int) -> None:
        gpu, program = self._kernel.gpu, self._kernel.program
        with gpu.active(program.location), contextlib.ExitStack() as cleanup:
            needs_host = program.prints or any(isinstance(word, ArrayList) for word in self._words)
            if stream and gpu.runtime.streamIsCapturing(stream):
                if needs_host:
                    message = "a kernel that prints or takes a list can't be captured in a graph"
                    raise DeviceError(message, program.location)
                _captured.add(self._kernel)

            def allocate(size: int) -> int:
                address: int = gpu.runtime.mallocAsync(max(size, 1), stream)
                cleanup.callback(gpu.runtime.freeAsync, address, stream)
                return address

            def resolve(word: Word) -> int:
                if not isinstance(word, ArrayList):
                    return _seeds.getrandbits(32) if isinstance(word, Seed) else word
                table = word.table([each.pointer for each in word.arrays])
                gpu.upload(address := allocate(len(table)), table, stream)
                return address

            supplied = self._supplied | {name: allocate(n) for name, n in self._sizes.items()}
            if program.prints:
                gpu.runtime.memsetAsync(supplied["log"], 0, LOG_CAPACITY, stream)
            scalars = list(map(resolve, self._words))
            parameters = Parameters(
                scalars + self._kernel.implicit(supplied), self._maps, len(scalars)
            )
            self._start(stream, parameters.address, 0)
            if program.prints:
                size = printing.used_bytes(gpu.download(supplied["log"], LOG_HEADER, stream))
                printing.show(gpu.download(supplied["log"], size, stream), program.prints)
