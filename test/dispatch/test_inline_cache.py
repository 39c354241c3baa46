"""A launch with new addresses or scalars skips the front end, and must pack the very same bytes."""

import cuda.tile as ct
import numpy as np
import pytest
from launch_kernels import bytecode_of, matmul, ramp, scale
from numpy.testing import assert_array_equal

import tiletriton
from tiletriton import ArgumentError, ArraySpec
from tiletriton.dispatch.exported import ExportedDispatcher
from tiletriton.dispatch.jit import JitDispatcher


@ct.kernel
def affine(tile: ct.Constant[int], x, slope, shift: ct.Constant[float], y, count):
    values = ct.load(x, (0,), (tile,)) * slope + shift
    ct.store(y, (0,), ct.where(ct.arange(tile, dtype=ct.int32) < count, values, 0.0))


@pytest.fixture(
    params=[
        pytest.param("emulated", marks=pytest.mark.emulator),
        pytest.param("gpu", marks=pytest.mark.gpu),
    ]
)
def cupy(request):
    return __import__("cupy") if request.param == "gpu" else request.getfixturevalue("rocm").cupy


@pytest.fixture
def selections(monkeypatch):
    """The launches that took the long way."""
    calls = []
    for dispatcher in (JitDispatcher, ExportedDispatcher):

        def select(*args, original=dispatcher.select):
            calls.append(None)
            return original(*args)

        monkeypatch.setattr(dispatcher, "select", select)
    return calls


def test_only_a_new_class_of_arguments_takes_the_long_way(cupy, selections):
    vector, kept = ArraySpec((64,), "float32"), []
    kernel = tiletriton.triton_kernel(affine, (64, vector, 1.0, 0.0, vector, 33))
    for size, slope, shift, count, is_new in [
        (64, 2.0, 1.0, 33, True),
        (64, -0.5, 1.0, 35, False),
        (64, 3.0, 1.0, 63, False),
        (64, 3.0, 2.0, 63, True),
        (64, 3.0, 2.0, 48, True),
        (64, 3.0, 2.0, -33, True),
        (64, 3.0, 2.0, -35, False),
        (64, 3, 2.0, 33, True),
        (50, 2.0, 1.0, 33, True),
        (64, 5.0, 1.0, 41, False),
    ]:
        x, y = cupy.asarray(ramp(size) + len(kept)), cupy.asarray(ramp(size))
        kept.append((x, y))
        selections.clear()
        kernel.launch(1, 64, x, slope, shift, y, count)
        assert_array_equal(y.get(), (x.get() * slope + shift) * (ramp(size) < count))
        assert bool(selections) == is_new
    with pytest.raises(ArgumentError, match="out of range"):
        kernel.launch(1, 64, x, 5.0, 1.0, y, 41 + (1 << 31))
    for grid in (0, ([1],)):
        with pytest.raises(ArgumentError, match="grid"):
            kernel.launch(grid, 64, x, 6.0, 1.0, y, 41)


def test_each_grid_is_packed_for_itself(cupy, selections):
    kernel, x, kept = ct.kernel(scale._pyfunc), cupy.asarray(np.ones(256, np.float32)), []
    for blocks, factor in [(3, 2.0), (2, 0.1), (3, 1e39), (2, -1e-45), (2, np.nan), (3, 3.0)]:
        kept.append(y := cupy.asarray(np.zeros(256, np.float32)))
        tiletriton.launch(kernel, blocks, x, y, factor)
        with np.errstate(over="ignore"):
            assert_array_equal(y.get(), np.where(ramp(256) < 64 * blocks, np.float32(factor), 0))
    assert len(selections) == 1


def test_descriptors_follow_the_new_addresses(cupy, selections, rng):
    kernel, kept = ct.kernel(matmul._pyfunc), []
    for _ in range(3):
        a, b = rng.integers(-3, 4, (2, 128, 128)).astype(np.float16)
        kept.append([cupy.asarray(each) for each in (a, b, np.zeros((128, 128), np.float32))])
        tiletriton.launch(kernel, (2, 2), *kept[-1])
        assert_array_equal(kept[-1][2].get(), a.astype(np.float32) @ b)
    assert len(selections) == 1


@pytest.mark.parametrize("is_exported", [False, True])
def test_bytecode_and_exported_kernels_repeat_too(cupy, selections, tmp_path, is_exported):
    x, first, second = (cupy.asarray(ramp(64)) for _ in range(3))
    bytecode, args = bytecode_of(scale, x, x, 1.0), (x, 64, 1, x, 64, 1, 1.0)
    kernel = tiletriton.triton_kernel(bytecode, args)
    if is_exported:
        tiletriton.export_kernel(bytecode, args, tmp_path / "scale")
        kernel = tiletriton.load_kernel(tmp_path / "scale")
    kernel.launch(1, x, 64, 1, first, 64, 1, 2.0)
    kernel.launch(1, first, 64, 1, second, 64, 1, 3.0)
    assert_array_equal(second.get(), 6 * ramp(64))
    assert len(selections) == 1


def test_another_device_is_noticed(rocm):
    w, x = rocm.cupy.asarray(ramp(64)), rocm.cupy.asarray(ramp(64))
    kernel = tiletriton.triton_kernel(scale, (w, x, 2.0))
    kernel.launch(1, w, x, 2.0)
    rocm.cupy.cuda.runtime.setDevice(1)
    y, z = rocm.cupy.asarray(ramp(64)), rocm.cupy.asarray(ramp(64))
    with pytest.raises(ArgumentError, match="different devices"):
        kernel.launch(1, x, y, 2.0)
    kernel.launch(1, y, z, 2.0)
    assert [each.device for each in rocm.dispatches] == [0, 1]


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_another_alignment_is_noticed(library, selections):
    module = pytest.importorskip(library)
    x, y = (
        module.asarray(ramp(400), **({"device": "cuda"} if library == "torch" else {}))
        for _ in range(2)
    )
    kernel = ct.kernel(scale._pyfunc)
    for start in (0, 64, 129, 197):
        tiletriton.launch(kernel, 1, x[start : start + 64], y[start : start + 64], float(start))
        assert y[start : start + 64].tolist() == (ramp(400)[start : start + 64] * start).tolist()
    assert len(selections) == 2


def test_a_layout_that_was_dropped_is_learned_again(selections, monkeypatch):
    monkeypatch.setattr("tiletriton.dispatch.inline_cache._MAX_REMEMBERED", 2)
    kernel, arrays = (
        tiletriton.triton_kernel(scale, (ramp(),) * 2 + (1.0,)),
        map(ramp, (64, 65, 67)),
    )
    first, *others = arrays
    for x in (first, first, *others, first, first):
        selections.clear()
        kernel.launch(1, x, x, 1.0)
    assert not selections
