"""Unmodified programs under the commands: the CPU as a GPU, observers, and `--dump`."""

import subprocess
import sys
from argparse import ArgumentParser
from pathlib import Path

import pytest

from tiletriton.dispatch.observers import Observer
from tiletriton.harness import program

SCRIPT = """
import subprocess, sys
import cuda.tile as ct, cupy as cp, numpy as np

@ct.kernel
def double(x):
    ct.store(x, ct.bid(0), ct.load(x, ct.bid(0), 4) * 2)

x = cp.ones(8) if sys.argv[1] != "host" else np.ones(8)
for blocks in (1, 1, 2):
    ct.launch(cp.cuda.get_current_stream(), (blocks,), double, (x,))
if sys.argv[1] == "parent":
    subprocess.run([sys.executable, __file__, "child"], check=True)
sys.exit(int(x.sum()) if sys.argv[1] == "parent" else 0)
"""


@pytest.fixture
def script(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    return tmp_path / "script.py"


def run(*words):
    command = [sys.executable, "-m", "tiletriton", "run", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("flags", [["--cpu"], pytest.param([], marks=pytest.mark.gpu)], ids=str)
def test_code_that_was_written_for_a_gpu(flags):
    pytest.importorskip("torch")
    cases = Path(__file__).with_name("written_for_a_gpu.py")
    done = run(*flags, "-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", cases)
    assert done.returncode == 0, done.stdout
    assert done.stderr.count("the CPU stands in") == len(flags)


def test_host_arrays_on_a_stream_of_the_gpu_are_refused(script):
    done = run("--cpu", script, "host")
    assert done.returncode == 1 and "argument `x` of double is on the host" in done.stderr


class Lister(Observer):
    def observe(self, launch, proceed):
        proceed()
        kernel = launch.variant
        self.record([self.settings, kernel.name, kernel.job.target.name, launch.grid[0]])


def test_an_observer_hears_of_each_launch_of_each_process(script, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", ":".join(sys.path))
    program.configure(parser := ArgumentParser())
    arguments = parser.parse_args(["--cpu", "--target", "MI300X", str(script), "parent"])
    status, records = program.Program.named_by(arguments).observe(Lister, "given")
    assert status == 4 * 8 + 4 * 2
    assert records == [["given", "double", "gfx942", n] for n in (1, 1, 2)] * 2


def test_dump(script, tmp_path):
    assert run("--cpu", "--target=gfx942", "--dump", tmp_path / "a/b", script, "x").returncode == 0
    [folder] = (tmp_path / "a/b").iterdir()
    stages = "amdgcn", "llir", "structured", "tilebc", "ttgir", "ttir"
    assert sorted(each.suffix[1:] for each in folder.glob("kernel.*")) == list(stages)
    assert (folder / "report.txt").read_text().startswith("double for gfx942")
    assert "%x_shape0" in (folder / "kernel.structured").read_text()
    assert "can't make the folder" in run("--dump", script, script).stderr
