"""What a profile holds: a record of each distinct launch, and their sum for each kernel."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tiletriton.base.errors import Location
from tiletriton.profiling.causes import Cause, ranked


@dataclass
class LaunchProfile:
    """Launches of one variant, with equal grids, shapes and integer arguments."""

    kernel: str
    location: Location | None
    grid: Sequence[int]
    shapes: Sequence[Sequence[int]]
    target: str
    card: str
    options: dict[str, Any]
    registers: int
    spilled_bytes: int
    shared_memory: int
    blocks_per_multiprocessor: int
    occupancy: float
    occupancy_limit: str
    #: Of dots, and to and from memory, in one launch.
    flops: float
    bytes: float
    #: False if memory decides its loops or branches, so that those two are guesses.
    is_exact: bool
    #: What the two would take at the card's peak.
    dot_microseconds: float
    memory_microseconds: float
    #: The cost model's time for one launch, and the resource that it takes for the limit.
    estimated_microseconds: float
    limit: str
    causes: list[Cause]
    calls: int = 0
    #: Of one launch. None if it was not timed.
    microseconds: float | None = None
    #: Nsight Compute's.
    counters: dict[str, float] = field(default_factory=dict)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> LaunchProfile:
        causes = [
            Cause(kind, tuple(Location(**x) for x in places), *rest)
            for kind, places, *rest in data["causes"]
        ]
        place = data["location"] and Location(**data["location"])
        return cls(**{**data, "causes": causes, "location": place})

    @property
    def cost(self) -> float:
        """The microseconds of all calls."""
        return self.calls * (self.microseconds or self.estimated_microseconds or 1)


@dataclass
class KernelProfile:
    #: The heaviest first.
    launches: list[LaunchProfile]

    @property
    def first(self) -> LaunchProfile:
        return self.launches[0]

    @property
    def calls(self) -> int:
        return sum(each.calls for each in self.launches)

    def total(self, name: str) -> float:
        """A figure's sum over all calls."""
        return float(sum(each.calls * (getattr(each, name) or 0) for each in self.launches))

    @property
    def microseconds(self) -> float | None:
        is_timed = all(each.microseconds is not None for each in self.launches)
        return self.total("microseconds") if is_timed else None

    @property
    def bound(self) -> str:
        """The peak that its work comes nearest to."""
        is_dots = self.total("dot_microseconds") > self.total("memory_microseconds")
        return "dot rate" if is_dots else "bandwidth"

    @property
    def least_microseconds(self) -> float:
        return max(self.total("dot_microseconds"), self.total("memory_microseconds"))

    @property
    def share_of_peak(self) -> float | None:
        return self.least_microseconds / self.microseconds if self.microseconds else None

    @property
    def causes(self) -> list[Cause]:
        found = [
            x._replace(weight=x.weight * each.cost) for each in self.launches for x in each.causes
        ]
        whole = sum(each.cost for each in self.launches)
        return ranked(found, whole - sum(each.weight for each in found))


def by_kernel(launches: Iterable[LaunchProfile]) -> list[KernelProfile]:
    """The heaviest first."""
    groups: dict[object, list[LaunchProfile]] = defaultdict(list)
    for each in sorted(launches, key=lambda x: -x.cost):
        groups[each.kernel, each.location].append(each)
    return sorted(
        map(KernelProfile, groups.values()), key=lambda k: -sum(x.cost for x in k.launches)
    )
