"""This folder goes on PYTHONPATH, so that the processes that a program starts get the harness.

It comes once they have imported torch or cuTile; other processes pay nothing.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys
from typing import Any

_FINDS_TILEIRAS = "cuda.tile._compile"


def _prefer_path() -> None:
    """For `run -- COMMAND`. cuTile Python prefers NVIDIA's pip package, and has no setting."""
    vars(sys.modules[_FINDS_TILEIRAS])["_find_pip_tileiras"] = lambda: None


def _activate() -> None:
    # A process that is loading the harness, such as a worker of xdist, activates it itself.
    if "tiletriton.harness.process" not in sys.modules:
        importlib.import_module("tiletriton.harness.process").activate()


class _CuPyOnHost:
    """CuPy need not be installed. Some releases of cuTile import it while they load."""

    def find_spec(self, name: str, path: object, target: object = None) -> Any:
        if name != "cupy":
            return None
        sys.meta_path.remove(self)
        modules = importlib.import_module("tiletriton.harness.cupy_on_host").modules()
        sys.modules.update(modules)
        return modules[name].__spec__


def _run_the_one_that_this_hides() -> None:
    here = os.path.dirname(__file__)
    rest = [folder for folder in sys.path if os.path.abspath(folder) != here]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", rest)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if os.environ.get("_TILETRITON_HARNESS"):
    importlib.import_module("tiletriton_imports").after_import(["torch", "cuda.tile"], _activate)
    if os.environ.get("_TILETRITON_STAND_IN"):
        sys.meta_path.insert(0, _CuPyOnHost())
if "_TILETRITON_SERVER" in os.environ:
    importlib.import_module("tiletriton_imports").after_import([_FINDS_TILEIRAS], _prefer_path)
_run_the_one_that_this_hides()
