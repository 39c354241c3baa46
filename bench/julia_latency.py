"""The time that cuTile.jl takes for each new kernel: `python -m bench.julia_latency`."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import tiletriton
from tiletriton import ArraySpec, Constant
from tiletriton.frontends import julia_process
from tiletriton.frontends.cutile_julia import JuliaKernel

ROOT = Path(__file__).resolve().parents[1]
VECTOR, MATRIX = ArraySpec((4096,), "float32"), ArraySpec((4096, 4096), "float32")
HALVES, HEADS = ArraySpec((4096, 4096), "float16"), ArraySpec((8, 16, 1024, 64), "float16")
NORM = (MATRIX, VECTOR, VECTOR, MATRIX, VECTOR, VECTOR, np.float32(1e-5))

#: File, function, arguments and constants, in the order of compilation.
KERNELS = [
    ("examples/vadd.jl", "vadd", [VECTOR] * 3, [1024]),
    ("examples/softmax.jl", "softmax", [MATRIX] * 2, [4096]),
    ("examples/matmul.jl", "matmul", [HALVES] * 3, [128, 128, 64]),
    ("examples/matmul.jl", "matmul", [HALVES] * 3, [128, 256, 64]),
    ("bench/kernels.jl", "layernorm_forward", NORM, [1024]),
    ("bench/kernels.jl", "attention", [*[HEADS] * 4, np.float32(0.125)], [16, 64, 128, 128]),
]


def report(name: str, work: Callable[..., Any], *args: object) -> None:
    wall, processor = time.perf_counter(), time.process_time()
    work(*args)
    wall, processor = time.perf_counter() - wall, time.process_time() - processor
    print(f"{name:40}{wall:6.2f} s, {processor:.2f} s of CPU time", flush=True)


def translate(function: object, args: list[object]) -> None:
    source = JuliaKernel(function)
    source.bytecode(source.flatten(args).signature, tiletriton.target("sm_90"))


def main() -> None:
    report("starting Julia", julia_process.start)
    for file, name, args, constants in KERNELS:
        function = getattr(tiletriton.julia.include(ROOT / file), name)
        report(f"{name} {constants}", translate, function, [*args, *map(Constant, constants)])


if __name__ == "__main__":
    main()
