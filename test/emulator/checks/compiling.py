"""Compiles C for the chip with clang, and runs it on NumPy arrays."""

import struct
import tempfile
from pathlib import Path

import numpy as np

from emulator import build
from emulator.chip import Kernel

PRELUDE = """
#define KERNEL __attribute__((amdgpu_kernel)) void check
#define GLOBAL __attribute__((address_space(1)))
#define SHARED static __attribute__((address_space(3), loader_uninitialized))
#define VECTOR(T, n) T __attribute__((ext_vector_type(n)))
#define THREAD __builtin_amdgcn_workitem_id_x()
#define BLOCK __builtin_amdgcn_workgroup_id_x()
#define BARRIER \\
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"); __builtin_amdgcn_s_barrier(); \\
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup")
"""


def compiled(chip, source, *flags):
    build.libraries()
    with tempfile.TemporaryDirectory() as folder:
        linker, image = build.llvm_tool("ld.lld"), Path(folder, "check")
        target = "--target=amdgcn-amd-amdhsa", f"-mcpu={chip}", "-nogpulib", "--no-default-config"
        clang = build.llvm_tool("clang"), *target, "-O2", "-w", "-fPIC", "-fvisibility=hidden"
        build.output(*clang, *flags, "-c", "-xc", "-", "-o", f"{image}.o", input=PRELUDE + source)
        build.output(linker, "-shared", f"{image}.o", "-o", image)
        return Kernel(image.read_bytes())


def run(kernel, *args, blocks=1, threads=64):
    arrays = [each for each in args if isinstance(each, np.ndarray)]
    words = [each.ctypes.data if isinstance(each, np.ndarray) else each for each in args]
    segment = struct.pack(f"{len(words)}Q", *words).ljust(
        kernel.note["kernarg_segment_size"], b"\0"
    )
    return kernel.run(
        (blocks, 1, 1), threads, 0, segment, [(x.ctypes.data, x.nbytes) for x in arrays]
    )
