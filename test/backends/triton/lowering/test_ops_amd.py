"""What only AMD's chips get: their own fp8, scaled and padded dots, and an order for chiplets."""

import re
from unittest import mock

import cuda.tile as ct
import ml_dtypes
import numpy as np
import pytest
from checks import DTYPES, checks, kind
from devices import Executor, Gpu
from numpy.testing import assert_array_equal

import tiletriton

Int = ct.Constant[int]
ZERO = ct.PaddingMode.ZERO


@ct.kernel
def product(a, b, c, m: Int, n: Int, k: Int):
    total = ct.load(c, (0, 0), (m, n))
    for step in range(ct.cdiv(a.shape[1], k)):
        left = ct.load(a, (0, step), (m, k), padding_mode=ZERO)
        total = ct.mma(left, ct.load(b, (step, 0), (k, n), padding_mode=ZERO), total)
    ct.store(c, (0, 0), total)


def matrix_instructions(kernel, args, target):
    code = tiletriton.code_triton(kernel, args, stage="amdgcn", target=target)
    return set(re.findall(r"\sv_(?:mfma|wmma)\w+", code))


@pytest.fixture(params=["executor", pytest.param("emulated", marks=pytest.mark.emulator)])
def amd(request, chip):
    if request.param == "executor":
        return Executor(chip)
    request.getfixturevalue("plug_in")(chip)
    return Gpu()


@pytest.mark.parametrize("chip", ["gfx942", "gfx950"])
@pytest.mark.parametrize(
    ("element", "order"), [("f8E4M3FN", "C"), ("f8E4M3FN", "F"), ("f8E5M2", "C")]
)
def test_every_pair_of_fp8_codes(amd, element, order):
    """With -0, NaN, infinity, and accumulators that could not be divided by four."""
    codes = np.arange(256, dtype=np.uint8)
    a, b = np.zeros((256, 64), np.uint8), np.zeros((64, 256), np.uint8, order=order)
    a[:, 37] = b[37] = codes
    a, b, c = a.view(DTYPES[element]), b.view(DTYPES[element]), np.full((256, 256), 3e-45, "f4")
    with np.errstate(invalid="ignore"):
        wanted = np.outer(a[:, 37].astype("f4"), b[37].astype("f4")) + c

    @ct.kernel
    def tiled(a, b, c):
        at = ct.bid(0), ct.bid(1)
        left, right = ct.load(a, (at[0], 0), (64, 64)), ct.load(b, (0, at[1]), (64, 64))
        ct.store(c, at, ct.mma(left, right, ct.load(c, at, (64, 64))))

    amd.launch(tiled, (4, 4), a, b, c)
    assert_array_equal(c, wanted)


@pytest.mark.parametrize(
    ("target", "dtype", "wanted"),
    [
        ("gfx942", "float8_e4m3fn", "fp8_fp8"),
        ("gfx942", "float8_e5m2", "_f16"),
        ("gfx950", "float8_e5m2", "f8f6f4"),
    ],
)
def test_fp8_gets_the_chips_own_instruction_where_that_is_exact(target, dtype, wanted):
    factor, total = (tiletriton.ArraySpec((256, 256), each) for each in (dtype, "float32"))
    [found] = matrix_instructions(product, (factor, factor, total, 32, 32, 128), target)
    assert found.endswith(wanted)


@pytest.mark.parametrize("chip", ["gfx942"])
@pytest.mark.parametrize(
    ("dtype", "m", "n"),
    [("float16", 8, 32), ("float32", 32, 4), ("int8", 1, 64), (ml_dtypes.float8_e4m3fn, 8, 8)],
)
def test_a_narrow_product_is_padded(amd, rng, dtype, m, n):
    a, b = rng.integers(-3, 4, (m, 80)), rng.integers(-3, 4, (80, n))
    c = rng.integers(-9, 9, (m, n)).astype("i4" if dtype == "int8" else "f4")
    args, wanted = (a.astype(dtype), b.astype(dtype), c, m, n, 32), a @ b + c
    amd.launch(product, 1, *args)
    assert_array_equal(c, wanted)
    assert matrix_instructions(product, args, "gfx942")


@pytest.mark.parametrize("chip", ["gfx950"])
@pytest.mark.parametrize("elements", [("f8E4M3FN", "f8E5M2"), ("f4E2M1FN", "f4E2M1FN")], ids=str)
def test_gfx950_applies_scales_itself(amd, rng, elements):
    """The least and the greatest scale cancel, and a NaN spoils its row."""
    amd = mock.Mock(wraps=amd)
    with checks(amd) as k:
        for m, n in [(16, 16), (64, 32)]:
            x, y = rng.integers(-3, 4, (m, 128)), rng.integers(-3, 4, (128, n))
            p, q = 2.0 ** rng.integers(-1, 2, (m, 4)), 2.0 ** rng.integers(-1, 2, (4, n))
            p[:, 1], q[1], p[5, 2] = 2.0**-127, 2.0**127, np.nan
            wanted = np.float32((x * p.repeat(32, 1)) @ (y * q.repeat(32, 0)) + 0.125)
            factors = (k.input(v.astype(DTYPES[e])) for v, e in zip((x, y), elements, strict=True))
            scales = (k.input(each.astype(DTYPES["f8E8M0FNU"])) for each in (p, q))
            acc = k.input(np.full_like(wanted, 0.125))
            k.expect((m, n), k.MmaFScaled(kind(wanted), *factors, acc, *scales), wanted, ulps=0)
    bytecode, _, *args = amd.launch.call_args.args
    found = matrix_instructions(bytecode, args, "gfx950")
    assert found and all("_scale_" in each for each in found)


@ct.kernel
def batched(a, b, c, is_causal: ct.Constant[bool]):
    batch, row, column = ct.bid(0), ct.bid(1), ct.bid(2)
    total = ct.zeros((1, 16, 16), ct.float32)
    for k in range(row + 1 if is_causal else 1):
        left = ct.load(a, (batch, row, k), (1, 16, 16))
        total = ct.mma(left, ct.load(b, (batch, k, column), (1, 16, 16)), total)
    tile = batch, row, column
    ct.store(c, tile, ct.load(c, tile, (1, 16, 16)) + total)


@pytest.mark.parametrize("chip", ["gfx942"])
@pytest.mark.parametrize("is_causal", [False, True])
def test_every_tile_is_computed_once_whatever_the_grid(amd, rng, is_causal):
    for grid in [(1, 1, 1), (3, 1, 2), (1, 3, 5), (9, 3, 3)]:
        a, b = (rng.integers(-3, 4, (grid[0], 80, 80)).astype("f2") for _ in "ab")
        c = np.zeros((grid[0], 80, 80), "f4")
        amd.launch(batched, grid, a, b, c, is_causal)
        tiles = np.arange(80) // 16
        wanted = np.where(tiles <= tiles[:, None] * is_causal, a, 0).astype("f4") @ b
        wanted[:, 16 * grid[1] :] = wanted[:, :, 16 * grid[2] :] = 0
        assert_array_equal(c, wanted)


@pytest.mark.parametrize("is_causal", [False, True])
def test_a_batch_stays_on_one_chiplet(rocm, is_causal):
    """The card runs these blocks in order, and a plain counter then numbers them."""

    @ct.kernel
    def numbered(a, count, turns):
        row, batch = ct.bid(0), ct.bid(1)
        total = ct.zeros((1, 16, 16), ct.float32)
        for k in range(row + 1 if is_causal else 1):
            left = ct.load(a, (batch, row, 0), (1, 16, 16))
            total = ct.mma(left, ct.load(a, (batch, k, 0), (1, 16, 16)), total)
        turn = ct.load(count, 0, 1) + ct.sum(total).astype(ct.int32)
        ct.store(turns, (batch, row), turn.reshape((1, 1)))
        ct.store(count, 0, turn + 1)

    a, count, turns = np.zeros((16, 48, 16), "f2"), np.zeros(1, "i4"), np.zeros((16, 3), "i4")
    Gpu().launch(numbered, (3, 16), a, count, turns, num_warps=1)
    assert sorted(turns.flat) == [*range(48)]
    assert (turns % 8 == turns[:, :1] % 8).all()


@ct.kernel
def ragged_product(a, b, c, turns, rows: ct.Constant[int], columns: ct.Constant[int]):
    total, zero = ct.zeros((rows, columns), ct.float32), ct.PaddingMode.ZERO
    for k in range(turns):
        left = ct.load(a, (0, k), (rows, 64), padding_mode=zero)
        total = ct.mma(left, ct.load(b, (k, 0), (64, columns), padding_mode=zero), total)
    ct.store(c, (0, 0), total)


@pytest.mark.parametrize("tile", [(64, 64), (128, 256)], ids=str)
@pytest.mark.parametrize(("left", "right", "turns"), [(336, 272, 6), (48, 336, 3), (336, 336, 2)])
def test_a_matmul_whose_loop_passes_the_edge_of_either_array(device, rng, tile, left, right, turns):
    a, b = (rng.integers(-3, 4, x).astype(np.float16) for x in [(tile[0], left), (right, tile[1])])
    device.launch(ragged_product, 1, a, b, c := np.zeros(tile, np.float32), turns, *tile)
    depth = min(left, right, 64 * turns)
    np.testing.assert_array_equal(c, a[:, :depth].astype(np.float32) @ b[:depth].astype(np.float32))


@ct.kernel
def add_one(x):
    ct.atomic_add(x, 0, 1.0)


def test_an_atomic_on_an_array_of_half_a_word(device):
    device.launch(add_one, 5, x := np.zeros(1, np.float16))
    assert x[0] == 5
