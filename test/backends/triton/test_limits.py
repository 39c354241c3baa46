"""Code that no chip could launch falls back, or is refused with the cause."""

import re
from dataclasses import replace

import cuda.tile as ct
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tiletriton
from tiletriton import ArraySpec, CompileError
from tiletriton.schedule import model


@ct.kernel
def accumulators(a, b, c, turns, count: ct.Constant[int]):
    first = second = third = ct.zeros((128, 256), ct.float32)
    for k in range(turns):
        right = ct.load(b, (k, 0), (16, 256))
        first = ct.mma(ct.load(a, (0, k), (128, 16)), right, first)
        second = ct.mma(ct.load(a, (1, k), (128, 16)), right, second)
        if count == 3:
            third = ct.mma(ct.load(a, (2, k), (128, 16)), right, third)
    ct.store(c, (0, 0), first + second + third)


MATRICES = *[ArraySpec((512, 512), "float16")] * 2, ArraySpec((128, 256), "float32")


def test_accumulators_that_fill_tensor_memory():
    args = *MATRICES, 3, 2
    ptx = tiletriton.code_triton(accumulators, args, stage="ptx", target="sm_100", num_ctas=1)
    assert re.search(r"tcgen05\.alloc.*, 512;", ptx)
    assert "tcgen05.mma" in ptx


def test_accumulators_beyond_tensor_memory():
    with pytest.raises(CompileError, match=r"768 columns of tensor memory.* sm_100 has 512"):
        tiletriton.triton_kernel(accumulators, (*MATRICES, 3, 3), target="sm_100", num_ctas=1)


@ct.kernel
def centred(x, y):
    tile = ct.load(x, 0, 1 << 16)
    ct.store(y, 0, tile - ct.max(tile))


def test_a_block_of_many_warps_and_registers_can_be_launched(device):
    x, y = np.arange(1 << 16, dtype=np.float32), np.zeros(1 << 16, np.float32)
    device.launch(centred, 1, x, y, num_warps=32, max_registers=255)
    assert_array_equal(y, x - x.max())


@pytest.mark.parametrize("warps", [16, 32])
def test_a_block_fits_the_register_file(warps):
    args = (ArraySpec((1 << 16,), "float32"),) * 2
    kernel = tiletriton.triton_kernel(
        centred, args, target="sm_90", num_warps=warps, max_registers=255
    )
    report = kernel.report()
    assert report.options["num_warps"] == warps
    assert 0 < report.registers * warps * 32 <= 65536


def test_the_assembled_code_is_checked_too(monkeypatch):
    """Here the model does not limit the registers."""
    schedule = model.Model.schedule
    monkeypatch.setattr(
        model.Model, "schedule", lambda *a: replace(schedule(*a), max_registers=255)
    )
    args = (ArraySpec((1 << 16,), "float32"),) * 2
    report = tiletriton.triton_kernel(centred, args, target="sm_90", num_warps=32).report()
    assert report.registers > 64
    assert report.registers * report.options["num_warps"] * 32 <= 65536
