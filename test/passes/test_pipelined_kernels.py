"""Loops of every kind load ahead, gathers are wide, and the results stay right."""

import re

import cuda.tile as ct
import ml_dtypes  # noqa: F401  (it teaches NumPy the fp8 types)
import numpy as np
import pytest
from inspecting import matrix

import tiletriton
from tiletriton import ArraySpec

Int = ct.Constant[int]


def small(rng, *shape, dtype=np.float32):
    return rng.integers(-3, 4, shape).astype(dtype)


def code(kernel, *args, stage, **options):
    return tiletriton.code_triton(kernel, args, stage=stage, target="sm_90", **options)


@ct.kernel
def by_while(x, y, step):
    row = ct.bid(0)
    while row < x.shape[0] and row < 1000:
        ct.store(y, (row, 0), ct.load(x, (row, 0), (1, 256)) + 1)
        row += step


@ct.kernel
def under_a_branch(x, y, step):
    lanes = ct.arange(256, dtype=ct.int32)
    for turn in range(20):
        row = ct.bid(0) + turn * step
        if row < x.shape[0]:
            ct.scatter(y, (row, lanes), ct.gather(x, (row, lanes), check_bounds=False) + 1)


@ct.kernel
def nested(x, y, step):
    for row in range(ct.bid(0), x.shape[0], step):
        for part in range(x.shape[1] // 128):
            ct.store(y, (row, part), ct.load(x, (row, part), (1, 128)) + 1)


@ct.kernel
def in_place(x, y, step):
    for row in range(ct.bid(0), x.shape[0], step):
        for part in range(x.shape[1] // 128):
            lanes = part * 128 + ct.arange(128, dtype=ct.int32)
            ct.scatter(y, (row, lanes), ct.gather(y, (row, lanes)) + ct.gather(x, (row, lanes)) + 1)


ROW_LOOPS = [by_while, under_a_branch, nested, in_place]


@pytest.mark.parametrize("kernel", ROW_LOOPS)
@pytest.mark.parametrize("stages", [2, 4])
def test_row_loops_load_ahead(device, rng, kernel, stages):
    x, y = small(rng, 23, 256), np.zeros((23, 256), np.float32)
    device.launch(kernel, 3, x, y, 3, num_stages=stages)
    np.testing.assert_array_equal(y, x + 1)


@pytest.mark.parametrize("kernel", ROW_LOOPS)
def test_row_loops_copy_without_waiting(kernel):
    rows = matrix(dtype="float32")
    assert "async_copy" in code(kernel, rows, rows, 3, stage="ttgir", num_stages=4, num_warps=1)


@ct.kernel
def walk(x, y, first, step):
    i, total = first, ct.zeros(4, ct.float32)
    while i < 10:
        total += ct.load(x, i & 3, 4)
        i += step
    ct.store(y, 0, total + i.astype(ct.float32))


@pytest.mark.parametrize(
    ("first", "step"),
    [(0, 3), (10, 1), (9, 1), (-(2**31), 2**30 + 1), (5, -(2**30) - 1), (9, 2**31 - 2)],
)
def test_a_while_loop_keeps_its_meaning_when_it_falls_or_wraps(device, first, step):
    x, y = np.arange(16, dtype=np.float32), np.zeros(4, np.float32)
    i, total = first, np.zeros(4, np.float32)
    while i < 10:
        total, i = total + x.reshape(4, 4)[i & 3], (i + step + 2**31) % 2**32 - 2**31
    device.launch(walk, 1, x, y, first, step, num_stages=2)
    np.testing.assert_array_equal(y, total + np.float32(i))


@ct.kernel
def carry_on(x, reach: Int):
    for part in range(x.shape[0] // 64 - 1):
        lanes = part * 64 + ct.arange(64, dtype=ct.int32)
        ct.scatter(x, lanes + reach, ct.gather(x, lanes) + 1)


@pytest.mark.parametrize("reach", [0, 1, 64])
def test_an_iteration_sees_what_the_last_one_stored(device, reach):
    x = np.arange(512, dtype=np.float32)
    expected = x.copy()
    for start in range(0, 448, 64):
        expected[start + reach : start + reach + 64] = expected[start : start + 64] + 1
    device.launch(carry_on, 1, x, reach, num_stages=3)
    np.testing.assert_array_equal(x, expected)


@ct.kernel
def convolve(x, w, y, side: Int, channels: Int):
    """x is [row, column, channel], and w [filter, row, column, channel], in any layout."""
    place = ct.bid(0) * 64 + ct.arange(64, dtype=ct.int32)
    row, column, filters = place // side, place % side, ct.arange(16, dtype=ct.int32)
    acc = ct.zeros((64, 16), ct.float32)
    for turn in range(9 * channels // 32):
        k = turn * 32 + ct.arange(32, dtype=ct.int32)
        i, j, c = k // channels // 3, k // channels % 3, k % channels
        rows, columns = row[:, None] + i[None, :] - 1, column[:, None] + j[None, :] - 1
        patch = ct.gather(x, (rows, columns, c[None, :]))
        weights = ct.gather(w, (filters[None, :], i[:, None], j[:, None], c[:, None]))
        acc = ct.mma(patch, weights, acc)
    ct.scatter(y, (row[:, None], column[:, None], filters[None, :]), acc)


@pytest.mark.parametrize("channels_last", [True, False])
def test_a_convolution_gathers_its_operands(device, rng, channels_last):
    x, w = small(rng, 10, 10, 32, dtype=np.float16), small(rng, 16, 3, 3, 32, dtype=np.float16)
    y = np.zeros((10, 10, 16), np.float32)
    if not channels_last:
        x, y = (np.moveaxis(np.moveaxis(each, 2, 0).copy(), 0, 2) for each in (x, y))
    device.launch(convolve, 2, x, w, y, 10, 32, num_stages=3)
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(x, [(1, 1), (1, 1), (0, 0)]), (3, 3), (0, 1)
    )
    np.testing.assert_array_equal(y, np.einsum("rckij,fijk->rcf", windows, w, dtype=np.float32))


def test_gathers_are_wide_behind_a_remainder():
    shapes = (56, 56, 64), (16, 3, 3, 64)
    args = *(ArraySpec(each, "float16") for each in shapes), ArraySpec((56, 56, 16), "float32")
    ptx = code(convolve, *args, 56, 64, stage="ptx", num_stages=3)
    assert "cp.async.cg" in ptx
    assert not re.search(r"ld\.global\.b16", ptx)


@ct.kernel
def scaled(a, b, scales, c):
    acc = ct.zeros((64, 64), ct.float32)
    for k in range(ct.num_tiles(a, 1, (64, 64))):
        weights = ct.load(b, (k, 0), (64, 64)).astype(ct.float16) * ct.load(scales, k, ())
        acc = ct.mma(ct.load(a, (0, k), (64, 64)) * 2, weights, acc)
    ct.store(c, (0, 0), acc)


def test_dequantized_operands_are_pipelined(device, rng):
    a, b = small(rng, 64, 256, dtype=np.float16), small(rng, 256, 64, dtype=np.int8)
    args = a, b, small(rng, 4, dtype=np.float16), np.zeros((64, 64), np.float32)
    assert "async_copy" in code(scaled, *args, stage="ttgir")
    device.launch(scaled, 1, *args)
    np.testing.assert_array_equal(
        args[3], 2.0 * a @ (b * args[2].repeat(64)[:, None].astype(float))
    )


@ct.kernel
def multiply(a, b, c):
    acc = ct.zeros((64, 64), c.dtype)
    for k in range(ct.num_tiles(a, 1, (64, 64))):
        acc = ct.mma(ct.load(a, (0, k), (64, 64)), ct.load(b, (k, 0), (64, 64)), acc)
    ct.store(c, (0, 0), acc)


@pytest.mark.parametrize("orders", ["CC", "CF", "FC", "FF"])
@pytest.mark.parametrize("types", [("int8", "uint8"), ("float8_e4m3fn", "float8_e4m3fn")], ids=str)
def test_bytes_use_the_matrix_unit_in_every_layout(device, rng, orders, types):
    a, b = (
        np.asarray(rng.integers(-3 * (kind != "uint8"), 4, shape).astype(kind), order=order)
        for kind, shape, order in zip(types, [(64, 128), (128, 64)], orders, strict=True)
    )
    c = np.zeros((64, 64), np.int32 if types[0] == "int8" else np.float32)
    if device.target.name == "sm_90":
        assert "wgmma" in code(multiply, a, b, c, stage="ptx")
    device.launch(multiply, 1, a, b, c)
    np.testing.assert_array_equal(c, a.astype(float) @ b.astype(float))


@ct.kernel
def wide_and_narrow(q, k, extra, out):
    """The tile of `k` takes over half of Hopper's shared memory."""
    wide, narrow = ct.load(q, (0, 0), (16, 512)), ct.load(q, (0, 0), (16, 64))
    total = ct.zeros((16, 128), ct.float32)
    for n in range(ct.num_tiles(k, 0, (128, 512))):
        total = ct.mma(wide, ct.load(k, (n, 0), (128, 512)).transpose(), total)
        total = ct.mma(narrow, ct.load(extra, (n, 0), (128, 64)).transpose(), total)
    ct.store(out, (0, 0), total)


@pytest.mark.parametrize("turns", [1, 2, 5])
def test_a_loop_with_one_huge_operand(device, rng, turns):
    q, k, extra = (
        small(rng, *shape, dtype=np.float16)
        for shape in [(16, 512), (turns * 128, 512), (turns * 128, 64)]
    )
    device.launch(wide_and_narrow, 1, q, k, extra, out := np.zeros((16, 128), np.float32))
    q, k, extra = (each.astype(np.float32) for each in (q, k, extra))
    expected = (q @ k.T + q[:, :64] @ extra.T).reshape(16, turns, 128).sum(1)
    np.testing.assert_array_equal(out, expected)


def test_the_small_operand_runs_ahead_of_a_huge_one():
    args = [ArraySpec(shape, "float16") for shape in [(16, 512), (1024, 512), (1024, 64)]]
    ttgir = code(wide_and_narrow, *args, ArraySpec((16, 128), "float32"), stage="ttgir")
    assert re.search(r"memdesc<\dx128x64xf16", ttgir)
    assert not re.search(r"memdesc<\dx128x512xf16", ttgir)


@ct.kernel
def all_but_one(x, chosen, out):
    total, skipped = ct.zeros((), ct.float32), ct.load(chosen, ct.bid(0), ())
    for n in range(ct.cdiv(x.shape[1], 8192)):
        lanes = n * 8192 + ct.arange(8192, dtype=ct.int32)
        total += ct.sum(ct.where(lanes == skipped, 0.0, ct.gather(x, (ct.bid(0), lanes))))
    ct.store(out, ct.bid(0), total)


def test_a_loop_that_picks_out_one_index(device, rng):
    x, chosen = small(rng, 3, 20000), np.array([0, 8192, 19999], np.int32)
    device.launch(all_but_one, 3, x, chosen, out := np.zeros(3, np.float32))
    np.testing.assert_array_equal(out, x.sum(1) - x[range(3), chosen])


def test_that_loop_keeps_no_counter_for_each_element():
    args = ArraySpec((64, 32000), "float32"), ArraySpec((64,), "int32"), ArraySpec((64,), "float32")
    options = {"num_warps": 8, "num_stages": 1, "occupancy": 1}
    kernel = tiletriton.triton_kernel(all_but_one, args, target="sm_90", **options)
    assert kernel.report().registers < 80
