"""The calls of the HIP runtime. forward.c brings each here, from CuPy or from runtime/hip.py."""

import ctypes
import functools
import os
import struct
import threading
from ctypes import POINTER, c_char_p, c_float, c_int, c_size_t, c_uint, c_uint64

from emulator import build, memory
from emulator.machine import (
    CARDS,
    CHIPS,
    COMPUTE_UNITS,
    RESIDENT_BLOCKS,
    Machine,
    Module,
)
from emulator.status import HipError, Status, require
from emulator.streams import Event, Stream

#: Names the chip of a process that starts with the cards plugged in.
VARIABLE = "TILETRITON_TEST_EMULATE"
_VERSION, _MEMORY, _MOST_ARGUMENTS = 70051831, 16 << 30, 11
_HOST_TO_DEVICE, _DEVICE_TO_HOST, _DEVICE_TO_DEVICE = 1, 2, 3
_UNREGISTERED, _HOST, _DEVICE = 0, 1, 2
#: An address or a handle.
Word = c_uint64

machine = Machine(CHIPS[os.environ[VARIABLE]]) if VARIABLE in os.environ else None
_calls, _texts = {}, {}
#: CuPy may give these back after their card has gone.
_RELEASES = ("Free", "Destroy", "Unload")
#: A wait runs a stream's work, so two at once would run it out of order.
_one_at_a_time = threading.RLock()


def _api(*parameters, out=None):
    """With `out`, the call's first parameter points to where the function's result goes."""

    def register(function):
        _calls[function.__name__] = function, parameters, out
        return function

    return register


def call(name, address):
    words = list((Word * _MOST_ARGUMENTS).from_address(address))
    if name in ("hipGetErrorName", "hipGetErrorString"):
        status = Status(c_int(words[0]).value)
        text = status.name if name.endswith("Name") else _texts.get(status, status.name)
        return ctypes.addressof(_c_string(text))
    if machine is None:
        if name.endswith("Free"):
            memory.release(words[0])
        return Status.hipSuccess if name.endswith(_RELEASES) else Status.hipErrorNoDevice
    try:
        require(name in _calls, Status.hipErrorNotSupported, f"{name} is not emulated")
        function, parameters, out = _calls[name]
        typed = zip(parameters, words[bool(out) :], strict=False)
        with _one_at_a_time:
            result = function(*(_from_word(kind, word) for kind, word in typed))
    except HipError as error:
        _texts[error.status], machine.thread.last_error = str(error), error.status
        return error.status
    if out:
        out.from_address(words[0]).value = result
    return Status.hipSuccess if out or result is None else result


_c_string = functools.cache(lambda text: ctypes.create_string_buffer(text.encode()))


def _from_word(kind, word):
    value = kind.from_buffer(Word(word))
    return getattr(value, "value", value)


@_api()
def hipGetLastError():
    status, machine.thread.last_error = machine.thread.last_error, Status.hipSuccess
    return status


# Devices


@_api(out=c_int)
def hipDriverGetVersion():
    return _VERSION


@_api(out=c_int)
def hipRuntimeGetVersion():
    return _VERSION


@_api(out=c_int)
def hipGetDeviceCount():
    return CARDS


@_api(out=c_int)
def hipGetDevice():
    return machine.thread.device


@_api(c_int)
def hipSetDevice(number):
    require(0 <= number < CARDS, Status.hipErrorInvalidDevice, "invalid device ordinal")
    machine.thread.device = number


@_api(Word, c_int)
def hipGetDevicePropertiesR0600(properties, number):
    arch, wavefront, lds = machine.card
    describe = ctypes.CDLL(build.LIBRARIES / "libamdhip64.so.7").describe
    describe(Word(properties), arch.encode(), wavefront, lds, COMPUTE_UNITS, Word(_MEMORY))


@_api()
def hipDeviceSynchronize():
    machine.refuse_in_capture()
    machine.synchronize()


# Memory


@_api(POINTER(c_size_t), POINTER(c_size_t))
def hipMemGetInfo(free, total):
    free[0], total[0] = _MEMORY - machine.bytes_in_use(), _MEMORY


@_api(c_size_t, out=Word)
def hipMalloc(size):
    machine.refuse_in_capture()
    return machine.map(machine.allocate(size, machine.thread.device))


@_api(Word)
def hipFree(address):
    if address in machine.allocations:
        hipDeviceSynchronize()
    machine.free(address)


@_api(c_size_t, Word, out=Word)
def hipMallocAsync(size, stream):
    allocation = machine.allocate(size, machine.thread.device)
    machine.enqueue(stream, lambda: machine.map(allocation))
    return allocation.address


@_api(Word, Word)
def hipFreeAsync(address, stream):
    machine.enqueue(stream, lambda: machine.free(address))


@_api(c_size_t, out=Word)
def hipHostMalloc(size):
    return machine.map(machine.allocate(size, None))


@_api(Word)
def hipHostFree(address):
    hipFree(address)


@_api(Word, Word)
def hipPointerGetAttributes(attributes, address):
    owner = machine.owner(address)
    kind = _UNREGISTERED if not owner else _HOST if owner.device is None else _DEVICE
    fields = struct.pack("iiPPiI", kind, (owner.device or 0) if owner else -2, address, 0, 0, 0)
    ctypes.memmove(attributes, fields, len(fields))


@_api(Word, Word, c_size_t, c_int, Word)
def hipMemcpyAsync(destination, source, size, kind, stream):
    # What comes from the host is staged at once.
    staged = ctypes.string_at(source, size) if kind == _HOST_TO_DEVICE else source

    def copy():
        if kind in (_HOST_TO_DEVICE, _DEVICE_TO_DEVICE) or machine.owner(destination):
            machine.check_range(destination, size)
        if kind in (_DEVICE_TO_HOST, _DEVICE_TO_DEVICE):
            machine.check_range(source, size)
        ctypes.memmove(destination, staged, size)

    if size:
        machine.enqueue(stream, copy)


@_api(Word, Word, c_size_t, c_int)
def hipMemcpy(*arguments):
    hipMemcpyAsync(*arguments, 0)
    machine.wait(0)


@_api(Word, c_int, c_size_t, Word)
def hipMemsetAsync(address, byte, size, stream):
    def fill():
        machine.check_range(address, size)
        ctypes.memset(address, byte, size)

    if size:
        machine.enqueue(stream, fill)


@_api(Word, c_int, c_size_t)
def hipMemset(*arguments):
    hipMemsetAsync(*arguments, 0)


# Streams and events


@_api(c_uint, out=Word)
def hipStreamCreateWithFlags(flags):
    return machine.new_stream(flags)


@_api(c_uint, out=Word)
def hipStreamCreateWithPriority(flags):
    return machine.new_stream(flags)


@_api(out=Word)
def hipStreamCreate():
    return machine.new_stream(0)


@_api(Word)
def hipStreamDestroy(handle):
    if stream := machine.objects.pop(handle, None):
        stream.mark().wait()


@_api(Word, POINTER(c_uint))
def hipStreamGetFlags(stream, flags):
    flags[0] = machine.stream(stream).flags


@_api(Word)
def hipStreamSynchronize(stream):
    machine.wait(stream)


def _poll(mark):
    """Work ends just after the first time that it is asked about."""
    if mark is None or mark.is_reached():
        return Status.hipSuccess
    mark.wait()
    return Status.hipErrorNotReady


@_api(Word)
def hipStreamQuery(stream):
    return _poll(machine.stream(stream).mark())


@_api(Word, Word)
def hipStreamWaitEvent(stream, event):
    if mark := machine.find(event, Event).mark:
        machine.enqueue(stream, mark.wait)


@_api(out=Word)
def hipEventCreate():
    return machine.register(Event())


@_api(out=Word)
def hipEventCreateWithFlags():
    return hipEventCreate()


@_api(Word)
def hipEventDestroy(event):
    machine.objects.pop(event, None)


@_api(Word, Word)
def hipEventRecord(handle, stream):
    event = machine.find(handle, Event)
    machine.enqueue(stream, lambda: setattr(event, "time", machine.clock))
    event.mark = machine.stream(stream).mark()


@_api(Word)
def hipEventQuery(event):
    return _poll(machine.objects.get(event, Event).mark)


@_api(Word)
def hipEventSynchronize(event):
    if mark := machine.find(event, Event).mark:
        mark.wait()


@_api(Word, Word, out=c_float)
def hipEventElapsedTime(start, end):
    first, last = machine.find(start, Event), machine.find(end, Event)
    require(last.mark.is_reached(), Status.hipErrorNotReady, "device not ready")
    return last.time - first.time


# Graphs


@_api(POINTER(c_int))
def hipThreadExchangeStreamCaptureMode(mode):
    mode[0], machine.thread.capture_mode = machine.thread.capture_mode, mode[0]


@_api(Word)
def hipStreamBeginCapture(stream):
    machine.find(stream, Stream).capture = []


@_api(Word, POINTER(c_int))
def hipStreamIsCapturing(stream, status):
    status[0] = machine.stream(stream).capture is not None


@_api(Word, POINTER(Word))
def hipStreamEndCapture(handle, graph):
    stream = machine.stream(handle)
    graph[0], stream.capture = machine.register(stream.capture), None


@_api(Word, out=Word)
def hipGraphInstantiate(graph):
    return machine.register(machine.find(graph, list))


@_api(Word, Word)
def hipGraphLaunch(graph, stream):
    machine.replay(machine.find(graph, list), stream)


@_api(Word)
def hipGraphDestroy(graph):
    machine.objects.pop(graph, None)


@_api(Word)
def hipGraphExecDestroy(graph):
    hipGraphDestroy(graph)


# Kernels


@_api(Word, out=Word)
def hipModuleLoadData(image):
    # The section headers come last.
    start, size, count = struct.unpack_from("<40xQ10xHH", ctypes.string_at(image, 64))
    return machine.load(ctypes.string_at(image, start + size * count))


@_api(Word)
def hipModuleUnload(module):
    machine.objects.pop(module, None)


@_api(Word, c_char_p, out=Word)
def hipModuleGetFunction(module, name):
    is_known = name.decode() == machine.find(module, Module).kernel.note["name"]
    require(is_known, Status.hipErrorNotFound, "named symbol not found")
    return module


@_api(Word, out=c_int)
def hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(function):
    machine.find(function, Module)
    return RESIDENT_BLOCKS


@_api(Word, *[c_uint] * 7, Word, POINTER(Word), Word)
def hipModuleLaunchKernel(function, *rest):
    *sizes, shared_memory, stream, parameters, extra = rest
    require(not extra, Status.hipErrorNotSupported, "packed arguments are not emulated")
    machine.launch(function, tuple(sizes[:3]), tuple(sizes[3:]), shared_memory, stream, parameters)
