"""Blocks that run together give what they would give one by one."""

import io
import sys

import cuda.tile as ct
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tiletriton
from tiletriton.executor import exact, interpreter, progress, steps


@pytest.fixture(params=[1, 5 * 128, 1 << 18], ids="{} elements a batch".format)
def batches(request, monkeypatch):
    monkeypatch.setattr(interpreter, "BATCH_ELEMENTS", request.param)


@ct.kernel
def wander(x, y):
    block = ct.bid(0)
    tile, n = ct.load(x, block, 128), block + 1
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        tile += 1
    for k in range(block % 3, block % 7, 1 + block % 2):
        if k % 2:
            tile = tile * 2 + ct.sum(ct.load(x, k, 128))
    ct.store(y, block, ct.cumsum(tile, 0))


def test_blocks_that_take_different_ways(batches, rng):
    x = rng.integers(0, 9, (23, 128), np.int32)
    expected, y = x.copy(), np.zeros(x.size, np.int32)
    for block, tile in enumerate(expected):
        n = block + 1
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            tile += 1
        for k in range(block % 3, block % 7, 1 + block % 2):
            tile[:] = tile * 2 + x[k].sum() if k % 2 else tile
    tiletriton.launch(wander, 23, x.ravel(), y)
    assert_array_equal(y, expected.cumsum(1).ravel())


@ct.kernel
def tickets(keys, counts, drawn):
    ct.store(drawn, ct.bid(0), ct.atomic_add(counts, ct.load(keys, ct.bid(0), 128), 1))


@pytest.mark.parametrize("bins", [2, 900])
def test_atomics_on_one_element_take_turns(batches, bins, rng):
    keys, counts = rng.integers(0, bins, 9 * 128, np.int32), np.zeros(bins, np.int32)
    tiletriton.launch(tickets, 9, keys, counts, drawn := np.zeros_like(keys))
    assert_array_equal(counts, np.bincount(keys, minlength=bins))
    for key in range(bins):
        assert sorted(drawn[keys == key]) == list(range(counts[key]))


def test_a_block_may_wait_for_a_later_one():
    @ct.kernel
    def kernel(turn, order):
        while ct.atomic_add(turn, 0, 0) != 5 - ct.bid(0):
            pass
        ct.scatter(order, 5 - ct.bid(0), ct.bid(0))
        ct.atomic_add(turn, 0, 1)

    tiletriton.launch(kernel, 6, np.zeros(1, np.int32), order := np.zeros(6, np.int32))
    assert order.tolist() == [5, 4, 3, 2, 1, 0]


def test_an_index_wraps_as_it_would_in_each_lane():
    @ct.kernel
    def kernel(out, start):
        lanes = start + ct.bid(0) * 512 + ct.arange(512, dtype=ct.int32)
        ct.store(out, ct.bid(0), lanes.astype(ct.int64) + (lanes > 0))

    tiletriton.launch(kernel, 2, out := np.zeros(1024, np.int64), start := 2**31 - 700)
    lanes = (start + np.arange(1024)).astype(np.int32)
    assert_array_equal(out, lanes.astype(np.int64) + (lanes > 0))


def test_the_quick_fma_rounds_once(rng):
    a, b = (1 + rng.integers(0, 1 << 12, (2, 50_000)) / 4096).astype(np.float32)
    c = np.ldexp(rng.choice([-1.0, 1.0], 50_000), rng.integers(-80, -20, 50_000)).astype(np.float32)
    expected = exact._exactly("fma", "rn", a, b, c)
    assert (expected != (a.astype(float) * b + c).astype(np.float32)).any()
    assert_array_equal(exact.compute("fma", "rn", a, b, c), expected)


@ct.kernel
def double(x):
    ct.store(x, ct.bid(0), ct.load(x, ct.bid(0), 256) * 2)


def test_a_large_grid_takes_few_batches(monkeypatch):
    runs, x = [], np.ones(4096 * 256, np.float32)
    monkeypatch.setattr(interpreter, "run", lambda *args: runs.append(1) or steps.run(*args))
    tiletriton.launch(double, 4096, x)
    assert (x == 2).all() and len(runs) < 10


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_on_a_terminal_only(is_terminal, monkeypatch):
    screen = type("Screen", (io.StringIO,), {"isatty": lambda self: is_terminal})()
    monkeypatch.setattr(sys, "stderr", screen)
    tiletriton.launch(double, 3, np.ones(768))
    assert not screen.getvalue()
    monkeypatch.setattr(progress, "PATIENCE", 0)
    tiletriton.launch(double, 3, np.ones(768))
    assert ("double: 100%" in screen.getvalue()) == is_terminal


@ct.kernel
def lower_product(a, b, c):
    i, j, total = ct.bid(0), ct.bid(1), ct.zeros((32, 32), ct.float32)
    for k in range(i + 1):
        right = ct.load(b, (j, k), (32, 32))
        if j != 1:
            total = ct.mma(ct.load(a, (i, k), (32, 32)), ct.transpose(right), total) + right
    ct.store(c, (i, j), total)


@pytest.mark.parametrize("tma", [False, True])
def test_blocks_that_share_the_tiles_of_a_dot(tma, rng):
    a, b, c = rng.integers(-3, 4, (3, 128, 128)).astype(np.float16)
    tiletriton.launch(lower_product, (4, 4), a, b, c := c.astype("f"), tma=tma)
    below = np.kron(np.tri(4), np.ones((32, 32)))
    added = b.reshape(4, 32, 4, 32).cumsum(2).transpose(2, 1, 0, 3).reshape(128, 128)
    assert_array_equal(c, (a * below @ b.T + added) * (np.arange(128) // 32 != 1))
