"""What the checker reports, and how that is written."""

from __future__ import annotations

import linecache
import os
from collections.abc import Hashable, Iterable, Iterator
from enum import StrEnum
from typing import Any, NamedTuple

from tiletriton.base.errors import Location


class Kind(StrEnum):
    PADDING = "padding"
    RACE = "race"
    ORDERING = "ordering"
    OVERLAP = "overlap"
    SCATTER = "scatter"
    OUTSIDE = "outside"
    DIVISION = "division"
    EXTRACT = "extract"
    OVERFLOW = "overflow"
    FAULT = "fault"
    NAN = "nan"
    UNWRITTEN = "unwritten"
    UNINITIALIZED = "uninitialized"


#: Correct programs have these too.
ON_REQUEST = frozenset((Kind.NAN, Kind.UNWRITTEN, Kind.UNINITIALIZED))


class Note(NamedTuple):
    location: Location | None
    text: str


class Finding(NamedTuple):
    kind: Kind
    kernel: str
    #: The fault, and then the other lines that have a part in it.
    notes: tuple[Note, ...]

    @property
    def key(self) -> Hashable:
        """Equal for the same bug in another block or launch."""
        return self.kind, self.kernel, frozenset(note.location for note in self.notes)

    def to_json(self) -> dict[str, Any]:
        notes = [
            {"file": where and where.file, "line": where and where.line, "text": text}
            for where, text in self.notes
        ]
        return {"kind": self.kind, "kernel": self.kernel, "notes": notes}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Finding:
        notes = (
            Note(Location(each["file"], each["line"]) if each["file"] else None, each["text"])
            for each in data["notes"]
        )
        return cls(Kind(data["kind"]), data["kernel"], tuple(notes))

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        for number, (where, text) in enumerate(self.notes):
            place = f"{_short(where.file)}:{where.line}" if where else self.kernel
            yield (
                f"  {place}: {text}"
                if number
                else f"{place}: in {self.kernel}: {text} [{self.kind}]"
            )
            source = where and linecache.getline(where.file, where.line).strip()
            if source and (not number or where != self.notes[number - 1].location):
                yield f"      {source}"


def _short(file: str) -> str:
    return file.removeprefix(os.getcwd() + os.sep)


def distinct(findings: Iterable[Finding]) -> list[Finding]:
    """The first of each bug."""
    first: dict[Hashable, Finding] = {}
    for finding in findings:
        first.setdefault(finding.key, finding)
    return list(first.values())


def plural(count: int, noun: str) -> str:
    ending = "" if count == 1 else "es" if noun.endswith("ch") else "s"
    return f"{count:,} {noun}{ending}"
