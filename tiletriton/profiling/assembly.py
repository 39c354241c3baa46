"""Reads from a kernel's assembly which line each instruction serves, and how wide it is."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePath

from tiletriton.base.errors import Location
from tiletriton.ir.core import Op

#: Stands for the width of a copy through a descriptor.
TMA = 1 << 10

_FILE = re.compile(r'\s*\.file\s+(\d+)\s+(?:"[^"]*"\s+)?"(.*?)"')
_PLACE = re.compile(r"\s*\.loc\s+(\d+)\s+(\d+)\s+(\d+)")
_SASS_PLACE = re.compile(r'\s*//## File "(.*)", line (\d+)')
_INSTRUCTION = re.compile(r"\s+(?:/\*\w+\*/\s+([^/]+);|((?:@\S+\s+)?[a-z][^/]*?)\s*(?:;.*|//.*)?$)")
_PTX_ACCESS = re.compile(r"\b(ld|st)\.\S*global\S*?(?:\.v(\d))?\.[a-z](\d+)\s")
_PTX_COPY = re.compile(r"\bcp\.async\.c[ag]\S*\s+\[.*?\],\s*\[.*?\],\s*(\w+)")
_AMD_ACCESS = re.compile(r"\b(?:global|buffer|flat)_(load|store)_(?:lds_)?(?:d16_)?(?:hi_)?(\w+)")
_AMD_WIDTHS = {"byte": 1, "short": 2, "dwordx2": 8, "dwordx3": 12, "dwordx4": 16, "dword": 4}


def instructions(text: str) -> Iterator[tuple[Location, str]]:
    """Those of PTX, SASS or AMDGCN. A location has only its file's last name."""
    lines = text.split("\n")
    files = {found[1]: PurePath(found[2]).name for found in map(_FILE.match, lines) if found}
    place = None
    for line in lines:
        if found := _PLACE.match(line):
            place = Location(files.get(found[1], ""), int(found[2]), int(found[3]))
        elif found := _SASS_PLACE.match(line):
            place = Location(PurePath(found[1]).name, int(found[2]))
        elif line.lstrip().startswith((".section", ".amdgpu_metadata")):
            place = None
        elif place and (found := _INSTRUCTION.match(line)):
            yield place, " ".join((found[1] or found[2]).split())


def _access(instruction: str) -> tuple[bool, int] | None:
    """Whether it loads, and the bytes that one thread moves."""
    if "cp.async.bulk.tensor" in instruction:
        return ".global.shared" not in instruction, TMA
    if found := _PTX_COPY.search(instruction):
        return True, int(found[1], 0)
    if found := _PTX_ACCESS.search(instruction):
        return found[1] == "ld", int(found[2] or 1) * int(found[3]) // 8
    if found := _AMD_ACCESS.search(instruction):
        bits = re.fullmatch(r"[a-z](\d+)", found[2])
        named = (size for name, size in _AMD_WIDTHS.items() if name in found[2])
        return found[1] == "load", int(bits[1]) // 8 if bits else next(named, 4)
    return None


class Assembly:
    def __init__(self, text: str) -> None:
        self._by_place: dict[tuple[int, int], list[str]] = defaultdict(list)
        for place, instruction in instructions(text):
            self._by_place[place.line, place.column].append(instruction)

    def of(self, op: Op) -> list[str]:
        return self._by_place[op.location.line, op.location.column] if op.location else []

    def widths(self, access: Op) -> set[int]:
        """Several, if other accesses come from the same place. Julia has no columns."""
        found = filter(None, map(_access, self.of(access)))
        return {width for is_load, width in found if is_load == access.is_load}
