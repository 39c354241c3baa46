"""Tiles that are divided among blocks, or worked in slices, give the same results."""

import time

import cuda.tile as ct
import numpy as np
import pytest
from inspecting import matrix, report

import tiletriton
from bench import kernels
from tiletriton import ArraySpec

Int = ct.Constant[int]
ZERO = ct.PaddingMode.ZERO


def small(rng, *shape, dtype=np.float32):
    """Sums of these are exact in any order."""
    return rng.integers(-3, 4, shape).astype(dtype)


@ct.kernel
def centre(x, weight, y, sums, rows: Int, columns: Int):
    scale = ct.load(weight, 0, columns, padding_mode=ZERO)
    for i in range(ct.bid(0), ct.cdiv(x.shape[0], rows), ct.num_blocks(0)):
        tile = ct.load(x, (i, 0), (rows, columns), padding_mode=ZERO)
        total = ct.sum(tile, 1)
        ct.store(sums, i, total)
        spread = ct.max(tile - total[:, None], 1, keepdims=True)
        ct.store(y, (i, 0), (tile - spread) * scale[None, :])


@pytest.mark.parametrize("options", [{"max_tile": 16}, {"max_tile": 256}, {"num_ctas": 4}], ids=str)
@pytest.mark.parametrize("stages", [1, 3])
def test_rows_and_columns_are_cut(device, rng, options, stages):
    x, weight = small(rng, 37, 100), small(rng, 100)
    args = x, weight, np.zeros_like(x), np.zeros(37, np.float32), 8, 128
    chosen = report(centre, *args, target=device.target, **options, num_stages=stages).options
    assert options.items() <= chosen.items()
    device.launch(centre, 2, *args, **options, num_stages=stages)
    spread = np.maximum(x.max(1), 0) - x.sum(1)
    np.testing.assert_array_equal(args[2], (x - spread[:, None]) * weight)
    np.testing.assert_array_equal(args[3], x.sum(1))


@ct.kernel
def two_widths(x, y, z):
    tile = ct.load(x, (0, ct.bid(0)), (2, 128), padding_mode=ZERO)
    ct.store(y, (0, ct.bid(0)), tile + 1)
    ct.store(z, (0, ct.bid(0)), tile + 2)


@pytest.mark.parametrize("widths", [(3, 5), (16, 17), (97, 33), (40, 127), (129, 200), (9, 128)])
def test_stores_in_slices_reach_the_end_of_each_array(device, rng, widths):
    x, (y, z) = small(rng, 2, 256), np.zeros((2, 2, 256), np.float32)
    device.launch(two_widths, 2, x, y[:, : widths[0]], z[:, : widths[1]], max_tile=32)
    for found, width, added in zip((y, z), widths, (1, 2), strict=True):
        np.testing.assert_array_equal(found, np.where(np.arange(256) < width, x + added, 0))


@ct.kernel
def subtract_peak(x, places):
    tile = ct.load(x, (ct.bid(0), 0), (1, 256))
    ct.store(places, ct.bid(0), ct.argmax(tile))
    ct.store(x, (ct.bid(0), 0), tile - ct.max(tile))


@ct.kernel
def shift(x):
    lanes = ct.arange(256, dtype=ct.int32)
    ct.scatter(x, lanes + 1, ct.gather(x, lanes))


def test_a_tile_is_overwritten_only_after_its_last_slice_is_read(device, rng):
    x, places = small(rng, 3, 256), np.zeros(3, np.int32)
    before = x.copy()
    device.launch(subtract_peak, 3, x, places, max_tile=32)
    np.testing.assert_array_equal(x, before - before.max(1, keepdims=True))
    np.testing.assert_array_equal(places, before.argmax(1))
    line = np.arange(257, dtype=np.float32)
    device.launch(shift, 1, line, max_tile=32, num_ctas=2)
    np.testing.assert_array_equal(line[1:], np.arange(256))


@ct.kernel
def exponential(x, y, size: Int):
    ct.store(y, ct.bid(0), ct.exp(ct.load(x, ct.bid(0), size)))


@pytest.mark.parametrize("target", ["sm_90", "gfx942"])
def test_tiles_beyond_the_registers_cost_no_more_than_their_work(target):
    vector, start = ArraySpec((1 << 24,), "float32"), time.process_time()
    for size in (1 << 18, 1 << 22):
        assert report(exponential, vector, vector, size, target=target).spilled_bytes == 0
    wide, line = matrix(30000, 10000, "float32"), ArraySpec((30000,), "float32")
    found = report(centre, wide, line, wide, line, 8, 16384, target=target)
    assert found.spilled_bytes == 0
    assert time.process_time() - start < 20


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("parts", [2, 4])
def test_a_matmul_is_divided_among_blocks(device, rng, parts, persistent):
    a, b = small(rng, 200, 96, dtype=np.float16), small(rng, 96, 136, dtype=np.float16)
    args, options = (a, b, np.zeros((200, 136), np.float16), 128, 64, 32), {"num_ctas": parts}
    options["persistent"] = persistent
    chosen = report(kernels.matmul, *args, target=device.target, **options).options
    assert options.items() <= chosen.items()
    device.launch(kernels.matmul, 6, *args, **options)
    np.testing.assert_array_equal(args[2], a @ b)


@ct.kernel
def running(x, y):
    """A scan has no slices along its axis, and the branch and the loop pass theirs on."""
    acc = ct.zeros((8, 64), ct.float32)
    for k in range(3):
        tile = ct.load(x, (k, 0), (8, 64))
        if k != ct.bid(0):
            tile = ct.cumsum(tile, 0)
        acc += tile * ct.arange(64, dtype=ct.float32)[None, :]
    ct.store(y, (ct.bid(0), 0), acc)


def test_slices_pass_through_loops_and_branches(device, rng):
    x, y = small(rng, 24, 64), np.zeros((16, 64), np.float32)
    options = {"num_ctas": 4, "unroll": False}
    assert report(running, x, y, target=device.target, **options).options["num_ctas"] == 4
    device.launch(running, 2, x, y, **options)
    tiles = x.reshape(3, 8, 64)
    for block, found in enumerate(y.reshape(2, 8, 64)):
        total = sum(tile if k == block else tile.cumsum(0) for k, tile in enumerate(tiles))
        np.testing.assert_array_equal(found, total * np.arange(64))


@ct.kernel
def every_few_rows(x, y, first, step, is_running: ct.Constant[bool]):
    before = ct.zeros((1, 64), ct.int32)
    for row in range(max(first, 0) + ct.bid(0), x.shape[0], max(step, 1)):
        tile = ct.load(x, (row, 0), (1, 64))
        result = tile + ct.sum(tile)
        if is_running:
            result, before = result + before, tile
        ct.store(y, (row, 0), result)


@pytest.mark.parametrize(("is_running", "parts"), [(False, 2), (False, 8), (True, 8)])
@pytest.mark.parametrize(("first", "step"), [(0, 2), (5, 7), (298, 2), (400, 3), (0, 2**31 - 9)])
def test_independent_iterations_are_dealt_out(device, rng, first, step, is_running, parts):
    x, y = rng.integers(-9, 9, (300, 64), np.int32), np.zeros((300, 64), np.int32)
    args = x, y, first, step, is_running
    dealt = tiletriton.code_triton(every_few_rows, args, after="deal-iterations", num_ctas=parts)
    assert ("get_part" in dealt) != is_running
    device.launch(every_few_rows, 2, *args, num_ctas=parts)
    expected = np.zeros_like(y)
    for block in range(2):
        rows = x[first + block :: step]
        expected[first + block :: step] = rows + rows.sum(1, keepdims=True)
        expected[first + block + step :: step] += rows[:-1] * is_running
    assert (y == expected).all()


@pytest.mark.parametrize(
    ("grid", "is_running", "is_dealt"), [(132, 0, 1), (132, 1, 0), (9999, 0, 0)]
)
def test_a_small_grid_is_dealt_by_default(grid, is_running, is_dealt):
    rows = matrix(1 << 20, 64, dtype="int32")
    found = report(every_few_rows, rows, rows, 0, grid, bool(is_running), grid=grid)
    assert (found.options["num_ctas"] > 1) == is_dealt
