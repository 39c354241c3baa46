"""The public surface, and what a long-running program may count on."""

import dataclasses
import gc
import inspect
import pkgutil
import re
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cuda.tile as ct
import numpy as np
import processes
import pytest
from launch_kernels import copy, matmul, ramp

import tiletriton
from tiletriton import ArraySpec
from tiletriton.base.options import Options

#: Every line here is a promise to users.
SIGNATURES = {
    "ArraySpec": "(shape, dtype, strides=None, alignment=16)",
    "Constant": "(value)",
    "Kernel.bind": "(self, grid, *args, dependent=False)",
    "Kernel.code": "(self, stage='ttir', *, after=None)",
    "Kernel.launch": "(self, grid, *args, stream=None, dependent=False)",
    "Kernel.report": "(self)",
    "code_triton": "(kernel, args, *, stage='ttir', after=None, target=None, **options)",
    "export_kernel": "(kernel, args, path, *, targets=None, fallbacks=(), name=None, **options)",
    "install_shim": "(**options)",
    "julia.include": "(path)",
    "launch": "(kernel, grid, *args, stream=None, dependent=False, **options)",
    "load_kernel": "(path)",
    "target": "(name, arch=None)",
    "torch_op": "(name, *, mutates_args=())",
    "triton_kernel": "(kernel, args, *, target=None, name=None, **options)",
    "uninstall_shim": "()",
    "use_rocm": "()",
}
ERRORS = "Argument Bytecode Compile Device File FrontEnd Kernel TileTriton Unsupported"
REPORT = "name target options tuned registers spilled_bytes shared_memory remarks route estimate"
OPTIONS = "num_warps num_stages occupancy num_ctas tma persistent matrix_instr_nonkdim kpack"


def public(name):
    owner, _, member = name.partition(".")
    return getattr(getattr(tiletriton, owner), member) if member else getattr(tiletriton, owner)


def test_the_public_names():
    errors = {f"{name}Error" for name in ERRORS.split()}
    owners = {name.partition(".")[0] for name in SIGNATURES}
    assert set(tiletriton.__all__) == owners | errors | {"Report", "Target"}
    assert all(issubclass(public(name), tiletriton.TileTritonError) for name in errors)
    methods = {f"Kernel.{name}" for name in vars(tiletriton.Kernel) if not name.startswith("_")}
    assert methods <= SIGNATURES.keys()
    fields = [each.name for each in dataclasses.fields(tiletriton.Report)]
    assert [name for name in fields if not name.startswith("_")] == REPORT.split()
    assert {each.name for each in dataclasses.fields(Options)} >= set(OPTIONS.split())


@pytest.mark.parametrize("name", SIGNATURES)
def test_the_signatures(name):
    parameters = inspect.signature(public(name)).parameters.values()
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
    assert str(bare) == SIGNATURES[name]


def test_every_public_name_has_its_own_docstring():
    for name in (*tiletriton.__all__, *SIGNATURES):
        # A dataclass that has none gets its signature.
        assert (text := public(name).__doc__) and not text.startswith(f"{name}("), name


def test_the_manual_lists_every_name_option_and_setting():
    def mentioned(page):
        text = (Path(__file__).parents[1] / "docs" / page).read_text(encoding="utf-8")
        return set(re.findall(r"`([\w.]+)", text))

    settings = re.findall(r"\bTILETRITON_\w+", inspect.getsource(tiletriton.base.settings))
    assert mentioned("api.md") >= {*tiletriton.__all__, *SIGNATURES} - {"julia"}
    assert mentioned("tuning.md") >= {each.name for each in dataclasses.fields(Options)}
    assert mentioned("deployment.md") >= set(settings)


def test_no_submodule_shares_a_name_with_a_function():
    modules = {each.name for each in pkgutil.iter_modules(tiletriton.__path__)}
    assert modules & set(tiletriton.__all__) == {"julia"}


def test_importing_loads_nothing_heavy():
    heavy = (
        *processes.COMPILERS,
        "cuda",
        "cupy",
        "torch",
        "juliacall",
        "scipy",
        "pygments",
        "tqdm",
    )
    assert processes.run(f"import tiletriton; print(sys.modules.keys() & {heavy})") == "set()"


def test_a_stage_is_plain_text_that_a_notebook_highlights():
    pytest.importorskip("pygments")
    code = tiletriton.code_triton(copy, (ramp(), ramp()))
    assert isinstance(code, str) and "tt.func" in code and "\x1b" not in code
    assert "<span style=" in code._repr_html_()


def test_a_kernel_keeps_no_array_alive_and_dies_with_its_function():
    function, x = ct.kernel(copy._pyfunc), ramp()
    kernel = tiletriton.triton_kernel(function, (x, x))
    kernel.launch(4, x, x)
    tiletriton.launch(function, 4, x, x)
    array, launcher = weakref.ref(x), weakref.ref(tiletriton.api.dispatcher_for(function, {}))
    del x
    gc.collect()
    assert array() is None
    del function, kernel
    gc.collect()
    assert launcher() is None


def test_our_settings_never_reach_the_users_triton_kernels(monkeypatch, tmp_path):
    """Another thread compiles a Triton kernel between any two of our stages, for either vendor."""
    import triton
    import triton.language as tl
    from triton.backends.compiler import GPUTarget

    from tiletriton.backends.triton import compilation

    @triton.jit
    def theirs(x):
        lanes = x + tl.arange(0, 256)
        tl.atomic_add(lanes + 256, tl.load(lanes) * tl.load(lanes + 512) + 1)

    def compile_theirs():
        facts = {(0,): [["tt.divisibility", 16], ["tt.pointer_range", 32]]}
        source = triton.compiler.ASTSource(theirs, {"x": "*fp32"}, attrs=facts)
        amd = triton.compile(source, GPUTarget("hip", "gfx942", 64)).asm["amdgcn"]
        return amd, triton.compile(source, GPUTarget("cuda", 90, 32)).asm["ptx"]

    def watched(stage, program):
        if stage in ("ttgir", "llir") and len(seen) < 4:
            with ThreadPoolExecutor(1) as other:
                seen.append(other.submit(compile_theirs).result())
        return reporting(stage, program)

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TRITON_ALWAYS_COMPILE", "1")
    before, seen, reporting = compile_theirs(), [], compilation.reporting
    # We turn both of these off.
    assert "buffer_atomic" in before[0] and "fma.rn" in before[1]
    monkeypatch.setattr(compilation, "reporting", watched)
    spec = ArraySpec((1 << 16, 1 << 16), np.float16)
    for target in ("gfx942", "sm_90"):
        tiletriton.triton_kernel(matmul, (spec, spec, spec), target=target, occupancy=2, name="own")
    assert [*seen, compile_theirs()] == [before] * 5
