"""Every target compiles a representative set, and gfx942's code for the benchmark is sound."""

import re

import cuda.tile as ct
import ml_dtypes
import numpy as np
import pytest
from launch_kernels import bytecode_of, copy, copy_2d, matmul
from numpy.testing import assert_array_equal

import tiletriton
from bench.workloads import WORKLOADS, Setting
from tiletriton import ArraySpec
from tiletriton.abi.kernel import Fact, Specialization
from tiletriton.base.options import Options
from tiletriton.base.targets import KIB, TARGETS
from tiletriton.driver import pipeline
from tiletriton.driver.job import Job

SQUARE = ArraySpec((1024, 1024), "float16")
each_target = pytest.mark.parametrize("chip", TARGETS.values(), ids=TARGETS)


def assembly(kernel, chip):
    return kernel.code(chip.vendor.assembly_stages[0])


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        (("nvidia",), "sm_90"),
        (("amd",), "gfx942"),
        (("nvidia", 80), "sm_80"),
        (("amd", "gfx90a"), "gfx90a"),
        (("sm_90a",), "sm_90"),
        (("gfx942:sramecc+:xnack-",), "gfx942"),
        (("GFX1100",), "gfx1100"),
        *(((each,), "sm_90") for each in ("sm90", " SM-90\r\n", "compute_90", "9.0", 90, 9.0)),
        *(((each,), "sm_90") for each in ((9, 0), [9, 0], "(9, 0)", (np.int64(9), np.int32(0)))),
        *(((each,), "sm_90") for each in ("H100", "h100", "NVIDIA H100 80GB HBM3", "Hopper")),
        (((12, 0),), "sm_120"),
        (("sm_100f",), "sm_100"),
        (("NVIDIA", (8, 6)), "sm_86"),
        (("rocm", "mi250x"), "gfx90a"),
        (("Tesla T4",), "sm_75"),
        (("Quadro RTX 4000",), "sm_75"),
        (("NVIDIA A100-SXM4-80GB",), "sm_80"),
        (("NVIDIA A10G",), "sm_86"),
        (("NVIDIA RTX A4000",), "sm_86"),
        (("NVIDIA GeForce RTX 2050",), "sm_86"),
        (("NVIDIA RTX 4000 Ada Generation",), "sm_89"),
        (("NVIDIA GeForce RTX 4090",), "sm_89"),
        (("NVIDIA L40S",), "sm_89"),
        (("NVIDIA GH200 480GB",), "sm_90"),
        (("NVIDIA B200",), "sm_100"),
        (("NVIDIA Thor",), "sm_110"),
        (("NVIDIA RTX PRO 6000 Blackwell Server Edition",), "sm_120"),
        (("rtx5070ti",), "sm_120"),
        (("MI100",), "gfx908"),
        (("AMD Instinct MI250X/MI250",), "gfx90a"),
        (("MI300X",), "gfx942"),
        (("AMD Instinct MI355X",), "gfx950"),
        (("AMD Radeon RX 7900 XTX",), "gfx1100"),
        (("AMD Radeon RX 7700S",), "gfx1102"),
        (("AMD Radeon 780M Graphics",), "gfx1103"),
        (("AMD Radeon 890M",), "gfx1150"),
    ],
)
def test_spellings(spelling, name):
    assert tiletriton.target(*spelling) is TARGETS[name]


@each_target
def test_a_targets_own_name_means_itself(chip):
    assert tiletriton.target(chip.name.upper()) is tiletriton.target(chip) is chip


@pytest.mark.parametrize(
    "spelling",
    [
        *((each,) for each in ("sm_70", "", None, "Tesla V100", "gfx1030", "H1000", "cuda:0")),
        *((each,) for each in ((9,), (9, 0, 0), "Radeon RX 6800", "Radeon HD 7700")),
        ("amd", 90),
        ("sm_80", 90),
        ("nvidia", "MI300X"),
    ],
)
def test_what_is_no_target(spelling):
    with pytest.raises(tiletriton.ArgumentError):
        tiletriton.target(*spelling)


@each_target
def test_a_matmul_uses_the_matrix_units(chip):
    kernel = tiletriton.triton_kernel(matmul, (SQUARE,) * 3, target=chip)
    code = assembly(kernel, chip)
    assert re.search(rf"\s{chip.matrix_instruction}[._]", code)
    assert ("cp.async.bulk.tensor" in code) == chip.tma
    assert kernel.report().spilled_bytes == 0 or chip.matrix_instruction == "fma"
    if chip.vendor.name == "amd":
        assert re.search(rf"\.wavefront_size:\s+{chip.warp_size}\b", code)


@ct.kernel
def medley(x, small, result, counts):
    """Math, a reduction, a scan, fp8 and tf32 products, a gather, atomics and a branch."""
    values = ct.load(x, (0, 0), (32, 32))
    eighths = ct.load(small, (0, 0), (32, 32))
    total = ct.mma(eighths, values.astype(small.dtype), ct.zeros((32, 32), ct.float32))
    total = ct.mma(values.astype(ct.tfloat32), values.astype(ct.tfloat32), total)
    total += ct.cumsum(values, 1) + ct.max(values, 0, keepdims=True) + ct.tanh(values * 100)
    lanes = ct.arange(32, dtype=ct.int32)
    if ct.atomic_xchg(counts, 32, 1) == 0:
        ct.atomic_add(counts, lanes // 3, ct.gather(x, (lanes, lanes)).astype(ct.int32))
    ct.store(result, (0, 0), total)


@each_target
def test_a_medley_compiles_and_its_lowering_is_right(chip, rng):
    x = rng.integers(-3, 4, (32, 32)).astype(np.float32)
    # 448 is beyond the range of gfx942's own fp8.
    small = rng.choice([-448, 0.5, 3], (32, 32)).astype(ml_dtypes.float8_e4m3fn)
    args = x, small, np.zeros_like(x), np.zeros(33, np.int32)
    assert tiletriton.triton_kernel(medley, args, target=chip).report().registers > 0
    tiletriton.launch(medley, 1, *args, target=chip)
    expected = small.astype(np.float32) @ x + x @ x + x.cumsum(1) + x.max(0) + np.sign(x)
    assert_array_equal(args[2], expected)
    assert_array_equal(args[3][:11], np.bincount(np.arange(32) // 3, x.diagonal()))


def test_gfx942s_own_fp8_conversions_are_never_used():
    tile, small = ArraySpec((32, 32), "float32"), ArraySpec((32, 32), "float8_e4m3fn")
    args = tile, small, tile, ArraySpec((33,), "int32")
    code = tiletriton.code_triton(medley, args, stage="amdgcn", target="gfx942")
    assert {name[:7] for name in re.findall(r"v_\w*(?:fp8|bf8)", code)} == {"v_mfma_"}


@pytest.mark.parametrize("name", WORKLOADS)
def test_the_benchmark_on_gfx942(name):
    for step in WORKLOADS[name](Setting(np, full=False)).steps:
        kernel = tiletriton.triton_kernel(step.kernel, step.args, target="gfx942")
        code, report = kernel.code("amdgcn"), kernel.report()
        assert ("v_mfma" in code) == ("tt.dot" in kernel.code("ttir"))
        # Attention asks for two blocks on a compute unit, which costs it two words in Triton 3.9.0.
        assert report.spilled_bytes <= (8 if report.options.get("occupancy") else 0)
        assert bool(re.search(r"\sscratch_(load|store)", code)) == bool(report.spilled_bytes)
        assert report.shared_memory <= 64 * KIB
        if report.name != "swiglu":  # At this size, its rows have two elements for each thread.
            assert "_load_dwordx4" in code
        if "v_mfma" not in code and report.name not in ("swiglu", "sum_groups"):
            assert "_store_dwordx4" in code


def test_stages_give_way_to_shared_memory():
    report = tiletriton.triton_kernel(matmul, (SQUARE,) * 3, target="amd", num_stages=7).report()
    assert 1 < report.options["num_stages"] < 7
    assert report.shared_memory <= 64 * KIB


@ct.kernel
def one_product(a, c, rows: ct.Constant[int], depth: ct.Constant[int]):
    left, right = ct.load(a, (0, 0), (rows, depth)), ct.load(a, (0, 0), (depth, 16))
    ct.store(c, (0, 0), ct.mma(left, right, ct.zeros((rows, 16), c.dtype)))


@pytest.mark.parametrize("target", ["gfx942", "sm_86"])
def test_a_product_too_deep_for_shared_memory_is_sliced(target):
    args = ArraySpec((512, 512), "float16"), ArraySpec((128, 16), "float32"), 128, 512
    report = tiletriton.triton_kernel(one_product, args, target=target).report()
    assert report.options["max_k"] < 512
    assert report.shared_memory <= tiletriton.target(target).shared_memory


def test_tiles_that_can_never_fit():
    args = *[ArraySpec((1024, 16), "float64")] * 2, 1024, 16
    with pytest.raises(tiletriton.CompileError, match=r"shared memory .* gfx942 has 65536"):
        tiletriton.triton_kernel(one_product, args, target="gfx942")


def test_amds_options_reach_the_code():
    def code(stage, **options):
        return tiletriton.code_triton(matmul, (SQUARE,) * 3, stage=stage, target="amd", **options)

    assert '"amdgpu-waves-per-eu"="3,3"' in code("llir", occupancy=3, num_warps=4)
    assert "v_mfma_f32_16x16x16" in code("amdgcn", matrix_instr_nonkdim=16)
    assert "v_mfma_f32_32x32x8" in code("amdgcn", matrix_instr_nonkdim=32)
    assert code("ttgir", kpack=2) != code("ttgir", kpack=1)


def test_amds_options_are_in_the_tuners_space():
    bytecode = bytecode_of(matmul, *(SQUARE,) * 3)
    facts = (Fact(),) * len(pipeline.read_interface(bytecode, None).formals)
    job = Job(bytecode, None, Specialization(facts, True), TARGETS["gfx942"], Options())
    space = pipeline.candidates(job)
    assert 16 in {each.matrix_instr_nonkdim for each in space}
    assert 2 in {each.kpack for each in space}
    assert not any(each.tma for each in space)


@pytest.mark.parametrize(
    ("kernel", "array", "fits"),
    [
        (copy, ArraySpec(((1 << 29) - 64,), "float32"), True),
        (copy, ArraySpec((1 << 29,), "float32"), False),
        (copy_2d, ArraySpec((3, 16), "int8", (1 << 30, 1)), False),
    ],
)
def test_buffer_instructions_only_where_offsets_fit(kernel, array, fits):
    code = tiletriton.code_triton(kernel, (array, array), stage="amdgcn", target="gfx942")
    assert set(re.findall(r"\s(buffer|global)_(?:load|store)", code)) == {
        "buffer" if fits else "global"
    }


@ct.kernel
def histogram(keys, counts):
    for n in range(keys.shape[0]):
        key = ct.load(keys, n, ())
        ct.store(counts, key, ct.load(counts, key, ()) + 1)


@pytest.mark.parametrize(("warps", "barrier"), [(1, "bar.warp.sync"), (2, "bar.sync")])
def test_one_warp_needs_no_barrier_of_the_block(warps, barrier):
    args = (ArraySpec((64,), "int32"),) * 2
    ptx = tiletriton.code_triton(histogram, args, stage="ptx", target="sm_90", num_warps=warps)
    assert set(re.findall(r"bar(?:\.warp)?\.sync", ptx)) == {barrier}
