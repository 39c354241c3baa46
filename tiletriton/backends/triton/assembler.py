"""From PTX to a cubin, with the `ptxas` whose code the driver can load."""

from __future__ import annotations

import re
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from tiletriton.backends.triton import mma_descriptors, wgmma
from tiletriton.backends.triton.library import triton
from tiletriton.base.errors import CompileError
from tiletriton.base.targets import Target


class Assembled(NamedTuple):
    image: bytes
    registers: int
    spilled_bytes: int


class Assembler(NamedTuple):
    path: str
    #: The CUDA release that it is from, such as "12.9".
    version: str

    @property
    def release(self) -> tuple[int, ...]:
        return tuple(map(int, self.version.split(".")))

    @property
    def ptx_version(self) -> int:
        return int(triton.backends.nvidia.compiler.ptx_get_version(self.version))

    def assemble(self, ptx: str, target: Target) -> Assembled:
        """Triton's own step keeps ptxas's report of registers and spills to itself."""
        chip = triton.backends.nvidia.compiler.sm_arch_from_capability(target.capability)
        # ptxas takes only ASCII, even in comments, and no escaped quote in a file's name.
        plain = re.sub(r"\\.", lambda escape: "?" if escape[0] == '\\"' else escape[0], ptx)
        with tempfile.TemporaryDirectory() as folder:
            cubin = Path(folder, "kernel.cubin")
            flags = ["-v", "-lineinfo", "--fmad=false", "--regAllocOptLevel=2", "-o", str(cubin)]
            source = plain.encode("ascii", "replace")
            report = _run_tool(self.path, source, *flags, f"--gpu-name={chip}").stderr
            return Assembled(
                cubin.read_bytes(),
                largest(r"Used (\d+) registers", report),
                largest(r"(\d+) bytes spill stores", report),
            )


def choose(target: Target, ptx: str = "") -> Assembler:
    """Both releases bring a `ptxas` of CUDA 12 and one of CUDA 13, which needs such a driver.

    On Hopper, Triton 3.9.0 takes the newer whatever the driver, and 3.8.0 the older whatever the
    code. We take the newer for the code that needs it, so the rest loads under any driver.
    Freestanding code always does, for its static shared memory.
    """
    is_newer = target.cuda >= 13 and (
        target.matrix_instruction != "wgmma" or not target.hosted or wgmma.has_register_operand(ptx)
    )
    try:
        tool = getattr(triton.knobs.nvidia, "ptxas_blackwell" if is_newer else "ptxas")
    except RuntimeError as error:
        raise CompileError(f"Triton has no ptxas for {target.name}: {error}") from error
    return Assembler(tool.path, tool.version)


def assemblable(ptx: str, target: Target) -> str:
    """The PTX in a form that its assembler gets right."""
    if wgmma.has_register_operand(ptx) and choose(target, ptx).release < (13, 3):
        ptx = wgmma.with_fresh_operands(wgmma.with_full_waits(ptx))
    return _without_negations(mma_descriptors.with_wide_sums(ptx))


def _without_negations(ptx: str) -> str:
    """ptxas forgets an operand's `neg` when it fuses two minima or maxima into one instruction."""
    if not re.search(r"m(in|ax)\.s(16|32)\b", ptx):
        return ptx
    negation = r"neg\.s(16|32)\s+(%\w+), (%\w+);"
    return re.sub(negation, r"not.b\1 \2, \3; add.s\1 \2, \2, 1;", ptx)


def disassemble(cubin: bytes) -> str:
    return _run_tool(triton.knobs.nvidia.nvdisasm.path, cubin, "-c", "-g").stdout


def largest(pattern: str, report: str) -> int:
    """The largest of the figures that an assembler reports, one for each function."""
    return max(map(int, re.findall(pattern, report)), default=0)


def _run_tool(path: str, data: bytes, *flags: str) -> subprocess.CompletedProcess[str]:
    with tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        done = subprocess.run(
            [path, *flags, file.name], capture_output=True, text=True, errors="replace", check=False
        )
    if done.returncode:
        raise RuntimeError(
            f"{Path(path).name} exited with {done.returncode}: {done.stderr.strip()}"
        )
    return done
