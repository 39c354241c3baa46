"""Builds the emulator's native parts, for the CuPy that is installed."""

import collections
import fcntl
import functools
import importlib.metadata
import importlib.util
import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

HERE = Path(__file__).parent
BUILD = HERE / "build"
LIBRARIES = BUILD / "rocm"
_CUPY = "cupy-rocm-7-0"
#: Before 22.1.2, the disassembler rejects how Triton 3.9.0 fills the unused fields of RDNA.
_LLVM = 22
#: runtime/hip.py calls these itself.
_OUR_CALLS = (
    "hipMallocAsync",
    "hipFreeAsync",
    "hipModuleOccupancyMaxActiveBlocksPerMultiprocessor",
    "hipThreadExchangeStreamCaptureMode",
)


def llvm_tool(name):
    """From the folder TILETRITON_TEST_LLVM, or else the PATH."""
    folder = os.environ.get("TILETRITON_TEST_LLVM")
    return shutil.which(f"{name}-{_LLVM}", path=folder) or shutil.which(name, path=folder)


@functools.cache
def why_not():
    if not any(importlib.metadata.distributions(name=_CUPY)):
        return f"{_CUPY} is not installed"
    if os.path.exists("/dev/kfd"):
        return "CuPy would find this machine's own ROCm"
    missing = [name for name in ("clang", "ld.lld", "llvm-objdump") if not llvm_tool(name)]
    missing += [name for name in ("make", "g++") if not shutil.which(name)]
    return f"{missing[0]} is not installed" if missing else None


def output(*command, **settings):
    done = subprocess.run(command, capture_output=True, text=True, **settings)
    assert not done.returncode, done.stderr
    return done.stdout


def _write_symbols(extensions):
    """What CuPy asks of ROCm, with the version of each symbol."""
    undefined = output("nm", "--dynamic", "--undefined-only", *extensions)
    found = set(re.findall(r" U (_*(?:hip|roc|nccl)\w+)@?(\S*)", undefined))
    versions = collections.defaultdict(list)
    for name, version in found:
        versions[version].append(name)
    (BUILD / "versions.map").write_text(
        "".join(f"{v} {{ global: {'; '.join(names)}; }};\n" for v, names in versions.items() if v)
    )
    names = sorted({name for name, _ in found}.union(_OUR_CALLS))
    (BUILD / "symbols.h").write_text(
        "".join(f"{'IGNORE' if name[0] == '_' else 'FORWARD'}({name})\n" for name in names)
    )
    needed = set(
        re.findall(r"\[(lib(?:amdhip|hip|roc|rccl)\S+)\]", output("readelf", "-d", *extensions))
    )
    return sorted(needed)


@functools.cache
def libraries():
    """Those that stand in for ROCm's. The chip is built with them."""
    LIBRARIES.mkdir(parents=True, exist_ok=True)
    cupy = importlib.metadata.distribution(_CUPY)
    listed = BUILD / f"cupy-{cupy.version}.txt"
    triton = Path(importlib.util.find_spec("triton").origin).parent
    with open(BUILD / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not listed.exists():
            extensions = [file.locate() for file in cupy.files if file.suffix == ".so"]
            listed.write_text(" ".join(_write_symbols(extensions)))
        paths = [LIBRARIES / name for name in listed.read_text().split()]
        output(
            "make",
            f"-j{len(os.sched_getaffinity(0))}",
            f"PYTHON_INCLUDE={sysconfig.get_path('include')}",
            f"HIP_INCLUDE={triton}/backends/amd/include",
            *(path.relative_to(HERE) for path in [BUILD / "chip.so", *paths]),
            cwd=HERE,
        )
    return paths
