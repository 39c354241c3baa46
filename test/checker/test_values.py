"""Lanes that must not be used. Each bug comes with the correct kernel that is nearest to it."""

import cuda.tile as ct
import numpy as np
import pytest

from tiletriton.executor import poison

ZERO, UNDETERMINED = ct.PaddingMode.ZERO, ct.PaddingMode.UNDETERMINED
Flag = ct.Constant[bool]


def floats(*shape):
    return np.ones(shape, np.float32)


def integers(*values):
    return np.array(values, np.int32)


@pytest.mark.parametrize("target", ["sm_90", "gfx942"])
def test_padding_in_a_sum(check, target):
    @ct.kernel
    def total(x, out, masks: Flag):
        tile = ct.load(x, 0, 128)
        if masks:
            tile = ct.where(ct.arange(128, dtype=ct.int32) < x.shape[0], tile, 0)
        ct.store(out, 0, ct.sum(tile))

    found = check(total, 1, floats(100), out := floats(1), False, target=target)
    found.are("padding", ("ct.store", "a store to `out`"), ("ct.load", "outside `x`"))
    assert out == 100
    assert not check(total, 1, floats(100), out, True) + check(total, 1, floats(128), out, False)


def test_padding_that_a_store_drops_is_no_finding(check):
    @ct.kernel
    def add(x, y):
        tile = ct.load(x, (ct.bid(0), 0), (4, 64))
        ct.store(y, (0, ct.bid(0)), ct.transpose(ct.cumsum(ct.exp(tile), 1)))

    assert not check(add, 3, floats(10, 50), floats(50, 10))
    assert check(add, 3, floats(10, 50), floats(51, 10))


@pytest.mark.parametrize(("dtype", "is_harmless"), [(np.float32, False), (np.int8, True)])
def test_padding_in_a_dot(check, dtype, is_harmless):
    @ct.kernel
    def matmul(a, b, c):
        total = ct.zeros((32, 32), c.dtype)
        for k in range(ct.num_tiles(a, 1, (32, 32))):
            left = ct.load(a, (0, k), (32, 32), padding_mode=ZERO)
            total = ct.mma(left, ct.load(b, (k, 0), (32, 32)), total)
        ct.store(c, (0, 0), total)

    def run(k):
        c = np.zeros((20, 20), np.int32 if is_harmless else dtype)
        return check(matmul, 1, np.ones((20, k), dtype), np.ones((k, 20), dtype), c)

    assert not run(64)
    assert [each.kind for each in run(50)] == ["padding"] * (not is_harmless)


def test_padding_in_a_branch_a_loop_and_an_address(check):
    @ct.kernel
    def kernel(x, out, way: ct.Constant[int]):
        tile, count = ct.load(x, 0, 4), 0
        if way == 0 and ct.max(tile) > 5:
            count = 1
        if way == 1:
            for _ in range(ct.sum(tile)):
                count += 1
        if way == 2:
            while count < ct.max(tile):
                count += 1
        if way == 3:
            ct.scatter(out, tile, 1)
        ct.store(out, 0, count)

    for way, sink in enumerate(["a branch", "a loop's bounds", "a branch", "the address of"]):
        [found] = check(kernel, 1, integers(1, 2, 3), integers(0, 0, 0, 0), way)
        assert found.kind == "padding" and sink in found.notes[0].text
        assert not check(kernel, 1, integers(1, 2, 3, 0), integers(0, 0, 0, 0), way)


def test_division_by_zero_on_a_live_lane(check):
    @ct.kernel
    def divide(a, b, out):
        quotient = ct.load(a, 0, 4, padding_mode=ZERO) // ct.load(b, 0, 4, padding_mode=ZERO)
        ct.store(out, 0, quotient)

    a, out = integers(4, 4, 4), integers(0, 0, 0)
    assert not check(divide, 1, a, integers(1, 2, 4), out)
    found = check(divide, 1, a, integers(1, 0, 4), out)
    found.are("division", ("ct.store", "division by zero"), ("//", "divisor is zero"))


def test_extract_out_of_range(check):
    @ct.kernel
    def kernel(x, out, index):
        ct.store(out, 0, ct.extract(ct.load(x, 0, 16), index, 4))

    assert not check(kernel, 1, floats(16), floats(4), 3)
    found = check(kernel, 1, floats(16), floats(4), 4)
    found.are("extract", ("ct.extract", "slice 4 along axis 0, which has 4"))


@pytest.mark.parametrize("is_view", [False, True])
def test_an_index_that_overflowed(check, is_view):
    @ct.kernel
    def kernel(x, out, stride, is_view: Flag):
        start = ct.bid(0) * stride
        value = ct.load(x, start, 1, padding_mode=ZERO) if is_view else ct.gather(x, start)
        ct.store(out, ct.bid(0), value)

    assert not check(kernel, 2, floats(8), floats(4), 2**30, is_view)
    found = check(kernel, 4, floats(8), floats(4), 2**30, is_view)
    found.are("overflow", ("ct.gather", "a load from `x`, in block 2"), ("* stride", "wraps"))


def test_a_hash_wraps_on_purpose(check):
    @ct.kernel
    def kernel(table, out):
        mixed = ct.arange(8, dtype=ct.int32) * 1103515245 + 12345
        picked = ct.gather(table, mixed % 7) + ct.gather(table, mixed & 7)
        ct.store(out, 0, picked + mixed + ct.gather(table, ct.where(mixed > 0, 1, 2)))

    assert not check(kernel, 1, integers(*range(8)), integers(*range(8)))


def test_a_tile_wholly_outside_its_array(check):
    @ct.kernel
    def fill(out):
        ct.store(out, ct.bid(0), ct.ones(64, ct.float32))

    assert not check(fill, 2, floats(100))
    check(fill, 3, floats(100)).are("outside", ("ct.store", "block 2 stores a tile"))


def test_the_first_nan(check):
    @ct.kernel
    def softmax(x, out):
        powers = ct.exp(ct.load(x, 0, 8, padding_mode=ct.PaddingMode.NEG_INF))
        ct.store(out, 0, powers / ct.sum(powers))

    assert not check(softmax, 1, floats(5) * 100, floats(5))
    assert not check(softmax, 1, floats(5), floats(5), also=["nan"])
    found = check(softmax, 1, floats(5) * 100, floats(5), also=["NaN"])
    found.are("nan", ("ct.store", "`out`"), ("ct.exp", "first appears"))
    found = check(softmax, 1, floats(5) * np.nan, floats(5), also=["nan"])
    found.are("nan", ("ct.store", "from an input"))


@ct.kernel
def copy(x, out):
    ct.store(out, (ct.bid(0), 0), ct.load(x, (ct.bid(0), 0), (2, 8)))


def test_outputs_left_unwritten(check):
    assert not check(copy, 3, floats(5, 8), floats(5, 9)[:, :8], also=["unwritten"])
    found = check(copy, 2, floats(5, 8), floats(5, 8), also=["unwritten"])
    found.are("unwritten", ("ct.store", "8 of the 40 elements of `out`"))
    assert "[4, 0]" in found[0].notes[0].text


@pytest.mark.parametrize("dtype", [np.float32, np.int8, bool])
def test_memory_that_was_never_written(check, dtype):
    with poison.in_numpy():
        x, out = np.empty((4, 8), dtype), np.empty((4, 8), dtype)
    x[:3] = 1
    assert not check(copy, 2, x, out[:3], also=["uninitialized"])
    found = check(copy, 2, x, out, also=["uninitialized"])
    found.are("uninitialized", ("ct.store", "never written"), ("ct.load", "from `x`"))


def test_a_sum_into_memory_that_was_never_written(check):
    @ct.kernel
    def count(out):
        ct.atomic_add(out, 0, 1)

    with poison.in_numpy():
        out = np.empty(1, np.int32)
    assert [each.kind for each in check(count, 1, out, also=["all"])] == ["uninitialized"]
    assert not check(count, 1, integers(0), also=["all"])


def test_what_a_masked_atomic_returns(check):
    @ct.kernel
    def kernel(x, out, swaps: Flag):
        lanes = ct.arange(4, dtype=ct.int32)
        ct.store(out, 0, ct.atomic_cas(x, lanes, 0, 1) if swaps else ct.atomic_add(x, lanes, 1))

    assert not check(kernel, 1, integers(0, 0), integers(0, 0, 0, 0), True)
    assert check(kernel, 1, integers(0, 0), integers(0, 0, 0, 0), False)[0].kind == "padding"
