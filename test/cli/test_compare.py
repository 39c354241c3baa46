"""`tiletriton compare`, and the comparison that it has each process make."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest
from launch_kernels import increment, ramp, scale
from numpy.testing import assert_array_equal

import tiletriton
from tiletriton.backends.triton.compilation import Compilation
from tiletriton.base import settings
from tiletriton.cli import compare, main
from tiletriton.runtime.devices import default_target
from tiletriton.tuning import comparison, tileiras
from tiletriton.tuning.comparison import Row
from tiletriton.tuning.timing import Effort, Timing


@pytest.fixture
def rows(monkeypatch, tmp_path):
    """Compares one warp with two, and gives the rows so far."""
    entry = compare.Comparer.entry([{"num_warps": 1}, {"num_warps": 2}], str(tmp_path / "ledger"))
    monkeypatch.setenv(settings.OBSERVERS, json.dumps([entry]))
    ledger = tmp_path / "ledger"
    monkeypatch.setattr(comparison, "EFFORT", Effort(2, 2))
    return lambda: [Row(**json.loads(line)) for line in ledger.read_text().splitlines()]


def test_each_distinct_launch_gets_a_row_and_runs_once(rocm, rows):
    x, kernel = rocm.cupy.asarray(ramp(128)), increment.replace_hints()
    for grid in (2, 2, 1):
        tiletriton.launch(kernel, grid, x)
    assert_array_equal(x.get(), ramp(128) + 2 + (ramp(128) < 64))
    assert [(row.grid[0], row.outputs, row.report["num_warps"]) for row in rows()] == [
        (2, "agree", 1),
        (1, "agree", 1),
    ]


def test_a_contender_with_another_result_is_noticed(rocm, rows, monkeypatch):
    build = comparison._build

    def adding_for_one_warp(side, job, *rest):
        kernel = build(side, job, *rest)
        wrong = replace(kernel.program, ttir=kernel.program.ttir.replace("mulf", "addf"))
        binary = Compilation(wrong, job.target).binary()
        return kernel._replace(binary=binary) if side["num_warps"] == 1 else kernel

    monkeypatch.setattr(comparison, "_build", adding_for_one_warp)
    x, y = (rocm.cupy.asarray(ramp(64)) for _ in "xy")
    tiletriton.launch(scale.replace_hints(), 1, x, y, 3.0, num_warps=4)
    [row] = rows()
    assert row.outputs == "differ"
    assert row.deviation == pytest.approx((63 * 3 - (63 + 3)) / (63 * 3 + 32 * 3))
    assert "differ by 0.4" in list(compare.table([row]))[1]


@pytest.mark.parametrize(
    ("ours", "baseline", "verdict"),
    [
        (Timing(90, 0.01), Timing(100, 0.01), "faster"),
        (Timing(102, 0), Timing(100, 0), "slower"),
        (Timing(90, 0.06), Timing(100, 0), "within noise"),
        (Timing(100.5, 0), Timing(100, 0), "within noise"),
        (Timing(2.2, 0), Timing(2, 0), "within noise"),
    ],
)
def test_verdicts(ours, baseline, verdict):
    (row := Row("k", "", (1, 1, 1), [])).judge(ours, baseline)
    assert row.verdict == verdict


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--options", " Num_Warps = 8, TMA=false"], "needs a GPU: none here"),
        (["--options", "warps=8"], "unknown option 'warps'"),
        (["--against", "cublas"], "expected tileiras, default, or options"),
        (["--against", "num_warps=3"], "a power of two"),
    ],
)
def test_what_stops_it_before_the_program_starts(flags, cause, monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(compare, "why_no_gpu", lambda: "none here")
    (script := tmp_path / "script.py").write_text("open(__file__ + '.ran', 'w')")
    assert main(["compare", *flags, str(script)]) == 1
    assert cause in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [script]


def test_a_module_runs_under_the_shim(tmp_path):
    (tmp_path / "tool.py").write_text(
        "import sys, cuda.tile as ct; print(ct.launch.__module__, sys.argv[1:])"
    )
    command = [sys.executable, "-m", "tiletriton", "run", "-m", "tool", "-q", "-m", "x"]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert printed == "tiletriton.shim ['-q', '-m', 'x']\n"


PROGRAM = """
import cuda.tile as ct, cupy

@ct.kernel
def rows(x, y):
    for row in range(x.shape[0]):
        ct.store(y, (row, ct.bid(0)), ct.load(x, (row, ct.bid(0)), (1, 16384)) * 2)

def test_it():
    x, y = cupy.ones((64, 1 << 16), "f"), cupy.zeros((64, 1 << 16), "f")
    ct.launch(cupy.cuda.get_current_stream(), (4,), rows, (x, y))
    assert (y == 2).all()

if __name__ == "__main__":
    test_it()
    raise SystemExit(3)
"""


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("words", "status"),
    [
        (["--against", "num_warps=1", "program.py"], 3),
        (["--against", "num_warps=1", "-m", "pytest", "-q", "program.py"], 0),
        (["program.py"], 3),
    ],
)
def test_a_program_on_a_gpu(words, status, tmp_path):
    if "--against" not in words and not (tileiras.find() and default_target().capability):
        pytest.skip("needs tileiras")
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "tiletriton", "compare", *words]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    [row] = json.loads((tmp_path / "compare.json").read_text())["launches"]
    assert row["outputs"] == "agree"
    assert row["verdict"] == "faster" or "--against" not in words
    assert "the geometric mean of 1" in done.stdout
