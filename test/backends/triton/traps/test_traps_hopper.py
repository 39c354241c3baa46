"""Operands that Hopper's MMA would take from the wrong registers, slot or block."""

import itertools
import re

import cuda.tile as ct
import numpy as np
import pytest
from devices import Gpu
from numpy.testing import assert_array_equal

import tiletriton
from tiletriton.base.targets import TARGETS


@ct.kernel
def kept_operand(q, k, v, out):
    query = ct.load(q, (0, 0), (64, 64)).astype(ct.tfloat32)
    total = ct.zeros((64, 64), ct.float32)
    for n in range(ct.num_tiles(v, 0, (64, 64))):
        keys = ct.load(k, (0, n), (64, 64)).astype(ct.tfloat32)
        scores = ct.mma(query, keys, ct.zeros((64, 64), ct.float32))
        weights = ct.maximum(scores - ct.max(scores, 1, keepdims=True), -8).astype(ct.tfloat32)
        total = ct.mma(weights, ct.load(v, (n, 0), (64, 64)).astype(ct.tfloat32), total)
    ct.store(out, (0, 0), total)


@pytest.fixture
def attention(rng):
    """A column-major query goes to the MMA through registers."""
    shapes = {(64, 64): "F", (64, 192): "C", (192, 64): "F"}
    q, k, v = (rng.integers(-3, 4, shape).astype("f", order) for shape, order in shapes.items())
    scores = (q @ k).reshape(64, 3, 64)
    expected = np.maximum(scores - scores.max(2, keepdims=True), -8).reshape(64, 192) @ v
    return (q, k, v, np.zeros((64, 64), "f")), expected


def test_an_operand_that_a_loop_keeps_in_registers(device, attention):
    args, expected = attention
    device.launch(kept_operand, 1, *args)
    assert_array_equal(args[-1], expected)


def test_so_it_is_in_an_export_for_older_drivers(device, attention, tmp_path):
    args, expected = attention
    tiletriton.export_kernel(kept_operand, args, tmp_path / "k.ttk", targets=[device.target.name])
    kernel = tiletriton.load_kernel(tmp_path / "k.ttk")
    if device.is_gpu:
        import cupy

        args = [cupy.asarray(each) for each in args]
    kernel.launch(1, *args)
    assert args[-1].tolist() == expected.tolist()


@pytest.mark.parametrize("cuda", [12, 13])
def test_its_registers_are_written_before_each_use(cuda, attention):
    target = TARGETS["sm_90"].for_driver(cuda)
    sass = tiletriton.code_triton(kept_operand, attention[0], stage="sass", target=target)
    first = re.search(r"HGMMA\S+ R\d+, (R\d+),", sass)
    repeated = re.findall(r"BRA.*\((\.L_x_\d+)\)", sass[first.end() :])
    start = max(at for label in repeated if (at := sass.find(f"{label}:")) < first.start())
    assert re.search(rf"\*/\s+[A-Z]\S* {first[1]},", sass[start : first.start()])


@ct.kernel
def linear(a, b, c):
    total = ct.zeros((128, 128), ct.float32)
    for k in range(ct.num_tiles(a, 1, (128, 32))):
        total = ct.mma(ct.load(a, (0, k), (128, 32)), ct.load(b, (k, 0), (32, 128)), total)
    ct.store(c, (0, 0), total)


@pytest.mark.parametrize("orders", ["CC", "CF", "FC", "FF"])
@pytest.mark.parametrize(("ctas", "warps"), [(2, 4), (4, 16)])
def test_transposed_operands_of_a_divided_dot(device, rng, orders, ctas, warps):
    a, b = (rng.integers(-3, 4, (128, 128)).astype(np.float16, order) for order in orders)
    c = np.zeros((128, 128), np.float32)
    device.launch(linear, 1, a, b, c, num_ctas=ctas, num_warps=warps)
    assert_array_equal(c, a.astype(np.float32) @ b)


@ct.kernel
def linear_and_sums(a, b, c, sums):
    total, weight = ct.zeros((64, 32), ct.float32), ct.zeros(64, ct.float32)
    for k in range(ct.num_tiles(a, 1, (64, 64))):
        left = ct.load(a, (ct.bid(0), k), (64, 64))
        total = ct.mma(left, ct.load(b, (k, 0), (64, 32)), total)
        weight += ct.sum(left.astype(ct.float32), 1)
    ct.store(c, (ct.bid(0), 0), total)
    ct.store(sums, ct.bid(0), weight)


@pytest.fixture
def twice_used(rng):
    a, b = (rng.integers(-3, 4, shape).astype(np.float16) for shape in [(256, 512), (512, 32)])
    return a, b, np.zeros((256, 32), np.float32), np.zeros(256, np.float32)


@pytest.mark.parametrize("tma", [False, True])
@pytest.mark.parametrize(
    "options",
    [{}, {"explicit": False}, {"explicit": False, "num_stages": 2, "num_warps": 16}],
    ids=str,
)
def test_an_operand_with_a_second_use(device, twice_used, options, tma):
    a, b, c, sums = twice_used
    device.launch(linear_and_sums, 4, *twice_used, tma=tma, **options)
    assert_array_equal(c, a.astype(np.float32) @ b)
    assert_array_equal(sums, a.sum(1, np.float32))


def test_its_slot_is_not_refilled_under_the_mma(twice_used):
    def code(kernel, args, stage):
        options = {"target": "sm_90", "tma": False, "num_stages": 3, "explicit": False}
        return tiletriton.code_triton(kernel, args, stage=stage, **options)

    def leaves_an_mma_in_flight(ptx):
        steps = re.findall(r"wgmma.commit_group|wgmma.wait_group\S* 0|cp.async.c[ag]", ptx)
        return any(a.endswith("group") and b.startswith("cp") for a, b in itertools.pairwise(steps))

    assert not leaves_an_mma_in_flight(code(linear_and_sums, twice_used, "ptx"))
    assert "num_stages=1" in code(linear_and_sums, twice_used, "triton")
    square = [np.zeros((128, 128), np.float16)] * 2 + [np.zeros((128, 128), np.float32)]
    assert leaves_an_mma_in_flight(code(linear, square, "ptx"))


@ct.kernel
def wide_keys(q, k, out):
    """The keys fit shared memory only once, so the descriptors of both dots never change."""
    queries, total = ct.load(q, (0, 0), (512, 16)), ct.zeros((512, 16), ct.float32)
    for n in range(ct.num_tiles(k, 0, (128, 512))):
        keys = ct.load(k, (n, 0), (128, 512))
        scores = ct.mma(keys, queries, ct.zeros((128, 16), ct.float32))
        total = ct.mma(ct.transpose(keys), ct.maximum(scores, 0.0).astype(k.dtype), total)
    ct.store(out, (0, 0), total)


@pytest.fixture
def latent(rng):
    q, k = (rng.integers(-1, 2, shape).astype(np.float16) for shape in ((512, 16), (384, 512)))
    return q, k, np.zeros((512, 16), np.float32)


def test_descriptors_that_a_loop_keeps_do_not_spill(latent):
    report = tiletriton.triton_kernel(wide_keys, latent, target="sm_90", num_warps=4).report()
    assert report.spilled_bytes == 0


@pytest.mark.gpu
def test_they_still_point_at_their_operands(latent):
    q, k, out = latent
    Gpu().launch(wide_keys, 1, *latent, num_warps=4)
    wide = k.astype(np.float32)
    assert_array_equal(out, wide.T @ np.maximum(wide @ q, 0))
