"""What the Julia package TileTriton calls: launches, reflection, and its arrays' memory."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tiletriton import api, targets
from tiletriton.analysis.parameters import interface
from tiletriton.api import check_options
from tiletriton.errors import TileTritonError
from tiletriton.frontends.julia_arguments import Owner, add_words, place_at, untag
from tiletriton.frontends.source import Source
from tiletriton.runtime import devices, fingerprints
from tiletriton.runtime.arguments import Bits, Call
from tiletriton.runtime.arrays import HOST, Place
from tiletriton.runtime.devices import use_rocm
from tiletriton.tileir.printer import print_module
from tiletriton.tileir.reader import read

__all__ = ["TileTritonError", "check_options", "use_rocm"]

#: As on a GPU. cuTile.jl compiles a kernel again for each alignment.
_ALIGNMENT = 256


class Packed(NamedTuple):
    """All arguments of a launch."""

    words: bytes
    seed: int = 0


fingerprints.register(Packed, tuple)


class Launcher(Source):
    """The bytecode of a Julia kernel for one signature, with the options that it runs under."""

    def __init__(self, bytecode: bytes, layout: str, options: dict[str, Any]) -> None:
        self._bytecode, self._layout, self.options = bytecode, layout, options
        entry = read(bytecode).entry()
        self.location = entry.location
        self.uses_seed = interface(entry).formals[-1].used
        self.prints = any(op.name == "print_tko" for op in entry.body.walk())
        self.kernel = api.kernel_for(self, options)

    def flatten(self, args: Sequence[Any]) -> Call:
        (packed,), call = args, Call()
        add_words(call, self._layout, packed.words)
        call.values.append(Bits(packed.seed))
        return call

    def bytecode(self, signature: Hashable, target: targets.Target) -> bytes:
        return self._bytecode


def launch(
    launcher: Launcher, grid: Any, words: bytes, seed: int, stream: object, dependent: bool
) -> str:
    """Returns what the kernel printed, which belongs on Julia's `stdout`."""
    # An unused seed would make every launch look new.
    packed, printed = Packed(words, seed * launcher.uses_seed), io.StringIO()
    with contextlib.redirect_stdout(printed) if launcher.prints else contextlib.nullcontext():
        launcher.kernel.launch(grid, packed, stream=stream, dependent=dependent)
    return printed.getvalue()


def compile_ahead(launcher: Launcher, words: bytes) -> None:
    api.triton_kernel(launcher, [Packed(words)], **launcher.options)


def code(launcher: Launcher, words: bytes, stage: str) -> str:
    return api.code_triton(launcher, [Packed(words)], stage=stage, **launcher.options)


def disassemble(bytecode: bytes) -> str:
    return print_module(read(bytecode))


def target_name(name: str, arch: str | int | None) -> str:
    return targets.target(name, arch).name


def capability(name: str | None) -> int | None:
    return (devices.default_target() if name is None else targets.target(name)).capability


def default_place() -> Place:
    """Where new arrays live."""
    return devices.default_place()


def prefers_cuda() -> bool:
    return default_place().runtime == "cuda"


def allocate(size: int, like: int | None) -> tuple[int, object]:
    """A tagged address and its memory, on the device of the address `like` or the default one."""
    place = default_place() if like is None else place_at(like)
    if place is None or place == HOST:
        memory = np.empty(size + _ALIGNMENT, np.uint8)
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
