"""The installed Triton is one that we have reviewed: its passes, its switches, its assemblers."""

import re
import tomllib
import types
from pathlib import Path
from unittest import mock

import cuda.tile as ct
import processes
import pytest
from launch_kernels import matmul, ramp, scale
from packaging.requirements import Requirement

import tiletriton
from tiletriton import ArraySpec
from tiletriton.backends.triton import nvidia_llvm, passes
from tiletriton.backends.triton.compilation import pass_list
from tiletriton.backends.triton.library import RELEASE, triton
from tiletriton.backends.triton.releases import RELEASES, installed_version
from tiletriton.backends.triton.switches import CODE_SWITCHES, code_switches
from tiletriton.base.options import Options
from tiletriton.base.targets import TARGETS

ROOT, PACKAGE = Path(__file__).parents[3], Path(triton.__file__).parent
each_target = pytest.mark.parametrize("chip", TARGETS.values(), ids=TARGETS)


def subject_for(chip):
    options = Options(num_warps=4, num_stages=3, num_ctas=1)
    program = types.SimpleNamespace(options=options, ttir="", gluon="", small_arrays=True)
    return passes.Subject(program, chip, RELEASE)


def own_list(chip, stage, monkeypatch):
    """The passes that Triton's own stage adds, as (binding, arguments)."""
    monkeypatch.setenv("AMDGCN_USE_BUFFER_ATOMICS", "0")
    gpu = chip.vendor.runtime, chip.capability or chip.name, chip.warp_size
    backend = triton.compiler.make_backend(triton.backends.compiler.GPUTarget(*gpu))
    options = backend.parse_options(
        {"num_warps": 4, "num_stages": 3, "ptx_version": 88, "enable_fp_fusion": False}
    )
    make, recorder, bindings = getattr(backend, f"make_{stage}"), mock.Mock(), mock.MagicMock()
    bindings.pass_manager().enable_debug.return_value = False
    bindings.pass_manager().run.side_effect = lambda module, name: done(name)

    def done(name):
        if name == "make_llir":
            raise InterruptedError

    recorder.amd.supports_tdm = triton._C.libtriton.amd.supports_tdm
    names = {"ir": bindings} | {n: getattr(recorder, n) for n in ("passes", "nvidia", "amd")}
    with mock.patch.dict(make.__globals__, names):
        try:
            make(mock.MagicMock(), {}, options, *filter(None, [chip.capability]))
        except InterruptedError:
            assert stage == "llir"
    return [
        (name.replace("passes.", "").replace(".add_", "."), arguments[1:])
        for name, arguments, _ in recorder.mock_calls
    ]


@each_target
@pytest.mark.parametrize("stage", ["ttir", "ttgir"])
def test_the_releases_list_is_the_one_reviewed(chip, stage, monkeypatch):
    reviewed = [entry for entry in pass_list(stage, subject_for(chip)) if not entry.is_added]
    assert own_list(chip, stage, monkeypatch) == [(x.binding, x.arguments) for x in reviewed]


@pytest.mark.parametrize("name", ["sm_80", "sm_90", "sm_100"])
def test_we_lower_for_nvidia_as_the_release_does(name, monkeypatch):
    ours = nvidia_llvm.lowering(subject_for(TARGETS[name]), 88)
    assert own_list(TARGETS[name], "llir", monkeypatch) == [(x.binding, x.arguments) for x in ours]


@ct.kernel
def polynomial(x, y):
    tile = ct.load(x, (0,), (1024,)).astype(y.dtype)
    ct.store(y, (0,), tile * tile + tile)


@pytest.mark.parametrize(
    ("dtype", "name", "packs"),
    [("float16", "sm_90", True), ("float32", "sm_90", False), ("float16", "sm_80", False)],
)
def test_llvm_packs_arithmetic_only_where_the_chip_can(dtype, name, packs):
    args = ArraySpec((1024,), "float16"), ArraySpec((1024,), dtype)
    llir = tiletriton.code_triton(polynomial, args, stage="llir", target=name)
    assert bool(re.search(r"(fma|fmul|fpext).*<\d x (half|float)>", llir)) == packs


def test_the_code_generator_for_amd_runs_the_passes_reviewed(monkeypatch):
    """We run Triton's own `make_llir`, which should only lower."""
    chip = TARGETS["gfx942"]
    reviewed = tomllib.loads((ROOT / "test/fixtures/llir_passes.toml").read_text())
    found = [binding for binding, _ in own_list(chip, "llir", monkeypatch)]
    assert found == reviewed[RELEASE.version].split()


@pytest.mark.parametrize("name", ["sm_80", "sm_90", "sm_100", "gfx942", "gfx950", "gfx1100"])
def test_the_required_passes_are_enough(name, monkeypatch):
    def only_required(entries, subject):
        return [entry for entry in entries if entry.role is passes.Role.REQUIRED]

    monkeypatch.setattr(passes, "chosen", only_required)
    args = (ArraySpec((256, 256), "float16"),) * 3
    kernel = tiletriton.triton_kernel(matmul, args, target=name, name="only_required")
    chip = TARGETS[name]
    assert chip.matrix_instruction in kernel.code(chip.vendor.assembly_stages[0])


def test_the_project_admits_exactly_the_reviewed_releases():
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    [pin] = [each.specifier for each in map(Requirement, dependencies) if each.name == "triton"]
    versions = [f"3.{minor}.{patch}" for minor in range(7, 12) for patch in range(4)]
    assert list(pin.filter(versions)) == list(RELEASES)
    julia = tomllib.loads((ROOT / "julia_src/CondaPkg.toml").read_text())["pip"]["deps"]
    assert julia["triton"].removeprefix("==") in RELEASES


def test_another_triton_under_the_same_name(tmp_path):
    (tmp_path / "triton.py").write_text("__version__ = '3.5.1+rocm7.0'")
    script = (
        "import sys; sys.path.insert(0, sys.argv[1]); import tiletriton.backends.triton.library"
    )
    last = processes.start(script, tmp_path).communicate()[1].splitlines()[-1]
    words = "3.5.1+rocm7.0", "pytorch-triton-rocm", "triton==3.8.0", "triton==3.9.0"
    assert all(word in last for word in words)


# Switches

#: They print, or belong to a part of Triton that we don't run, or to a choice that we make.
HARMLESS = re.compile(
    r"""
    .*(DUMP|TIMING|DIAGNOSTICS|DEBUG|STACKTRACE|REPRODUCER|MULTITHREADING|VERSION_CHECK).*
    | TRITON_(REDIS|PROTON|PROFILE|ROC|HSA|CUPTI|CUDA|LIBCUDA|LIBHIP|CACHE|REMOTE|HOME|BUILD).*
    | TRITON_(ENABLE_NVTX|ENABLE_HW_TRACE|CUOBJDUMP_PATH|NVDISASM_PATH) | CC
    | TRITON_(KERNEL_OVERRIDE|OVERRIDE_DIR|STORE_BINARY_ONLY|ALWAYS_COMPILE|PRINT_AUTOTUNING)
    | TRITON_(INTERPRET|ALLOW_NON_CONSTEXPR_GLOBALS|F32_DEFAULT|MOCK_PTX_VERSION) | USE_IR_LOC
    | TRITON_(INSTRUMENTATION_MODE|.*SAN_.*|ENABLE_EXPERIMENTAL_CONSAN|OVERRIDE_ARCH|.*FP_FUSION)
    | TRITON_HIP_USE_(ASYNC_COPY|BLOCK_PINGPONG|IN_THREAD_TRANSPOSE)
    | AMDGCN_(USE_BUFFER_.*|ANALYZE_SMALL_TENSOR_RANGE) | PTXAS_OPTIONS | DISABLE_PTXAS_OPT
    """,
    re.VERBOSE,
)


def test_each_of_the_releases_switches_is_reviewed():
    names = re.findall(r'env_\w+\(\s*"([A-Z_0-9]+)"', (PACKAGE / "knobs.py").read_text())
    for header in PACKAGE.glob("include/triton/Tools/Sys/GetEnv.h*"):
        names += re.findall(r'"([A-Z_0-9]+)",', header.read_text())
    assert len(names) > 40
    assert {name for name in names if not HARMLESS.fullmatch(name)} <= set(CODE_SWITCHES)


@pytest.mark.parametrize("name", ["sm_90", "gfx942"])
def test_switches_outside_the_key_leave_the_code_alone(name, monkeypatch):
    def code():
        args = (ArraySpec((256, 256), "float16"),) * 3
        stage = TARGETS[name].vendor.assembly_stages[-1]
        return tiletriton.code_triton(matmul, args, stage=stage, target=name)

    key, before = code_switches(), code()
    for switch, value in {
        "TRITON_PRINT_AUTOTUNING": "1",
        "TRITON_OVERRIDE_ARCH": "sm80",
        "TRITON_DEFAULT_FP_FUSION": "1",
        "DISABLE_PTXAS_OPT": "1",
        "AMDGCN_USE_BUFFER_OPS": "0",
        "TRITON_HIP_USE_BLOCK_PINGPONG": "0",
        "TRITON_HIP_USE_IN_THREAD_TRANSPOSE": "0",
        "TRITON_HIP_USE_ASYNC_COPY": "1",
    }.items():
        monkeypatch.setenv(switch, value)
    assert (code_switches(), code()) == (key, before)


def test_a_switch_reaches_a_kernel_that_is_in_memory(monkeypatch):
    def shared_memory():
        args = (ArraySpec((256, 256), "float16"),) * 3
        return tiletriton.triton_kernel(matmul, args, target="sm_90").report().shared_memory

    before = shared_memory()
    monkeypatch.setenv("DISABLE_MMA_V3", "1")
    assert shared_memory() != before


def test_the_version_is_in_the_key_with_no_import(monkeypatch):
    script = """
        import sys
        from tiletriton.backends.triton.switches import code_switches
        print(dict(code_switches())["triton"], "triton" in sys.modules)
    """
    assert processes.run(script) == f"{triton.__version__} False"
    before = code_switches()
    monkeypatch.setattr(triton, "__version__", "3.10.0")
    assert installed_version() == "3.10.0"
    assert code_switches() != before


def test_a_compile_needs_no_standard_error(monkeypatch):
    monkeypatch.setattr("sys.stderr", None)
    args = ramp(), ramp(), 2.0
    assert "ld.global" in tiletriton.code_triton(scale, args, stage="ptx", target="sm_90")
