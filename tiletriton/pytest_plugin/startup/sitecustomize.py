"""The plugin puts this folder on PYTHONPATH, so that the processes that tests start get the shim.

It comes once they have imported torch or cuTile; other processes pay nothing.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys
from typing import Any

_TRIGGERS = ("torch", "cuda.tile")


class _AfterImport:
    def __init__(self, settings: str) -> None:
        self._settings = settings

    def find_spec(self, name: str, path: object, target: object = None) -> Any:
        if name not in _TRIGGERS:
            return None
        sys.meta_path.remove(self)
        spec: Any = importlib.util.find_spec(name)
        # An xdist worker has the plugin itself.
        if spec is not None and "tiletriton.pytest_plugin" not in sys.modules:
            execute = spec.loader.exec_module

            def execute_and_activate(module: Any) -> None:
                execute(module)
                from tiletriton.pytest_plugin.process import activate_child

                activate_child(self._settings)

            spec.loader.exec_module = execute_and_activate
        return spec


def _run_the_one_that_this_hides() -> None:
    here = os.path.dirname(__file__)
    rest = [folder for folder in sys.path if os.path.abspath(folder) != here]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", rest)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if _settings := os.environ.get("_TILETRITON_PYTEST"):
    sys.meta_path.insert(0, _AfterImport(_settings))
_run_the_one_that_this_hides()
