"""What the stand-in is asked for, and what it gives. This is all that a cache hit imports."""

from __future__ import annotations

from typing import NamedTuple

from tiletriton.base.targets import Target


class Request(NamedTuple):
    bytecode: bytes
    target: Target


class Remarks(NamedTuple):
    kernel: str
    lines: tuple[str, ...]


class Cubin(NamedTuple):
    image: bytes
    remarks: tuple[Remarks, ...]
