"""Each pass rewrites the kernels that it is meant for, and they still give the right result."""

import operator
import re

import cuda.tile as ct
import numpy as np
import pytest
from inspecting import matrix, report, ttir

from bench import kernels
from tiletriton import ArraySpec

Int = ct.Constant[int]


@pytest.mark.parametrize(("b_strides", "swapped"), [((512, 1), True), ((1, 512), False)])
def test_tf32_operands_swap_when_b_is_not_k_major(b_strides, swapped):
    a, b = matrix(dtype="float32"), matrix(dtype="float32", strides=b_strides)
    code = ttir(kernels.matmul, a, b, a, 64, 128, 32)
    assert re.search(r"tt\.dot .* -> tensor<(\w+)xf32>", code)[1] == (
        "128x64" if swapped else "64x128"
    )
    # Descriptors round what goes straight from shared memory to the matrix unit.
    assert code.count("cvt.rn.tf32") == swapped


@pytest.mark.parametrize("orders", ["CC", "CF", "FC", "FF"])
def test_tf32_is_rounded_in_every_layout(device, rng, orders):
    a, b = (np.asarray(rng.standard_normal((192, 192), np.float32), order=each) for each in orders)
    c = np.zeros((192, 192), np.float32)
    device.launch(kernels.matmul, 6, a, b, c, 64, 128, 32)
    exact = a.astype(float) @ b
    assert np.linalg.norm(c - exact) / np.linalg.norm(exact) < 3.5e-4


@ct.kernel
def count_rows(x, y, falls: ct.Constant[bool]):
    """Block (i, j, k) has i + 1 rounds, or 11 - i."""
    ones = ct.load(x, (0, 0), (16, 16))
    acc = ct.zeros((16, 16), ct.float32)
    for _ in range(ct.bid(0) if falls else 0, 11 if falls else ct.bid(0) + 1):
        acc = ct.mma(ones, ones, acc)
    place = (ct.bid(0), ct.bid(1), ct.bid(2))
    stamp = ct.max(acc) + 1000 * (ct.bid(1) + 100 * ct.bid(2)) + ct.num_blocks(1) / 128
    ct.store(y, place, ct.load(y, place, ()) + stamp)


@pytest.mark.parametrize(("persistent", "falls"), [(False, False), (True, False), (False, True)])
@pytest.mark.parametrize("grid", [(1, 1, 1), (5, 3, 2), (11, 50, 2)])
def test_rearranged_grids_run_every_block_once(device, grid, persistent, falls):
    x, y = np.ones((16, 16), np.float16), np.zeros(grid, np.float32)
    chosen = report(count_rows, x, y, falls, target=device.target, persistent=persistent).options
    assert (chosen["reorder"], chosen["persistent"]) == (True, persistent)
    device.launch(count_rows, grid, x, y, falls, persistent=persistent)
    i, j, k = np.indices(grid)
    rounds = 11 - i if falls else i + 1
    np.testing.assert_array_equal(y, 16 * rounds + 1000 * (j + 100 * k) + grid[1] / 128)


def test_blocks_that_communicate_keep_their_grid():
    @ct.kernel
    def counted(x, counter):
        acc = ct.zeros((16, 16), ct.float32)
        for k in range(ct.bid(0)):
            acc = ct.mma(ct.load(x, (0, k), (16, 16)), ct.load(x, (k, 0), (16, 16)), acc)
        ct.atomic_add(counter, 0, ct.sum(acc))

    chosen = report(counted, matrix(), ArraySpec((1,), "float32"), persistent=True).options
    assert not chosen["persistent"]
    assert not chosen["reorder"]


@pytest.mark.parametrize(("width", "loads"), [(4096, 4), (1 << 16, 3)])
def test_short_passes_over_a_row_share_their_loads(width, loads):
    rows = matrix(8, width, "float32")
    code = ttir(kernels.chunked_softmax, rows, rows, 8, width, 1024, num_stages=1)
    assert code.count("tt.load") == loads
    assert code.count("scf.for") == (1 if width == 4096 else 4)


def test_a_load_after_a_store_is_not_shared_with_the_one_before(device):
    @ct.kernel
    def doubled_thrice(x):
        for _ in range(3):
            ct.store(x, (0,), ct.load(x, (0,), (256,)) * 2)

    x = np.arange(256, dtype=np.float32)
    device.launch(doubled_thrice, 1, x)
    np.testing.assert_array_equal(x, np.arange(256) * 8)


@pytest.mark.parametrize("stages", [1, 2, 3])
@pytest.mark.parametrize(("blocks", "rows"), [(3, 10), (4, 8), (5, 2)])
def test_prefetching_reads_only_the_rows_of_the_loop(device, rng, stages, blocks, rows):
    @ct.kernel
    def doubled(x, y, rows):
        for row in range(ct.bid(0), rows, ct.num_blocks(0)):
            lanes = row * 512 + ct.arange(512, dtype=ct.int32)
            ct.scatter(y, lanes, ct.gather(x, lanes, check_bounds=False) * 2)

    x = rng.standard_normal(rows * 512, np.float32)
    y = np.zeros_like(x)
    device.launch(doubled, blocks, x, y, rows, num_stages=stages)
    np.testing.assert_array_equal(y, 2 * x)
    assert ttir(doubled, x, y, rows, num_stages=stages).count("tt.load") == 1 + (stages == 2)


def test_a_load_of_what_the_loop_stores_is_not_prefetched(device):
    @ct.kernel
    def running_sum(x, rows):
        for row in range(1, rows):
            ct.store(
                x, (row, 0), ct.load(x, (row - 1, 0), (1, 256)) + ct.load(x, (row, 0), (1, 256))
            )

    x = np.ones((9, 256), np.float32)
    device.launch(running_sum, 1, x, 9, num_stages=2)
    np.testing.assert_array_equal(x[:, 5], range(1, 10))


@pytest.mark.parametrize("turn", [-5, 0, 2, 4, 2**31 - 1])
@pytest.mark.parametrize("predicate", ["lt", "le", "gt", "ge"])
def test_a_branch_on_the_counter_splits_the_loop(device, predicate, turn):
    @ct.kernel
    def branching(x, y, turn, kind: Int):
        ones, acc = ct.load(x, (0, 0), (16, 16)), ct.zeros((16, 16), ct.float32)
        for j in range(4):
            acc = ct.mma(ones, ones, acc)
            if (turn > j, turn >= j, turn < j, turn <= j)[kind]:
                acc = acc * 2
        ct.store(y, (0, 0), acc)

    x, y = np.ones((16, 16), np.float16), np.zeros((16, 16), np.float32)
    args = x, y, turn, ["lt", "le", "gt", "ge"].index(predicate)
    device.launch(branching, 1, *args)
    expected = 0
    for j in range(4):
        expected = (expected + 16) * (2 if getattr(operator, predicate)(j, turn) else 1)
    assert (y == expected).all()
    assert "scf.if" not in ttir(branching, *args)


@ct.kernel
def transposed_attention(q, k, v, out):
    """The products as cuTile.jl writes them: the computed operand is on the right."""
    scores = ct.matmul(ct.load(k, (0, 0), (32, 16)), ct.load(q, (0, 1), (16, 64), order="F"))
    weights = ct.cumsum(scores - ct.max(scores, 0, keepdims=True), 1)
    halves = ct.cat(
        (ct.extract(weights, (1, 0), (16, 64)), ct.extract(weights, (0, 0), (16, 64))), 0
    )
    mixed = ct.matmul(ct.load(v, (0, 0), (32, 16)).transpose(), halves)
    ct.store(out, (ct.num_tiles(k, 0, (32, 4)) - 1, 0), mixed)


def test_a_computed_operand_moves_to_the_left(device, rng):
    q, k, v = (rng.integers(-3, 4, (rows, 16)).astype(np.float32) for rows in (128, 32, 32))
    out = np.zeros((16, 64), np.float32)
    device.launch(transposed_attention, 1, q, k, v, out)
    scores = k @ q[64:].T
    weights = np.roll(np.cumsum(scores - scores.max(0), 1), 16, 0)
    np.testing.assert_array_equal(out, v.T @ weights)
    shapes = re.findall(
        r"tt\.dot .* -> tensor<(\w+)xf32>", ttir(transposed_attention, q, k, v, out)
    )
    assert shapes == ["64x32", "64x16"]


@ct.kernel
def in_chunks(x, y):
    for k in range(4):
        ct.store(y, k + 1, ct.load(x, k, 64) + 1)


@pytest.mark.parametrize("is_in_place", [False, True])
def test_loads_pass_only_the_stores_that_they_do_not_await(device, is_in_place):
    x = np.zeros(320, np.float32)
    y = x if is_in_place else x.copy()
    accesses = re.findall(r"tt\.(load|store)", ttir(in_chunks, x, y))
    assert accesses == (["load", "store"] * 4 if is_in_place else ["load"] * 4 + ["store"] * 4)
    device.launch(in_chunks, 1, x, y)
    assert y[::64].tolist() == ([0, 1, 2, 3, 4] if is_in_place else [0, 1, 1, 1, 1])


@ct.kernel
def nearest(points, centers, which, total):
    gaps = ct.abs(ct.load(points, 0, 128)[:, None] - ct.load(centers, 0, 16)[None, :])
    ct.store(which, 0, ct.argmin(gaps, 1))
    ct.store(total, 0, ct.sum(ct.where(gaps > 3, gaps, 0), 1))


def test_all_pairs_are_reduced_within_threads(device, rng):
    points, centers = (rng.integers(-99, 99, n, np.int32) for n in (128, 16))
    args = points, centers, np.zeros(128, np.int32), np.zeros(128, np.int32)
    assert "shfl" not in ttir(nearest, *args, stage="ptx")
    device.launch(nearest, 1, *args)
    gaps = abs(points[:, None] - centers)
    assert (args[2] == gaps.argmin(1)).all() and (args[3] == (gaps * (gaps > 3)).sum(1)).all()


@ct.kernel
def counted_from_one(a, b, c, last):
    total = ct.zeros((64, 64), ct.float32)
    for j in range(1, max(last, 0) % 64 + 1):
        k = j - 1
        depth = k * 32 + (ct.arange(32, dtype=ct.int32) + 1)
        left = ct.where(depth[None, :] <= 70, ct.load(a, (0, k), (64, 32)), 0).astype(a.dtype)
        total = ct.mma(left, ct.load(b, (k, 0), (32, 64)), total)
    ct.store(c, (0, 0), total)


@pytest.mark.parametrize("last", [0, 1, 4])
def test_a_loop_that_counts_from_one_is_rebased(device, rng, last):
    a, b = (rng.integers(-3, 4, shape).astype(np.float16) for shape in [(64, 128), (128, 64)])
    args, depth = (a, b, np.ones((64, 64), np.float32), last), min(32 * last, 70)
    before, after = (
        ttir(counted_from_one, *args, after=x) for x in ("simplify", "rebase-counters")
    )
    assert before != after
    device.launch(counted_from_one, 1, *args)
    assert (args[2] == a[:, :depth].astype(np.float32) @ b[:depth]).all()
