"""One launch under the checker."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tiletriton.abi.arguments import Array, ArrayList, Flat
from tiletriton.checker.findings import Finding, Kind, Note
from tiletriton.checker.sites import Sites
from tiletriton.executor.batch import Launch

if TYPE_CHECKING:
    from tiletriton.checker.races import Races


@dataclass(kw_only=True)
class Inspection(Launch):
    kernel: str
    sites: Sites
    wanted: Collection[Kind]
    values: Sequence[Flat]
    #: The first index of an array, in the kernel's language.
    base: int
    races: Races = field(init=False)
    findings: dict[Hashable, Finding] = field(default_factory=dict)

    def report(self, kind: Kind, *notes: Note) -> None:
        if kind in self.wanted:
            finding = Finding(kind, self.kernel, notes)
            self.findings.setdefault(finding.key, finding)

    def block(self, number: int) -> str:
        rank = 1 + max(axis for axis in range(3) if not axis or self.grid[axis] > 1)
        ids = tuple(each + self.base for each in self.index(int(number))[:rank])
        return f"block {ids[0] if len(ids) == 1 else ids}"

    def name(self, label: str) -> str:
        """What the kernel calls an array."""
        label = label.removesuffix(f" of {self.kernel}")
        return label.replace("argument `", "`")

    def names(self, positions: Sequence[int]) -> str:
        """Of the arguments that an access may go through."""
        labels = [
            value.label if isinstance(value, Array) else value.arrays[0].label.split(" of ", 1)[-1]
            for value in map(self.values.__getitem__, positions)
            if isinstance(value, Array | ArrayList)
        ]
        return " or ".join(map(self.name, labels)) or "memory"
