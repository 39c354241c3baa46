"""Bad arguments are refused before anything runs, and odd ones give the right result."""

import sys
import types

import cuda.tile as ct
import ml_dtypes
import numpy as np
import pytest
from launch_kernels import (
    TILE,
    OldDlpack,
    OnlyCudaInterface,
    OnlyDlpack,
    blocks,
    bytecode_of,
    copy,
    copy_2d,
    ramp,
    scale,
    sum_list,
)
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

import tiletriton
from tiletriton import ArgumentError, ArraySpec, DeviceError
from tiletriton.abi.arguments import Place
from tiletriton.runtime import devices
from tiletriton.runtime.arrays import as_array
from tiletriton.runtime.streams import stream_handle


def refusal(*args, kernel=scale, grid=4, error=ArgumentError, **options):
    """Launches with a fresh output in place of `...`, and checks that it stays untouched."""
    y = np.full(200, -1, np.float32)
    with pytest.raises(error) as caught:
        tiletriton.launch(kernel, grid, *(y if each is ... else each for each in args), **options)
    assert (y == -1).all()
    assert "\n" not in str(caught.value)
    return caught.value


def source_at(error):
    with open(error.location.file) as file:
        return "".join(file.readlines()[error.location.line - 1 :][:2])


def misaligned():
    return np.zeros(801, np.uint8)[1:].view(np.float32)


BAD_ARGUMENTS = {
    "too few": ((ramp(), ...), "takes 3 arguments (x, y, factor), but got 2"),
    "too many": ((ramp(), ..., 2, 3), "but got 4"),
    "an object": ((object(), ..., 2), "object"),
    "a dict": (({}, ..., 2), "dict"),
    "a list of numbers": (([1.0, 2.0], ..., 2), "list must hold"),
    "an empty list": (([], ..., 2), "list must hold"),
    "an integer too large": ((ramp(), ..., 1 << 31), "out of range for int32"),
    "an integer too small": ((ramp(), ..., -(1 << 31) - 1), "out of range for int32"),
    "a complex scalar": ((ramp(), ..., np.complex64(1)), "complex64 is not supported"),
    "misaligned": ((misaligned(), ..., 2), "not aligned to its 4-byte elements"),
    "big-endian": ((ramp().astype(">f4"), ..., 2), "byte order"),
    "complex": ((ramp().astype(np.complex64), ..., 2), "complex64 is not supported"),
    "objects": ((ramp().astype(object), ..., 2), "object is not supported"),
    "strings": ((np.array(["a"]), ..., 2), "is not supported"),
    "dates": ((np.zeros(3, "datetime64[s]"), ..., 2), "is not supported"),
    "records": ((np.zeros(3, "f4,f4"), ..., 2), "is not supported"),
    "AMD's own fp8": ((np.zeros(3, ml_dtypes.float8_e4m3fnuz), ..., 2), "is not supported"),
    "a packed field": ((np.zeros(9, "f4,u1")["f0"], ..., 2), "not whole 4-byte elements"),
    "reversed": ((ramp()[::-1], ..., 2), "negative strides"),
    "too long to index": ((np.broadcast_to(ramp(1), 1 << 31), ..., 2), "64-bit indices"),
    "only described": ((ArraySpec((200,), np.float32), ..., 2), "needs real arrays"),
}


@pytest.mark.parametrize(("args", "cause"), BAD_ARGUMENTS.values(), ids=BAD_ARGUMENTS)
def test_a_bad_argument_names_its_cause_and_the_kernel(args, cause):
    error = refusal(*args)
    assert cause in str(error)
    assert "def scale" in source_at(error)


def test_a_bad_argument_is_named():
    assert "argument `x` of scale" in str(refusal(misaligned(), ..., 2))


@pytest.mark.parametrize("x", [np.zeros((4, 4), np.float32), 3.0, None])
def test_what_the_front_end_rejects_points_at_the_line(x):
    error = refusal(x, ..., 2, error=tiletriton.FrontEndError)
    assert "ct.load(x" in source_at(error).splitlines()[0]


def test_a_read_only_array_can_be_read_but_not_written():
    frozen, y = ramp(), np.zeros(200, np.float32)
    frozen.flags.writeable = False
    tiletriton.launch(copy, 4, frozen, y)
    assert_array_equal(y, frozen)
    for output in (frozen, OnlyDlpack(frozen)):
        error = refusal(..., output, kernel=copy)
        assert "read-only" in str(error)
        assert error.location.file.endswith("launch_kernels.py")
    assert_array_equal(frozen, ramp())


@pytest.mark.parametrize(
    "grid",
    [0, -1, (4, 0), (1, 1, 1, 1), 1 << 24, (1, 65536), (1, 1, 65536), 4.0, (4.0,), "4", "", None],
    ids=repr,
)
def test_a_bad_grid(grid):
    error = refusal(ramp(), ..., 2, grid=grid)
    assert "grid" in error.message
    assert "def scale" in source_at(error)


@pytest.mark.parametrize("grid", [4, (4,), [4], (4, 1, 1), np.int64(4), (np.uint8(4), 1)], ids=repr)
def test_the_spellings_of_a_grid(grid):
    y = np.zeros(200, np.float32)
    tiletriton.launch(copy, grid, ramp(), y)
    assert_array_equal(y, ramp())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"warps": 4}, "unknown option 'warps'"),
        ({"num_warps": 3}, "power of two"),
        ({"target": "sm_10"}, "unknown target"),
        ({"stream": "default"}, "not a stream"),
        ({"stream": -1}, "not a stream"),
    ],
)
def test_a_bad_option(options, cause):
    assert cause in str(refusal(ramp(), ..., 2, **options))


def test_what_is_no_kernel():
    assert "not a function" in str(refusal(ramp(), ..., kernel=lambda x, y: None))


def test_raw_bytecode_checks_its_flat_arguments():
    x, y = ramp(), np.zeros(200, np.float32)
    raw = bytecode_of(scale, x, y, 2.0)
    for args, cause in [
        ((x, 200, 1, ..., 200, 1), "takes 7 flat arguments"),
        ((0, 200, 1, ..., 200, 1, 2.0), "argument 1 must be an array"),
        ((x.astype(np.float64), 200, 1, ..., 200, 1, 2.0), "got one of float64"),
        ((x, 1 << 32, 1, ..., 200, 1, 2.0), "out of range for i32"),
        ((x, 200.0, 1, ..., 200, 1, 2.0), "expected a scalar of type i32"),
        ((x, 200, 1, ..., 200, 1, x), "expected a scalar of type f32"),
        ((x, 200, 1, ..., 200, 1, np.complex64(1)), "expected a scalar of type f32"),
        ((x, 200, 1, ..., 200, 1, 10**400), "out of range for f32"),
    ]:
        error = refusal(*args, kernel=raw)
        assert cause in str(error)
        assert error.location.file.endswith("launch_kernels.py")
    tiletriton.launch(raw, 4, x, 200, 1, y, 200, 1, 2)
    assert_array_equal(y, 2 * x)


def on_gpu(array, place):
    return as_array(array)._replace(place=place)


@pytest.mark.parametrize("other", [Place("cuda", 1), Place("hip", 0), Place("cpu")], ids=str)
def test_arrays_on_different_devices(other):
    error = refusal(on_gpu(ramp(), Place("cuda", 0)), on_gpu(ramp(), other), 2)
    assert f"`x` of scale is on cuda:0, and argument `y` of scale on {other}" in str(error)
    assert "def scale" in source_at(error)


@pytest.fixture
def cupy_is(monkeypatch):
    def forget():
        devices.gpu_at.cache_clear()
        devices.why_no_gpu.cache_clear()

    yield lambda module: (monkeypatch.setitem(sys.modules, "cupy", module), forget())
    forget()


@pytest.mark.parametrize(("runtime", "extra"), [("cuda", "`cuda`"), ("hip", "`rocm`")])
def test_device_arrays_never_fall_back_to_the_cpu(cupy_is, runtime, extra):
    cupy_is(None)
    y = np.zeros(200, np.float32)
    place = Place(runtime)
    error = refusal(on_gpu(ramp(), place), on_gpu(y, place), 2, error=DeviceError)
    assert "needs CuPy" in str(error)
    assert extra in str(error)
    assert "def scale" in source_at(error)
    assert not y.any()


def test_a_missing_driver_is_reported_in_its_own_words(cupy_is):
    def fail(*args):
        raise RuntimeError("cudaErrorInsufficientDriver: the driver is too old")

    runtime = types.SimpleNamespace(is_hip=False, getDevice=fail, getDeviceCount=fail)
    cuda = types.SimpleNamespace(runtime=runtime, driver=None)
    cupy_is(types.SimpleNamespace(cuda=cuda, ndarray=type("ndarray", (), {})))
    x = on_gpu(ramp(), Place("cuda"))
    assert "cudaErrorInsufficientDriver" in str(refusal(x, x, 2, error=DeviceError))
    interface = OnlyCudaInterface(
        types.SimpleNamespace(__cuda_array_interface__=ramp().__array_interface__)
    )
    assert "cudaErrorInsufficientDriver" in str(refusal(interface, ..., 2, error=DeviceError))
    x = on_gpu(ramp(), Place("hip"))
    assert "not built for hip" in str(refusal(x, x, 2, error=DeviceError))


VIEWS = {
    "every other": lambda base: base[:40, :50:2],
    "transposed": lambda base: base[:25, :40].T,
    "offset by one element": lambda base: base[1:41, 1:26],
    "one row, repeated": lambda base: np.broadcast_to(base[0, :25], (40, 25)),
    "one element, repeated": lambda base: np.broadcast_to(base[3, 3], (40, 25)),
    "sliding windows": lambda base: as_strided(base, (40, 25), (4, 4)),
    "one reversed row": lambda base: base[:1, :25][::-1],
    "no rows": lambda base: base[:0, :25],
    "no columns": lambda base: base[:40, :0],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_odd_inputs(device, view):
    x = view(ramp(64 * 64).reshape(64, 64))
    y = np.full((48, 32), -1, np.float32)
    inside = np.s_[: x.shape[0], : x.shape[1]]
    expected = y.copy()
    expected[inside] = x
    device.launch(copy_2d, (3, 2), x, y[inside])
    assert_array_equal(y, expected)


def test_interleaved_views_of_one_array(device):
    both = ramp(400)
    device.launch(scale, 4, both[::2], both[1::2], 3.0)
    assert_array_equal(both[::2], ramp(400)[::2])
    assert_array_equal(both[1::2], 3 * both[::2])


def test_one_array_as_input_and_output(device):
    x = ramp()
    device.launch(scale, 4, x, x, 3.0)
    assert_array_equal(x, 3 * ramp())


@pytest.mark.parametrize("factor", [2, -3, 0.5, True, np.float32(1.5), np.int32(7)], ids=repr)
def test_scalars(device, factor):
    y = np.zeros(200, np.float32)
    device.launch(scale, 4, ramp(), y, factor)
    assert_array_equal(y, ramp() * factor)


def test_a_list_of_arrays(device):
    arrays, y = [ramp(), ramp(400)[::2], ramp(201)[1:]], np.zeros(200, np.float32)
    device.launch(sum_list, 4, arrays, y)
    assert_array_equal(y, sum(arrays))


@pytest.mark.parametrize("wrap", [OnlyDlpack, OldDlpack])
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float64"])
def test_dlpack_on_the_host(wrap, dtype):
    x, y = ramp(400).astype(dtype)[1::2], np.zeros(200, dtype)
    tiletriton.launch(copy, 4, wrap(x), wrap(y))
    assert_array_equal(y, x)


def test_dlpack_that_cannot_be_taken():
    class OnMetal(OnlyDlpack):
        def __dlpack_device__(self):
            return 8, 0

    assert "device type 8" in str(refusal(OnMetal(ramp()), ..., 2))
    assert "can't be exported" in str(refusal(OnlyDlpack(ramp().astype(">f4")), ..., 2))
    assert "complex64" in str(refusal(OnlyDlpack(ramp().astype(np.complex64)), ..., 2))


@pytest.mark.parametrize("wrap", [lambda tensor: tensor, OnlyDlpack], ids=["itself", "dlpack"])
@pytest.mark.parametrize("dtype", ["bool", "int16", "bfloat16", "float32", "float8_e4m3fn"])
def test_cpu_tensors(wrap, dtype):
    torch = pytest.importorskip("torch")
    x = torch.arange(400.0).to(getattr(torch, dtype))[1::2]
    y = torch.zeros(200, dtype=x.dtype)
    tiletriton.launch(copy, blocks(x), wrap(x), wrap(y))
    assert torch.equal(y.float(), x.float())


def test_a_parameter_and_a_numpy_array_in_one_launch():
    torch = pytest.importorskip("torch")
    y = np.zeros(200, np.float32)
    tiletriton.launch(copy, 4, torch.nn.Parameter(torch.arange(200.0)), y)
    assert_array_equal(y, ramp())


def test_tensors_that_cannot_be_taken():
    torch = pytest.importorskip("torch")
    from torch._subclasses import FakeTensorMode

    with FakeTensorMode():
        fake = torch.empty(200)
    for x, cause in [
        (torch.eye(4).to_sparse(), "plain strided"),
        (torch.ones(4, dtype=torch.complex64).conj().imag, "plain strided"),
        (torch.empty(200, device="meta"), "needs real arrays"),
        (fake, "no memory of its own"),
    ]:
        assert cause in str(refusal(x, ..., 2))


def test_tensors_of_torchs_transforms_and_lazy_modules_are_refused_with_the_cause():
    torch = pytest.importorskip("torch")

    def refused(x):
        assert "`x` of scale: the tensor has no memory" in str(refusal(x, ..., 2))
        return x.sum()

    torch.vmap(refused)(torch.ones(3, 200))
    torch.func.grad(refused)(torch.ones(200))
    assert "lazy module" in str(refusal(torch.nn.LazyLinear(4).weight, ..., 2))


def test_numpy_values_serve_as_options_and_strides():
    spec = ArraySpec(np.array([16, 16]), "float32", np.array([16, 1]), np.int64(16))
    options = {"num_warps": np.int64(2), "tma": np.False_, "tune": np.False_}
    report = tiletriton.triton_kernel(copy_2d, (spec, spec), **options).report()
    assert (report.options["num_warps"], type(report.options["num_warps"])) == (2, int)
    assert stream_handle(np.uint64(7)) == 7


def test_a_launch_works_with_no_standard_streams(monkeypatch):
    @ct.kernel
    def talks(x):
        ct.printf("block %d\n", ct.bid(0))
        ct.store(x, (0,), ct.load(x, (0,), (TILE,)) + 1)

    x = ramp(TILE)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", None)
        patch.setattr(sys, "stdout", None)
        tiletriton.triton_kernel(talks, (x,), target="sm_90").launch(1, x)
    assert_array_equal(x, ramp(TILE) + 1)


def test_the_executor_names_the_parameter():
    @ct.kernel
    def stray(weights):
        ct.scatter(weights, 300, 1.0, check_bounds=False)

    with pytest.raises(tiletriton.KernelError, match="element 300 of argument `weights`"):
        tiletriton.launch(stray, 1, ramp())


class Copying(OnlyDlpack):
    def __dlpack__(self, **settings):
        return self.array.copy().__dlpack__(**settings)


class OldCopying(OldDlpack):
    def __dlpack__(self, stream=None):
        return self.array.copy().__dlpack__(stream=stream)


@pytest.mark.parametrize("wrap", [Copying, OldCopying])
def test_a_dlpack_copy_can_be_read_but_not_written(wrap):
    y = np.zeros(200, np.float32)
    tiletriton.launch(copy, 4, wrap(ramp()), y)
    assert_array_equal(y, ramp())
    assert "`y` of copy, but its library handed over a copy" in str(
        refusal(..., wrap(y), kernel=copy)
    )


@pytest.mark.parametrize(
    "spec",
    [
        ArraySpec((-1,), "float32"),
        ArraySpec((4.0,), "float32"),
        ArraySpec((4,), "float32", (1, 1)),
        ArraySpec((4,), "float32", alignment=0),
        ArraySpec((4,), "float32", alignment=2),
        ArraySpec((4,), "no such type"),
    ],
    ids=str,
)
def test_a_bad_description(spec):
    with pytest.raises(ArgumentError):
        tiletriton.code_triton(copy, (spec, spec))


@pytest.mark.parametrize("dtype", [np.float16, "float16", np.dtype("f2"), ct.float16], ids=repr)
def test_a_description_gives_the_code_of_the_real_array(dtype):
    real, spec = np.zeros((2, 4 * TILE), np.float16), ArraySpec((4 * TILE,), dtype)
    assert tiletriton.code_triton(copy, (spec, spec)) == tiletriton.code_triton(copy, tuple(real))


def test_every_kind_of_stream_gives_its_handle():
    class Protocol:
        def __cuda_stream__(self):
            return 0, 7

    named = [types.SimpleNamespace(**{name: 7}) for name in ("cuda_stream", "ptr", "handle")]
    assert [stream_handle(each) for each in (7, Protocol(), *named)] == [7] * 5


def test_a_numpy_scalar_that_speaks_dlpack_is_still_a_scalar():
    class Scalar(np.float32):
        def __dlpack__(self, **options):
            return np.array(self).__dlpack__(**options)

        def __dlpack_device__(self):
            return np.array(self).__dlpack_device__()

    x, y = ramp(), np.zeros_like(ramp())
    tiletriton.launch(scale, blocks(x), x, y, Scalar(3))
    assert_array_equal(y, 3 * x)
