"""`tiletriton run` on Julia scripts, and what else needs a process of its own."""

import os
import signal
import subprocess
import sys

import pytest
from julia_examples import ROOT

pytestmark = pytest.mark.julia
KERNELS = ROOT / "test" / "julia" / "kernels.jl"
RUN = [sys.executable, "-m", "tiletriton", "run"]


@pytest.fixture(autouse=True)
def _nothing_is_installed_for_good(tmp_path, monkeypatch):
    depots = os.environ.get("JULIA_DEPOT_PATH") or os.path.expanduser("~/.julia:")
    monkeypatch.setenv("JULIA_DEPOT_PATH", f"{tmp_path / 'depot'}:{depots}")
    monkeypatch.setenv("JULIA_PKG_OFFLINE", "true")


def run(folder, text, *arguments):
    (script := folder / "script.jl").write_text(text)
    return subprocess.run([*RUN, script, *arguments], capture_output=True, text=True, check=False)


@pytest.mark.parametrize("name", ["vadd", "softmax", "matmul"])
def test_our_examples(name):
    output = subprocess.check_output([*RUN, ROOT / "examples" / f"{name}.jl"], text=True)
    assert f"{name}: right" in output


def test_arguments_and_exit_status(tmp_path):
    done = run(tmp_path, "print(basename(PROGRAM_FILE), ARGS); exit(3)", "--", "-e", "$(a b)")
    assert (done.returncode, done.stdout) == (3, r"""script.jl["--", "-e", "\$(a b)"]""")


def test_an_error_shows_the_whole_stack(tmp_path):
    done = run(tmp_path, '@noinline inner() = error("deep")\nouter() = inner()\nouter()\n')
    assert done.returncode == 1
    assert all(part in done.stderr for part in ("deep", "inner()", "script.jl:1", "script.jl:2"))


def test_a_script_for_cuda_jl(tmp_path):
    done = run(
        tmp_path,
        f"""
        using CUDA
        import cuTile
        include("{KERNELS}")
        x, y = CUDA.ones(Float32, 32), CUDA.zeros(Float32, 32)
        @cuda backend=cuTile scale(x, y, 2f0)
        print(sum(Array(y)), " ", nameof(CuArray))
        """,
    )
    total, array = done.stdout.split()
    assert total == "64.0"
    assert done.stderr.count("`CuArray` is `TritonArray`") == (array == "TritonArray")


def test_the_scripts_own_project(tmp_path):
    """It names a package that is not installed, and it is not changed."""
    for name, number, needs in [("Outer", 1, "Inner"), ("Inner", 2, "")]:
        (source := tmp_path / name / "src").mkdir(parents=True)
        project = f'name = "{name}"\nuuid = "{number:08}-0000-4000-8000-000000000000"\n'
        if needs:
            project += '[deps]\nInner = "00000002-0000-4000-8000-000000000000"\n'
            project += '[sources]\nInner = {path = "../Inner"}\n'
        (source.parent / "Project.toml").write_text(project + "\n")
        body = "using Inner; answer() = Inner.half() * 2" if needs else "half() = 21"
        (source / f"{name}.jl").write_text(f"module {name} {body} end")
    (scripts := tmp_path / "Outer" / "scripts").mkdir()
    (scripts / "part.jl").write_text("import Outer as O")
    before = sorted((tmp_path / "Outer").iterdir())
    for is_first in (True, False):
        done = run(scripts, 'include("part.jl"); print(O.answer())')
        assert done.stdout == "42", done.stderr
        assert ("installing Inner" in done.stderr) == is_first
    assert sorted((tmp_path / "Outer").iterdir()) == before


def test_a_package_that_cannot_be_installed(tmp_path):
    done = run(tmp_path, "using NoSuchPackageAnywhere")
    assert done.returncode == 1 and "can't install NoSuchPackageAnywhere" in done.stderr


def test_a_project_that_names_an_nvtx_that_cannot_be_installed(tmp_path):
    """As that of cuTile.jl's examples does. In a file, the messages keep their order."""
    (tmp_path / "Project.toml").write_text(
        '[deps]\nNVTX = "5da4648a-3479-48b8-97b9-01cb529c0a1f"\n[compat]\nNVTX = "999"\n'
    )
    (script := tmp_path / "script.jl").write_text('using NVTX; NVTX.@range "all" print(42)')
    with (log := tmp_path / "log").open("w") as errors:
        done = subprocess.run([*RUN, script], stdout=subprocess.PIPE, stderr=errors, check=False)
    said = log.read_text()
    assert (done.returncode, done.stdout) == (0, b"42"), said
    assert said.find("installing NVTX") <= said.find("can't install NVTX")


def test_ctrl_c_ends_a_loop(tmp_path):
    (script := tmp_path / "loop.jl").write_text("""
        function spin(n=Ref(0))
            ccall(:write, Cint, (Cint, Cstring, Csize_t), 1, "ready\\n", 6)
            while true; n[] += length(string(n[])); end
        end
        spin()
    """)
    with subprocess.Popen([*RUN, script], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            process.send_signal(signal.SIGINT)
            assert process.wait(30) in (-signal.SIGINT, 128 + signal.SIGINT)
        finally:
            process.kill()


def test_torch_first_draws_no_warning():
    pytest.importorskip("torch")
    script = f"""
import torch, tiletriton
x, y = torch.ones(32), torch.zeros(32)
tiletriton.launch(tiletriton.julia.include({str(KERNELS)!r}).count_up, 1, x, y, 1)
print(int((y @ y).item()))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "128\n" and "segfault" not in done.stderr, done.stderr


@pytest.mark.gpu
def test_a_failed_assertion_on_a_gpu_ends_the_script(tmp_path):
    """In a process of its own, as it may take the GPU's context with it."""
    script = tmp_path / "fails.jl"
    script.write_text(f"""
        using TileTriton
        include("{KERNELS}")
        ct.launch(positive, 1, TritonArray([-1f0]))
        TileTriton.synchronize()
    """)
    command = [sys.executable, "-m", "tiletriton", "run", script]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode and "the first element must be positive" in done.stdout + done.stderr
