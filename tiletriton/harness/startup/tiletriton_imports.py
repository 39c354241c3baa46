"""Acts once a module has been imported. A child process imports this alone, before tiletriton."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable, Sequence
from typing import Any


class _Finder:
    def __init__(self, names: Sequence[str], action: Callable[[], object]) -> None:
        self._names, self._action, self._is_looking = names, action, False

    def cancel(self) -> None:
        if self in (sys.meta_path or ()):  # None while Python exits
            sys.meta_path.remove(self)

    def find_spec(self, name: str, path: object, target: object = None) -> Any:
        """A program may only ask whether the module exists, so this stays until it is run."""
        if name not in self._names or self._is_looking:
            return None
        self._is_looking = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._is_looking = False
        if spec is not None:
            execute = spec.loader.exec_module

            def execute_and_act(module: Any) -> None:
                is_first = self in sys.meta_path
                self.cancel()
                execute(module)
                if is_first:
                    self._action()

            spec.loader.exec_module = execute_and_act
        return spec


def after_import(names: Sequence[str], action: Callable[[], object]) -> Callable[[], None]:
    """Call `action` once, when the first of these has been imported. The result cancels that."""
    finder = _Finder(names, action)
    if any(map(sys.modules.get, names)):
        action()
    else:
        sys.meta_path.insert(0, finder)
    return finder.cancel
