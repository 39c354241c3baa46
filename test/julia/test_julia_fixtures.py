"""The back end on cuTile.jl's stored output, and the Python side of the front end. No Julia."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import time
import tomllib

import pytest
from julia_examples import CASES, ROOT, example, fixture_path
from packaging.requirements import Requirement

import tiletriton
from tiletriton.frontends import julia_installation, julia_process
from tiletriton.frontends.cutile_julia import declare
from tiletriton.frontends.source import Bytecode


class Stored(Bytecode):
    """Takes the arguments of the Julia function that it was made from."""

    def __init__(self, name, order):
        super().__init__(fixture_path(name, order).read_bytes())

    def declare(self, call):
        return declare(call)


@pytest.mark.parametrize(("name", "order"), CASES)
def test_results(device, name, order):
    case = example(name, order)
    device.launch(Stored(name, order), case.grid, *case.args)
    case.check()


@pytest.mark.parametrize("order", "CF")
def test_matmul_uses_tensor_cores_in_either_layout(order):
    kernel, args = Stored("matmul", order), example("matmul", order).args
    ptx = tiletriton.code_triton(kernel, args, stage="ptx", target="sm_90")
    assert "wgmma" in ptx and "cp.async.bulk.tensor" in ptx and "matmul.jl" in ptx
    assert "v_mfma" in tiletriton.code_triton(kernel, args, stage="amdgcn", target="gfx942")


def test_vadd_loads_128_bits():
    args = example("vadd", "C").args
    ptx = tiletriton.code_triton(Stored("vadd", "C"), args, stage="ptx", target="sm_90")
    assert re.search(r"ld\.global\S*\.v4\.b32", ptx)


@pytest.mark.parametrize(("name", "order"), CASES)
def test_no_paths_are_stored(name, order):
    assert not re.search(rb"/[a-z]{3,}", fixture_path(name, order).read_bytes())


def test_the_manifests_agree():
    def toml(path):
        return tomllib.loads(path.read_text())

    package = julia_installation.package_directory()
    julia, conda = toml(package / "Project.toml"), toml(package / "CondaPkg.toml")
    wanted = json.loads((ROOT / "tiletriton" / "juliapkg.json").read_text())["packages"]["cuTile"]
    assert (julia["uuid"], julia["version"]) == (julia_process._UUID, tiletriton.__version__)
    assert wanted == {
        "uuid": julia["deps"]["cuTile"],
        "version": julia["compat"]["cuTile"],
        "preferences": {"precompile_workload": False},
    }
    lines = toml(ROOT / "pyproject.toml")["project"]["dependencies"]
    required = {each.name: each.specifier for each in map(Requirement, lines)}
    first, last = julia["compat"]["PythonCall"].split(" - ")
    assert required.pop("juliacall") == f">={first},<={last}"
    assert conda["pip"]["deps"]["triton"].removeprefix("==") in required.pop("triton")
    # Julia needs neither cuTile Python nor its own installer, and conda has the MLIR bindings.
    del required["cuda-tile"], required["juliapkg"], required["jaxlib"]
    assert {name: conda["deps"][name] for name in required} == required


def test_the_repository_is_a_julia_package():
    """`Pkg.add(url=...)` installs one folder, which must hold the Python package too."""
    for name in ("CondaPkg.toml", "src", "ext"):
        assert (ROOT / name).samefile(ROOT / "julia_src" / name)
    # Pkg would write the manifest beside a link's target, where Julia does not look for it.
    project = ROOT / "Project.toml"
    assert not project.is_symlink()
    assert project.read_text() == (ROOT / "julia_src" / "Project.toml").read_text()


def test_halves_of_different_versions_are_refused(tmp_path):
    other = shutil.copytree(ROOT / "julia_src", tmp_path / "julia_src")
    julia_installation.require_same_source(str(other))
    with (other / "src" / "kernel.jl").open("a") as file:
        file.write("# A later commit.\n")
    with pytest.raises(tiletriton.FrontEndError, match="different versions"):
        julia_installation.require_same_source(str(other))


def test_a_missing_libpython_names_its_package(monkeypatch, tmp_path):
    monkeypatch.delenv("JULIA_PYTHONCALL_LIB", raising=False)
    for name, value in [("LIBDIR", str(tmp_path)), ("LIBPL", None), ("LDVERSION", "3.99")]:
        monkeypatch.setitem(sysconfig.get_config_vars(), name, value)
    with pytest.raises(tiletriton.FrontEndError, match=r"install the package libpython3\.99"):
        julia_installation.require_libpython()
    (tmp_path / "libpython3.99.so.1.0").touch()
    julia_installation.require_libpython()


def test_only_a_slow_start_is_explained(monkeypatch, capfd):
    with julia_installation.notices_while_loading():
        pass
    assert not capfd.readouterr().err
    monkeypatch.setattr(julia_installation, "_PATIENCE_SECONDS", 0)
    said, deadline = "", time.monotonic() + 30
    with julia_installation.notices_while_loading():
        while "precompiling" not in said and time.monotonic() < deadline:
            time.sleep(0.1)
            said += capfd.readouterr().err
    assert "precompiling" in said


def test_a_missing_julia_is_named(tmp_path):
    script = f"""
import tiletriton
from tiletriton.frontends.cutile_julia import why_not_installed
print(why_not_installed())
try:
    tiletriton.julia.include({str(ROOT / "examples" / "vadd.jl")!r})
except tiletriton.FrontEndError as error:
    print(error)
"""
    settings = {"PYTHON_JULIACALL_EXE": f"{tmp_path}/julia", "PYTHON_JULIACALL_PROJECT": tmp_path}
    output = subprocess.check_output(
        [sys.executable, "-c", script], env={**os.environ, **settings}, text=True
    )
    assert "can't run Julia" in output
    assert "need Julia with cuTile.jl" in output and "executable not found" in output


def test_a_missing_file_starts_nothing(tmp_path):
    with pytest.raises(tiletriton.ArgumentError, match="there is no file"):
        tiletriton.julia.include(tmp_path / "absent.jl")
