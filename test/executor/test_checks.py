"""The CPU executor stops at what would go wrong unnoticed on a GPU, and names the source line."""

import linecache

import cuda.tile as ct
import numpy as np
import pytest

import tiletriton
from tiletriton.backends.triton.lowering import dot
from tiletriton.passes import order


def failing_line(message, kernel, grid, *args):
    with pytest.raises(tiletriton.KernelError, match=message) as caught:
        tiletriton.launch(kernel, grid, *args)
    where = caught.value.location
    assert where.file == __file__
    return linecache.getline(where.file, where.line).strip()


@pytest.mark.parametrize(
    ("source", "target", "line"), [(1, 0, "x = ct.gather"), (0, -1, "ct.scatter")]
)
def test_unmasked_access_outside_its_array(source, target, line):
    @ct.kernel
    def kernel(a, b, source, target):
        lanes = ct.arange(8, dtype=ct.int32)
        x = ct.gather(a, lanes + source, check_bounds=False)
        ct.scatter(b, lanes + target, x, check_bounds=False)

    memory = np.arange(32, dtype=np.int32)
    args = memory[:8], memory[16:24], source, target
    assert failing_line("out of bounds", kernel, 1, *args).startswith(line)
    np.testing.assert_array_equal(memory, np.arange(32))


def test_false_divisibility_of_a_loaded_value():
    @ct.kernel
    def kernel(starts, out):
        start = ct.assume_divisible_by(ct.load(starts, 0, ()), 8)
        ct.scatter(out, start + ct.arange(8, dtype=ct.int32), 1)

    out = np.zeros(32, np.int32)
    tiletriton.launch(kernel, 1, np.array([16], np.int32), out)
    assert out.sum() == 8
    line = failing_line("divisible by 8", kernel, 1, np.array([12], np.int32), out)
    assert "assume_divisible_by" in line


def test_false_divisibility_of_an_argument_does_no_harm(device):
    """A launch measures its arguments, and no hint goes beyond that."""

    @ct.kernel
    def kernel(out, start):
        start = ct.assume_divisible_by(start, 8)
        ct.scatter(out, start + ct.arange(8, dtype=ct.int32), 1)

    out = np.zeros(32, np.int32)
    device.launch(kernel, 1, out, 13)
    assert np.flatnonzero(out).tolist() == list(range(13, 21))


def test_dot_under_the_minimum_k(monkeypatch):
    @ct.kernel
    def kernel(a, c):
        x = ct.load(a, (0, 0), (16, 4))
        product = ct.mma(x, ct.transpose(x), ct.zeros((16, 16), ct.float32))
        ct.store(c, (0, 0), product)

    monkeypatch.setattr(dot, "_MIN_K_BITS", 0)
    args = np.ones((16, 4), np.float16), np.zeros((16, 16), np.float32)
    assert "ct.mma" in failing_line("K", kernel, 1, *args)


def test_missing_barrier(monkeypatch):
    @ct.kernel
    def kernel(scratch, out):
        lanes = ct.arange(256, dtype=ct.int32)
        ct.store(scratch, 0, lanes)
        x = ct.gather(scratch, 255 - lanes)
        ct.store(out, 0, x)

    monkeypatch.setitem(order.CANONICAL, "barriers", lambda unit: False)
    assert "ct.gather" in failing_line("missing barrier", kernel, 1, *np.zeros((2, 256), np.int32))


def test_wait_that_cannot_end():
    @ct.kernel
    def kernel(lock):
        while ct.atomic_cas(lock, 0, 0, 1) == 1:
            pass

    assert failing_line("no block can end", kernel, 3, np.zeros(1, np.int32)).startswith("while")


@pytest.mark.parametrize("rows", [2, 256])
def test_access_in_the_gap_of_a_view(rows):
    @ct.kernel
    def kernel(view, size: ct.Constant[int], width: ct.Constant[int]):
        lanes = ct.arange(size, dtype=ct.int32)[:, None], ct.arange(width, dtype=ct.int32)[None, :]
        ct.scatter(view, lanes, 1, check_bounds=False)

    whole = np.zeros((rows + 1, 8), np.int32)
    assert "ct.scatter" in failing_line("offset 5 .* in a gap", kernel, 1, whole[:, :5], rows, 8)
    assert not whole.any()
    tiletriton.launch(kernel, 1, whole[:, :5], rows, 4)
    assert whole.sum() == rows * 4


def test_the_first_block_at_fault_is_named():
    @ct.kernel
    def kernel(x):
        lanes = (ct.bid(1) * 8 + ct.bid(0)) * 64 + ct.arange(64, dtype=ct.int32)
        if ct.bid(0) % 2:
            ct.scatter(x, lanes, 1, check_bounds=False)

    message = r"element 1407 of .* spans 1300 \(in block \(5, 2, 0\)\)"
    failing_line(message, kernel, (8, 8), np.zeros(1300, np.int32))


def test_a_missing_barrier_is_not_hidden_by_other_blocks(monkeypatch):
    """All blocks read element 0, and only the first then writes it."""

    @ct.kernel
    def kernel(x, offset):
        ct.scatter(x, ct.bid(0) + offset, ct.gather(x, 0) + 1)

    monkeypatch.setitem(order.CANONICAL, "barriers", lambda unit: False)
    failing_line(r"missing barrier.*block \(0, 0, 0\)", kernel, 9, np.zeros(16, np.int32), 0)
    tiletriton.launch(kernel, 9, np.zeros(16, np.int32), 1)
