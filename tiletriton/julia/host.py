"""What the Julia package TileTriton calls: launches, reflection, and its arrays' memory."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Sequence
from typing import Any

import numpy as np

from tiletriton import api
from tiletriton.abi.arguments import HOST, Bits, Call, Place, leaves
from tiletriton.abi.parameters import TupleParameter
from tiletriton.abi.signature import Signature
from tiletriton.api import check_options
from tiletriton.base import targets
from tiletriton.base.errors import TileTritonError
from tiletriton.driver.pipeline import read_interface
from tiletriton.executor import poison
from tiletriton.frontends.julia_arguments import (
    Owner,
    declare_unpacked,
    has_aliases,
    place_at,
    task_stream,
    unpack_words,
    untag,
)
from tiletriton.frontends.julia_constants import with_constants
from tiletriton.frontends.julia_installation import require_same_source
from tiletriton.frontends.source import Source
from tiletriton.ir.printer import print_module
from tiletriton.ir.reader import read
from tiletriton.runtime import devices
from tiletriton.runtime.calls import Unpacked
from tiletriton.runtime.devices import use_rocm

__all__ = ["TileTritonError", "check_options", "require_same_source", "use_rocm"]

#: As on a GPU. cuTile.jl compiles a kernel again for each alignment.
_ALIGNMENT = 256


class _NoBytecodeForAliases(Exception):
    pass


class JuliaBytecode(Source):
    """A Julia kernel for one list of argument types, with the options that it runs under.

    It takes two arguments: the words of all of Julia's, and the seed.
    """

    def __init__(
        self,
        bytecode: bytes,
        layout: str,
        labels: Sequence[str],
        options: dict[str, Any],
        types: bytes,
    ) -> None:
        """`labels` say what to call each leaf of `layout` in a message. `types` holds the
        numbers that frontend.jl has for the function's type and for its arguments'."""
        self._types = memoryview(types).cast("q").tolist()
        self._bytecode, self._layout, self._labels, self.options = bytecode, layout, labels, options
        #: The bytecode for arrays that overlap, once Julia has been asked for it.
        self.for_aliases: bytes | None = None
        entry = read(bytecode).entry()
        self.location, self.unpack = entry.location, self._unpack
        self.uses_seed = read_interface(bytecode, None).formals[-1].used
        self.prints = any(op.name == "print_tko" for op in entry.body.walk())
        self.dispatcher = api.dispatcher_for(self, options)

    def _unpack(self, value: object, is_constant: bool) -> Unpacked | None:
        if not isinstance(value, bytes):
            return None
        return Unpacked(bytes, unpack_words(self._layout, value), self._labels)

    def declare(self, call: Call) -> Signature:
        *values, seed = map(declare_unpacked, leaves(call.nodes))
        return Signature((TupleParameter(tuple(values)), seed))

    def as_written(self, call: Call) -> tuple[Source, Call]:
        return with_constants(self._types, call)

    def bytecode(self, signature: Signature, target: targets.Target) -> bytes:
        if not has_aliases(signature):
            return self._bytecode
        if self.for_aliases is None:
            raise _NoBytecodeForAliases
        return self.for_aliases


def launch(
    source: JuliaBytecode,
    grid: Any,
    words: bytes,
    seed: int,
    stream: object,
    own_stream: int | None,
    dependent: bool,
) -> str | None:
    """Returns what the kernel printed, which belongs on Julia's `stdout`.

    None means that nothing was launched, as arrays overlap: call `allow_aliases`, and try again.
    """
    # An unused seed would make every launch look new.
    args, printed = (words, Bits(seed * source.uses_seed)), io.StringIO()
    before = task_stream.set(own_stream)
    try:
        with contextlib.redirect_stdout(printed) if source.prints else contextlib.nullcontext():
            source.dispatcher.launch(grid, args, stream, dependent)
    except _NoBytecodeForAliases:
        return None
    finally:
        task_stream.reset(before)
    return printed.getvalue()


def allow_aliases(source: JuliaBytecode, bytecode: bytes) -> None:
    source.for_aliases = bytecode


def compile_ahead(source: JuliaBytecode, words: bytes) -> None:
    api.triton_kernel(source, (words, Bits(0)), **source.options)


def code(source: JuliaBytecode, words: bytes, stage: str) -> str:
    return api.code_triton(source, (words, Bits(0)), stage=stage, **source.options)


def disassemble(bytecode: bytes) -> str:
    return print_module(read(bytecode))


def target_name(name: str, arch: str | int | None) -> str:
    return targets.target(name, arch).name


def capability(name: str | None) -> int | None:
    return (devices.default_target() if name is None else targets.target(name)).capability


def default_place() -> Place:
    """Where new arrays live."""
    return devices.default_place()


def default_device() -> str:
    if chip := devices.stand_in():
        return f"the CPU, which stands in for an {chip.name} GPU, so times mean nothing"
    return "the CPU executor" if (place := default_place()) == HOST else str(place)


def gpu_number(address: int) -> int:
    return devices.place_of(untag(address)[1]).number


def prefers_cuda() -> bool:
    return default_place().runtime == "cuda"


def allocate(size: int, like: int | None) -> tuple[int, object] | None:
    """A tagged address and its memory, on the device of the address `like` or the default one.

    None if there is no room.
    """
    try:
        return _allocate(size, default_place() if like is None else place_at(like))
    except MemoryError:
        return None


def _allocate(size: int, place: Place | None) -> tuple[int, object]:
    if place is None or place == HOST:
        memory = np.empty(size + _ALIGNMENT, np.uint8)
        if poison.is_wanted():
            poison.fill(memory.ctypes.data, memory.nbytes)
        return Owner.HOST.tag(memory.ctypes.data + -memory.ctypes.data % _ALIGNMENT), memory
    cupy = devices.import_cupy()
    with cupy.cuda.Device(place.number):
        memory = cupy.empty(size, np.uint8)
    return Owner.CUPY.tag(memory.data.ptr), memory


def transfer(target: int, source: int, size: int) -> None:
    """Copy to or from a GPU. It waits for the whole device, as any stream may be using it."""
    cuda = devices.import_cupy().cuda
    places = {place_at(target), place_at(source)}
    gpus = [cuda.Device(place.number) for place in places if place and place != HOST]
    for gpu in gpus:
        gpu.synchronize()
    with gpus[0] as gpu:
        cuda.runtime.memcpy(untag(target)[1], untag(source)[1], size, cuda.runtime.memcpyDefault)
        gpu.synchronize()


def synchronize() -> None:
    if (place := default_place()) != HOST:
        devices.import_cupy().cuda.Device(place.number).synchronize()
