"""Julia kernels, from Python. Julia starts, and is installed if need be, at the first call."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from tiletriton.base.errors import ArgumentError
from tiletriton.frontends import julia_process

__all__ = ["include"]


class _File:
    """Keeps each function's wrapper, so that naming a kernel again does not enter Julia."""

    def __init__(self, path: str, module: object) -> None:
        self.__path, self.__module = path, module

    def __repr__(self) -> str:
        return f"<the Julia file {self.__path}>"

    def __dir__(self) -> list[str]:
        return [name for name in dir(self.__module) if name.isidentifier()]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_File__"):
            raise AttributeError(name)
        try:
            value = getattr(self.__module, name)
        except AttributeError:
            raise AttributeError(f"{self.__path} does not define {name}") from None
        if callable(value):
            setattr(self, name, value)
        return value


def include(path: str | os.PathLike[str]) -> Any:
    """Evaluate a Julia file in a new module. The result's attributes are the file's functions.

    As everywhere in juliacall, a name that ends in `!` is spelled with `_b`.
    """
    if not Path(path).is_file():
        raise ArgumentError(f"there is no file {path}")
    file = os.path.abspath(path)
    return _File(file, julia_process.call("include", file))
