"""Memory accesses that a plain lowering to Triton gets wrong, each with its right value."""

import os
import re

import cuda.tile as ct
import numpy as np
import pytest

import tiletriton

ZERO, Order, DEVICE = ct.PaddingMode.ZERO, ct.MemoryOrder, ct.MemoryScope.DEVICE
Size = ct.Constant[int]


def barriers(kernel, *args):
    return tiletriton.code_triton(kernel, args, target="sm_90").count("ttg.barrier")


@ct.kernel
def store_then_load(scratch, out):
    lanes = ct.arange(256, dtype=ct.int32)
    ct.store(scratch, 0, lanes)
    ct.store(out, 0, ct.gather(scratch, 255 - lanes))


def test_tokens_order_a_store_before_a_load(device):
    scratch, out = np.zeros((2, 256), np.int32)
    device.launch(store_then_load, 1, scratch, out)
    np.testing.assert_array_equal(out, np.arange(256)[::-1])
    assert barriers(store_then_load, scratch, out) == 1


def test_tokens_order_a_load_before_a_store(device):
    @ct.kernel
    def reverse_in_place(x):
        lanes = ct.arange(1024, dtype=ct.int32)
        ct.scatter(x, 1023 - lanes, ct.load(x, 0, 1024))

    x = np.arange(1024, dtype=np.int32)
    device.launch(reverse_in_place, 1, x)
    np.testing.assert_array_equal(x, np.arange(1024)[::-1])
    assert barriers(reverse_in_place, x) == 1


def test_tokens_order_accesses_across_iterations_of_a_pipelined_loop(device, rng):
    @ct.kernel
    def kernel(states, shuffle, steps):
        for i in range(steps):
            x, p = ct.load(states, (i, 0), (64, 64)), ct.load(shuffle, (0, 0), (64, 64))
            y = ct.mma(x, p, ct.ones((64, 64), ct.float32))
            ct.store(states, (i + 1, 0), ct.transpose(y).astype(ct.float16))

    states = np.zeros((9, 64, 64), np.float16)
    states[0] = rng.integers(0, 99, (64, 64))
    shuffle = np.eye(64, dtype=np.float16)[rng.permutation(64)]
    device.launch(kernel, 1, states.reshape(-1, 64), shuffle, 8, num_stages=3)
    np.testing.assert_array_equal(states[1:], (states[:-1] @ shuffle + 1).transpose(0, 2, 1))


def test_no_barrier_where_no_token_demands_one():
    @ct.kernel
    def kernel(a, b, out, steps):
        total = ct.load(a, 0, 256)
        for i in range(steps):
            total += ct.load(a, i, 256) * ct.load(b, i, 256)
        ct.store(out, 0, total)

    assert barriers(kernel, *np.zeros((3, 256), np.float32), 5) == 0


def test_a_barrier_before_a_loop_is_not_repeated_in_it():
    @ct.kernel
    def kernel(scratch, out, steps):
        total = ct.arange(256, dtype=ct.int32)
        ct.store(scratch, 0, total)
        for i in range(steps):
            total += ct.load(scratch, i, 256)
        ct.store(out, 0, total)

    code = tiletriton.code_triton(kernel, (*np.zeros((2, 256), np.int32), 5), target="sm_90")
    assert code.count("ttg.barrier") == 1
    assert code.index("ttg.barrier") < code.index("scf.for")


def test_compare_and_swap_is_masked(device):
    @ct.kernel
    def kernel(x, old):
        ct.store(old, 0, ct.atomic_cas(x, ct.arange(8, dtype=ct.int32), 7, 9))

    x, old = np.array([7, 7, 3, 7, 7, 7, 7, 7], np.int32), np.zeros(8, np.int32)
    device.launch(kernel, 1, x[:5], old)
    assert x.tolist() == [9, 9, 3, 9, 9, 7, 7, 7]
    assert old.tolist() == [7, 7, 3, 7, 7, 7, 7, 7]


@pytest.mark.parametrize("lanes", [1, 4])
@pytest.mark.parametrize("swap", [False, True])
def test_all_threads_see_the_same_old_value_of_an_atomic(device, lanes, swap):
    @ct.kernel
    def kernel(counter, out):
        index = ct.arange(lanes, dtype=ct.int32)
        old = ct.atomic_cas(counter, index, 5, 6) if swap else ct.atomic_add(counter, index, 1)
        ct.store(out, (0, 0), ct.broadcast_to(old, (256, lanes)))

    counter, out = np.full(lanes, 5, np.int32), np.zeros((256, lanes), np.int32)
    device.launch(kernel, 1, counter, out, num_warps=4)
    assert (out == 5).all()
    assert (counter == 6).all()


def test_acquire_and_release_guard_a_whole_tile(device):
    """Each block waits for the next one, so they must run side by side."""

    @ct.kernel
    def kernel(data, flags):
        me = ct.bid(0)
        tile = ct.arange(1024, dtype=ct.int32)
        if me + 1 < ct.num_blocks(0):
            while ct.load(flags, me + 1, (), memory_order=Order.ACQUIRE, memory_scope=DEVICE) == 0:
                pass
            tile = ct.gather(data, (me + 1) * 1024 + 1023 - tile) + 1
        ct.store(data, me, tile)
        ct.store(flags, me, 1, memory_order=Order.RELEASE, memory_scope=DEVICE)

    data = np.zeros((16, 1024), np.int32)
    device.launch(kernel, 16, data.ravel(), np.zeros(16, np.int32))
    np.testing.assert_array_equal(data[-1], np.arange(1024))
    np.testing.assert_array_equal(data[:-1], data[1:, ::-1] + 1)


@ct.kernel
def locked_increment(lock, total):
    while ct.atomic_cas(lock, 0, 0, 1, memory_order=Order.ACQUIRE) == 1:
        pass
    lanes = ct.arange(512, dtype=ct.int32)
    ct.store(total, 0, ct.gather(total, 511 - lanes) + lanes)
    ct.atomic_xchg(lock, 0, 0, memory_order=Order.RELEASE)


@pytest.mark.parametrize("options", [{}, {"persistent": True}, {"num_ctas": 2}], ids=str)
def test_spin_lock_between_blocks(device, options):
    lock, total = np.zeros(1, np.int32), np.zeros(512, np.int32)
    device.launch(locked_increment, 64, lock, total, **options)
    assert (total == 32 * 511).all()
    assert lock[0] == 0


def test_exchange_compiles_for_amd_and_leaks_no_setting_not_run():
    @ct.kernel
    def kernel(x, old):
        lanes = ct.arange(256, dtype=ct.int32)
        ct.store(old, 0, ct.atomic_xchg(x, lanes, lanes))

    arrays = tuple(np.zeros((2, 256), np.int32))
    assert "atomic_swap" in tiletriton.code_triton(kernel, arrays, stage="amdgcn", target="gfx942")
    from triton import knobs

    assert knobs.amd.use_buffer_atomics
    assert "AMDGCN_USE_BUFFER_ATOMICS" not in os.environ


@ct.kernel
def fill_rows(x, out):
    row = ct.bid(0)
    ct.store(out, (row, 0), ct.load(x, (row, 0), (1, 16)))
    ct.store(x, (row, 1), ct.full((1, 16), row + 1, ct.int8))
    ct.scatter(x, (row, 32 + ct.arange(16, dtype=ct.int32)), ct.int8(7))


def test_offsets_past_2_to_the_31_do_not_wrap(device):
    """The pages between the rows are never touched, so they take no memory."""
    if device.is_gpu:
        import cupy as xp
    else:
        xp = np
    memory, out = xp.empty(2**31 + 48, np.int8), xp.zeros((3, 16), np.int8)
    rows = xp.lib.stride_tricks.as_strided(memory, (3, 48), (2**30, 1))
    for row in range(3):
        memory[row << 30 :][:16] = xp.array([11 + row] * 16, np.int8)
    device.launch(fill_rows, 3, rows, out)
    assert out.tolist() == [[11] * 16, [12] * 16, [13] * 16]
    assert memory[2**31 :].tolist()[15::16] == [13, 3, 7]


def test_amd_buffer_ops_serve_only_arrays_under_2_gib_not_run():
    def buffer_ops(stride):
        x, out = (tiletriton.ArraySpec((3, 48), np.int8, (n, 1)) for n in (stride, stride))
        code = tiletriton.code_triton(fill_rows, (x, out), stage="amdgcn", target="gfx942")
        return re.findall(r"\bbuffer_(?:load|store)", code)

    assert buffer_ops(2**20)
    assert not buffer_ops(2**30)


@ct.kernel
def matmul(a, b, c, tm: Size, tn: Size, tk: Size, tf32: ct.Constant[bool]):
    i, j = ct.bid(0), ct.bid(1)
    total = ct.zeros((tm, tn), ct.int32 if a.dtype == ct.int8 else ct.float32)
    for k in range(ct.cdiv(a.shape[1], tk)):
        x = ct.load(a, (i, k), (tm, tk), padding_mode=ZERO)
        y = ct.load(b, (k, j), (tk, tn), padding_mode=ZERO)
        if tf32:
            x, y = x.astype(ct.tfloat32), y.astype(ct.tfloat32)
        total = ct.mma(x, y, total)
    ct.store(c, (i, j), total.astype(c.dtype))


def check_matmul(device, a, b, c, tile=(64, 64, 32), tf32=False, **options):
    """The operands hold small integers, so every sum is exact."""
    grid = ct.cdiv(c.shape[0], tile[0]), ct.cdiv(c.shape[1], tile[1])
    device.launch(matmul, grid, a, b, c, *tile, tf32, **options)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))


def operands(rng, m, n, k, dtype=np.float16):
    return (rng.integers(-2, 3, shape).astype(dtype) for shape in ((m, k), (k, n)))


def test_tma_store_does_not_run_on_to_the_next_16_bytes(device):
    a, b, c = np.ones((64, 32), np.int8), np.ones((32, 32), np.int8), np.full((64, 32), -1, np.int8)
    check_matmul(device, a, b[:, :20], c[:, :20], (64, 32, 32))
    assert (c[:, 20:] == -1).all()


@pytest.mark.parametrize(
    ("pitch", "start"), [(63, 0), (64, 1), (64, 0)], ids=["stride", "base", "extent"]
)
def test_tma_on_a_misaligned_array(device, pitch, start):
    a = np.ones((64, pitch), np.float16)[:, start : start + 63]
    check_matmul(device, a, np.ones((63, 64), np.float16), np.zeros((64, 64), np.float32))


@pytest.mark.parametrize("strided", [False, True], ids=["slice", "strided view"])
def test_tma_at_a_misaligned_offset(device, rng, strided):
    @ct.kernel
    def kernel(a, b, c, start):
        if strided:
            x = a.tiled_view((64, 32), traversal_steps=(64, 1)).load((0, start))
        else:
            x = ct.load(a.slice(1, start, start + 32), (0, 0), (64, 32))
        y = ct.load(b, (0, 0), (32, 64))
        ct.store(c, (0, 0), ct.mma(x, y, ct.zeros((64, 64), ct.float32)))

    (a, b), c = operands(rng, 64, 64, 64), np.zeros((64, 64), np.float32)
    device.launch(kernel, 1, a, b, c, 3)
    np.testing.assert_array_equal(c, a[:, 3:35] @ b[:32])


@pytest.mark.parametrize(
    ("mode", "fill"),
    [("ZERO", 0.0), ("NEG_ZERO", -0.0), ("NAN", np.nan), ("POS_INF", np.inf), ("NEG_INF", -np.inf)],
)
def test_all_five_paddings_reach_a_tile_that_feeds_an_mma(device, mode, fill):
    padding = ct.PaddingMode[mode]

    @ct.kernel
    def kernel(a, copy, largest, c):
        x = ct.load(a, (0, 0), (64, 32), padding_mode=padding)
        ct.store(copy, (0, 0), x)
        ct.store(largest, 0, ct.max(x, 1))
        ct.store(
            c, (0, 0), ct.mma(x, ct.ones((32, 64), ct.float16), ct.zeros((64, 64), ct.float32))
        )

    a, copy = np.full((64, 24), -3, np.float16), np.ones((64, 32), np.float16)
    largest, c = np.ones(64, np.float16), np.ones((64, 64), np.float32)
    device.launch(kernel, 1, a, copy, largest, c)
    np.testing.assert_array_equal(copy[:, 24:], fill)
    assert np.isnan(fill) or (np.signbit(copy[:, 24:]) == np.signbit(fill)).all()
    np.testing.assert_array_equal(largest, np.fmax(-3, fill))
    np.testing.assert_array_equal(c, -72 + fill)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"tma": False},
        {"persistent": True},
        {"persistent": True, "tma": False},
        {"num_ctas": 2},
    ],
    ids=str,
)
def test_every_configuration_writes_every_output(device, rng, options):
    """An odd pitch forces a pointer store, where warp specialization leaves outputs unwritten."""
    (a, b), c = operands(rng, 840, 1352, 72), np.full((840, 1353), np.nan, np.float32)
    check_matmul(device, a, b, c[:, :1352], **options)
    assert np.isnan(c[:, 1352]).all()


def test_flattened_persistent_loop_with_tf32_and_a_pointer_store(device, rng):
    a, b = operands(rng, 1536, 1664, 160, np.float32)
    c = np.full((1536, 1665), np.nan, np.float32)[:, :1664]
    check_matmul(device, a, b, c, (128, 128, 32), True, persistent=True, num_warps=4, num_stages=3)


def test_tensor_map_box_is_not_the_tile_and_shared_memory_needs_the_opt_in(device, rng):
    """Triton cuts the 64×256 tile into boxes of 64×64."""
    (a, b), c = operands(rng, 128, 512, 256), np.zeros((128, 512), np.float16)
    check_matmul(device, a, b, c, (64, 256, 64))
    report = tiletriton.triton_kernel(
        matmul, (a, b, c, 64, 256, 64, False), target="sm_90"
    ).report()
    assert report.shared_memory > 48 << 10
    assert all(remark.endswith(": TMA") for remark in report.remarks)


def test_descriptor_kernel_does_not_abort_triton_for_amd_not_run(rng):
    args = *operands(rng, 64, 64, 64), np.zeros((64, 64), np.float32), 64, 64, 32, False
    assert "v_mfma" in tiletriton.code_triton(matmul, args, stage="amdgcn", target="amd", tma=True)


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint32])
@pytest.mark.parametrize(
    ("update", "model"), [(ct.atomic_max, np.maximum), (ct.atomic_min, np.minimum)]
)
def test_colliding_lanes_of_an_atomic_keep_their_sign(device, rng, update, model, dtype):
    @ct.kernel
    def kernel(x, where, values):
        update(x, ct.load(where, 0, 128), ct.load(values, 0, 128))

    where, values = rng.integers(0, 3, 128, np.int32), rng.integers(-99, 99, 128).astype(dtype)
    x, expected = np.ones((2, 3), dtype)
    model.at(expected, where, values)
    device.launch(kernel, 1, x, where, values)
    np.testing.assert_array_equal(x, expected)
