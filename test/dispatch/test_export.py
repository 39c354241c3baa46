"""Exporting a kernel, and launching it with no compiler."""

import enum
import hashlib
import json
from dataclasses import dataclass

import cuda.tile as ct
import numpy as np
import processes
import pytest
from launch_kernels import bytecode_of, copy_2d, matmul, ramp, scale, sum_list
from numpy.testing import assert_array_equal

import tiletriton
from tiletriton import ArgumentError, ArraySpec, FileError

VECTOR = ArraySpec((256,), "float32")
#: What an installation with `--no-deps` lacks.
DEPENDENCIES = (*processes.COMPILERS, "cuda.tile", "juliacall", "scipy", "tqdm", "torch")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a kërnel.ttk"


@pytest.fixture
def exported(path):
    def export(kernel, *args, **options):
        tiletriton.export_kernel(kernel, args, path, **options)
        return tiletriton.load_kernel(path)

    return export


def test_it_launches_with_nothing_but_cupy_and_numpy(path, rocm):
    tiletriton.export_kernel(scale, (VECTOR, VECTOR, 1.0), path, targets=["sm_90", "gfx942"])
    script = """
        import cupy, numpy, tiletriton
        x = cupy.asarray(numpy.ones(512, "float32"))
        kernel = tiletriton.load_kernel(sys.argv[1])
        kernel.launch(8, x, x, 3)
        print(x.get().sum(), kernel.report().target, "tt.func" in kernel.code())
    """
    assert processes.run(script, path, without=DEPENDENCIES) == "1536.0 gfx942 True"


def test_loading_and_launching_imports_no_part_of_the_compiler(path):
    tiletriton.export_kernel(scale, (VECTOR, VECTOR, 1.0), path, targets=["sm_90"])
    script = """
        import numpy, tiletriton
        x = numpy.ones(512, "float32")
        tiletriton.load_kernel(sys.argv[1]).launch(8, x, x, 3)
        ours = {name.split(".")[1] for name in sys.modules if name.startswith("tiletriton.")}
        print(x[0], *sorted(ours), "triton" in sys.modules, "cuda.tile" in sys.modules)
    """
    loaded = "3.0 abi base dispatch executor pytorch runtime ttir False False"
    assert processes.run(script, path) == loaded


@dataclass(frozen=True)
class Line:
    slope: float
    offset: int


@ct.kernel
def mixed(arrays, line, dtype: ct.Constant, tile: ct.Constant[int]):
    x, y = arrays
    values = ct.load(x, (ct.bid(0),), (tile,)) * line.slope + line.offset
    ct.store(y, (ct.bid(0),), values.astype(dtype).astype(y.dtype))


def test_it_takes_the_kernels_own_arguments(exported):
    kernel = exported(mixed, (VECTOR, VECTOR), Line(1.0, 7), ct.int32, 64)
    for line, dtype, tile in [(Line(0.5, 3), ct.int32, 64), ((0.5, 3), "int32", np.int8(64))]:
        y = np.zeros(128, np.float32)
        kernel.launch(2, (ramp(128), y), line, dtype, tile)
        assert_array_equal(y, ramp(128) // 2 + 3)
    kernel.launch(2, (y, y), (1.0, 1), np.int32, tiletriton.Constant(64))
    assert_array_equal(y, ramp(128) // 2 + 4)

    good = (y, y), (1.0, 1), ct.int32, 64
    for position, value, reason in [
        (0, y, "argument `arrays` must be a tuple of length 2"),
        (0, (y, 1), "item 1 of argument `arrays` must be an array"),
        (1, (1.0, 1 << 31), "is 2147483648, but was compiled as a scalar int32"),
        (1, (1.0, 1.5), "item 1 of argument `line` is 1.5"),
        (2, ct.int8, "argument `dtype` is int8 .* the constant int32"),
        (3, 32, "argument `tile` is 32 .* the constant 64"),
        (3, 64.0, "argument `tile` is 64.0"),
        (3, "64", "argument `tile` is '64'"),
    ]:
        with pytest.raises(ArgumentError, match=reason):
            kernel.launch(2, *good[:position], value, *good[position + 1 :])


@dataclass(frozen=True)
class Swapped:
    offset: int
    slope: float


@dataclass(frozen=True)
class Renamed:
    scale: float
    shift: int


def test_the_fields_of_a_dataclass_go_by_name(exported):
    kernel, y = exported(mixed, (VECTOR, VECTOR), Line(1.0, 7), ct.int32, 64), ramp(64)
    for offset in (3, 5):
        kernel.launch(1, (ramp(64), y), Swapped(offset, 2.0), ct.int32, 64)
        assert_array_equal(y, 2 * ramp(64) + offset)
    with pytest.raises(ArgumentError, match="have the fields slope, offset"):
        kernel.launch(1, (y, y), Renamed(2.0, 3), ct.int32, 64)


Mode, Other = enum.Enum("Mode", ["UP", "DOWN"]), enum.Enum("Other", ["UP"])


def test_constants_go_by_kind_and_value(exported):
    @ct.kernel
    def choose(y, negate: ct.Constant[bool], mode: ct.Constant):
        value = 1.0 if mode == Mode.UP else 2.0
        ct.store(y, (0,), ct.full((64,), -value if negate else value, ct.float32))

    kernel = exported(choose, VECTOR, False, Mode.UP)
    for mode in (Mode.UP, "UP"):
        kernel.launch(1, y := ramp(64), np.False_, mode)
        assert (y == 1).all()
    for negate, mode in [("False", Mode.UP), (0, Mode.UP), (False, Other.UP), (False, Mode.DOWN)]:
        with pytest.raises(ArgumentError, match="compiled as the constant"):
            kernel.launch(1, y, negate, mode)


def test_a_scalar_is_never_narrowed(exported):
    @ct.kernel
    def quadruple(out, value):
        ct.scatter(out, 0, ct.astype(value * 4, ct.float64))

    out = np.zeros(1)
    examples = [(out, 3), (out, np.float64(1)), (out, np.int64(3))]
    kernel = exported(quadruple, out, 1.0, fallbacks=examples)
    for value in (np.float64(0.1), np.int64(2**30 + 1), 2**24 + 1, 2**40 + 1, 0.5):
        kernel.launch(1, out, value)
        assert out[0] == value * 4
    narrow = exported(quadruple, out, 1.0)
    narrow.launch(1, out, 2**24)
    assert out[0] == 2**26
    for value in (np.float64(0.1), np.int64(1), 2**24 + 1):
        with pytest.raises(ArgumentError, match="compiled as a scalar float32"):
            narrow.launch(1, out, value)


def test_an_empty_array_is_not_taken_for_a_whole_tile(exported):
    @ct.kernel
    def first_tile(y):
        ct.store(y, (0,), ct.full((16,), 7.0, ct.float32))

    kernel, memory = exported(first_tile, VECTOR), ramp(16)
    kernel.launch(1, memory[:0])
    assert_array_equal(memory, ramp(16))
    kernel.launch(1, memory)
    assert (memory == 7).all()


def test_a_list_may_have_any_length_but_each_array_is_checked(exported):
    kernel, y = exported(sum_list, [VECTOR] * 2, VECTOR), np.zeros(64, np.float32)
    kernel.launch(1, [ramp(64)] * 3, y)
    assert_array_equal(y, 3 * ramp(64))
    with pytest.raises(ArgumentError, match="item 1 of argument `arrays` is not aligned"):
        kernel.launch(1, [ramp(64), ramp(65)[1:]], y)
    with pytest.raises(ArgumentError, match="one or more arrays"):
        kernel.launch(1, [], y)


REFUSED = {
    "not aligned to 16 bytes": ramp(257)[1:],
    r"strides\[0\] of argument `x` is 2, but was compiled as 1": ramp(512)[::2],
    r"shape\[0\] of argument `x` is 250, but was compiled as a multiple of 64": ramp(250),
    r"shape\[0\] of argument `x` is 208, but was compiled as a multiple of 64": ramp(208),
    "array of float32, not a 1-dimensional one of int32": np.zeros(256, np.int32),
    "not a 2-dimensional one": np.zeros((16, 16), np.float32),
    "overlap": np.broadcast_to(np.float32(1), (256,)),
    "real arrays": VECTOR,
}


@pytest.mark.parametrize("reason", REFUSED)
def test_arguments_that_break_a_compiled_fact_are_refused(exported, reason):
    y = np.zeros(256, np.float32)
    with pytest.raises(ArgumentError, match=reason):
        exported(scale, VECTOR, VECTOR, 2.0).launch(4, REFUSED[reason], y, 2.0)
    assert not y.any()


def test_offsets_beyond_the_compiled_width_are_refused(exported):
    spec, small = ArraySpec((16, 16), "float32"), np.zeros((16, 16), np.float32)
    # Never read: it only claims to be this large.
    huge = np.lib.stride_tricks.as_strided(small, (16, 16), (1 << 28, 4))
    with pytest.raises(ArgumentError, match="less than 2 GiB"):
        exported(copy_2d, spec, spec).bind(1, huge, small)


def test_the_count_and_writability_are_checked(exported):
    kernel, frozen = exported(scale, VECTOR, VECTOR, 2.0), ramp(256)
    frozen.flags.writeable = False
    with pytest.raises(ArgumentError, match="takes 3 arguments, but got 2"):
        kernel.launch(4, ramp(256), ramp(256))
    with pytest.raises(ArgumentError, match="read-only"):
        kernel.launch(4, ramp(256), frozen, 2.0)


def test_a_fallback_takes_what_the_first_variant_refuses(exported):
    general = ArraySpec((3,), "float32", strides=(3,), alignment=4)
    kernel = exported(scale, VECTOR, VECTOR, 2.0, fallbacks=[(general, general, 2.0)])
    for x in (ramp(256), ramp(201)[1:], ramp(400)[::2], ramp(1)):
        y = np.zeros(len(x), np.float32)
        kernel.launch(ct.cdiv(len(x), 64), x, y, 2.0)
        assert_array_equal(y, 2 * x)


def test_bytecode_takes_flat_arguments(exported):
    x, y = ramp(256), np.zeros(256, np.float32)
    kernel = exported(bytecode_of(scale, x, y, 2.0), x, 256, 1, y, 256, 1, 2.0, name="σ!")
    kernel.launch(2, x, 128, 1, y, 128, 1, 2.0)
    assert_array_equal(y, np.r_[2 * x[:128], np.zeros(128)])
    with pytest.raises(ArgumentError, match="σ!: argument 2 is 100"):
        kernel.launch(2, x, 100, 1, y, 128, 1, 2.0)


def test_the_gpu_picks_its_target(exported, rocm):
    x, y = map(rocm.cupy.asarray, (ramp(256), ramp(256)))
    exported(scale, VECTOR, VECTOR, 2.0, targets=["sm_90", "gfx942"]).launch(4, x, y, 3.0)
    assert_array_equal(y.get(), 3 * ramp(256))
    with pytest.raises(ArgumentError, match="it is for sm_90, and the GPU is gfx942"):
        exported(scale, VECTOR, VECTOR, 2.0, targets=["sm_90"]).launch(4, x, y, 3.0)


@pytest.mark.gpu
def test_a_matmul_on_the_gpu(exported, rng):
    import cupy

    spec = ArraySpec((1024, 1024), "float16")
    kernel = exported(matmul, spec, spec, ArraySpec((1024, 1024), "float32"))
    a, b = (rng.integers(-3, 4, shape).astype(np.float16) for shape in [(128, 256), (256, 192)])
    c = cupy.asarray(np.zeros((128, 192), np.float32))
    kernel.launch((2, 3), cupy.asarray(a), cupy.asarray(b), c)
    assert_array_equal(c.get(), a.astype(np.float32) @ b.astype(np.float32))


@pytest.mark.gpu
def test_it_launches_on_the_gpu_with_nothing_but_cupy_and_numpy(path):
    tiletriton.export_kernel(scale, (VECTOR, VECTOR, 1.0), path)
    script = """
        import cupy, numpy, tiletriton
        x = cupy.asarray(numpy.ones(512, "float32"))
        tiletriton.load_kernel(sys.argv[1]).launch(8, x, x, 3)
        print(x.get().sum())
    """
    assert processes.run(script, path, without=DEPENDENCIES) == "1536.0"


def sealed(body):
    return f"tiletriton kernel 2 {hashlib.sha256(body).hexdigest()}\n".encode() + body


def edited(data, **changes):
    return sealed(json.dumps(json.loads(data.partition(b"\n")[2]) | changes).encode())


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda data: b"", "not a tiletriton kernel file"),
        (lambda data: b"\x80\x04" + data, "not a tiletriton kernel file"),
        (lambda data: data[:40], "cut short"),
        (lambda data: data[:-1], "cut short"),
        (lambda data: data.replace(b"mulf", b"addf"), "corrupted"),
        (lambda data: data.replace(b"kernel 2", b"kernel 3", 1), "format version 3"),
        (lambda data: edited(data, novelty=1), "needs a newer tiletriton"),
        (lambda data: edited(data, name=3), "malformed"),
        (lambda data: edited(data, variants=[]), "malformed"),
        (lambda data: edited(data, variants=[{}]), "malformed"),
        (lambda data: sealed(b"[" * 100_000), "malformed"),
    ],
)
def test_a_bad_file_is_refused(exported, path, damage, reason):
    exported(scale, VECTOR, VECTOR, 2.0)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(FileError, match=reason):
        tiletriton.load_kernel(path)


def test_bad_paths_and_requests_are_refused_and_leave_the_old_file(exported, path):
    args = VECTOR, VECTOR, 2.0
    kernel, before = exported(scale, *args), path.read_bytes()
    with pytest.raises(ArgumentError, match="only the stage 'ttir'"):
        kernel.code("ptx")
    for bad in ({"targets": "sm_90"}, {"targets": []}, {"target": "amd"}, {"fallbacks": args}):
        with pytest.raises(ArgumentError):
            exported(scale, *args, **bad)
    with pytest.raises(ArgumentError, match="unknown target"):
        exported(scale, *args, targets=["sm_90", "sm_1"])
    for place in (path.parent / "absent" / "kernel", path.parent, ""):
        with pytest.raises(FileError, match="can't write"):
            tiletriton.export_kernel(scale, args, place)
        with pytest.raises(FileError, match="can't load"):
            tiletriton.load_kernel(place)
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)
