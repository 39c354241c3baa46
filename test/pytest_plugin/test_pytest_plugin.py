"""The plugin, on a small suite that knows nothing of tiletriton."""

import json

import pytest
from processes import start

pytest.importorskip("torch")

SUITE = """
import os, subprocess, sys
import cuda.tile as ct, pytest, torch

CAPABILITY = torch.cuda.get_device_capability()

@ct.kernel
def double(x, size: ct.Constant[int]):
    ct.store(x, 0, ct.load(x, 0, size) * 2)

def doubled(x, size=4):
    ct.launch(torch.cuda.current_stream(), (1,), double, (x, size))
    torch.cuda.synchronize()
    return x

def test_passes():
    host = torch.ones(4)
    for x in (torch.ones(4, device="cuda"), host.cuda(), host.to(torch.device("cuda:0"))):
        assert x.is_cuda and doubled(x).tolist() == [2] * 4
    assert host.tolist() == [1] * 4 and CAPABILITY >= (8, 0)

def test_backward():
    class Double(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: doubled(x.clone()))
        backward = staticmethod(lambda ctx, grad: doubled(torch.ones(4, device="cuda")) * grad)

    x = torch.ones(4, device="cuda", requires_grad=True)
    Double.apply(x).sum().backward()
    assert x.grad.tolist() == [2] * 4

def test_child():
    subprocess.run([sys.executable, __file__], check=True)

def test_wrong():
    assert doubled(torch.ones(4, device="cuda")).sum() == 9, "not nine"

@ct.kernel
def long_scan(x):
    ct.store(x, 0, ct.cumsum(ct.load(x, 0, 1 << 21), 0))

def test_refused():
    ct.launch(torch.cuda.current_stream(), (1,), long_scan, (torch.ones(4, device="cuda"),))

def test_front_end_alone():
    with pytest.raises(ct.TileTypeError):
        doubled(torch.ones(4, device="cuda"), 3)

def test_skips():
    pytest.skip("no reason")

def test_crashes():
    os._exit(1)

if __name__ == "__main__":
    test_passes()
"""
RIGHT = {
    "test_passes": ("passed", True),
    "test_backward": ("passed", True),
    "test_child": ("passed", True),
    "test_wrong": ("failed", True),
    "test_refused": ("failed", True),
    "test_front_end_alone": ("passed", False),
    "test_skips": ("skipped", False),
}


def run(folder, *options):
    (folder / "test_suite.py").write_text(SUITE)
    report = folder / "report.jsonl"
    plugin = ["-p", "tiletriton.pytest_plugin", f"--tiletriton-report={report}"]
    process = start("import pytest; pytest.main(sys.argv[1:])", folder, *plugin, *options)
    output = "".join(process.communicate(timeout=300))
    cases = map(json.loads, report.read_text().splitlines() if report.exists() else [])
    return output, {x["id"].partition("::")[2]: (x["outcome"], x["reached"]) for x in cases}


@pytest.mark.parametrize(
    "options", [["--tiletriton-cpu=sm_90"], pytest.param([], marks=pytest.mark.gpu)], ids=str
)
def test_counts_and_causes_under_xdist_with_a_crash(tmp_path, options):
    output, cases = run(tmp_path, "-n1", *options)
    assert cases == RIGHT | {"test_crashes": ("failed", True)}, output
    summary = output.partition("= tiletriton =")[2]
    assert "AssertionError: not nine\n" in summary and "more than 2^20 elements" in summary
    assert "6 reached the back end: 3 passed, 3 failed, 0 skipped" in summary
    assert "2 never reached it: 1 passed, 0 failed, 1 skipped" in summary


def test_compiling_for_another_target(tmp_path):
    """A fault that only that target's compiler has fails the case."""
    (tmp_path / "conftest.py").write_text(
        "from tiletriton.driver import cache\n"
        "def fail(job): raise RuntimeError(f'no code for {job.target.name}')\n"
        "cache.build = fail\n"
    )
    options = "--tiletriton-cpu=sm_90", "--tiletriton-compile=gfx942", "-k", "passes or alone"
    output, cases = run(tmp_path, *options)
    assert cases == {"test_passes": ("failed", True), "test_front_end_alone": ("passed", False)}
    assert "RuntimeError: no code for gfx942" in output


def test_an_unknown_target_is_a_usage_error(tmp_path):
    output, cases = run(tmp_path, "--tiletriton-compile=gfx1")
    assert not cases and "ERROR: tiletriton: unknown target 'gfx1'" in output
