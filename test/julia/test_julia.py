"""Julia kernels, live from Python."""

import collections
import os
import subprocess
import sys
import threading

import ml_dtypes
import numpy as np
import pytest
from julia_examples import CASES, ROOT, example, fixture_path, kernel, live_bytecode

import tiletriton
from tiletriton import ArgumentError, Constant, FrontEndError, KernelError
from tiletriton.driver import pipeline
from tiletriton.frontends import julia_process
from tiletriton.ir.printer import print_module
from tiletriton.ir.reader import read

pytestmark = pytest.mark.julia
KERNELS = ROOT / "test" / "julia" / "kernels.jl"


@pytest.fixture(scope="module")
def jl():
    return tiletriton.julia.include(KERNELS)


@pytest.fixture
def x(rng):
    return rng.standard_normal(32).astype("f4")


@pytest.fixture
def y():
    return np.zeros(32, "f4")


def location_of(remark):
    lines = KERNELS.read_text().splitlines()
    (line,) = (n for n, text in enumerate(lines, 1) if text.endswith(f"# {remark}"))
    return f"{KERNELS}:{line}"


@pytest.mark.parametrize(("name", "order"), CASES)
def test_examples(device, name, order):
    case = example(name, order)
    device.launch(kernel(name), case.grid, *case.args)
    case.check()


@pytest.mark.parametrize(("name", "order"), CASES)
def test_fixtures_are_current(name, order):
    """If not, run test/julia_examples.py. Source lines depend on Julia and IRStructurizer too."""
    stored, live = read(fixture_path(name, order).read_bytes()), read(live_bytecode(name, order))
    assert print_module(stored, locations=False) == print_module(live, locations=False)


def test_views_keep_their_shape_and_strides(device, jl, rng):
    source, whole = rng.standard_normal((20, 45)).astype("f4")[1::2, 3::2], np.zeros((23, 12), "f4")
    device.launch(jl.copy2d, (2, 2), source, whole[1:22, 1:11].T, Constant((8, 16)))
    np.testing.assert_array_equal(whole, np.pad(source.T, 1))


def test_scalars_keep_their_types(device, jl):
    out = np.zeros(4)
    device.launch(jl.scalars, 1, out, -3, 0.5, np.int16(-2), True)
    assert out.tolist() == [8, 8, 2, -4.5]
    device.launch(jl.scalars, 1, out, np.uint8(200), np.float16(0.25), np.float32(1), True)
    assert out.tolist() == [1, 2, 4, 201.25]


def test_types(device, jl, x, y):
    for given, dtype in [(np.float16, "f2"), (jl.Float16, "f2"), (ml_dtypes.bfloat16,) * 2]:
        y[:] = 0
        device.launch(jl.round_through, 1, x, y, given)
        np.testing.assert_array_equal(y, x.astype(dtype).astype("f4"))


def test_tuples(device, jl, x, y):
    device.launch(jl.add_pair, 1, (x, (np.float32(2), np.float32(4))), y)
    np.testing.assert_array_equal(y, x + 8)


def test_structs_and_named_tuples(device, jl, x, y):
    Line = collections.namedtuple("Line", ["offset", "slope"])
    for line, expected in [(jl.affine(2, -3), 2 * x - 3), (Line(5, np.float32(4)), 4 * x + 5)]:
        device.launch(jl.apply_fields, 1, x, y, line)
        np.testing.assert_array_equal(y, expected)


def test_functions_as_arguments(device, jl, x, y):
    device.launch(jl.apply, 1, x, y, jl.abs)
    np.testing.assert_array_equal(y, abs(x))


def test_symbols_and_nothing(device, jl, y):
    for mode, expected in [("high", 9), ("low", 1)]:
        device.launch(jl.choose, 1, y, Constant(mode), None)
        assert y[0] == expected


def test_closures(device, jl, x, y):
    for amount in (1, 2):
        device.launch(jl.shifter(amount), 1, x, y, Constant(32))
        np.testing.assert_array_equal(y, x + amount)


def test_each_launch_has_a_new_seed(device, jl, x, y):
    device.launch(jl.noise, 1, x)
    device.launch(jl.noise, 1, y)
    assert len({*x, *y}) > 60 and ((y > 0) & (y <= 1)).all()


def test_an_array_passed_twice_keeps_program_order(device, jl, y):
    x = np.ones(32, "f4")
    device.launch(jl.count_up, 1, x, y, np.int32(5))
    device.launch(jl.count_up, 1, x, x, np.int32(5))
    assert (y == 2).all() and (x == 6).all()


def test_torch_tensors(jl):
    torch = pytest.importorskip("torch")
    source, result = torch.arange(40.0), torch.zeros(40)
    tiletriton.launch(jl.scale, 2, source, result, np.float32(3))
    assert torch.equal(result, 3 * source)


@pytest.mark.parametrize(("target", "occupancy"), [("sm_90", 4), ("sm_80", 2), ("gfx942", 2)])
def test_hints_reach_every_target(jl, target, occupancy):
    spec = tiletriton.ArraySpec((32,), "float32")
    text = tiletriton.code_triton(jl.hinted, (spec, spec), stage="structured", target=target)
    assert f"hints={{default={{num_worker_warps_per_cta=8, occupancy={occupancy}}}}}" in text


def test_print(device, jl, capsys):
    device.launch(jl.report, 2, np.array([7, 8], "i4"))
    assert sorted(capsys.readouterr().out.splitlines()) == ["block 1 has 7", "block 2 has 8"]


def test_failures_in_a_kernel_name_their_line(jl):
    for function, message, remark in [
        (jl.positive, "the first element must be positive", "the assertion"),
        (jl.throwing, "no negative numbers, please", "the throw"),
    ]:
        tiletriton.launch(function, 1, np.ones(1, "f4"))
        with pytest.raises(KernelError, match=message) as caught:
            tiletriton.launch(function, 1, -np.ones(1, "f4"))
        assert str(caught.value.location) == location_of(remark)


def test_a_rejected_kernel_names_its_line(jl, x):
    with pytest.raises(FrontEndError, match="power of 2") as caught:
        tiletriton.launch(jl.odd_tile, 1, x)
    assert str(caught.value.location) == location_of("the odd tile")


def test_wrong_arguments(jl, x, y):
    for args, message in [
        ((x, y), "no method matching .*scale"),
        ((x, y, "two"), "argument `factor`: .* can't take a str"),
        ((x, y, 1 << 63), "argument `factor`: .* out of range for Int64"),
        ((x, y, Constant([x])), "argument `factor`: .* list can't be a Constant"),
        ((x, y, jl.Ref(1)), "argument `factor`: a kernel can't take a .*RefValue"),
        ((x[::-1], y, 2.0), "argument `x`: .*negative strides"),
    ]:
        with pytest.raises(ArgumentError, match=message) as caught:
            tiletriton.launch(jl.scale, 1, *args)
        assert caught.value.location.file == str(KERNELS)
    assert not y.any()


def test_wrong_files(jl, tmp_path):
    (tmp_path / "broken.jl").write_text("f() = 1\nundefined_name\n")
    with pytest.raises(FrontEndError, match=r"(?s)undefined_name.*broken\.jl:2"):
        tiletriton.julia.include(tmp_path / "broken.jl")
    (tmp_path / "deep.jl").write_text("@noinline inner() = error()\nouter() = inner()\nouter()\n")
    with pytest.raises(FrontEndError, match=r"(?s)inner.*deep\.jl:1.*outer.*deep\.jl:2.*jl:3"):
        tiletriton.julia.include(tmp_path / "deep.jl")
    with pytest.raises(AttributeError, match="does not define absent"):
        _ = jl.absent


def test_only_a_relevant_definition_recompiles(tmp_path, monkeypatch, y):
    (tmp_path / "edited.jl").write_text("""
        import cuTile as ct
        value() = 1f0
        kernel(y) = (y[1] = value(); nothing)
        define(code) = (include_string(@__MODULE__, code); nothing)
    """)
    file, lowered, lower = tiletriton.julia.include(tmp_path / "edited.jl"), [], pipeline.lower
    monkeypatch.setattr(pipeline, "lower", lambda job: lowered.append(job) or lower(job))
    for code, expected, compiles in [
        ("", 1, True),
        ("unrelated() = 5", 1, False),
        ("value() = 2f0", 2, True),
        ("kernel(y) = (y[1] = -value(); nothing)", -2, True),
    ]:
        lowered.clear()
        file.define(code)
        tiletriton.launch(file.kernel, 1, y)
        assert (y[0], bool(lowered)) == (expected, compiles)


def test_a_cached_launch_does_not_enter_julia(jl, x, y, monkeypatch):
    tiletriton.launch(jl.scale, 1, x, y, np.float32(2))
    monkeypatch.delattr(julia_process, "call")
    tiletriton.launch(jl.scale, 1, y.copy(), y, np.float32(3))
    np.testing.assert_array_equal(y, 2 * x * 3)


def test_other_threads_launch_but_do_not_enter_julia(jl, x, y):
    refusals = []

    def work():
        tiletriton.launch(jl.scale, 1, x, y, np.float32(5))
        try:
            tiletriton.launch(jl.scale, 1, x, y, np.uint16(1))
        except FrontEndError as error:
            refusals.append(error.message)

    tiletriton.launch(jl.scale, 1, x, y, np.float32(2))
    (thread := threading.Thread(target=work)).start()
    thread.join()
    np.testing.assert_array_equal(y, 5 * x)
    assert "thread that started it" in refusals[0]


def test_an_exported_kernel_needs_no_julia(jl, x, y, tmp_path):
    path = tmp_path / "shift.kernel"
    tiletriton.export_kernel(jl.shifter(3), (x, y, Constant(32)), path, targets=["sm_90", "gfx942"])
    script = f"""
import sys, numpy as np, pytest, tiletriton
kernel, x, y = tiletriton.load_kernel({str(path)!r}), np.ones(64, "f4"), np.zeros(32, "f4")
kernel.launch(1, x[:32], y, tiletriton.Constant(32))
assert (y == 4).all() and "juliacall" not in sys.modules
with pytest.raises(tiletriton.ArgumentError, match="strides"):
    kernel.launch(1, x[::2], y, tiletriton.Constant(32))
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_julia_side_suite():
    """With Julia as the host process, which reaches this Python through PythonCall."""
    import juliacall

    executable = juliacall.CONFIG["exepath"]
    command = [
        executable,
        f"--project={juliacall.CONFIG['project']}",
        "--threads=2",
        ROOT / "test" / "runtests.jl",
    ]
    settings = {"JULIA_PYTHONCALL_EXE": sys.executable, "JULIA_CONDAPKG_BACKEND": "Null"}
    subprocess.run(command, env={**os.environ, **settings}, check=True)
