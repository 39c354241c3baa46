"""An array that is passed as both keys and values is loaded once, and only then."""

import cuda.tile as ct
import numpy as np
import pytest
from inspecting import report
from numpy.testing import assert_array_equal

import tiletriton

Int = ct.Constant[int]
ZERO = ct.PaddingMode.ZERO
DEPTH = 256


@ct.kernel
def attend(q, k, v, out, heads: Int, turn: Int):
    queries = ct.load(q, (ct.bid(0), 0), (heads, DEPTH))
    total = ct.zeros((heads, DEPTH), ct.float32)
    for j in range(ct.cdiv(k.shape[0], turn)):
        keys = ct.load(k, (0, j), (DEPTH, turn), order=(1, 0), padding_mode=ZERO)
        scores = ct.mma(queries, keys, ct.zeros((heads, turn), ct.float32))
        values = ct.load(v, (j, 0), (turn, DEPTH), padding_mode=ZERO)
        total = ct.mma(ct.maximum(scores, 0.0).astype(v.dtype), values, total)
    ct.store(out, (ct.bid(0), 0), total)


def arrays(rng, length=300):
    """All sums of these are exact."""
    q, k, v = (rng.integers(-1, 2, (n, DEPTH)).astype(np.float16) for n in (128, length, length))
    return q, k, v, np.zeros((128, DEPTH), np.float32)


def expected(q, k, v):
    return np.maximum(q.astype(np.float32) @ k.T.astype(np.float32), 0) @ v.astype(np.float32)


@pytest.mark.parametrize("order", ["101", "010"])
@pytest.mark.parametrize(("heads", "turn"), [(16, 64), (32, 128), (64, 64), (16, 32)])
def test_one_array_and_two_take_turns(device, rng, order, heads, turn):
    for is_one in map(int, order):
        q, k, v, out = arrays(rng)
        device.launch(attend, 128 // heads, q, k, k if is_one else v, out, heads, turn)
        assert_array_equal(out, expected(q, k, k if is_one else v))


def test_an_earlier_launch_does_not_decide_the_code(rng):
    q, k, v, out = arrays(rng)
    dispatcher = tiletriton.api._with_example(attend, (q, k, v, out, 16, 64), target="sm_90")

    def code(keys, values):
        return dispatcher.find(8, (q, keys, values, out, 16, 64), None, False).template.loaded

    assert code(k, v) is code(v, k) is not code(k, k) is code(v, v)


def test_an_export_for_one_array_takes_two(rng, tmp_path):
    q, k, v, out = arrays(rng)
    tiletriton.export_kernel(attend, (q, k, k, out, 16, 64), tmp_path / "kernel", targets=["sm_90"])
    kernel = tiletriton.load_kernel(tmp_path / "kernel")
    for keys, values in ((k, k), (k, v), (v, v), (v, k)):
        kernel.launch(8, q, keys, values, out, 16, 64)
        assert_array_equal(out, expected(q, keys, values))


@pytest.mark.parametrize(
    ("target", "turn", "loads"), [("sm_90", 128, 2), ("sm_90", 32, 3), ("sm_80", 64, 3)]
)
def test_the_tile_is_shared_only_where_it_stays_in_shared_memory(rng, target, turn, loads):
    q, k, _, out = arrays(rng)
    args = q, k, k, out, 16, turn
    code = tiletriton.code_triton(attend, args, target=target, after="share-operands")
    assert code.count("load_view_tko") == loads
    assert report(attend, *args, target=target).spilled_bytes == 0
    if loads == 2:
        assert "mma.sync" not in tiletriton.code_triton(attend, args, target=target, stage="ptx")
