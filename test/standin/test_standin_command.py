"""`tiletriton tileiras` and `tiletriton run -- COMMAND`, as each front end calls them."""

import os
import re
import shutil
import signal
import subprocess
import sys
import textwrap
from dataclasses import replace
from pathlib import Path

import freestanding as f
import numpy as np
import pytest
from cuda.tile import _bytecode as bc
from cuda.tile._compile import _parse_tileir_stderr

import tiletriton
from tiletriton.cli import main
from tiletriton.standin import command
from tiletriton.standin.toolkit import CUTILE_JL
from tiletriton.tuning import tileiras

COMMAND_LINES = {
    "cuTile Python": "IN -o OUT --gpu-name sm_90 -O3 --lineinfo",
    "for a debugger": "IN -o OUT --gpu-name sm_90 -O0 --device-debug",
    "cutile-rs": "--gpu-name sm_90 --opt-level 3 -o OUT IN",
    "Triton-to-Tile-IR": "--gpu-name=sm_90 --opt-level=3 IN -o OUT",
    "nvcc": "--host-arch=x86_64 --host-os=linux -arch=sm_90 IN -o OUT",
    "one dash": "-gpu-name SM_90a -lineinfo -output-file=OUT IN",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(tiletriton.__file__).parents[1]), prepend=os.pathsep)
    Path("IN").write_bytes(f.reversal())


def call(line):
    return command.call(line.split(), Path())


def under_run(*words, **settings):
    line = [sys.executable, "-m", "tiletriton", "run", "--", *map(str, words)]
    return subprocess.run(line, capture_output=True, text=True, env=os.environ | settings)


@pytest.mark.parametrize("line", COMMAND_LINES.values(), ids=COMMAND_LINES)
def test_the_flags_of_each_front_end(line, capsys):
    assert main(["tileiras", *line.split()]) == 0
    assert capsys.readouterr() == ("", "")
    assert "kernel" in f.symbols(Path("OUT").read_bytes())


@pytest.mark.parametrize("minor", range(1, 6))
def test_an_empty_probe_module(minor):
    with bc.write_bytecode(0, data := bytearray(), bc.BytecodeVersion[f"V_13_{minor}"]):
        pass
    Path("IN").write_bytes(data)
    assert call("IN -o OUT --gpu-name sm_120").status == 0
    assert f.symbols(Path("OUT").read_bytes()) == {}


def test_the_version_parses_and_changes_with_the_code(monkeypatch):
    before = call("--version").output
    assert re.search(r"release 13\.5, V13\.5\.\d+", before)
    assert call("--list-versions").output.split()[::4] == ["13.1", "13.5"]
    monkeypatch.setenv("DISABLE_MMA_V3", "1")
    assert call("--version").output != before


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("IN --gpu-name sm_90 --frobnicate", 1, "--frobnicate"),
        ("IN", 1, "--gpu-name"),
        ("IN --gpu-name sm_107", 1, "unknown target 'sm_107'"),
        ("IN --gpu-name gfx942", 1, "NVIDIA"),
        ("missing --gpu-name sm_90", 1, "unable to read input file 'missing'"),
        ("IN --gpu-name sm_90 -o no/folder", 1, "unable to write"),
        ("text --gpu-name sm_90", 3, "not Tile IR bytecode"),
        ("future --gpu-name sm_90", 3, "13.9"),
        ("dotted --gpu-name sm_90", 5, "kernel called 'ke.nel'"),
        ("IN --gpu-name sm_90 --preview=simt", 5, "preview features (--preview simt)"),
        ("IN --gpu-name sm_90 -l a.lib", 5, "tile libraries"),
        ("IN --gpu-name sm_90 --sanitize=memcheck", 5, "--sanitize"),
    ],
)
def test_refusals(line, status, words):
    bytecode = Path("IN").read_bytes()
    Path("text").write_text("entry")
    Path("future").write_bytes(bytecode[:9] + b"\x09" + bytecode[10:])
    Path("dotted").write_bytes(bytecode.replace(b"kernel", b"ke.nel"))
    outcome = call(line)
    assert (outcome.status, outcome.output) == (status, "")
    assert re.fullmatch(rf"error: .*{re.escape(words)}.*\n", outcome.errors)
    assert not Path("elf.o").exists()


def test_cutile_python_finds_the_line_in_an_error():
    Path("IN").write_bytes(f.bytecode_of(f.show_too_much, np.ones(4)))
    outcome = call("IN --gpu-name sm_90")
    message, place = _parse_tileir_stderr(outcome.errors)
    assert (outcome.status, place.filename) == (5, f.__file__)
    assert message == "in a cubin, one print is limited to 65536 elements"


def test_too_much_shared_memory_is_in_the_words_that_triton_looks_for():
    small = replace(f.HOPPER, shared_memory=1024)
    with pytest.raises(tiletriton.CompileError, match=r"too much shared data \(0x\w+ bytes, 0x400"):
        f.cubin_of(f.matmul_bytecode(64, 64), small)


def test_remarks():
    assert ": remark: store of tile<256xi32>" in call("IN --gpu-name sm_90 --remarks=all").errors
    flags = "--remark-format=yaml --remarks=all --remarks-output-file=R"
    assert call(f"IN --gpu-name sm_90 {flags}") == (0, "", "")
    assert Path("R").read_text().count("--- !Passed\n") == 4


def test_a_hit_imports_no_compiler():
    assert call("IN -o FIRST --gpu-name sm_90").status == 0
    script = "import sys, tiletriton.cli as c; c.main(sys.argv[1:]); print(*sys.modules)"
    line = [sys.executable, "-c", script, "tileiras", "IN", "-o", "OUT", "--gpu-name", "sm_90"]
    loaded = subprocess.check_output(line, text=True).split()
    assert not {"triton", "jaxlib", "tiletriton.ir.reader"}.intersection(loaded)
    assert Path("OUT").read_bytes() == Path("FIRST").read_bytes()


def test_installing_adds_no_tileiras():
    scripts = (Path(tiletriton.__file__).parents[1] / "pyproject.toml").read_text()
    assert "tileiras" not in scripts.partition("[project.scripts]")[2].partition("\n[")[0]


def test_run_leads_each_front_end_here_and_gives_the_status():
    done = under_run(
        "sh",
        "-c",
        """set -e; mkdir sub; cd sub; tileiras ../IN -o served --gpu-name sm_86
        "$CUTILE_TILEIRAS_PATH" --version; "$TRITON_TILEIRAS_PATH/tileiras" --version
        TILETRITON_CACHE_DIR=other tileiras ../IN -o alone --gpu-name sm_86
        tileiras missing --gpu-name sm_86 || exit 4$?""",
    )
    assert (done.returncode, done.stdout.count("tiletriton")) == (41, 2)
    assert done.stderr.startswith("error: unable to read")
    assert f.symbols(Path("sub/served").read_bytes()) == f.symbols(Path("sub/alone").read_bytes())
    assert len(list(Path("sub/other").rglob("*.cubin"))) == 1


def test_run_wins_over_the_pip_package_and_keeps_a_sitecustomize():
    assert tileiras.find()
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("print('theirs')")
    script = """
        import cuda.tile as ct, cuda.tile.compilation as c
        @ct.kernel
        def fill(x):
            ct.store(x, 0, ct.ones(4, ct.float32))
        array = c.ArrayConstraint(ct.float32, 1, index_dtype=ct.int32, stride_lower_bound_incl=0,
                                  alias_groups=(), may_alias_internally=False)
        signature = c.KernelSignature([array], c.CallingConvention.cutile_python_v1(), "filled")
        c.export_kernel(fill, [signature], "OUT", gpu_code="sm_90", output_format="cubin")
    """
    Path("export.py").write_text(textwrap.dedent(script))
    search = os.pathsep.join([os.environ["PYTHONPATH"], "site"])
    done = under_run(sys.executable, "export.py", PYTHONPATH=search, CUDA_TILE_CACHE_DIR="ct")
    assert (done.returncode, done.stdout) == (0, "theirs\n" * 2), done.stderr
    # NVIDIA's cubin has a variable for its launcher too.
    assert list(f.symbols(Path("OUT").read_bytes())) == ["filled"]


def test_run_wins_over_the_tileiras_beside_nvcc():
    if not shutil.which("g++"):
        pytest.skip("nvcc needs g++")
    Path("k.cu").write_text('extern "C" __tile_global__ void one(int* p) { *p = 1; }')
    nvcc = Path(tileiras.find()).with_name("nvcc")
    done = under_run(
        nvcc, "-tilecubin", "--tile-only", "-std=c++20", "-arch=sm_90", "k.cu", "-o=OUT"
    )
    assert done.returncode == 0, done.stderr
    assert list(f.symbols(Path("OUT").read_bytes())) == ["one"]


@pytest.mark.julia
def test_run_sets_the_preference_of_cutile_jl():
    code = f'print(Base.get_preferences(Base.UUID("{CUTILE_JL}"))["tileiras"])'
    path = under_run("julia", "--startup-file=no", "-e", code).stdout
    assert "tiletriton" in subprocess.check_output([path, "--version"], text=True)


def test_run_passes_on_a_signal_and_names_a_missing_command(capsys):
    done = under_run("sh", "-c", "kill -TERM $PPID; exec sleep 20")
    assert done.returncode == 128 + signal.SIGTERM
    assert main(["run", "--", "no such command"]) == 1
    assert "can't run no such command" in capsys.readouterr().err
