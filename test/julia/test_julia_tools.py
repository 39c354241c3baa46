"""`port` and `profile` on Julia programs."""

import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.julia
MATMUL = Path(__file__).parents[2] / "examples/matmul.jl"


def output_of(folder, command):
    words = [sys.executable, "-m", "tiletriton", command, "--cpu", str(MATMUL)]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_port_has_the_names_and_the_constants(tmp_path):
    verdict = "1 agrees" if importlib.util.find_spec("torch") else "torch is not installed"
    assert verdict in output_of(tmp_path, "port")
    text = (tmp_path / "ported/matmul.py").read_text()
    assert "def matmul(grid, a, b, c, tm=128, tn=128, tk=64):" in text
    assert "total = tl.zeros((tn, tm), tl.float32)" in text
    assert re.search(r"left = a_desc\.load\(\[.* \* tk, .* \* tm\]\)", text)


def test_a_profile_names_the_line(tmp_path):
    assert re.search(r"matmul\.jl:12: 24 blocks leave", output_of(tmp_path, "profile"))
