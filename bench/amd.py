"""Sets our inner loops for gfx942 beside those of hand-written Triton. It needs no GPU."""

import argparse
import re
from typing import Any, NamedTuple

import numpy as np
import triton

import tiletriton
from bench import handwritten
from bench.report import table
from bench.workloads import EPS, WORKLOADS, Setting
from tiletriton.base.cards import occupancy

TARGET = tiletriton.target("gfx942")
_SIMDS = 4


class Rival(NamedTuple):
    kernel: Any
    #: The types of the parameters before the constants.
    types: str
    constants: tuple[Any, ...]
    options: dict[str, int]


_PRODUCT = "*fp16 " * 3 + "i32 " * 6
RIVALS = {
    "matmul f16 128x128": Rival(
        handwritten.matmul, _PRODUCT, (128, 128, 64), {"num_warps": 4, "kpack": 2}
    ),
    "matmul f16 128x256": Rival(
        handwritten.matmul, _PRODUCT, (128, 256, 64), {"num_warps": 8, "kpack": 2}
    ),
    "causal attention": Rival(
        handwritten.attention,
        "*fp16 " * 4 + "fp32 i32",
        (64, 128, 128),
        {"num_warps": 4, "num_stages": 1, "waves_per_eu": 2, "kpack": 2},
    ),
    "layernorm forward": Rival(
        handwritten.layernorm, "*fp32 " * 6 + "i32", (EPS, 1024), {"num_warps": 4}
    ),
    # The grid has only two blocks for each compute unit, so they must be wide.
    "softmax": Rival(handwritten.softmax, "*fp32 *fp32 i32 i32", (4096,), {"num_warps": 8}),
}


class Figures(NamedTuple):
    """Of all the waves of a block, for each KiB that its inner loops load."""

    instructions: float
    #: For memory, and at barriers.
    waits: float
    lds_kib: float
    #: Resident on each SIMD.
    waves: float


def inner_loops(assembly: str) -> list[str]:
    """The names of the instructions in the innermost loops that load, by LLVM's own comments.

    Of several loops of dots only the first counts, as the others finish its edge.
    """
    blocks = re.split(r"^(?:\.L(BB\w+):|; %bb\.\d+:)", assembly, flags=re.MULTILINE)
    loops: dict[str, list[str]] = {}
    labelled = list(zip(blocks[1::2], blocks[2::2], strict=True))
    headers = {label for label, text in labelled if "Inner Loop Header" in text}
    for label, text in labelled:
        member = re.search(r"in Loop: Header=(\w+)", text)
        if (header := member[1] if member else label) in headers:
            loops.setdefault(header, []).extend(re.findall(r"^\t([a-z]\w+)", text, re.MULTILINE))
    loading = [loop for loop in loops.values() if any(map(_loaded_bytes, loop))]
    of_dots = [loop for loop in loading if any(name.startswith("v_mfma") for name in loop)]
    return [name for loop in of_dots[:1] or loading for name in loop]


def _loaded_bytes(name: str) -> int:
    found = re.fullmatch(r"(?:buffer|global)_load_(?:dword(?:x(\d))?|.(short|byte))\w*", name)
    return 0 if not found else {"short": 2, "byte": 1}.get(found[2]) or 4 * int(found[1] or 1)


def _lds_bytes(name: str) -> int:
    found = re.match(r"ds_(?:read|write|b?permute|swizzle)(2)?\w*?_[biu](\d+)", name)
    return int(found[1] or 1) * int(found[2]) // 8 if found else 0


def figures(assembly: str, shared_memory: int) -> Figures:
    def stated(field: str) -> int:
        return int(re.findall(rf"\.{field}:\s+(\d+)", assembly)[0])

    names, threads = inner_loops(assembly), stated("max_flat_workgroup_size")
    kib = sum(map(_loaded_bytes, names)) * TARGET.warp_size / 1024
    blocks = occupancy(TARGET, threads, stated("vgpr_count"), shared_memory).blocks
    return Figures(
        len(names) / kib,
        sum(name in ("s_waitcnt", "s_barrier") for name in names) / kib,
        sum(map(_lds_bytes, names)) * TARGET.warp_size / 1024 / kib,
        blocks * threads / TARGET.warp_size / _SIMDS,
    )


def compile_rival(rival: Rival) -> Any:
    """With what Triton's launcher would find: aligned arguments, and arrays under 2 GiB."""
    kernel, types = rival.kernel, rival.types.split()
    facts = {
        "*": [["tt.divisibility", 16], ["tt.pointer_range", 32]],
        "i": [["tt.divisibility", 16]],
    }
    source = triton.compiler.ASTSource(
        kernel,
        dict(zip(kernel.arg_names, types + ["constexpr"] * len(rival.constants), strict=True)),
        dict(zip(kernel.arg_names[len(types) :], rival.constants, strict=True)),
        {(at,): facts.get(kind[0], []) for at, kind in enumerate(types)},
    )
    gpu = triton.backends.compiler.GPUTarget("hip", TARGET.name, TARGET.warp_size)
    return triton.compile(source, gpu, rival.options | {"enable_fp_fusion": True})


def compare(name: str) -> tuple[Figures, Figures]:
    """Ours, and the hand-written kernel's."""
    [step] = WORKLOADS[name](Setting(np, full=False)).steps
    ours = tiletriton.triton_kernel(step.kernel, step.args, target=TARGET)
    theirs = compile_rival(RIVALS[name])
    return (
        figures(ours.code("amdgcn"), ours.report().shared_memory),
        figures(theirs.asm["amdgcn"], theirs.metadata.shared),
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.amd", description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="the workloads that match")
    names = filter(re.compile(parser.parse_args().only).search, RIVALS)
    header = ["Ours / by hand", "Instructions", "Waits", "LDS traffic, KiB", "Waves on a SIMD"]
    rows = [
        [name, *(f"{x:.3g} / {y:.3g}" for x, y in zip(*compare(name), strict=True))]
        for name in names
    ]
    print(table(header, rows), end="")


if __name__ == "__main__":
    main()
