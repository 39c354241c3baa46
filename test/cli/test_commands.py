"""`tiletriton run`, `info` and `cache`, the field report, and the built wheel."""

import ctypes
import os
import subprocess
import sys
import types
import zipfile
from pathlib import Path

import pytest

from bench import field_report
from tiletriton import cli

ROOT = Path(__file__).parents[2]

SCRIPT = """
import sys
import cuda.tile as ct
import numpy as np
from cuda.tile import launch
from neighbour import STEP

@ct.kernel
def count(x):
    values = ct.load(x, (0,), (4,))
    ct.assert_(values >= 0, "negative")
    ct.store(x, (0,), values + STEP)

if __name__ == "__main__":
    x = np.full(4, int(sys.argv[1]))
    ct.launch(None, (1,), count, (x,))
    launch(None, (1,), count, (x,))
    print(x.tolist(), sys.argv[2:])
"""


def command(*words, without=(), **settings):
    start = f"import sys; sys.modules.update(dict.fromkeys({without!r}))\n"
    start += "from tiletriton.cli import main; sys.exit(main())"
    argv = [sys.executable, "-c", start, *map(str, words)]
    return subprocess.run(argv, capture_output=True, text=True, **settings)


@pytest.fixture
def script(tmp_path):
    folder = tmp_path / "mes données"
    folder.mkdir()
    (folder / "neighbour.py").write_text("STEP = 10")
    (folder / "count.py").write_text(SCRIPT)
    return folder / "count.py"


def test_run_takes_an_unmodified_script_and_its_arguments(script):
    done = command("run", "--cpu", "--target=H100", script, 1, "--help", "--", "a b")
    notice = "tiletriton: the CPU stands in for an sm_90 GPU, so times mean nothing\n"
    assert (done.returncode, done.stderr) == (0, notice)
    assert done.stdout == "[21, 21, 21, 21] ['--help', '--', 'a b']\n"


def test_run_reports_our_errors_in_one_line(script):
    done = command("run", "--cpu", script, -1)
    assert (done.returncode, done.stderr.count("\n")) == (1, 2)
    assert f"{script}:11: " in done.stderr
    assert "negative" in done.stderr


def test_run_leaves_a_scripts_own_failures_alone(script):
    assert "Traceback" in command("run", script, "no number").stderr
    script.write_text("raise SystemExit(7)")
    assert command("run", script).returncode == 7


@pytest.mark.parametrize("name", ["absent.py", "absent.jl"])
def test_run_without_its_file(name):
    done = command("run", name)
    assert done.returncode == 1
    assert done.stderr == f"tiletriton: can't read {name}: No such file or directory\n"


def test_run_without_julia(tmp_path):
    (tmp_path / "script.jl").write_text("1")
    done = command("run", tmp_path / "script.jl", without=("juliacall",))
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "Julia" in done.stderr


def test_cache_shows_what_a_run_left_and_clears_it(script, tmp_path):
    folder = tmp_path / "the cache"
    environment = os.environ | {"TILETRITON_CACHE_DIR": str(folder)}
    assert command("cache", env=environment).stdout.startswith(f"{folder}: 0 kernels")
    command("run", script, 1, env=environment)
    assert ": 1 kernels" in command("cache", env=environment).stdout
    assert ": 0 kernels" in command("cache", "--clear", env=environment).stdout


def info(**settings):
    done = command("info", **settings)
    assert (done.returncode, done.stderr) == (0, "")
    return {line[:16].strip(): line[16:] for line in done.stdout.splitlines()}


def test_info_gives_versions():
    import cuda.tile
    import triton

    found = info()
    assert (found["Triton"], found["cuTile Python"]) == (triton.__version__, cuda.tile.__version__)
    assert "broken" not in str(found)


def test_info_gives_the_command_for_each_missing_part():
    found = info(without=("triton", "jaxlib", "mlir", "cuda", "cupy"))
    for part, package in [
        ("Triton", "triton==3.9.0"),
        ("MLIR bindings", "jaxlib"),
        ("cuTile Python", "cuda-tile"),
        ("CuPy", "cupy-"),
    ]:
        assert package in found[part].partition("`pip install ")[2]
    assert "CPU executor" in found["GPUs"]


@pytest.mark.parametrize(
    ("version", "build"),
    [(None, "cupy-rocm-7-0"), (12080, "cupy-cuda12x"), (13010, "cupy-cuda13x")],
)
def test_info_names_the_cupy_that_suits_the_driver(version, build, monkeypatch, tmp_path, capsys):
    def report_version(result):
        result._obj.value = version

    if version is None:
        (tmp_path / "kfd").touch()
    driver = types.SimpleNamespace(cuDriverGetVersion=report_version)
    library = types.SimpleNamespace(**vars(ctypes) | {"CDLL": lambda name: driver})
    monkeypatch.setattr("tiletriton.cli.info._AMD_DRIVER", tmp_path / "kfd")
    monkeypatch.setattr("tiletriton.cli.info.ctypes", library)
    monkeypatch.setitem(sys.modules, "cupy", None)
    cli.main(["info"])
    assert f"run `pip install {build}`\n" in capsys.readouterr().out


def test_a_field_report_outlives_crashes_and_hangs(tmp_path):
    steps = {
        "Crash": ["-c", "import os; print('last words'); os.kill(os.getpid(), 9)"],
        "Hang": ["-c", "import time; print('waiting'); time.sleep(600)"],
        "Fine": ["-c", "import os; print(os.path.abspath('README.md'))"],
    }
    verdicts = field_report.write_report(steps, tmp_path / "report.md", seconds=5)
    assert verdicts == {"Crash": "failed with status -9", "Hang": "timed out", "Fine": "passed"}
    lines = (tmp_path / "report.md").read_text().splitlines()
    assert {"last words", "waiting", "README.md", "## Hang: timed out"} <= set(lines)


def test_the_wheel_is_complete_and_runs_the_demo_elsewhere(tmp_path):
    builder = pytest.importorskip("hatchling.builders.wheel").WheelBuilder(str(ROOT))
    [wheel] = builder.build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    package = tmp_path / "site" / "tiletriton"
    for name in ("py.typed", "juliapkg.json", "julia_src/src/TileTriton.jl"):
        assert (package / name).is_file()
    assert list(package.parent.glob("*.dist-info/licenses/LICENSE"))

    script = "from tiletriton import cli; print(cli.__file__); cli.main(['demo'])"
    output = subprocess.check_output([sys.executable, "-c", script], cwd=package.parent, text=True)
    assert output.startswith(str(package))
    assert "matches NumPy" in output
