import json
import re
import subprocess
import sys
from html.parser import HTMLParser

import pytest

from tiletriton.cli import main, profile
from tiletriton.profiling import nsight
from tiletriton.profiling.records import LaunchProfile

PROGRAM = """
import cuda.tile as ct, cupy

@ct.kernel
def copy(x, y):
    tile = ct.load(x, (0, ct.bid(0)), (1024, 1))  # </td><script>alert(1)</script>
    ct.store(y, (0, ct.bid(0)), tile)

for columns in (2048, 2048, 4096):
    x, y = cupy.ones((1024, columns), "f4"), cupy.zeros((1024, columns), "f4")
    ct.launch(None, (columns,), copy, (x, y))
print("copied", bool(y[0, 0]))
raise SystemExit(3)
"""
NAME = "<img src=x>&.py"


def run(folder, *options):
    (folder / NAME).write_text(PROGRAM)
    files = "--json", "out.json", "--html", "out.html"
    command = [sys.executable, "-m", "tiletriton", "profile", *files, *options, NAME]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 3, done.stderr
    [kernel] = json.loads((folder / "out.json").read_text())["kernels"]
    return done.stdout, kernel, (folder / "out.html").read_text()


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        assert all(x.startswith("#") for name, x in attributes if name in ("href", "src"))

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize(("target", "load"), [("H100", "LDG"), ("gfx942", "_load_dword")])
def test_with_no_gpu(tmp_path, target, load):
    output, kernel, html = run(tmp_path, "--cpu", "--no-run", "--target", target)
    assert output.startswith("copied False\nNothing was timed.")
    assert re.search(r"^copy +3 +[\d.,]+ +[\d.]+ +\w.* \d+%, limited by", output, re.M)
    assert f"1. {NAME}:6, 7: the " in output
    assert output.count("Cure: let each tile") == 1
    assert (kernel["calls"], kernel["microseconds"]) == (3, None)
    assert [(x["calls"], x["bytes"]) for x in kernel["launches"]] in (
        [(1, 32 << 20), (2, 16 << 20)],
        [(2, 16 << 20), (1, 32 << 20)],
    )
    page = Page(html)
    assert "svg" in page.tags
    assert not page.tags & {"script", "img", "link"}
    assert re.search(rf"<script>alert\(1\)</script>\d+.*{load}", page.text, re.S)
    assert NAME in page.text


@pytest.mark.gpu
def test_on_a_gpu(tmp_path):
    output, kernel, _ = run(tmp_path)
    assert output.startswith("copied True\nTimed on ")
    assert kernel["microseconds"] > kernel["least_microseconds"] > 0
    assert kernel["causes"][0]["kind"] == "strided-access"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--cpu", "--ncu"], "--ncu needs an NVIDIA GPU"),
        (["--json", "missing/out.json"], "can't write"),
        (["--html", "kernels.py"], "looks like the script"),
    ],
)
def test_bad_options_are_refused_at_once(words, message, capsys):
    assert main(["profile", *words, __file__]) == 1
    assert message in capsys.readouterr().err


def test_counters_reach_their_launches(capsys):
    memory, *_, hits = nsight.METRICS
    log = "\n".join(
        [
            "==PROF== Connected to process 7",
            f'"ID","Process ID","Kernel Name","Block Size","{memory}","{hits}"',
            '"","","","","%","%"',
            '"0","7","copy","(128, 1, 1)","61.92","n/a"',
            '"1","7","other","(128, 1, 1)","5","5"',
            '"2","7","copy","(128, 1, 1)","1,001.5","50"',
            "==ERROR== ERR_NVGPUCTRPERM",
        ]
    )
    launches = {key: LaunchProfile.__new__(LaunchProfile) for key in "ab"}
    profile._add_counters(launches, [{"key": x, "counted": [7, "copy"]} for x in "ab"], log)
    assert nsight.summary(launches["a"].counters) == "Nsight Compute: memory 62%"
    assert launches["b"].counters == {memory: 1001.5, hits: 50}
    assert "ncu: ERR_NVGPUCTRPERM" in capsys.readouterr().err
