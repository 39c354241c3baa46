"""Two ways to write one kernel get the same schedule, and the same checks of their accesses."""

import cuda.tile as ct
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tiletriton

ROWS, COLUMNS, BLOCKS = 24, 512, 4


def double(x, y, row):
    ct.store(y, (row, 0), ct.load(x, (row, 0), (1, COLUMNS)) * 2)


@ct.kernel
def by_the_grid(x, y):
    for row in range(ct.bid(0), x.shape[0], ct.num_blocks(0)):
        double(x, y, row)


@ct.kernel
def by_a_constant(x, y):
    for row in range(ct.bid(0), x.shape[0], BLOCKS):
        double(x, y, row)


@ct.kernel
def by_turns(x, y):
    for turn in range(x.shape[0] // BLOCKS):
        double(x, y, turn * ct.num_blocks(0) + ct.bid(0))


@ct.kernel
def by_a_second_variable(x, y):
    row = ct.bid(0)
    for _ in range(x.shape[0] // BLOCKS):
        double(x, y, row)
        row += BLOCKS


@pytest.mark.parametrize("kernel", [by_the_grid, by_a_constant, by_turns, by_a_second_variable])
def test_a_loop_over_the_grid_is_prefetched(device, kernel):
    x = np.arange(ROWS * COLUMNS, dtype=np.float32).reshape(ROWS, COLUMNS)
    device.launch(kernel, BLOCKS, x, y := np.zeros_like(x))
    assert_array_equal(y, 2 * x)
    assert (
        tiletriton.triton_kernel(kernel, (x, y), target="sm_90").report().options["num_stages"] > 1
    )


@ct.kernel
def by_tiles(x, y):
    total = ct.zeros(64, ct.float32)
    for k in range(ct.num_tiles(x, 0, 64)):
        total += ct.load(x, k, 64)
    ct.store(y, 0, total)


@ct.kernel
def by_rounding_up(x, y):
    total = ct.zeros(64, ct.float32)
    for k in range((x.shape[0] + 63) // 64):
        total += ct.load(x, k, 64)
    ct.store(y, 0, total)


@ct.kernel
def by_elements(x, y):
    total = ct.zeros(64, ct.float32)
    for start in range(0, x.shape[0], 64):
        total += ct.load(x, start // 64, 64)
    ct.store(y, 0, total)


@ct.kernel
def backwards_from_one(x, y):
    total, count = ct.zeros(64, ct.float32), ct.cdiv(x.shape[0], 64)
    if count > 0:
        for k in range(1, count + 1):
            total += ct.load(x, count - k, 64)
    ct.store(y, 0, total)


@pytest.mark.parametrize("kernel", [by_tiles, by_rounding_up, by_elements, backwards_from_one])
def test_a_loop_over_an_array_needs_no_mask(device, kernel):
    x, y = np.arange(640, dtype=np.float32), np.zeros(64, np.float32)
    device.launch(kernel, 1, x, y)
    assert_array_equal(y, x.reshape(10, 64).sum(0))
    assert (
        "unmasked" in tiletriton.triton_kernel(kernel, (x, y), target="sm_90").report().remarks[0]
    )
