"""Lanes, waves and blocks that work together."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from emulator.checks.compiling import compiled, run
from emulator.machine import CHIPS

pytestmark = pytest.mark.emulator
on_each_chip = pytest.mark.parametrize("chip", CHIPS)

REVERSE = """
KERNEL(GLOBAL int *x) {
  SHARED int staged[256];
  staged[THREAD] = x[256 * BLOCK + THREAD];
  %s;
  x[256 * BLOCK + THREAD] = ((volatile typeof(staged[0]) *)staged)[255 - THREAD];
}"""


@on_each_chip
def test_a_barrier_orders_waves_and_its_absence_shows(chip):
    for barrier in ("BARRIER", ""):
        x = np.arange(512, dtype=np.int32).reshape(2, 256)
        wanted = x[:, ::-1].copy()
        run(compiled(chip, REVERSE % barrier), x, blocks=2, threads=256)
        assert np.array_equal(x, wanted) == bool(barrier)


@on_each_chip
def test_atomics_that_llvm_turns_into_scans_across_lanes(chip, rng):
    source = """
    #define ATOMIC(op, place, value) \\
      __scoped_atomic_fetch_##op(place, value, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE)
    KERNEL(GLOBAL int *x, GLOBAL int *old, GLOBAL int *totals, GLOBAL float *sum,
           GLOBAL long *wide) {
      int at = 128 * BLOCK + THREAD;
      if (x[at] % 5) old[at] = ATOMIC(add, totals, x[at]);
      ATOMIC(max, totals + 1, -x[at]), ATOMIC(xor, totals + 2, x[at]);
      ATOMIC(add, totals + 3 + x[at] % 4, 1), ATOMIC(add, sum, x[at]);
      ATOMIC(add, wide, (long)x[at] << 30);
    }"""
    x, old = rng.integers(1, 1000, 384, np.int32), np.zeros(384, np.int32)
    totals, total, wide = (
        np.array([0, -9999, 0, 0, 0, 0, 0], np.int32),
        np.zeros(1, "f4"),
        np.zeros(1, "i8"),
    )
    kernel = compiled(chip, source, "-mllvm", "-amdgpu-atomic-optimizer-strategy=DPP")
    run(kernel, x, old, totals, total, wide, blocks=3, threads=128)
    added = x[x % 5 != 0]
    assert totals.tolist() == [added.sum(), -x.min(), np.bitwise_xor.reduce(x), *np.bincount(x % 4)]
    assert (total[0], wide[0]) == (x.sum(), int(x.sum()) << 30)
    starts = old[x % 5 != 0]
    assert sorted(starts + added) == [*sorted(starts)[1:], added.sum()]


@on_each_chip
def test_moves_between_lanes(chip):
    source = """
    KERNEL(GLOBAL int (*out)[5]) {
      int x = 10 * THREAD;
      out[THREAD][0] = __builtin_amdgcn_ds_bpermute(4 * (THREAD * 7 + 1), x);
      out[THREAD][1] = __builtin_amdgcn_ds_permute(4 * (THREAD + 3), x);
      out[THREAD][2] = __builtin_amdgcn_ds_swizzle(x, 0x1F | 9 << 10);
      out[THREAD][3] = __builtin_amdgcn_update_dpp(-1, x, 0x112, 15, 15, 0);
      out[THREAD][4] = __builtin_amdgcn_readlane(x, 5) +
                       __builtin_popcountl(__builtin_amdgcn_ballot_w64(x < 70));
    }"""
    lanes = np.arange(size := CHIPS[chip].wavefront)
    run(compiled(chip, source), out := np.zeros((size, 5), np.int32), threads=size)
    sources = (lanes * 7 + 1) % size, (lanes - 3) % size, lanes ^ 9
    assert_array_equal(out.T[:3], 10 * np.array(sources))
    assert_array_equal(out.T[3], np.where(lanes % 16 < 2, -1, 10 * (lanes - 2)))
    assert (out.T[4] == 57).all()


@on_each_chip
def test_a_block_may_wait_for_a_later_one(chip):
    source = """
    KERNEL(GLOBAL int *turn, GLOBAL int *order) {
      while (__atomic_load_n(turn, __ATOMIC_ACQUIRE) != 3 - BLOCK) {}
      order[*turn] = BLOCK;
      __atomic_store_n(turn, 4 - BLOCK, __ATOMIC_RELEASE);
    }"""
    order = np.zeros(4, np.int32)
    run(compiled(chip, source), np.zeros(1, np.int32), order, blocks=4, threads=1)
    assert order.tolist() == [3, 2, 1, 0]
