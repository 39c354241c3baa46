"""Kernels with a planted mistake, each beside the cure that its profile names.

As a script, it launches the mistakes, or with `cured` the cures.
"""

import sys
from typing import NamedTuple

import cuda.tile as ct

Size = ct.Constant[int]
ZERO = ct.PaddingMode.ZERO


@ct.kernel
def matmul(a, b, c, tm: Size, tn: Size, tk: Size, rounds: ct.Constant[bool]):
    total = ct.zeros((tm, tn), ct.int32 if a.dtype == ct.int8 else ct.float32)
    for k in range(ct.num_tiles(a, 1, (tm, tk))):
        left = ct.load(a, (ct.bid(0), k), (tm, tk), padding_mode=ZERO)
        right = ct.load(b, (k, ct.bid(1)), (tk, tn), padding_mode=ZERO)
        if rounds:
            left, right = left.astype(ct.tfloat32), right.astype(ct.tfloat32)
        total = ct.mma(left, right, total)
    ct.store(c, (ct.bid(0), ct.bid(1)), total.astype(c.dtype))


@ct.kernel
def double(x, y, rows: Size, columns: Size):
    place = ct.bid(1), ct.bid(0)
    tile = ct.load(x, place, (rows, columns))
    ct.store(y, place, tile + tile)


@ct.kernel
def running_sums(x, y, rows: Size, columns: Size):
    before = ct.zeros((rows, 1), ct.float32)
    for k in range(ct.num_tiles(x, 1, (rows, columns))):
        tile = ct.load(x, (ct.bid(0), k), (rows, columns))
        ct.store(y, (ct.bid(0), k), ct.cumsum(tile, 1) + before)
        before += ct.sum(tile, 1, keepdims=True)


@ct.kernel
def row_sums(x, y, rows: Size, columns: Size):
    sums = ct.zeros((rows, columns), ct.float32)
    for k in range(ct.num_tiles(x, 1, (rows, columns))):
        sums += ct.load(x, (ct.bid(0), k), (rows, columns))
    ct.store(y, ct.bid(0), ct.sum(sums, 1))


@ct.kernel
def softplus(x, y, is_wide: ct.Constant[bool]):
    tile = ct.load(x, ct.bid(0), 1024).astype(ct.float64 if is_wide else ct.float32)
    ct.store(y, ct.bid(0), ct.log(1 + ct.exp(tile)).astype(y.dtype))


@ct.kernel
def total(x, y, reduces: ct.Constant[bool]):
    tile = ct.load(x, ct.bid(0), 4096)
    if reduces:
        ct.atomic_add(y, 0, ct.sum(tile), memory_order=ct.MemoryOrder.RELAXED)
    else:
        ct.atomic_add(y, ct.zeros(4096, ct.int32), tile, memory_order=ct.MemoryOrder.RELAXED)


class Case(NamedTuple):
    kind: str
    #: Part of the line that the cause must name.
    line: str
    #: Each takes a function that makes arrays, and gives a kernel, its grid and its arguments.
    mistake: object
    cure: object


def _product(dtype, tile, *, k=4096, rounds=False, is_k_major=False):
    def launch(empty):
        n, result = 4096, "int32" if dtype == "int8" else dtype
        b = empty((n, k), dtype).T if is_k_major else empty((k, n), dtype)
        arrays = empty((n, k), dtype), b, empty((n, n), result)
        return matmul, (n // tile[0], n // tile[1]), (*arrays, *tile, rounds)

    return launch


def _doubling(dtype, tile, columns=8192):
    def launch(empty):
        arrays = empty((8192, columns), dtype), empty((8192, columns), dtype)
        return double, (-(-columns // tile[1]), 8192 // tile[0]), (*arrays, *tile)

    return launch


def _by_rows(kernel, shape, result, tile):
    return lambda empty: (
        kernel,
        (shape[0] // tile[0],),
        (empty(shape, "float32"), empty(result, "float32"), *tile),
    )


def _vector(kernel, size, tile, result, flag):
    return lambda empty: (
        kernel,
        (size // tile,),
        (empty((size,), "float32"), empty((result,), "float32"), flag),
    )


GOOD, WIDE = (128, 128, 64), (1024, 65536)
CASES = {
    "float32 operands": Case(
        "f32-dot",
        "ct.mma",
        _product("float32", (64, 64, 32), is_k_major=True),
        _product("float32", (64, 64, 32), is_k_major=True, rounds=True),
    ),
    "a 32×32 accumulator": Case(
        "small-dot", "ct.mma", _product("float16", (32, 32, 64)), _product("float16", GOOD)
    ),
    "an int8 operand along N": Case(
        "transposed-operand",
        "right = ct.load",
        _product("int8", (128, 128, 128)),
        _product("int8", (128, 128, 128), is_k_major=True),
    ),
    "an odd K": Case(
        "narrow-access",
        "left = ct.load",
        _product("float16", GOOD, k=4095),
        _product("float16", GOOD),
    ),
    "a K tile that leaves one stage": Case(
        "no-pipeline", "for k", _product("float16", (128, 128, 256)), _product("float16", GOOD)
    ),
    "tiles that are columns": Case(
        "strided-access",
        "tile = ct.load",
        _doubling("float32", (1024, 1)),
        _doubling("float32", (1, 1024)),
    ),
    "rows of odd length": Case(
        "narrow-access",
        "tile = ct.load",
        _doubling("int8", (1, 4096), 8191),
        _doubling("int8", (1, 4096)),
    ),
    "tiles of 16 elements": Case(
        "tiny-blocks",
        "tile = ct.load",
        _doubling("float32", (1, 16)),
        _doubling("float32", (1, 1024)),
    ),
    "a tile of 256 KiB": Case(
        "spills",
        "tile = ct.load",
        _by_rows(running_sums, WIDE, WIDE, (1, 65536)),
        _by_rows(running_sums, WIDE, WIDE, (1, 4096)),
    ),
    "16 blocks": Case(
        "few-blocks",
        "sums = ct.zeros",
        _by_rows(row_sums, (16, 1 << 22), (16,), (1, 4096)),
        _by_rows(row_sums, WIDE, WIDE[:1], (1, 4096)),
    ),
    "float64 inside": Case(
        "f64",
        "ct.float64",
        _vector(softplus, 1 << 26, 1024, 1 << 26, True),
        _vector(softplus, 1 << 26, 1024, 1 << 26, False),
    ),
    "an atomic for each element": Case(
        "contended-atomic",
        "ct.zeros(4096",
        _vector(total, 1 << 22, 4096, 1, False),
        _vector(total, 1 << 22, 4096, 1, True),
    ),
}

if __name__ == "__main__":
    import cupy

    for case in CASES.values():
        kernel, grid, args = (case.cure if "cured" in sys.argv else case.mistake)(cupy.empty)
        ct.launch(cupy.cuda.get_current_stream(), grid, kernel, args)
