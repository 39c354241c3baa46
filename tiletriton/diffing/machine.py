"""What a kernel compiles to, in the few figures that explain most differences in speed."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from tiletriton.abi.kernel import Program
from tiletriton.backends.triton.compilation import Compilation
from tiletriton.base.options import Options
from tiletriton.base.targets import Target
from tiletriton.driver import pipeline
from tiletriton.driver.job import Job
from tiletriton.driver.stated import stated
from tiletriton.ir.loader import load

_MATRIX = re.compile(r"\b(wgmma\.mma_async|mma\.sync|tcgen05\.mma|v_mfma|v_wmma)([\w.:]*)")
_PTX_ACCESS = re.compile(r"\b(ld|st)\.(?:\w+\.)*global[\w.:]*?(?:\.v(\d))?\.[bfus](\d+)\s")
_PTX_COPY = re.compile(r"\bcp\.async\.c[ag]\.\S+ [^;]*?\],[^;]*?\],\s*(\w+)")
_AMD_ACCESS = re.compile(r"\b(?:global|buffer|flat)_(load|store)_(?:lds_)?(\w+)")
_AMD_WIDTHS = {"byte": 1, "short": 2, "dword": 4}

Figures = dict[str, int | dict[str, int]]


def figures(data: bytes, name: str | None, target: Target) -> Figures:
    """With only what the kernel states of its arguments, as a missing assumption must show."""
    attempts: list[Compilation] = []

    def attempt(program: Program, target: Target) -> Compilation:
        attempts[:] = [Compilation(program, target)]
        return attempts[0]

    job = Job(data, name, stated(load(data).entry(name)), target, Options())
    program, binary = pipeline.build(job, attempt)
    code = attempts[0].text(target.vendor.assembly_stages[0])
    accesses = sorted(_accesses(code), reverse=True)
    return {
        "warps": program.options.num_warps or 0,
        "stages": program.options.num_stages or 0,
        "registers": binary.registers,
        "spilled_bytes": binary.spilled_bytes,
        "shared_memory": binary.shared_memory,
        "tensor_maps": len(program.descriptors),
        **{
            f"{kind}s": dict(Counter(f"{n} bytes" for n, each in accesses if each == kind))
            for kind in ("load", "store")
        },
        "matrix_instructions": dict(Counter(map("".join, _MATRIX.findall(code)))),
    }


def _accesses(code: str) -> Iterator[tuple[int, str]]:
    """The bytes that a thread moves in each instruction on global memory."""
    for kind, count, bits in _PTX_ACCESS.findall(code):
        yield int(count or 1) * int(bits) // 8, "load" if kind == "ld" else "store"
    for size in _PTX_COPY.findall(code):
        yield int(size, 0), "load"
    for kind, form in _AMD_ACCESS.findall(code):
        if found := re.search(r"(byte|short|dword)(?:x(\d))?", form):
            yield _AMD_WIDTHS[found[1]] * int(found[2] or 1), kind
        elif found := re.search(r"[bui](\d+)", form):
            yield int(found[1]) // 8, kind
