"""Many launches and many compiles leave memory bounded."""

import gc
import os
import tracemalloc
from pathlib import Path

import assembler
import cuda.tile as ct
import numpy as np
import processes
import pytest
from emulator.machine import Module
from launch_kernels import ramp, scale, sum_list

import tiletriton
from tiletriton.abi.kernel import Program
from tiletriton.base.lru import LRUCache
from tiletriton.dispatch import jit
from tiletriton.driver import cache


@ct.kernel
def fill(x, value: ct.Constant[int]):
    ct.store(x, (0,), ct.full((64,), value, ct.float32))


@pytest.fixture
def small_memos(monkeypatch):
    monkeypatch.setattr(jit, "_MAX_VARIANTS", 3)
    monkeypatch.setattr(jit, "_shared", LRUCache(3))
    monkeypatch.setattr(cache, "_memory", LRUCache(3))


def test_old_variants_are_dropped_and_come_back(small_memos):
    def programs():
        gc.collect()
        return sum(type(each) is Program and each.name == "evicted" for each in gc.get_objects())

    x = ramp(64)
    for value in [*range(12), 0]:
        tiletriton.launch(fill, 1, x, value, name="evicted")
        assert x[-1] == value
    assert programs() == 3


def test_globals_outlast_a_variant_and_serve_every_variant(small_memos, device):
    with assembler.module("*i32", "i32") as k:
        k.writer.global_section.define_global("count", k.type("1xi32"), bytes(4))
        counter, step = k.pointers(k.GetGlobal("*i32", "count"), 1, "i32"), k.parameters[1]
        manner = {"memory_ordering_semantics": "RELAXED", "memory_scope": "DEVICE", "mode": "ADD"}
        before = k.AtomicRMWTko("1xi32", "token", counter, k.Reshape("1xi32", step), **manner)[0]
        k.store(k.parameters[0], 1, "i32", before)
    out, seen = np.zeros(1, np.int32), []
    for step in (1, 16, 1):
        device.launch(k.bytecode, 1, out, step)
        seen.append(out[0])
        tiletriton.api._dispatchers_of.cache_clear()
        processes.forget()
        gc.collect()
    assert seen == [0, 1, 17]


def test_modules_are_unloaded_unless_a_graph_or_a_bound_launch_needs_them(
    small_memos,
    rocm,
):
    x, stream = rocm.cupy.asarray(ramp(64)), rocm.new_stream()
    kernel = tiletriton.triton_kernel(fill, (x, 0))
    kernel.launch(1, x, 0, stream=stream)
    with rocm.capture(stream) as replay:
        kernel.launch(1, x, 0, stream=stream)
    bound = kernel.bind(1, x, 1)
    for value in range(2, 10):
        kernel.launch(1, x, value)
        rocm.synchronize()
    gc.collect()
    assert len(rocm.all(Module)) == 3 + 2
    for run, value in [(replay, 0), (bound, 1)]:
        run()
        rocm.synchronize()
        assert x.get()[-1] == value


def test_launches_that_never_repeat_hold_no_more_and_more(rocm, monkeypatch):
    monkeypatch.setattr(rocm.cupy.cuda.driver, "launchKernel", lambda *args: None)
    monkeypatch.setattr("tiletriton.dispatch.inline_cache._MAX_REMEMBERED", 100)
    x = rocm.cupy.asarray(ramp())
    kernel = tiletriton.triton_kernel(scale, (x, x, 1.0))
    kernel.launch(4, x, x, 0.5)
    tracemalloc.start()
    try:
        for number in range(2000):
            kernel.launch(4, x, x, float(number))
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < 1 << 20
    finally:
        tracemalloc.stop()


def resident_mb():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20


@pytest.mark.gpu
def test_100000_launches():
    import cupy

    # compute-sanitizer keeps a record of each launch in this process: 160 KB under racecheck.
    sanitized = "NV_SANITIZER_INJECTION_PORT_BASE" in os.environ
    count = 2000 if sanitized else 100_000
    x, y = cupy.asarray(ramp()), cupy.asarray(ramp())
    for number in range(count):
        if number == count // 10:
            before = resident_mb(), cupy.get_default_memory_pool().total_bytes()
        # One launch in five is new.
        tiletriton.launch(scale, 4, x, y, 2.0 if number % 5 else float(number))
    np.testing.assert_array_equal(y.get(), 2 * ramp())
    assert cupy.get_default_memory_pool().total_bytes() == before[1]
    if not sanitized:
        assert resident_mb() - before[0] < 16


@pytest.mark.gpu
def test_a_graph_outlives_the_eviction_of_its_kernel(small_memos):
    import cupy

    x, stream = cupy.asarray(ramp(64)), cupy.cuda.Stream()
    kernel = tiletriton.triton_kernel(fill, (x, -1))
    kernel.launch(1, x, -1, stream=stream)
    stream.begin_capture()
    kernel.launch(1, x, -1, stream=stream)
    graph = stream.end_capture()
    for value in range(8):
        kernel.launch(1, x, value, stream=stream)
    del kernel
    processes.forget()
    gc.collect()
    graph.launch(stream)
    stream.synchronize()
    assert (x.get() == -1).all()


if __name__ == "__main__":
    # Too slow for the suite. It uses a GPU if there is one, and counts all of that GPU's memory.
    from tiletriton.runtime.devices import why_no_gpu

    cupy = None if why_no_gpu() else __import__("cupy")
    x, y = (cupy.asarray(ramp(64)) if cupy else ramp(64) for _ in range(2))

    def show(count, what):
        free, total = cupy.cuda.runtime.memGetInfo() if cupy else (0, 0)
        print(f"{count} {what}: host {resident_mb()} MiB, device {total - free >> 20} MiB")

    for count in range(1, 1001):
        tiletriton.triton_kernel(fill, (x, count), target=None if cupy else "sm_90")
        tiletriton.launch(fill, 1, x, count)
        assert x.tolist()[-1] == count
        if count == 1 or not count % 250:
            show(count, "compiles")
    for count in range(1, 100_001):
        if count % 10:
            tiletriton.launch(scale, 1, x, y, 2.0 if count % 3 else float(count))
        else:
            # A list's table is allocated on the device for each launch.
            tiletriton.launch(sum_list, 1, [x, x], y)
        if count == 10 or not count % 25_000:
            assert y.tolist()[-1] == 2000
            show(count, "launches")
