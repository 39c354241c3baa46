"""A module from any of its forms: bytecode, NVIDIA's text, or ours."""

from __future__ import annotations

import re
from pathlib import Path

from tiletriton.base.errors import BytecodeError, FileError
from tiletriton.ir.core import Module
from tiletriton.ir.limits import MAX_BYTES
from tiletriton.ir.reader import MAGIC, read

_OURS = re.compile(rb"version \d+\.\d+\r?\n")


def load(data: bytes) -> Module:
    """What a job holds: bytecode, or the text of `print_module`."""
    if not _OURS.match(data):
        return read(data)
    from tiletriton.ir.parser import parse_module

    return parse_module(data.decode(errors="replace"))


def read_file(path: Path) -> bytes:
    """A user's file, in a form that `load` takes. Text keeps its lines as its locations."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise FileError(f"can't read {path}: {error.strerror}") from error
    if not data or data.startswith(MAGIC) or _OURS.match(data):
        return data
    if len(data) > MAX_BYTES:
        raise BytecodeError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB")
    text = data.decode("utf-8-sig", "replace")
    if not re.search(r"^\s*(cuda_tile\.)?(entry|global)\b", text, re.MULTILINE):
        raise BytecodeError(f"{path} is not Tile IR bytecode, nor the text of tileirdisasm")
    from tiletriton.ir.nvidia_parser import parse_disassembly
    from tiletriton.ir.printer import print_module

    return print_module(parse_disassembly(text, str(path))).encode()
