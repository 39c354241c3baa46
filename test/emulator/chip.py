"""Loads a code object as AMD's runtime does, and runs it on the chip in chip/."""

import ctypes
import functools
import io
import os
import struct
import tempfile
import weakref
from ctypes import byref, c_char_p, c_uint32, c_uint64, c_void_p

import numpy as np
from code_object import metadata
from elftools.elf.elffile import ELFFile

from emulator import build
from emulator.hostcall import Hostcalls

#: A launch that runs more wavefront instructions than this is an error.
_MOST_INSTRUCTIONS = int(float(os.environ.get("TILETRITON_TEST_INSTRUCTIONS", 1e9)))
#: The kernel descriptor of LLVM's AMDGPUUsage, without the fields that nothing here depends on.
_DESCRIPTOR = struct.Struct("<II8xq24xIIHH")
#: Round to nearest, and keep denormals.
_FLOAT_MODE = 0xF0
#: Lies before the entry of a kernel that preloads arguments, for firmware that does not.
_PRELOAD_HEADER = 256
#: The word of gfx90a's scratch descriptor that gives each lane its own addresses.
_ADDS_LANE = 1 << 23
_Serve = ctypes.CFUNCTYPE(None)


class Fault(Exception):
    """The code does what it must not, or what is not emulated."""


class _Launch(ctypes.Structure):
    _fields_ = (
        *((name, c_uint64) for name in ("base", "entry")),
        ("grid", c_uint32 * 3),
        *((name, c_uint32) for name in ("threads", "lanes", "lds", "scratch", "user_count")),
        ("user", c_uint32 * 32),
        ("block_ids", c_uint32),
        ("allocations", c_void_p),
        *((name, c_uint64) for name in ("allocation_count", "most_instructions")),
        ("serve", _Serve),
    )


@functools.cache
def _library():
    library = ctypes.CDLL(build.BUILD / "chip.so")
    library.load.restype = library.run.restype = c_char_p
    return library


def _check(message):
    if message:
        raise Fault(message.decode())


def _disassemble(image, chip):
    # RDNA's 16-bit instructions may name either half of a register.
    flags = ["--mattr=+real-true16"] * (not chip.startswith("gfx9"))
    with tempfile.NamedTemporaryFile() as file:
        file.write(image)
        file.flush()
        return build.output(build.llvm_tool("llvm-objdump"), "-d", *flags, file.name)


def _mapped(elf):
    segments = list(elf.iter_segments("PT_LOAD"))
    memory = np.zeros(max(each["p_vaddr"] + each["p_memsz"] for each in segments), np.uint8)
    for each in segments:
        memory[each["p_vaddr"] :][: each["p_filesz"]] = np.frombuffer(each.data(), np.uint8)
    return memory


def _span(array):
    return array.ctypes.data, array.nbytes


class Kernel:
    """The one kernel of a code object."""

    def __init__(self, image):
        elf, self.note = ELFFile(io.BytesIO(image)), metadata(image)
        self._memory = _mapped(elf)
        [symbol] = elf.get_section_by_name(".dynsym").get_symbol_by_name(self.note["symbol"])
        self._lds, self._scratch, entry, mode, self._setup, self._wanted, self._preload = (
            _DESCRIPTOR.unpack_from(self._memory, symbol["st_value"])
        )
        self._entry = symbol["st_value"] + entry + _PRELOAD_HEADER * bool(self._preload)
        if mode >> 12 & 0xFF != _FLOAT_MODE:
            raise Fault(f"unknown float mode {mode >> 12 & 0xFF:#x}")
        self._program, chip = c_void_p(), self.note["target"].partition(":")[0]
        _check(
            _library().load(chip.encode(), _disassemble(image, chip).encode(), byref(self._program))
        )
        weakref.finalize(self, _library().unload, self._program).atexit = False

    def run(self, grid, threads, shared_memory, arguments, allocations):
        """`allocations` are pairs of an address and a size. Returns the instructions run."""
        hostcalls = Hostcalls()
        segment = self._with_hidden(arguments, grid, threads, shared_memory, hostcalls)
        ours = map(_span, (self._memory, segment, hostcalls.memory))
        table, user = np.array(sorted([*allocations, *ours]), np.uint64), self._user_words(segment)
        launch = _Launch(
            base=self._memory.ctypes.data,
            entry=self._entry,
            grid=tuple(grid),
            threads=threads,
            lanes=self.note["wavefront_size"],
            lds=self._lds + shared_memory,
            scratch=self._scratch,
            user_count=self._setup >> 1 & 31,
            user=tuple(user),
            block_ids=self._setup >> 7 & 7,
            allocations=table.ctypes.data,
            allocation_count=len(table),
            most_instructions=_MOST_INSTRUCTIONS,
            serve=_Serve(hostcalls.serve),
        )
        _check(_library().run(self._program, byref(launch), byref(executed := c_uint64())))
        return executed.value

    def _with_hidden(self, arguments, grid, threads, shared_memory, hostcalls):
        # A scalar load may go on to the end of a cache line.
        segment = np.zeros(len(arguments) // 64 * 64 + 128, np.uint8)
        segment[: len(arguments)] = np.frombuffer(arguments, np.uint8)
        values = {"hidden_dynamic_lds_size": shared_memory, "hidden_grid_dims": 3}
        for axis, blocks, size in zip("xyz", grid, (threads, 1, 1), strict=True):
            values |= {f"hidden_block_count_{axis}": blocks, f"hidden_group_size_{axis}": size}
        values["hidden_hostcall_buffer"] = hostcalls.memory.ctypes.data
        for slot in self.note["args"]:
            if (value := values.get(slot["value_kind"])) is not None:
                segment[slot["offset"] :][: slot["size"]] = list(
                    value.to_bytes(slot["size"], "little")
                )
        return segment

    def _user_words(self, segment):
        """The dispatch packet and the queue are null, so a kernel that reads them faults."""
        high, low = divmod(segment.ctypes.data, 1 << 32)
        offered = (
            [0, 0, 0, _ADDS_LANE],
            [0, 0],
            [0, 0],
            [low, high],
            [0, 0],
            [0, 0],
            [self._scratch],
        )
        words = [
            word for bit, each in enumerate(offered) if self._wanted >> bit & 1 for word in each
        ]
        first, count = divmod(self._preload, 128)
        return words + segment.view(np.uint32)[first:][:count].tolist()
