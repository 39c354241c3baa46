"""Tuning: what it may touch, what it must reject, and what it keeps."""

import contextlib
import io
import os
import sys
from dataclasses import replace

import assembler
import cuda.tile as ct
import ml_dtypes
import numpy as np
import processes
import pytest
from launch_kernels import TILE, bytecode_of, copy, increment, matmul, ramp, scale

import tiletriton
from tiletriton.abi.arguments import HOST, Seed
from tiletriton.base.options import Options
from tiletriton.dispatch.placement import device_at
from tiletriton.driver import disk, pipeline, workers
from tiletriton.runtime.arrays import as_array
from tiletriton.tuning import search
from tiletriton.tuning.accesses import Accesses
from tiletriton.tuning.sandbox import Sandbox
from tiletriton.tuning.tolerance import agree
from tiletriton.tuning.workbench import workbench

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
LOWER = pipeline.lower


@pytest.fixture(autouse=True)
def _cache(monkeypatch, tmp_path):
    yield from processes.fresh_cache(monkeypatch, tmp_path)


@pytest.fixture
def race(monkeypatch):
    """Three candidates, which really run but have these times, by their number of warps."""

    class Race:
        def __init__(self):
            self.times, self.runs = {4: 100.0, 2: 50.0, 8: 70.0}, 0

    def candidates(job):
        return [job.options.over(Options(num_warps=warps)) for warps in state.times]

    def time(trial):
        real(trial)
        state.runs += 1
        return state.times.get(trial.job.options.num_warps, 200.0)

    state, real = Race(), search._Candidate.time
    monkeypatch.setattr(pipeline, "candidates", candidates)
    monkeypatch.setattr(search._Candidate, "time", time)
    monkeypatch.setattr(search, "SCREENING", search.Effort(1, 1, 0))
    monkeypatch.setattr(search, "FINAL", search.Effort(2, 2, 0))
    return state


def do_without_workers(monkeypatch):
    """And so without probes, whose alarm would end this process."""
    monkeypatch.setattr(workers, "run", lambda step, *args: step(*args))
    monkeypatch.setattr(search, "probing", lambda *args: contextlib.nullcontext())


@pytest.fixture
def quick(race, monkeypatch):
    do_without_workers(monkeypatch)
    return race


def tuned_warps(kernel, *args, **options):
    made = tiletriton.triton_kernel(kernel, args, tune=True, **options)
    made.launch(4, *args)
    report = made.report()
    assert report.tuned and ", tuned" in str(report)
    return report.options["num_warps"]


def test_an_accumulating_kernel_runs_once(device, quick):
    x = ramp()
    device.launch(increment, 4, x, tune=True)
    np.testing.assert_array_equal(x, ramp() + 1)
    assert quick.runs > 8


def test_atomics_and_prints_happen_once(device, quick, capsys):
    @ct.kernel
    def count(total):
        ct.atomic_add(total, 0, 1)
        if ct.bid(0) == 0:
            ct.printf("hello\n")

    total = np.array([10], np.int32)
    device.launch(count, 5, total, tune=True)
    assert (total[0], capsys.readouterr().out) == (15, "hello\n")
    assert quick.runs > 8


def test_aliased_arguments_end_as_after_one_launch(device, quick):
    memory = ramp(401)
    device.launch(scale, 4, memory[1::2], memory[1::2], 2.0, tune=True)
    np.testing.assert_array_equal(memory, ramp(401) * np.resize([1, 2], 401))
    assert quick.runs > 8


def test_the_arrays_of_a_list_are_written_once(device, quick):
    @ct.kernel
    def increment_each(arrays):
        array = arrays[ct.bid(0)]
        ct.store(array, (0,), ct.load(array, (0,), (TILE,)) + 1)

    arrays = [ramp(64), ramp(10)]
    device.launch(increment_each, 2, arrays, tune=True)
    np.testing.assert_array_equal(np.concatenate(arrays), np.r_[ramp(64), ramp(10)] + 1)
    assert quick.runs > 8


def test_globals_are_private_to_trials_and_reset(device, quick):
    with assembler.module("*i32") as k:
        k.writer.global_section.define_global("launches", k.type("1xi32"), bytes(4))
        counter, one = k.pointers(k.GetGlobal("*i32", "launches"), 1, "i32"), k.constant("1xi32", 1)
        manner = {"memory_ordering_semantics": "RELAXED", "memory_scope": "DEVICE", "mode": "ADD"}
        k.store(
            k.parameters[0], 1, "i32", k.AtomicRMWTko("1xi32", "token", counter, one, **manner)[0]
        )
    out = np.full(1, -1, np.int32)
    for expected in (0, 1):
        device.launch(k.bytecode, 1, out, tune=True, name=f"on_{device.target.name}")
        assert out[0] == expected
    assert quick.runs > 8


def test_a_kernel_with_raw_addresses_is_not_tried(quick):
    with assembler.module("i64", "*i32") as k:
        k.store(k.IntToPtr("*i32", k.parameters[0]), 1, "i32", k.constant("1xi32", [1]))
    with pytest.warns(RuntimeWarning, match="addresses from integers"):
        kernel = tiletriton.triton_kernel(k.bytecode, (0, np.zeros(1, np.int32)), tune=True)
        kernel.bind(1, 0, np.zeros(1, np.int32))
    assert quick.runs == 0 and not kernel.report().tuned


def test_a_sandbox_keeps_aliasing_alignment_and_strides():
    memory, weights = ramp(100), ramp()
    given = [as_array(each) for each in (memory[3:50:2], memory[40:], weights)]
    used = Accesses(frozenset({0, 2}), frozenset({1}), has_globals=False)
    sandbox = Sandbox(workbench(device_at(HOST), 0), [*given, Seed()], used)
    first, second, third, seed = sandbox.values
    assert first.pointer - given[0].pointer == second.pointer - given[1].pointer != 0
    assert (first.pointer - given[0].pointer) % 4096 == 0 and first[1:4] == given[0][1:4]
    assert third.pointer == given[2].pointer and isinstance(seed, int)
    sandbox.restore()
    np.testing.assert_array_equal(sandbox.contents()[0][: 97 * 4].view(np.float32), memory[3:])


def test_a_sandbox_sees_a_store_beside_its_output():
    bench, used = workbench(device_at(HOST), 0), Accesses(frozenset(), frozenset({0}), False)
    sandbox = Sandbox(bench, [as_array(ramp(8)[::2])], used)
    sandbox.poison()
    expected = sandbox.contents()
    assert sandbox.holds(expected)
    for offset in (4, 28):
        sandbox.poison()
        bench.fill(sandbox.values[0].pointer + offset, 0xFE, 1)
        assert not sandbox.holds(expected)


def test_the_fastest_wins_and_a_near_tie_keeps_the_default(quick):
    assert tuned_warps(copy, ramp(), ramp()) == 2
    quick.times = {4: 100.0, 2: 99.8, 8: 101.0}
    assert tuned_warps(increment, ramp()) == 4


def test_the_users_options_stay(quick):
    quick.times = {4: 300.0}
    kernel = tiletriton.triton_kernel(copy, (ramp(), ramp()), tune=True, num_stages=3)
    kernel.launch(4, ramp(), ramp())
    assert kernel.report().tuned and kernel.report().options["num_stages"] == 3


@ct.kernel
def slightly_wrong(x, y):
    i = ct.bid(0)
    ct.store(y, (i,), ct.load(x, (i,), (TILE,)) * 1.015)


@ct.kernel
def incomplete(x, y):
    i = min(ct.bid(0), 2)
    ct.store(y, (i,), ct.load(x, (i,), (TILE,)))


@ct.kernel
def failing(x, y):
    ct.assert_(ct.bid(0) < 0)


@pytest.mark.parametrize("wrong", [slightly_wrong, incomplete, failing])
def test_a_miscompiled_candidate_is_dropped(quick, monkeypatch, wrong):
    """The output holds the right result beforehand, as it does after a first launch."""
    x, y = ramp(), ramp()
    bytecode = bytecode_of(wrong, x, y)
    monkeypatch.setattr(
        pipeline,
        "lower",
        lambda job: LOWER(replace(job, bytecode=bytecode) if job.options.num_warps == 2 else job),
    )
    assert tuned_warps(copy, x, y) == 8
    np.testing.assert_array_equal(y, x)


def test_a_failing_kernel_fails_as_it_would_untuned(quick):
    with pytest.raises(tiletriton.KernelError):
        tiletriton.launch(failing, 1, ramp(), ramp(), tune=True)
    assert disk.usage().tunings == 0


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, ml_dtypes.bfloat16])
def test_the_tolerance(rng, dtype):
    values = rng.standard_normal(100_000)
    values[:3] = np.nan, np.inf, 6e4
    expected = values.astype(dtype)
    noise = 1e-4 * rng.standard_normal(values.size)
    assert agree((values + noise).astype(dtype), expected)
    assert not agree((values * 1.015).astype(dtype), expected)
    for index, value in [(0, 0.0), (1, 0.0), (7, np.nan), (np.nanargmin(abs(values)), 0.015)]:
        found = expected.copy()
        found[index] = value
        assert not agree(found, expected)


def test_integers_must_be_equal():
    assert not agree(np.array([10**9 + 1]), np.array([10**9]))


def test_winners_are_kept_by_size_class(quick):
    assert tuned_warps(copy, ramp(200), ramp(200)) == 2
    processes.forget()
    quick.times, quick.runs = {4: 100.0, 2: 90.0, 8: 10.0}, 0
    args = ramp(136), ramp(136)
    assert (tuned_warps(copy, *args), quick.runs) == (2, 0)
    assert ".reqntid 64" in tiletriton.code_triton(copy, args, stage="ptx", tune=True)
    assert not tiletriton.triton_kernel(copy, args).report().tuned
    assert tuned_warps(copy, ramp(264), ramp(264)) == 8
    assert disk.usage().tunings == 2


@pytest.mark.parametrize(("default", "warps"), [(100.0, 2), (40.0, 4)])
def test_after_an_upgrade_a_winner_races_the_default_once(quick, monkeypatch, default, warps):
    args = ramp(), ramp()
    assert tuned_warps(copy, *args) == 2
    processes.forget()
    monkeypatch.setattr(disk, "_COMPILER", "a later release")
    quick.times = {4: default, 2: 50.0, 8: 1.0}
    assert not tiletriton.triton_kernel(copy, args, tune=True).report().tuned
    assert tuned_warps(copy, *args) == warps
    processes.forget()
    quick.runs = 0
    assert (tuned_warps(copy, *args), quick.runs, disk.usage().tunings) == (warps, 0, 1)


def test_a_winner_that_an_upgrade_miscompiles_is_dropped(quick, monkeypatch):
    x, y = ramp(), ramp()
    assert tuned_warps(copy, x, y) == 2
    processes.forget()
    monkeypatch.setattr(disk, "_COMPILER", "a later release")
    wrong = bytecode_of(slightly_wrong, x, y)
    monkeypatch.setattr(
        pipeline,
        "lower",
        lambda job: LOWER(replace(job, bytecode=wrong) if job.options.num_warps == 2 else job),
    )
    assert tuned_warps(copy, x, y) == 4
    np.testing.assert_array_equal(y, x)


def test_a_setting_that_changes_no_code_keeps_the_winners(quick, monkeypatch):
    tuned_warps(copy, ramp(), ramp())
    processes.forget()
    monkeypatch.setenv("TRITON_PRINT_AUTOTUNING", "1")
    quick.runs = 0
    assert (tuned_warps(copy, ramp(), ramp()), quick.runs) == (2, 0)


def test_without_a_disk_it_tunes_once_a_process(quick, monkeypatch):
    monkeypatch.setenv("TILETRITON_CACHE_MB", "0")
    tuned_warps(copy, ramp(), ramp())
    quick.runs = 0
    assert (tuned_warps(copy, ramp(), ramp()), quick.runs) == (2, 0)


def test_the_setting_and_the_shim_turn_it_on(quick, monkeypatch):
    monkeypatch.setenv("TILETRITON_TUNE", "1")
    tiletriton.launch(copy, 4, ramp(), ramp(), name="declined", tune=False)
    assert disk.usage().tunings == 0
    tiletriton.launch(copy, 4, ramp(), ramp(), name="by_setting")
    assert disk.usage().tunings == 1
    monkeypatch.delenv("TILETRITON_TUNE")
    tiletriton.install_shim(tune=True)
    try:
        ct.launch(None, (4,), copy, (ramp(), ramp()))
    finally:
        tiletriton.uninstall_shim()
    assert disk.usage().tunings == 2


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_shows_on_a_terminal_only(quick, monkeypatch, is_terminal):
    pytest.importorskip("tqdm")
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", screen)
    tuned_warps(copy, ramp(), ramp())
    assert "tuning copy" in screen.getvalue() if is_terminal else not screen.getvalue()


def crash_with_two_warps(job):
    return os.abort() if job.options.num_warps == 2 else LOWER(job)


def test_a_crash_costs_one_candidate(race, monkeypatch):
    monkeypatch.setattr(pipeline, "lower", crash_with_two_warps)
    assert tuned_warps(copy, ramp(), ramp()) == 8


def test_a_matmul_with_the_models_own_candidates(device, rng, monkeypatch):
    if not device.is_hardware:
        do_without_workers(monkeypatch)
        monkeypatch.setattr(search, "SCREENING", search.Effort(1, 1, 0))
        monkeypatch.setattr(search, "FINAL", search.Effort(1, 1, 0))
    size = 1024 if device.is_hardware else 128
    a, b = rng.standard_normal((2, size, size)).astype(np.float16)
    c = np.zeros((size, size), np.float32)
    device.launch(matmul, (size // 64, size // 64), a, b, c, tune=True)
    np.testing.assert_allclose(c, a.astype(np.float32) @ b.astype(np.float32), atol=1e-2)
    assert disk.usage().tunings == 1


def test_on_amd_it_times_by_events_and_never_in_a_capture(rocm, monkeypatch):
    """On the emulated card, wider blocks are faster."""
    choices = [Options(num_warps=warps) for warps in (2, 8, 4)]
    monkeypatch.setattr(pipeline, "candidates", lambda job: choices)
    monkeypatch.setattr(search, "FINAL", search.Effort(3, 3, 0))
    x, stream = rocm.cupy.asarray(ramp()), rocm.new_stream()
    kernel, used = tiletriton.triton_kernel(increment, (x,), tune=True), rocm.bytes_in_use()
    for expected, is_tuned in [(2, False), (4, True)]:
        launches = len(rocm.dispatches)
        with rocm.capture(stream) as replay:
            kernel.launch(4, x, stream=stream)
        assert (len(rocm.dispatches), kernel.report().tuned) == (launches + 1, is_tuned)
        replay()
        kernel.launch(4, x, stream=stream)
        rocm.wait(stream)
        np.testing.assert_array_equal(x.get(), ramp() + expected)
    assert rocm.dispatches[-1].block[0] == 8 * 64
    assert rocm.bytes_in_use() == used


@pytest.mark.gpu
def test_a_capture_is_never_tuned(quick):
    import cupy

    x, stream = cupy.asarray(ramp()), cupy.cuda.Stream(non_blocking=True)
    kernel = tiletriton.triton_kernel(increment, (x,), tune=True)
    cupy.cuda.Device().synchronize()
    for expected, is_tuned in [(2, False), (4, True)]:
        runs = quick.runs
        stream.begin_capture()
        kernel.launch(4, x, stream=stream)
        graph = stream.end_capture()
        assert (quick.runs, kernel.report().tuned) == (runs, is_tuned)
        graph.launch(stream)
        kernel.launch(4, x, stream=stream)
        stream.synchronize()
        np.testing.assert_array_equal(x.get(), ramp() + expected)
