"""Arguments that share memory keep program order."""

import cuda.tile as ct
import numpy as np
import pytest
from launch_kernels import TILE, bytecode_of, copy, ramp
from numpy.testing import assert_array_equal

import tiletriton
from tiletriton import ArraySpec


@ct.kernel
def write_then_read(x, y, z):
    ct.store(y, (0,), ct.load(x, (0,), (256,)) + 1)
    ct.store(z, (0,), ct.load(x, (0,), (256,)))


@pytest.mark.parametrize("offset", [0, 1, 4, 128])
def test_a_load_sees_a_store_through_another_argument(device, offset):
    memory, z = ramp(512), np.zeros(256, np.float32)
    device.launch(write_then_read, 1, memory[:256], memory[offset:][:256], z)
    expected = ramp(512)
    expected[offset:][:256] = ramp(256) + 1
    assert_array_equal(memory, expected)
    assert_array_equal(z, expected[:256])


def test_bytecode_that_took_its_arrays_to_be_apart_keeps_the_order_too(device):
    x, z = ramp(256), np.zeros(256, np.float32)
    bytecode = bytecode_of(write_then_read, x, x.copy(), z)
    device.launch(bytecode, 1, *(flat for each in (x, x, z) for flat in (each, 256, 1)))
    assert_array_equal(z, ramp(256) + 1)


def test_a_running_sum_through_two_views(device):
    @ct.kernel
    def accumulate(previous, rows):
        for n in range(rows.shape[0]):
            total = ct.load(previous, (n, 0), (1, 256)) + ct.load(rows, (n, 0), (1, 256))
            ct.store(rows, (n, 0), total)

    memory = ramp(40 * 256).reshape(40, 256)
    device.launch(accumulate, 1, memory[:-1], memory[1:], num_stages=3)
    assert_array_equal(memory, ramp(40 * 256).reshape(40, 256).cumsum(0))


def test_an_array_that_is_also_in_a_list(device):
    @ct.kernel
    def through_list(x, outputs, z):
        ct.store(outputs[0], (0,), ct.load(x, (0,), (256,)) + 1)
        ct.store(z, (0,), ct.load(x, (0,), (256,)))

    x, z = ramp(256), np.zeros(256, np.float32)
    device.launch(through_list, 1, x, [x, ramp(256)], z)
    assert_array_equal(z, ramp(256) + 1)


def test_an_exported_kernel_keeps_the_order_too(tmp_path):
    spec, x, z = ArraySpec((256,), "float32"), ramp(256), np.zeros(256, np.float32)
    tiletriton.export_kernel(write_then_read, (spec, spec, spec), tmp_path / "kernel")
    kernel = tiletriton.load_kernel(tmp_path / "kernel")
    for y, added in [(ramp(256), 0), (x, 1), (ramp(256), 1), (x, 2)]:
        kernel.launch(1, x, y, z)
        assert_array_equal(z, ramp(256) + added)


def test_only_a_shared_element_that_is_written_costs_a_variant():
    def code(kernel, *args):
        return tiletriton.code_triton(kernel, args)

    x, both, apart = ramp(256), ramp(1024).reshape(16, 64), ramp(2048).reshape(2, 16, 64)
    assert code(write_then_read, x, x, ramp(256)) != code(write_then_read, x, ramp(256), ramp(256))

    @ct.kernel
    def add(a, b, c):
        ct.store(c, (0,), ct.load(a, (0,), (TILE,)) + ct.load(b, (0,), (TILE,)))

    assert code(add, x, x, ramp(256)) == code(add, x, ramp(256), ramp(256))
    assert code(copy, both[:, 0], both[:, 4]) == code(copy, apart[0, :, 0], apart[1, :, 4])


@ct.kernel
def rescale(x, y):
    for n in range(x.shape[0] // 256):
        lanes = n * 256 + ct.arange(256, dtype=ct.int32)
        ct.scatter(y, lanes, ct.gather(x, lanes) * 2)


@pytest.mark.parametrize("stages", [1, 2, 4])
def test_an_array_that_is_passed_twice_and_then_is_not(device, stages):
    for offset in (0, 256, 0, 16):
        memory, expected = ramp(9 * 256), ramp(9 * 256)
        device.launch(rescale, 1, memory[:2048], memory[offset:][:2048], num_stages=stages)
        for start in range(0, 2048, 256):
            expected[offset + start :][:256] = expected[start:][:256] * 2
        assert_array_equal(memory, expected)


def test_only_the_very_same_array_lets_an_update_in_place_load_ahead():
    def code(x, y):
        return tiletriton.code_triton(rescale, (x, y), stage="ptx", target="sm_90", num_stages=3)

    memory = ramp(65 * 256)
    assert "cp.async" in code(memory[:-256], memory[:-256])
    assert "cp.async" not in code(memory[:-256], memory[256:])


def test_a_kernel_that_was_exported_for_one_array_twice_takes_two(tmp_path):
    x, memory = ramp(2048), ramp(9 * 256)
    tiletriton.export_kernel(rescale, (x, x), tmp_path / "kernel")
    tiletriton.load_kernel(tmp_path / "kernel").launch(1, memory[256:], memory[:2048])
    assert_array_equal(memory[:2048], ramp(9 * 256)[256:] * 2)
