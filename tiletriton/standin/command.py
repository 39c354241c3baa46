"""One call of the stand-in, with the statuses and the form of errors that front ends parse."""

from __future__ import annotations

import json
import re
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tiletriton import __version__
from tiletriton.base import targets
from tiletriton.base.codec import Format
from tiletriton.base.errors import (
    ArgumentError,
    BytecodeError,
    FileError,
    TileTritonError,
    UnsupportedError,
)
from tiletriton.driver import disk
from tiletriton.ir.limits import MAX_BYTES
from tiletriton.standin import flags
from tiletriton.standin.request import Cubin, Request

_CUBIN = Format("cubin", 1, Cubin)
_STATUSES = {ArgumentError: 1, FileError: 1, BytecodeError: 3}
_COMPILE_FAILED = 5


class Outcome(NamedTuple):
    status: int
    output: str = ""
    errors: str = ""


def build(request: Request) -> Cubin:
    """The compiler is imported only once the cache has missed."""
    from tiletriton.standin import build

    return build.build(request)


def call(words: Sequence[str], folder: Path, make: Callable[[Request], Cubin] = build) -> Outcome:
    """`folder` is the caller's working directory."""
    try:
        given = flags.parse(words)
        if given.help or given.version or given.list_versions:
            return Outcome(0, _about(given))
        cubin = cached(_request(given, folder), make)
        _write(folder / given.output_file, cubin.image)
        return Outcome(0, errors=_remark(given, cubin, folder))
    except TileTritonError as error:
        place = error.location
        where = f'loc("{place.file}":{place.line}:{place.column}): ' if place else ""
        message = f"{where}error: {' '.join(error.message.split())}\n"
        return Outcome(_STATUSES.get(type(error), _COMPILE_FAILED), errors=message)


def _about(given: Namespace) -> str:
    from tiletriton.ir.optable import MAJOR_VERSION, MINOR_VERSIONS

    versions = [f"{MAJOR_VERSION}.{minor}" for minor in MINOR_VERSIONS]
    if given.help:
        return flags.parser().format_help()
    if given.list_versions:
        return "\n".join([*versions, ""])
    # Front ends read the release, and key their own caches by the whole text.
    return (
        f"tileiras: tiletriton {__version__}, standing in for NVIDIA's Tile IR assembler\n"
        f"Reads the Tile IR of release {versions[-1]}, V{versions[-1]}.0\n"
        f"Build {disk.key()}\n"
    )


def _request(given: Namespace, folder: Path) -> Request:
    for name, what in flags.REFUSED.items():
        if (value := getattr(given, name)) is not None:
            raise UnsupportedError(f"tiletriton has no {what} ({flags.spelling(name)} {value})")
    if given.input is None or given.gpu_name is None:
        raise ArgumentError("give a file of bytecode, and --gpu-name")
    target = targets.target(given.gpu_name)
    if target.vendor != targets.NVIDIA:
        raise ArgumentError(f"a cubin is for NVIDIA's chips, and {target.name} is not one")
    try:
        with open(folder / given.input, "rb") as file:
            return Request(file.read(MAX_BYTES + 1), target)
    except OSError as error:
        raise FileError(f"unable to read input file '{given.input}': {error.strerror}") from error


def cached(request: Request, make: Callable[[Request], Cubin] = build) -> Cubin:
    name = disk.key(request)
    if (cubin := disk.read(_CUBIN, name)) is None:
        disk.write(_CUBIN, name, cubin := make(request))
    return cubin


def _write(path: Path, data: bytes) -> None:
    """In place, as the caller may hold the file open, or have named a device."""
    try:
        path.write_bytes(data)
    except OSError as error:
        raise FileError(f"unable to write '{path}': {error.strerror}") from error


def _remark(given: Namespace, cubin: Cubin, folder: Path) -> str:
    """Writes the file of remarks, or returns those for standard error. All are about memory."""
    is_wanted = {given.remarks, given.remarks_passed} & {"all", "memory"}
    remarks = [each for each in _remarks(cubin) if is_wanted]
    if given.remark_format == "command-line":
        return "".join(f"{file}:{line}: remark: {text}\n" for _, file, line, text in remarks)
    documents = (
        f"--- !Passed\nPass:            Memory\nName:            RemarkMemoryAccess\n"
        f"DebugLoc:        {{ File: {json.dumps(file)}, Line: {line}, Column: 0 }}\n"
        f"Function:        {kernel}\nArgs:\n  - Remark:      {json.dumps(text)}\n...\n"
        for kernel, file, line, text in remarks
    )
    _write(folder / given.remarks_output_file, "".join(documents).encode())
    return ""


def _remarks(cubin: Cubin) -> Iterator[tuple[str, str, str, str]]:
    for kernel, lines in cubin.remarks:
        for remark in lines:
            found = re.fullmatch(r"(.*?)(?::(\d+))?: ((?:load|store) of .*)", remark, re.DOTALL)
            if found:
                yield kernel, found[1], found[2] or "0", found[3]
