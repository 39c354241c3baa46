"""The launch path: what it imports, and on a GPU, each library's arrays, streams and graphs."""

import gc
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cuda.tile as ct
import numpy as np
import pytest
from launch_kernels import (
    DELAY,
    TILE,
    OldDlpack,
    OnlyCudaInterface,
    OnlyDlpack,
    blocks,
    copy,
    increment,
    matmul,
    ramp,
    scale,
    sum_list,
)
from numpy.testing import assert_array_equal

import tiletriton


def test_importing_loads_nothing_heavy():
    script = "import sys, tiletriton.cli.run, tiletriton.cli.demo; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "tiletriton.api" in loaded
    heavy = {"triton", "jax", "jaxlib", "mlir", "juliacall", "cupy", "torch", "pygments"}
    assert not heavy.intersection(loaded)
    assert not {"cuda.tile", "ml_dtypes"}.intersection(loaded)


@pytest.fixture
def cupy():
    import cupy

    return cupy


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this torch has no GPU")
    return torch


@pytest.fixture(params=["numpy", pytest.param("cupy", marks=pytest.mark.gpu)])
def xp(request):
    return __import__(request.param)


def host(array):
    return np.array(array.tolist())


def test_a_bound_launch_keeps_its_arguments(xp):
    y = xp.zeros(200, np.float32)
    kernel = tiletriton.triton_kernel(scale, (y, y, 2.0))
    bound = kernel.bind(4, xp.asarray(ramp()), y, 2.0)
    gc.collect()
    squatter = xp.full(200, -1, np.float32)
    assert not y.any()
    bound()
    assert_array_equal(host(y), 2 * ramp())
    assert (squatter == -1).all()


def test_a_kernel_specializes_again_for_other_layouts(xp):
    base, y = xp.asarray(ramp(1024)), xp.zeros(256, np.float32)
    kernel = tiletriton.triton_kernel(copy, (base[:256], y))
    for x in (base[:256], base[1:257], base[:512:2], base[:256]):
        kernel.launch(4, x, y)
        assert_array_equal(host(y), host(x))


def test_a_repeated_launch_sees_new_scalars_and_grids(xp):
    x, y = xp.asarray(ramp()), xp.zeros(200, np.float32)
    for grid, factor in [(4, 1.0), (4, 2.0), (4, 2), (1, 2.0), (4, 0.0), (4, -0.0), (4, 1.0)]:
        y[:] = 5
        tiletriton.launch(scale, grid, x, y, factor)
        expected = np.where(ramp() < grid * TILE, ramp() * factor, 5)
        assert_array_equal(host(y), expected)
        assert_array_equal(np.signbit(host(y)), np.signbit(expected))


def test_launches_from_fresh_threads(xp):
    arrays = [xp.zeros(200, np.float32) for _ in range(4)]
    tiletriton.launch(increment, 4, arrays[0])
    for x in arrays:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(tiletriton.launch, increment, 4, x).result()
    assert [set(x.tolist()) for x in arrays] == [{2}, {1}, {1}, {1}]


def test_a_dependent_launch_sees_its_predecessor(xp):
    x = xp.zeros(200 if xp is np else 1 << 22, np.float32)
    for _ in range(20):
        tiletriton.launch(increment, blocks(x), x, dependent=True)
    assert (x == 20).all()


def test_lists_of_arrays_that_change_between_launches(xp):
    arrays, y = [xp.asarray(ramp()) * n for n in (1, 2, 4)], xp.zeros(200, np.float32)
    for chosen, total in [(arrays, 7), (arrays[:2], 3), (arrays[1:], 6), (arrays, 7)]:
        tiletriton.launch(sum_list, 4, chosen, y)
        assert_array_equal(host(y), total * ramp())


WRAPPERS = [lambda array: array, OnlyDlpack, OldDlpack, OnlyCudaInterface]
each_wrapper = pytest.mark.parametrize("wrap", WRAPPERS, ids=["itself", "dlpack", "old", "cai"])


@pytest.mark.gpu
@each_wrapper
def test_cupy_arrays(cupy, wrap):
    x, y = cupy.asarray(ramp(401))[1::2], cupy.zeros(200, np.float32)
    tiletriton.launch(scale, 4, wrap(x), wrap(y), 2.0)
    assert_array_equal(y.get(), 2 * x.get())


@pytest.mark.gpu
@each_wrapper
def test_torch_tensors(torch, wrap):
    x, y = torch.arange(401.0, device="cuda")[1::2], torch.zeros(200, device="cuda")
    tiletriton.launch(scale, 4, wrap(x), wrap(y), 2.0)
    assert torch.equal(y, 2 * x)


@pytest.mark.gpu
def test_torch_and_cupy_in_one_launch(torch, cupy):
    y = cupy.zeros(200, np.float32)
    tiletriton.launch(scale, 4, torch.arange(200, device="cuda").bfloat16(), y, 2.0)
    assert_array_equal(y.get(), 2 * ramp())


@pytest.mark.gpu
def test_a_host_array_beside_a_device_array_is_refused(cupy):
    y = cupy.zeros(200, np.float32)
    with pytest.raises(tiletriton.ArgumentError, match="different devices"):
        tiletriton.launch(copy, 4, ramp(), y)
    assert not y.any()


@pytest.mark.gpu
def test_another_target_than_the_gpu_is_refused(cupy):
    x, other = cupy.zeros(200, np.float32), "nvidia" if cupy.cuda.runtime.is_hip else "amd"
    with pytest.raises(tiletriton.ArgumentError, match="the GPU is"):
        tiletriton.launch(increment, 4, x, target=other)
    assert not x.any()


@pytest.mark.gpu
@pytest.mark.parametrize("how", ["current", "object", "handle", "dlpack"])
def test_torch_streams(torch, how):
    x, y = torch.zeros(200, device="cuda"), torch.zeros(200, device="cuda")
    stream = torch.cuda.Stream()
    args = (OnlyDlpack(x), OnlyDlpack(y)) if how == "dlpack" else (x, y)
    tiletriton.launch(copy, 4, *args)
    x.fill_(1)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(DELAY)
        x.fill_(3)
        if how in ("current", "dlpack"):
            tiletriton.launch(copy, 4, *args)
    if how in ("object", "handle"):
        tiletriton.launch(copy, 4, x, y, stream=stream if how == "object" else stream.cuda_stream)
    assert not stream.query(), "the launch waited for the stream"
    torch.cuda.synchronize()
    assert (y == 3).all()


@pytest.mark.gpu
@each_wrapper
def test_cupys_current_stream(cupy, wrap):
    """A capture holds exactly the work that went to its stream."""
    x, stream = cupy.zeros(200, np.float32), cupy.cuda.Stream(non_blocking=True)
    tiletriton.launch(increment, 4, wrap(x))
    cupy.cuda.Device().synchronize()
    assert_replays(cupy, x, stream, lambda: tiletriton.launch(increment, 4, wrap(x)), start=1)


def assert_replays(cupy, x, stream, launch, start=0):
    with stream:
        stream.begin_capture()
        try:
            launch()
        finally:
            graph = stream.end_capture()
    cupy.cuda.Device().synchronize()
    assert (x == start).all()
    for _ in range(3):
        graph.launch(stream)
    stream.synchronize()
    assert (x == start + 3).all()


@pytest.mark.gpu
def test_an_explicit_stream_overrides_the_current_one(cupy):
    x = cupy.zeros(200, np.float32)
    stream, other = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)
    bound = tiletriton.triton_kernel(increment, (x,)).bind(4, x)
    cupy.cuda.Device().synchronize()

    def launch():
        with other:
            bound(stream)

    assert_replays(cupy, x, stream, launch)


def captured(torch, work):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    return graph


@pytest.mark.gpu
@pytest.mark.parametrize("dependent", [False, True])
def test_a_first_launch_inside_a_capture(torch, dependent):
    @ct.kernel
    def fresh(x, step: ct.Constant[int]):
        ct.store(x, (0,), ct.load(x, (0,), (TILE,)) + step)

    x, step = torch.zeros(TILE, device="cuda"), 1 + dependent
    graph = captured(
        torch, lambda: [tiletriton.launch(fresh, 1, x, step, dependent=dependent) for _ in range(2)]
    )
    assert not x.any()
    graph.replay()
    graph.replay()
    assert (x == 4 * step).all()


@pytest.mark.gpu
def test_a_first_launch_with_state_inside_a_capture(torch):
    @ct.kernel
    def checked(x):
        values = ct.load(x, (0,), (TILE,))
        ct.assert_(values >= 0, "negative")
        ct.store(x, (0,), values + 1)

    x = torch.zeros(TILE, device="cuda")
    graph = captured(torch, lambda: tiletriton.launch(checked, 1, x))
    graph.replay()
    assert (x == 1).all()


@pytest.mark.gpu
@pytest.mark.parametrize("persistent", [False, True])
def test_a_captured_matmul_keeps_its_descriptors(torch, persistent):
    a, b, c = (torch.zeros(200, 200, device="cuda", dtype=torch.float16) for _ in range(3))
    graph = captured(
        torch, lambda: tiletriton.launch(matmul, (4, 4), a, b, c, persistent=persistent)
    )
    tiletriton.launch(matmul, (4, 4), b, a, torch.empty_like(c), persistent=persistent)
    a.random_(0, 3)
    b.random_(0, 3)
    graph.replay()
    assert torch.equal(c.float(), a.float() @ b.float())


@pytest.mark.gpu
def test_a_list_in_a_capture_is_refused_and_the_capture_goes_on(torch):
    x, y = torch.zeros(200, device="cuda"), torch.zeros(200, device="cuda")

    def work():
        with pytest.raises(tiletriton.DeviceError, match="can't be captured"):
            tiletriton.launch(sum_list, 4, [x, x], y)
        tiletriton.launch(increment, 4, y)

    captured(torch, work).replay()
    assert (y == 1).all()


@pytest.mark.gpu
def test_each_tensor_runs_on_its_own_gpu(torch):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    first, second = torch.zeros(200, device="cuda:0"), torch.zeros(200, device="cuda:1")
    tiletriton.launch(increment, 4, second)
    assert torch.cuda.current_device() == 0
    assert (second == 1).all()
    with pytest.raises(tiletriton.ArgumentError, match="different devices"):
        tiletriton.launch(copy, 4, first, second)
