"""NVIDIA's `compute-sanitizer`, which watches the machine code on a GPU."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from tiletriton.base.errors import DeviceError
from tiletriton.runtime.devices import default_target, why_no_gpu

TOOLS = ("memcheck", "racecheck", "initcheck", "synccheck")
_NAME, _USUAL_HOME = "compute-sanitizer", "/usr/local/cuda"


def find() -> str | None:
    homes = os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), _USUAL_HOME
    folders = [os.environ.get("PATH", ""), *(str(Path(each, "bin")) for each in homes if each)]
    return shutil.which(_NAME, path=os.pathsep.join(folders))


def command(tool: str) -> list[str]:
    """The words to put before a program's. The status is then 1 if the tool finds an error."""
    if not (found := find()):
        raise DeviceError(f"{_NAME} is not on PATH or in CUDA_HOME; it comes with the CUDA Toolkit")
    if reason := why_no_gpu() or (None if default_target().capability else "this one is AMD's"):
        raise DeviceError(f"{_NAME} needs an NVIDIA GPU: {reason}")
    # Libraries probe the driver with calls that may fail, and that is no bug.
    options = "--target-processes=all", "--error-exitcode=1", "--report-api-errors=no"
    return [found, f"--tool={tool}", *options]
