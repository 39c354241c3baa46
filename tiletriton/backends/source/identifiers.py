"""Turns the user's names into identifiers that Python, Triton and PTX take."""

from __future__ import annotations

import keyword
import re
import unicodedata
from collections.abc import Container

from tiletriton.backends.source import helpers

#: What a port's own code refers to, and the keyword arguments of a launch.
_RESERVED = re.compile(
    r"tl|triton|torch|libdevice|math|random|TensorDescriptor|range|float|max|min|sum|zip|len|all"
    r"|span|grid(_[xyz])?|combine\d*|_\d*|num_(warps|stages|ctas)|maxnreg|debug|warmup|stream"
    r"|_interpreter|device|programs|options|self|ALIGN|WARP_SZ|global_smem|vprintf"
)


def identifier(text: str, taken: Container[str] = ()) -> str:
    letters = (
        each if each.isascii() else unicodedata.name(each, "_").split()[-1].lower()
        for each in text.rstrip("!")[:100]
    )
    name = re.sub(r"\W", "_", "".join(letters), flags=re.ASCII)
    name = name if name.isidentifier() and not name.startswith("__") else f"x{name}"
    while keyword.iskeyword(name) or _RESERVED.fullmatch(name) or name in helpers.NAMES:
        name += "_" if name.strip("_") else "x"
    return name if name not in taken else identifier(f"{name}_", taken)
