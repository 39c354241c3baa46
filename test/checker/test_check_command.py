"""`tiletriton check`, and the plugin's option, on programs that know nothing of them."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tiletriton.checker import sanitizer
from tiletriton.cli import main
from tiletriton.harness import process

PAGE = (Path(__file__).parents[2] / "docs/check.md").read_text()

SCRIPT = """
import sys
import cuda.tile as ct, cupy as cp

@ct.kernel
def copy(x, out, checks: ct.Constant[bool]):
    lanes = ct.arange(8, dtype=ct.int32)
    ct.scatter(out, lanes, ct.gather(x, lanes, check_bounds=checks))

x = cp.ones(5) if "overrun" in sys.argv else cp.empty(8)
for _ in range(3):
    ct.launch(cp.cuda.get_current_stream(), (1,), copy, (x, cp.empty(8), "overrun" not in sys.argv))
sys.exit(7 * ("fail" in sys.argv))
"""


def run(folder, *words, module="tiletriton"):
    command = [sys.executable, "-m", module, *map(str, words)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return done.returncode, done.stdout


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    return tmp_path


def test_the_manuals_output_is_real(tmp_path):
    pytest.importorskip("torch")
    script, shown = re.findall(r"```(?:py|console)\n(.*?)```", PAGE, re.S)[:2]
    command, _, *output = shown.splitlines(keepends=True)
    (tmp_path / command.split()[-1]).write_text(script)
    assert run(tmp_path, *command.split()[2:]) == (1, "".join(output))


def test_with_no_finding_the_status_is_the_programs(folder):
    clean = "No findings in 3 launches of 1 kernel.\n"
    assert run(folder, "check", "script.py", "fail") == (7, clean)
    assert run(folder, "check", "--also=all", "--ignore=Uninitialized", "script.py") == (0, clean)


def test_a_bug_is_reported_once_and_as_json(folder):
    status, output = run(folder, "check", "--also", "uninitialized", "--json=a.json", "script.py")
    assert status == 1 and output.endswith("1 finding in 3 launches of 1 kernel.\n")
    [found] = json.loads((folder / "a.json").read_text())["findings"]
    assert (found["kind"], found["kernel"]) == ("uninitialized", "copy")
    assert found["notes"][0]["line"] == 8


def test_a_fault_is_a_finding(folder):
    status, output = run(folder, "check", "script.py", "overrun")
    assert status == 1 and output.startswith("script.py:8: in copy: this load is out of bounds")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--also", "nan,races"], "unknown kind 'races'; the kinds are padding, race,"),
        (["--json", "/absent/a.json"], "can't write /absent/a.json"),
        (["--target", "gfx1"], "unknown target"),
    ],
)
def test_what_stops_it_before_the_program_starts(flags, cause, folder, capsys):
    assert main(["check", *flags, str(folder / "script.py")]) == 1
    assert cause in capsys.readouterr().err


def test_the_sanitizer_gets_the_program(folder, monkeypatch, capfd):
    """A script takes its place, and tells how it was called."""
    words = ["check", "--sanitizer", "--tool", "RaceCheck", str(folder / "script.py"), "a b"]
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setattr(sanitizer, "_USUAL_HOME", str(folder))
    for name in ("CUDA_HOME", "CUDA_PATH"):
        monkeypatch.delenv(name, raising=False)
    assert main(words) == 1 and "compute-sanitizer is not on PATH" in capfd.readouterr().err

    tool = folder / "compute-sanitizer"
    tool.write_text('#!/bin/sh\nprintf "%s|" $PYTORCH_NO_CUDA_MEMORY_CACHING "$@"; exit 1')
    tool.chmod(0o755)
    monkeypatch.setattr(sanitizer, "why_no_gpu", lambda: "none here")
    assert main(words) == 1 and "needs an NVIDIA GPU: none here" in capfd.readouterr().err

    monkeypatch.setattr(sanitizer, "why_no_gpu", lambda: None)
    monkeypatch.setattr(process, "chip_to_stand_in_for", lambda *args, **named: None)
    assert main(words) == 1
    called = capfd.readouterr().out
    assert called.startswith("1|--tool=racecheck|") and called.endswith(f"run|{words[-2]}|a b|")


@pytest.mark.gpu
def test_the_sanitizer_on_a_gpu(folder):
    if not sanitizer.find():
        pytest.skip("needs compute-sanitizer")
    status, output = run(folder, "check", "--sanitizer", "script.py", "overrun")
    assert status == 1 and "Invalid __global__ read" in output and "script.py:8" in output
    assert run(folder, "check", "--sanitizer", "script.py")[0] == 0


SUITE = """
import cuda.tile as ct, torch

@ct.kernel
def total(x, out):
    ct.store(out, 0, ct.sum(ct.load(x, 0, 128)))

def summed(x):
    out = torch.zeros(1, device="cuda")
    ct.launch(torch.cuda.current_stream(), (1,), total, (x, out))
    return out.item()

def test_ragged():
    assert summed(torch.ones(100, device="cuda")) == 100

def test_whole():
    assert summed(torch.empty(128, device="cuda").fill_(1)) == 128

def test_empty():
    summed(torch.empty(128).cuda())
"""


def test_a_finding_fails_its_case(tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "test_suite.py").write_text(SUITE)
    options = "--tiletriton-check", "--tiletriton-also=uninitialized", "--tiletriton-report=cases"
    status, output = run(tmp_path, "-p", "tiletriton.pytest_plugin", *options, module="pytest")
    cases = map(json.loads, (tmp_path / "cases").read_text().splitlines())
    kinds = [(each["outcome"], re.findall(r"\[(\w+)\]", each["cause"])) for each in cases]
    assert kinds == [("failed", ["padding"]), ("passed", []), ("failed", ["uninitialized"])]
    assert status == 1 and "test_suite.py:6: in total: undetermined padding" in output


@pytest.mark.julia
def test_a_julia_program(tmp_path):
    (tmp_path / "script.jl").write_text(
        "using CUDA\nimport cuTile as ct\n"
        "function total(x, out)\n"
        "    ct.store(out, 1, sum(ct.load(x, ct.bid(1), (128,)); dims=1))\n"
        "    return\nend\n"
        "@cuda backend=ct blocks=2 total(CUDA.ones(Float32, 200), CUDA.zeros(Float32, 1))\n"
    )
    status, output = run(tmp_path, "check", "script.jl")
    assert status == 1 and "script.jl:4: in total: undetermined padding" in output
    assert "in block 2 [padding]" in output and "`out`[1] [race]" in output
