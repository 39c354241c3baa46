"""A recording stand-in for CuPy on ROCm, and for the HIP runtime below it.

It offers only what CuPy 14's ROCm build does, and fails as CuPy's source and HIP's header say.
Work is queued, and runs only when its own stream is waited for. A launch builds the kernel's
argument segment from the code object's note, as HIP does, and runs it on the CPU executor.
"""

import contextlib
import ctypes
import itertools
import math
import threading
from collections import defaultdict
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from code_object import explicit_arguments, metadata

from tiletriton.executor.batch import Launch
from tiletriton.executor.interpreter import Interpreter
from tiletriton.executor.memory import Memory
from tiletriton.executor.table import dtype_of, from_bits

DRIVER_FILE = "/stand-in/cupy_backends/cuda/api/driver.so"
COMPUTE_UNITS, RESIDENT_BLOCKS = 3, 2
GLOBAL_CAPTURE, RELAXED_CAPTURE = 0, 2
HOST_TO_DEVICE, DEVICE_TO_HOST, ANY_DIRECTION = 1, 2, 4
OUT_OF_MEMORY = 2
#: Fresh memory is not zero.
GARBAGE = 0xA5


class Dispatch(NamedTuple):
    note: dict
    grid: tuple
    block: tuple
    shared_memory: int
    stream: int
    device: int
    #: The argument segment that the kernel reads.
    segment: bytes


class Thread(threading.local):
    device, capture_mode = 0, GLOBAL_CAPTURE

    def __init__(self):
        self.streams = defaultdict(int)


def unsupported(message):
    def fail(*args):
        raise RuntimeError(message)

    return fail


class Rocm:
    def __init__(self, arch="gfx942:sramecc+:xnack-", wavefront=64, lds=64 << 10):
        self.arch, self.wavefront, self.lds = arch, wavefront, lds
        #: The compiler's (program, binary) for each image, since machine code can't run here.
        self.compiled = {}
        self.dispatches = []
        self.thread, self.last_error, self.memory_left = Thread(), 0, math.inf
        self._handles = itertools.count(0x7F00_0000_1000, 0x100)
        self._addresses, self._blocks, self._live = Memory(), {}, {}
        self._functions, self._streams, self._flags, self._events = {}, {}, {}, {}
        self._queues, self._captures, self._clock = defaultdict(list), {}, 0
        self.cupy, self.library = self._cupy(), self._library()

    # Memory

    def malloc(self, size):
        self._refuse_in_capture()
        address = self._reserve(size)
        self._map(address)
        return address

    def _reserve(self, size):
        address = self._addresses.add("", np.zeros(0, np.uint8), writable=False)
        self._blocks[address] = size, self.thread.device
        return address

    def _map(self, address):
        self._live[address] = np.full(self._blocks[address][0], GARBAGE, np.uint8)

    def free(self, address):
        self.synchronize()
        del self._live[address]

    def bytes_in_use(self):
        return sum(map(len, self._live.values()))

    def _block_of(self, address):
        return next((at for at, (n, _) in self._blocks.items() if 0 <= address - at < n), None)

    def bytes_at(self, address, size):
        if (start := self._block_of(address)) is None:
            return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))
        assert address + size <= start + len(self._live[start])
        return self._live[start][address - start :][:size]

    def _memcpy(self, destination, source, size, kind, stream):
        sides = [self._block_of(each) is not None for each in (source, destination)]
        directions = {HOST_TO_DEVICE: [False, True], DEVICE_TO_HOST: [True, False]}
        assert kind == ANY_DIRECTION or sides == directions[kind]
        self._enqueue(
            stream, lambda: np.copyto(self.bytes_at(destination, size), self.bytes_at(source, size))
        )

    def _memset(self, address, byte, size, stream):
        self._enqueue(stream, lambda: self.bytes_at(address, size).fill(byte))

    # Streams, events and graphs

    def new_stream(self, flags=1):
        self._streams[handle := next(self._handles)] = self.thread.device
        self._flags[handle] = flags
        return handle

    def _key(self, stream):
        """Stream 0 is the current device's own."""
        if stream and self._streams.get(stream) != self.thread.device:
            raise RuntimeError("hipErrorInvalidHandle: invalid resource handle")
        return self.thread.device, stream

    def _enqueue(self, stream, work):
        self._captures.get(stream, self._queues[self._key(stream)]).append(work)

    def _drain(self, key):
        while self._queues[key]:
            self._queues[key].pop(0)()

    def wait(self, stream):
        self._refuse_in_capture()
        assert stream not in self._captures
        self._drain(self._key(stream))

    def synchronize(self):
        for key in list(self._queues):
            self._drain(key)

    def _refuse_in_capture(self):
        if self._captures and self.thread.capture_mode != RELAXED_CAPTURE:
            raise RuntimeError("hipErrorStreamCaptureUnsupported: operation not permitted")

    @contextlib.contextmanager
    def capture(self, stream):
        """In the global mode, as PyTorch does. Yields the function that replays the graph."""
        work = self._captures[stream] = []
        yield lambda: self._queues[self._key(stream)].extend(work)
        del self._captures[stream]

    def _record(self, event, stream):
        stamp = self._events[event] = {"key": self._key(stream)}
        self._enqueue(stream, lambda: stamp.update(time=self._clock))

    def _wait_for_event(self, stream, event):
        stamp = self._events[event]

        def wait():
            while "time" not in stamp:
                self._queues[stamp["key"]].pop(0)()

        self._enqueue(stream, wait)

    # Kernels

    def _load(self, image):
        assert type(image) is bytes
        note = metadata(image)
        if note["target"] != self.arch.partition(":")[0]:
            raise RuntimeError("hipErrorNoBinaryForGpu: no kernel image is available")
        assert note["wavefront_size"] == self.wavefront
        program, binary = self.compiled[image]
        self._functions[handle := next(self._handles)] = SimpleNamespace(
            note=note, binary=binary, code=Interpreter(program.ttir), device=self.thread.device
        )
        return handle

    def _launch(self, handle, *rest):
        *sizes, shared_memory, stream, parameters, extra = rest
        function, grid, block = self._functions[handle], tuple(sizes[:3]), tuple(sizes[3:])
        note = function.note
        if function.device != self.thread.device:
            raise RuntimeError("hipErrorInvalidDevice: the module is on another device")
        if (
            extra
            or not all(
                0 < blocks * items < 1 << 32 for blocks, items in zip(grid, block, strict=True)
            )
            or math.prod(block) > note["max_flat_workgroup_size"]
            or shared_memory + note["group_segment_fixed_size"] > self.lds
        ):
            raise RuntimeError("hipErrorInvalidValue: invalid argument")
        # HIP would let these pass, and Triton's code would compute nonsense.
        assert block == (note["max_flat_workgroup_size"], 1, 1)
        assert shared_memory >= function.binary.shared_memory

        slots, segment = explicit_arguments(note), bytearray(note["kernarg_segment_size"])
        pointers = (ctypes.c_void_p * len(slots)).from_address(parameters)
        for slot, pointer in zip(slots, pointers, strict=True):
            segment[slot["offset"] : slot["offset"] + slot["size"]] = ctypes.string_at(
                pointer, slot["size"]
            )
        dispatch = Dispatch(
            note, grid, block, shared_memory, stream, function.device, bytes(segment)
        )
        # A queued launch keeps its code alive, and a graph does not.
        kept = None if stream in self._captures else self._functions[handle]
        self._enqueue(stream, lambda: self._execute(kept or self._functions[handle], dispatch))
        self.dispatches.append(dispatch)

    def _execute(self, function, dispatch):
        memory = Memory()
        for address, (_, device) in self._blocks.items():
            data = self._live.get(address) if device == dispatch.device else None
            data = np.zeros(0, np.uint8) if data is None else data
            assert memory.add(f"the allocation at {address:#x}", data) == address
        *slots, scratch, profile = explicit_arguments(dispatch.note)
        assert bool(read(dispatch, scratch)) == bool(function.binary.global_scratch)
        assert read(dispatch, profile) == 0
        arguments = []
        for slot, formal in zip(slots, function.code.function.body.arguments, strict=True):
            assert slot["size"] == dtype_of(formal.type).itemsize
            arguments.append(from_bits(read(dispatch, slot), formal.type))
        function.code.launch(Launch(memory, dispatch.grid), arguments)
        # A made-up cost that tests can predict: wider blocks are faster.
        self._clock += math.prod(dispatch.grid) / dispatch.block[0]

    # What the product sees

    def _set_device(self, number):
        if number not in (0, 1):
            raise RuntimeError("hipErrorInvalidDevice: invalid device ordinal")
        self.thread.device = number

    def _runtime(self):
        properties = {
            "name": b"Stand-in",
            "gcnArchName": self.arch.encode(),
            "warpSize": self.wavefront,
            "sharedMemPerBlock": self.lds,
            "multiProcessorCount": COMPUTE_UNITS,
            "totalGlobalMem": 16 << 30,
            "l2CacheSize": 1 << 10,
        }
        return SimpleNamespace(
            is_hip=True,
            memcpyHostToDevice=HOST_TO_DEVICE,
            memcpyDeviceToHost=DEVICE_TO_HOST,
            memcpyDefault=ANY_DIRECTION,
            streamNonBlocking=1,
            getDeviceCount=lambda: 2,
            getDevice=lambda: self.thread.device,
            setDevice=self._set_device,
            getDeviceProperties=lambda number: properties,
            driverGetVersion=lambda: 70051831,
            runtimeGetVersion=lambda: 70051831,
            deviceSynchronize=self.synchronize,
            pointerGetAttributes=lambda at: SimpleNamespace(
                device=self._blocks[self._block_of(at)][1]
            ),
            mallocAsync=unsupported("HIP does not support mallocAsync"),
            freeAsync=unsupported("HIP does not support freeAsync"),
            memcpy=lambda *args: (self._memcpy(*args, 0), self.wait(0)),
            memcpyAsync=self._memcpy,
            memsetAsync=self._memset,
            streamCreateWithFlags=self.new_stream,
            streamDestroy=self._streams.pop,
            streamSynchronize=self.wait,
            streamIsCapturing=self._captures.__contains__,
            streamGetFlags=lambda stream: self._flags[self._key(stream)[1]],
            streamWaitEvent=self._wait_for_event,
            eventDisableTiming=2,
            eventCreateWithFlags=lambda flags: next(self._handles),
            eventCreate=lambda: next(self._handles),
            eventDestroy=lambda event: self._events.pop(event, None),
            eventRecord=self._record,
            eventSynchronize=lambda event: self._drain(self._events[event]["key"]),
            eventElapsedTime=lambda a, b: self._events[b]["time"] - self._events[a]["time"],
        )

    def _cupy(self):
        rocm, stub = self, unsupported("hipErrorUnknown: unknown error")

        class Module:
            def load(self, image):
                self.handle = rocm._load(image)

            def get_function(self, name):
                if name != rocm._functions[self.handle].note["name"]:
                    raise RuntimeError("hipErrorNotFound: named symbol not found")
                return SimpleNamespace(ptr=self.handle, module=self)

            def __del__(self):
                rocm._functions.pop(getattr(self, "handle", None), None)

        class Allocation:
            def __init__(self, size):
                self.ptr, self.device_id = rocm.malloc(size), rocm.thread.device

            def __del__(self):
                if hasattr(self, "ptr"):
                    rocm.free(self.ptr)

        class Device:
            def __init__(self, number):
                self.id, self.synchronize = number, rocm.synchronize

            def __enter__(self):
                self.previous, rocm.thread.device = rocm.thread.device, self.id
                return self

            def __exit__(self, *error):
                rocm.thread.device = self.previous

        class ndarray:
            def __init__(self, host):
                self.shape, self.strides, self.dtype = host.shape, host.strides, host.dtype
                self.data, self.nbytes = Allocation(host.nbytes), host.nbytes
                self.peek()[...] = host

            def peek(self):
                """The contents as they are now, with no wait."""
                data = rocm.bytes_at(self.data.ptr, self.nbytes)
                return np.ndarray(self.shape, self.dtype, data, 0, self.strides)

            def get(self):
                rocm._drain((self.data.device_id, rocm.thread.streams[self.data.device_id]))
                return self.peek().copy()

        driver = SimpleNamespace(
            __file__=DRIVER_FILE,
            launchKernel=self._launch,
            ctxGetCurrent=stub,
            funcSetAttribute=stub,
            occupancyMaxActiveBlocksPerMultiprocessor=stub,
        )
        cuda = SimpleNamespace(
            runtime=self._runtime(),
            driver=driver,
            function=SimpleNamespace(Module=Module),
            Device=Device,
            Memory=Allocation,
            alloc=Allocation,
            get_current_stream=lambda number: SimpleNamespace(ptr=self.thread.streams[number]),
        )
        return SimpleNamespace(
            __version__="14.2.0",
            cuda=cuda,
            ndarray=ndarray,
            asarray=ndarray,
            empty=lambda size, dtype: ndarray(np.full(size, GARBAGE, dtype)),
        )

    def _library(self):
        """C function pointers with the header's prototypes, so that ctypes really converts."""
        handle, size, integer = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
        out = ctypes.POINTER

        def allocate(result, size, stream):
            if size > self.memory_left:
                self.last_error = OUT_OF_MEMORY
                return OUT_OF_MEMORY
            address = result[0] = self._reserve(size)
            self._enqueue(stream or 0, lambda: self._map(address))
            return 0

        def free(address, stream):
            self._enqueue(stream or 0, lambda: self._live.pop(address))
            return 0

        def occupancy(result, function, threads, shared_memory):
            binary = self._functions[function].binary
            assert (threads, shared_memory) == (binary.threads, binary.shared_memory)
            result[0] = RESIDENT_BLOCKS
            return 0

        def exchange(mode):
            mode[0], self.thread.capture_mode = self.thread.capture_mode, mode[0]
            return 0

        def take_error():
            status, self.last_error = self.last_error, 0
            return status

        def exported(function, *parameters):
            # A caller that has only the symbol knows nothing of its parameters.
            callback = ctypes.CFUNCTYPE(integer, *parameters)(function)
            return ctypes.cast(callback, ctypes.CFUNCTYPE(integer))

        return SimpleNamespace(
            hipMallocAsync=exported(allocate, out(handle), size, handle),
            hipFreeAsync=exported(free, handle, handle),
            hipModuleOccupancyMaxActiveBlocksPerMultiprocessor=exported(
                occupancy, out(integer), handle, integer, size
            ),
            hipThreadExchangeStreamCaptureMode=exported(exchange, out(integer)),
            hipGetLastError=exported(take_error),
            hipGetErrorString=lambda status: {OUT_OF_MEMORY: b"out of memory"}[status],
        )


def read(dispatch, slot):
    return int.from_bytes(dispatch.segment[slot["offset"] :][: slot["size"]], "little")
