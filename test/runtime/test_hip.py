"""The whole launch path for AMD, through CuPy's ROCm build to the emulated card."""

import contextlib
import gc
import struct
import subprocess
import sys
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import cuda.tile as ct
import ml_dtypes
import numpy as np
import processes
import pytest
from code_object import explicit_arguments
from emulator.machine import CHIPS, COMPUTE_UNITS, RELAXED_CAPTURE, RESIDENT_BLOCKS, Card, Module
from launch_kernels import TILE, OnlyCudaInterface, copy, increment, matmul, ramp, sum_list
from numpy.testing import assert_array_equal

import tiletriton
from tiletriton import ArgumentError, ArraySpec, DeviceError
from tiletriton.cli import main
from tiletriton.runtime import devices

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")


def zeros(rocm, shape=200, dtype=np.float32):
    return rocm.array(np.zeros(shape, dtype))


@pytest.mark.parametrize("chip", CHIPS)
def test_a_matmul_on_each_card(plug_in, rng, chip):
    rocm = plug_in(chip)
    a, b = (rng.integers(-3, 4, shape).astype(np.float16) for shape in [(100, 136), (136, 72)])
    args = rocm.array(a), rocm.array(b), zeros(rocm, (100, 72))
    kernel = tiletriton.triton_kernel(matmul, args, num_warps=4)
    kernel.launch((2, 2), *args)
    assert_array_equal(args[2].get(), a.astype(np.float32) @ b)
    [dispatch], report = rocm.dispatches, kernel.report()
    assert report.target == chip
    assert (dispatch.grid, dispatch.block) == ((2, 2, 1), (4 * rocm.card.wavefront, 1, 1))
    assert dispatch.note["group_segment_fixed_size"] == 0
    assert 0 < dispatch.shared_memory == report.shared_memory


def test_every_argument_lies_where_the_code_object_expects_it(rocm):
    @ct.kernel
    def mixed(flag, y, byte, wide, short, single, half, double, brain, word):
        for n, value in ct.static_iter(
            enumerate((flag, byte, wide, short, single, half, double, brain, word))
        ):
            ct.scatter(y, n, ct.astype(value, ct.float64))

    y = zeros(rocm, 9, np.float64)
    scalars = [np.int8(-2), np.int64(-(1 << 40)), np.int16(-300), 1.5, np.float16(2.5)]
    scalars += [np.float64(0.1), ml_dtypes.bfloat16(3.0), -7]
    tiletriton.launch(mixed, 1, True, y, *scalars)
    assert y.get().tolist() == [1, *map(float, scalars)]

    # C's layout: the flag, the array's address and length, the scalars, and Triton's two pointers.
    layout, bfloat_3 = "?PibqhfedHiPP", 0x4040
    values = [True, y.data.ptr, 9, *scalars[:6], bfloat_3, -7, 0, 0]
    [dispatch] = rocm.dispatches
    assert dispatch.segment.startswith(struct.pack(layout, *values))
    assert [(s["offset"] + s["size"], s["size"]) for s in explicit_arguments(dispatch.note)] == [
        (struct.calcsize(layout[: n + 1]), struct.calcsize(code)) for n, code in enumerate(layout)
    ]


@pytest.mark.parametrize("how", ["current", "explicit", "interface"])
def test_a_launch_is_queued_on_the_callers_stream(rocm, how):
    x, stream = zeros(rocm), rocm.new_stream()
    interface = {"data": (x.data.ptr, False), "shape": (200,), "typestr": "<f4", "stream": stream}
    wrapped = OnlyCudaInterface(types.SimpleNamespace(__cuda_array_interface__=interface))
    rocm.use(stream if how == "current" else rocm.new_stream())
    kernel, options = increment, {"stream": stream} if how == "explicit" else {}
    for _ in range(3):
        tiletriton.launch(kernel, 4, wrapped if how == "interface" else x, **options)
    assert not rocm.peek(x).any()
    rocm.wait(stream)
    assert (rocm.peek(x) == 3).all()


def test_a_rocm_tensor_calls_itself_cuda(rocm, monkeypatch):
    torch = pytest.importorskip("torch")
    x, stream = zeros(rocm), rocm.new_stream()

    class OnRocm(torch.Tensor):
        is_cpu, is_cuda = False, True

        def data_ptr(self):
            return x.data.ptr

        def get_device(self):
            return 0

    monkeypatch.setattr(torch.version, "hip", "7.0")
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda n: stream, raising=False)
    tiletriton.launch(increment, 4, torch.empty(200).as_subclass(OnRocm))
    rocm.wait(stream)
    assert (rocm.peek(x) == 1).all()


@pytest.mark.parametrize("on_side_stream", [False, True])
def test_dlpack_tells_rocm_apart_and_learns_the_stream(rocm, on_side_stream):
    x, host, asked = zeros(rocm), np.zeros(200, np.float32), []
    stream = rocm.use(rocm.new_stream()) if on_side_stream else 0

    class Exporter:
        def __dlpack_device__(self):
            return 10, 0

        def __dlpack__(self, stream):
            asked.append(stream)
            interface = host.__array_interface__ | {"data": (x.data.ptr, False)}
            return np.asarray(types.SimpleNamespace(__array_interface__=interface)).__dlpack__()

    tiletriton.launch(increment, 4, Exporter())
    assert (x.get() == 1).all()
    assert set(asked) == {stream}


def test_arrays_choose_their_card_from_any_thread(rocm):
    rocm.thread.device = 1
    second, rocm.thread.device = zeros(rocm), 0
    first, kernel = zeros(rocm), increment
    for x in (first, second, second):
        tiletriton.launch(kernel, 4, x)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(tiletriton.launch, kernel, 4, second).result()
    assert [dispatch.device for dispatch in rocm.dispatches] == [0, 1, 1, 1]
    assert rocm.thread.device == 0
    assert (second.get() == 3).all()


def test_a_list_and_a_log_use_memory_in_stream_order_and_give_it_back(rocm, capsys):
    @ct.kernel
    def report(x):
        ct.printf("block %d\n", ct.bid(0))

    x, y = rocm.array(ramp()), zeros(rocm)
    rocm.use(rocm.new_stream())
    before = rocm.bytes_in_use()
    tiletriton.launch(sum_list, 4, [x, x, x], y)
    tiletriton.launch(report, 2, y)
    assert capsys.readouterr().out == "block 0\nblock 1\n"
    assert_array_equal(y.get(), 3 * ramp())
    assert rocm.bytes_in_use() == before


def test_a_failed_allocation_is_reported_and_leaves_no_status_behind(rocm):
    x, rocm.memory_left = zeros(rocm), 0
    with pytest.raises(DeviceError, match="hipMallocAsync: out of memory"):
        tiletriton.launch(sum_list, 4, [x], x)
    assert (rocm.dispatches, rocm.thread.last_error) == ([], 0)


def test_a_persistent_kernel_fills_the_card_once(rocm):
    x, y = rocm.array(ramp(20 * TILE)), zeros(rocm, 20 * TILE)
    tiletriton.launch(copy, 20, x, y, persistent=True)
    assert rocm.dispatches[0].grid == (COMPUTE_UNITS * RESIDENT_BLOCKS, 1, 1)
    assert_array_equal(y.get(), x.get())


def test_options_for_nvidia_change_nothing(rocm):
    x = zeros(rocm)
    tiletriton.launch(increment, 4, x, dependent=True, num_ctas=2, tma=True, num_warps=32)
    assert (rocm.dispatches[0].grid, rocm.dispatches[0].block) == ((4, 1, 1), (1024, 1, 1))
    assert (x.get() == 1).all()


def test_a_first_launch_inside_a_capture(rocm):
    @ct.kernel
    def checked(x):
        values = ct.load(x, (0,), (TILE,))
        ct.assert_(values >= 0, "negative")
        ct.store(x, (0,), values + 1)

    x, stream = zeros(rocm, TILE), rocm.new_stream()
    with rocm.capture(stream) as replay:
        tiletriton.launch(checked, 1, x, stream=stream)
        with pytest.raises(DeviceError, match="can't be captured"):
            tiletriton.launch(sum_list, 1, [x], x, stream=stream)
    assert rocm.thread.capture_mode == 0
    del checked
    gc.collect()
    replay()
    replay()
    rocm.wait(stream)
    assert (rocm.peek(x) == 2).all()


def test_too_many_work_items_are_refused(rocm):
    with pytest.raises(ArgumentError, match=r"2\^32 work-items"):
        tiletriton.launch(increment, 1 << 22, zeros(rocm), num_warps=16)
    assert not rocm.dispatches


def test_the_runtimes_refusal_is_our_error(rocm):
    with pytest.raises(DeviceError, match="hipErrorInvalidHandle") as caught:
        tiletriton.launch(increment, 4, zeros(rocm), stream=0xBAD)
    assert caught.value.location.file.endswith("launch_kernels.py")


@pytest.mark.parametrize(
    ("card", "cause"), [(Card("gfx803"), "gfx803"), (Card("gfx1100", 64), "wavefronts of 64")]
)
def test_a_card_that_we_cannot_compile_for(plug_in, card, cause):
    rocm = plug_in(card)
    with pytest.raises(DeviceError, match=cause):
        tiletriton.launch(increment, 4, zeros(rocm))


def test_a_card_that_we_cannot_compile_for_stops_no_other_work(plug_in):
    plug_in(Card("gfx803"))
    x = ramp()
    tiletriton.launch(increment, 4, x)
    assert_array_equal(x, ramp() + 1)
    spec = ArraySpec((200,), np.float32)
    assert "gfx942" in tiletriton.code_triton(copy, (spec, spec), stage="amdgcn")


def test_the_card_is_the_default_target(plug_in):
    plug_in("gfx1201")
    spec = ArraySpec((200,), np.float32)
    assert "gfx1201" in tiletriton.code_triton(copy, (spec, spec), stage="amdgcn")


def test_use_rocm_with_no_card(monkeypatch):
    monkeypatch.setattr(devices, "_preferred", [])
    monkeypatch.setattr(devices, "why_no_gpu", lambda: "there is none")
    spec = ArraySpec((200,), np.float32)
    assert tiletriton.triton_kernel(copy, (spec, spec)).report().target == "sm_90"
    tiletriton.use_rocm()
    assert tiletriton.triton_kernel(copy, (spec, spec)).report().target == "gfx942"


@contextlib.contextmanager
def shim():
    tiletriton.install_shim()
    try:
        yield
    finally:
        tiletriton.uninstall_shim()


def test_the_shim_and_cutiles_own_tuner(rocm):
    from cuda.tile.tune import exhaustive_search

    @ct.kernel
    def double(x, y, tile: ct.Constant[int]):
        ct.store(y, (ct.bid(0),), 2 * ct.load(x, (ct.bid(0),), (tile,)))

    x, y = rocm.array(ramp()), zeros(rocm)
    stream = types.SimpleNamespace(ptr=rocm.new_stream())
    with shim():
        ct.launch(stream, (4,), double, (x, y, 64))
        rocm.wait(stream.ptr)
        assert_array_equal(rocm.peek(y), 2 * ramp())
        result = exhaustive_search(
            [32, 128, 64], stream, lambda n: (ct.cdiv(200, n),), double, lambda n: (x, y, n)
        )
    assert result.best.config == 128
    assert {dispatch.stream for dispatch in rocm.dispatches} == {stream.ptr}


def test_our_tuner(rocm):
    @ct.kernel
    def increment_wide(x):
        ct.store(x, 0, ct.load(x, 0, 512) + 1)

    x = rocm.array(ramp())
    tiletriton.launch(increment_wide, 1, x, tune=True)
    assert_array_equal(x.get(), ramp() + 1)
    *trials, last = [dispatch.block[0] for dispatch in rocm.dispatches]
    assert min(trials) < max(trials) == last


def test_the_demo(rocm, capsys):
    assert main(["demo"]) == 0
    assert "on the GPU (gfx942)" in capsys.readouterr().out
    assert len(rocm.dispatches) == 1


def test_info_lists_the_cards(rocm, capsys):
    assert main(["info"]) == 0
    assert "hip:1: Emulated, 16 GiB, gfx942" in capsys.readouterr().out


@pytest.mark.julia
def test_julias_own_arrays(rocm, tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "_preferred", [])
    (tmp_path / "doubling.jl").write_text("""
        import cuTile as ct
        using TileTriton
        double(x, y) = (ct.store(y, ct.bid(1), 2f0 * ct.load(x, ct.bid(1), (64,))); nothing)
        use_rocm!()
        x, y = TritonArray(Float32.(1:200)), TritonArray{Float32}(undef, 200)
        launch!(double, 4, x, y)
        result = Array(y)
    """)
    assert list(tiletriton.julia.include(tmp_path / "doubling.jl").result) == list(2 * ramp() + 2)
    assert [dispatch.note["target"] for dispatch in rocm.dispatches] == ["gfx942"]


def test_a_module_is_unloaded_in_a_mode_that_a_capture_allows(rocm):
    x, kernel, modes = zeros(rocm), increment.replace_hints(), []
    tiletriton.launch(kernel, 4, x)
    rocm.synchronize()
    weakref.finalize(*rocm.all(Module), lambda: modes.append(rocm.thread.capture_mode))
    del kernel
    processes.forget()
    gc.collect()
    assert modes == [RELAXED_CAPTURE]
    assert rocm.thread.capture_mode != RELAXED_CAPTURE


def test_the_card_answers_a_frame_with_no_builtins(rocm):
    """A named tuple is made in one, so the collector frees CuPy's objects there."""
    assert (
        eval("count()", {"__builtins__": {}, "count": rocm.cupy.cuda.runtime.getDeviceCount}) == 2
    )


def test_a_suite_runs_its_launches_on_the_emulated_card(rocm, tmp_path):
    (tmp_path / "test_outside.py").write_text(
        """
import cuda.tile as ct, numpy as np, pytest

@ct.kernel
def fill(x):
    ct.scatter(x, ct.arange(64, dtype=ct.int32), 7, check_bounds=False)

def test_fill():
    ct.launch(None, (1,), fill, (x := np.zeros(64, np.int32),))
    assert (x == 7).all()
    with pytest.raises(Exception, match="outside every allocation"):
        ct.launch(None, (1,), fill, (np.zeros(48, np.int32),))
"""
    )
    plugins = "-p", "emulator.suite", "-p", "tiletriton.pytest_plugin"
    command = sys.executable, "-m", "pytest", *plugins, "--tiletriton-cpu", "gfx942"
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "1 passed" in done.stdout, done.stdout + done.stderr
