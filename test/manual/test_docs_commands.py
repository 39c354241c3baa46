"""Runs the manual's shell samples, as far as they go with no network and, but for one, no GPU.

Installers would change this environment, so what they name is checked against the project instead.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from test_docs import PAGES, ROOT, samples

from tiletriton.backends.triton.releases import RELEASES
from tiletriton.runtime.devices import why_no_gpu

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]

SUITE = """
import cuda.tile as ct, numpy as np, pytest, tiletriton

@ct.kernel
def double(x):
    ct.store(x, 0, ct.load(x, 0, 4) * 2)

def test_through_the_shim():
    x = np.ones(4)
    ct.launch(None, (1,), double, (x,))
    assert x.tolist() == [2] * 4

@pytest.mark.gpu
def test_on_a_gpu():
    x = pytest.importorskip("cupy").ones(4)
    tiletriton.launch(double, 1, x)
    assert x.tolist() == [2] * 4
"""


def commands():
    script = "".join(code for page in PAGES for _, code in samples(page, "sh"))
    for line in script.replace("\\\n", " ").splitlines():
        line = line.partition("  #")[0].strip()
        yield from [line] if line.startswith("cd ") else line.split(" && ")


UNCLAIMED = set(commands())


def each_command(pattern):
    found = sorted(command for command in UNCLAIMED if re.search(pattern, command))
    assert found, f"the manual has no command like {pattern}"
    UNCLAIMED.difference_update(found)
    return pytest.mark.parametrize("command", found)


def run(command, folder=ROOT, gpu=False):
    """The exit status and all the output."""
    settings = {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTEST_ADDOPTS": "--maxprocesses=2" + ("" if gpu else " -m 'not gpu'"),
    }
    if not gpu:
        settings |= {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": ""}
    done = subprocess.run(
        command, shell=True, cwd=folder, env=os.environ | settings, capture_output=True, text=True
    )
    return done.returncode, done.stdout + done.stderr


@pytest.fixture
def suite(command, tmp_path):
    """Two cases, in one of the folders that upstream's suites have."""
    for name in ("test", "tests/ops", "tests/suites"):
        (tmp_path / name).mkdir(parents=True)
    folder = "tests/ops" if "tests/ops" in command else "test"
    (tmp_path / folder / "test_double.py").write_text(SUITE)
    return tmp_path


@each_command(r"^pip install")
def test_pip_installs_what_the_project_has(command):
    name, _, extras = shlex.split(command)[-1].partition("[")
    assert name in [".", *(f"triton=={version}" for version in RELEASES)]
    assert set(re.findall(r"\w+", extras)) <= PROJECT["optional-dependencies"].keys()


@each_command(r"^pip uninstall")
def test_pip_uninstalls_what_our_error_names(command):
    assert command in (ROOT / "tiletriton/backends/triton/library.py").read_text()


@each_command(r"^julia .*import Pkg")
def test_pkg_installs_our_package(command):
    folders = re.findall(r'path="tiletriton/(.*?)"', command)
    package = tomllib.loads(ROOT.joinpath(*folders, "Project.toml").read_text())
    assert package["name"] == "TileTriton"
    assert set(re.findall(r'Pkg\.add\("(.*?)"\)', command)) <= set(package["deps"])


@each_command(r"^pytest -n auto$")
def test_ci_runs_the_tests(command):
    assert command in (ROOT / ".ci/run").read_text()


@each_command(r"^micromamba create")
def test_ci_installs_that_llvm(command):
    assert command.partition("conda-forge ")[2] in (ROOT / ".ci/run").read_text()


@pytest.mark.emulator
@each_command(r"pytest -m emulator")
def test_the_emulators_tests(command):
    one = "test/runtime/test_hip.py::test_the_demo"
    status, output = run(f"{command.partition(' ')[2]} {one}")
    assert status == 0, output
    assert "1 passed" in output


@pytest.mark.emulator
@each_command(r"python -m emulator")
def test_a_campaign_on_the_emulated_card(command, tmp_path):
    status, output = run(f"{command} --count 1 --workers 1 --out {shlex.quote(str(tmp_path))}")
    assert status == 0, output
    assert re.search(r"^all +1 +0 +0", output, re.MULTILINE)


@each_command(r"^tiletriton ")
def test_our_commands(command, tmp_path):
    status, output = run(command, tmp_path)
    assert status == 0, output
    assert "CPU executor" in output


@each_command(r"pytest -p ")
def test_the_plugin(command, suite):
    pytest.importorskip("torch")
    status, output = run(command, suite)
    assert status == 0, output
    assert " 1 passed" in output


# Not marked `gpu`, or the command would run inside itself.
@each_command(r"^compute-sanitizer ")
def test_the_sanitizer(command, suite):
    if why_no_gpu() or not shutil.which("compute-sanitizer"):
        pytest.skip("needs a GPU and compute-sanitizer")
    status, output = run(command, suite, gpu=True)
    assert status == 0, output
    assert " 1 passed" in output
    assert "ERROR SUMMARY: 0 errors" in output


@each_command(r"fuzz\.differential")
def test_the_comparison_of_random_kernels(command, tmp_path):
    (tmp_path / "test").mkdir()
    status, output = run(
        f"export PYTHONPATH={shlex.quote(str(ROOT / 'test'))}; {command} --count 1 --cpu", tmp_path
    )
    assert status == 0, output
    assert "1 all agree" in output


@each_command(r"fuzz\.campaign")
def test_a_campaign_of_random_kernels(command, tmp_path):
    (tmp_path / "test").mkdir()
    path = shlex.quote(str(ROOT / "test"))
    flags = "--count 1 --workers 1 --device sm_90"
    status, output = run(f"export PYTHONPATH={path}; {command} {flags}", tmp_path)
    assert status == 0, output
    assert re.search(r"^all +1 +0 +0", output, re.MULTILINE)


@each_command(r"bench\.field_report")
def test_the_field_report(command, tmp_path):
    status, output = run(f"{command} --out {shlex.quote(str(tmp_path / 'report.md'))}")
    assert status == 1
    assert "Demo: passed\nDevice tests: failed" in output
    assert "needs gpu" in (tmp_path / "report.md").read_text()


@each_command(r"-m bench\.amd")
def test_the_table_of_inner_loops(command):
    status, output = run(f"{command} --only softmax")
    assert status == 0, output
    assert re.search(r"^\| softmax( \| [\d.]+ / [\d.]+){4} \|$", output, re.MULTILINE)


@each_command(r"-m bench ")
def test_the_benchmark_takes_its_options(command):
    status, output = run(command)
    assert status == 1
    assert output.startswith("the benchmark needs a GPU")


def test_no_command_is_left_out():
    assert not UNCLAIMED
