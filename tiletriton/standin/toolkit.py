"""A folder that looks like a CUDA toolkit with our `tileiras`, and the environment that leads
every front end to it.

`nvcc` looks beside itself before it looks on PATH, so the folder has links to all the rest of its
toolkit. Its name depends only on its content: Julia compiles the path into cuTile.jl, and build
systems store it.
"""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from tiletriton.base import settings
from tiletriton.base.codec import digest
from tiletriton.driver import disk
from tiletriton.standin import client
from tiletriton.tuning import tileiras

CUTILE_JL = "0dea8319-8c4a-4662-a73d-20234d115b9a"
#: They name a toolkit, or its `nvcc`.
_TOOLKIT_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT", "CUDACXX", "TILECPP_NVCC_PATH")
_MARK = "julia/Project.toml"


def own_toolkit(nvcc: str | None) -> Path | None:
    """The toolkit of an `nvcc` that would call the `tileiras` beside it."""
    path = Path(nvcc).resolve() if nvcc else None
    is_paired = path and all(path.with_name(x).exists() for x in ("tileiras", "nvcc.profile"))
    return path.parents[1] if path and is_paired else None


@contextlib.contextmanager
def toolkit(original: Path | None) -> Iterator[Path]:
    """In the cache folder if that is ours alone, else for as long as the context lasts."""
    script, links = _script(), _links(original)
    name = digest(script, {name: str(path) for name, path in links.items()})[:16]
    with contextlib.ExitStack() as stack:
        try:
            folder = _fill(_private(settings.cache_folder() / "toolkits") / name, script, links)
        except OSError:
            spare = stack.enter_context(tempfile.TemporaryDirectory(prefix="tiletriton-"))
            folder = _fill(Path(spare, name), script, links)
        yield folder


def environment(folder: Path, original: Path | None, server: str) -> dict[str, str]:
    given = os.environ
    startup = Path(__file__).parents[1] / "harness" / "startup"
    return {
        **given,
        **_redirected(given, folder, original),
        client.SERVER: server,
        "PATH": os.pathsep.join([str(folder / "bin"), given.get("PATH", os.defpath)]),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(startup), given.get("PYTHONPATH")])),
        "CUTILE_TILEIRAS_PATH": str(folder / "bin" / "tileiras"),
        "TRITON_TILEIRAS_PATH": str(folder / "bin"),
        # Last, or it would become the active project. An empty entry stands for the default.
        "JULIA_LOAD_PATH": f"{given.get('JULIA_LOAD_PATH', '')}{os.pathsep}{folder / 'julia'}",
    }


def _redirected(given: Mapping[str, str], folder: Path, original: Path | None) -> dict[str, str]:
    twins = {original: folder, original / "bin/nvcc": folder / "bin/nvcc"} if original else {}
    paths = {name: Path(given[name]).resolve() for name in _TOOLKIT_VARIABLES if given.get(name)}
    return {name: str(twins[path]) for name, path in paths.items() if path in twins}


def _script() -> str:
    extra = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    search = os.pathsep.join([str(Path(__file__).parents[2]), *map(os.path.abspath, extra)])
    words = shlex.join([sys.executable, "-I", "-S", client.__file__, search])
    return f'#!/bin/sh\nexec {words} "$@"\n'


def _links(original: Path | None) -> dict[str, Path]:
    """Front ends look for `tileirdisasm` beside `tileiras`."""
    native = tileiras.find()
    paths = {"bin/tileirdisasm": Path(native).with_name("tileirdisasm")} if native else {}
    for path in sorted([*original.iterdir(), *(original / "bin").iterdir()]) if original else ():
        paths[os.path.relpath(path, original)] = path
    ours = ("bin", "bin/tileiras", "julia")
    return {name: path for name, path in paths.items() if name not in ours and path.exists()}


def _private(folder: Path) -> Path:
    folder.parent.mkdir(0o700, parents=True, exist_ok=True)
    folder.mkdir(0o700, exist_ok=True)
    if not disk.is_trusted(folder) or os.statvfs(folder).f_flag & os.ST_NOEXEC:
        raise PermissionError(folder)
    return folder.absolute()


def _fill(folder: Path, script: str, links: Mapping[str, Path]) -> Path:
    """It appears whole, by a rename."""
    if (folder / _MARK).exists():
        return folder
    draft = Path(tempfile.mkdtemp(dir=folder.parent))
    try:
        for name in ("bin", "julia"):
            (draft / name).mkdir()
        for name, path in links.items():
            (draft / name).symlink_to(path)
        (draft / "bin/tileiras").write_text(script)
        (draft / "bin/tileiras").chmod(0o700)
        program = json.dumps(str(folder / "bin/tileiras"), ensure_ascii=False)
        project = f'[extras]\ncuTile = "{CUTILE_JL}"\n[preferences.cuTile]\ntileiras = {program}\n'
        (draft / _MARK).write_text(project)
        draft.rename(folder)
    except OSError:
        # Another process may have been first.
        shutil.rmtree(draft)
        if not (folder / _MARK).exists():
            raise
    return folder
