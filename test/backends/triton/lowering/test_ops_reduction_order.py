"""A reduction keeps the order of its elements where its body may depend on that."""

import cuda.tile as ct
import numpy as np
import pytest

import tiletriton


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("shape", [(2, 4), (8, 256), (128, 2)])
def test_affine_maps_compose_in_order(device, rng, shape, axis):
    @ct.kernel
    def compose(scales, shifts, out, shape: ct.Constant[tuple[int, int]], axis: ct.Constant[int]):
        maps = ct.load(scales, (0, 0), shape), ct.load(shifts, (0, 0), shape)
        _, shift = ct.reduce(maps, axis, lambda a, b, c, d: (a * c, b * c + d), (1, 0))
        ct.store(out, (0,), shift)

    scales = rng.choice([-1, 1], shape).astype(np.int32)
    shifts = rng.integers(-9, 9, shape, np.int32)
    out, expected = np.zeros((2, shape[1 - axis]), np.int32)
    device.launch(compose, 1, scales, shifts, out, shape, axis)
    for scale, shift in zip(
        np.moveaxis(scales, axis, 0), np.moveaxis(shifts, axis, 0), strict=True
    ):
        expected = expected * scale + shift
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("dtype", ["float16", "float32", "int32"])
def test_the_usual_reductions_need_no_scan(dtype):
    @ct.kernel
    def usual(x, y):
        tile = ct.load(x, (0,), (256,))
        values = ct.sum(tile) + ct.prod(tile) + ct.max(tile) + ct.min(tile)
        ct.store(y, (0,), values.astype(ct.int32) + ct.argmax(tile) + ct.argmin(tile))

    args = tiletriton.ArraySpec((256,), dtype), tiletriton.ArraySpec((1,), "int32")
    code = tiletriton.code_triton(usual, args)
    # The first four are fused.
    assert (code.count('"tt.reduce"'), code.count("tt.scan")) == (3, 0)
