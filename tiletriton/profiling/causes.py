"""What keeps a launch from the roofline: each cause with its line, a cure and a rough cost.

Costs are first-order estimates in seconds. They serve to put causes in order and to leave out the
slight ones, and predict no time.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from tiletriton.base.errors import Location

#: A cause that weighs less than this share of the whole is left out.
LEAST_WEIGHT = 0.08


class Cause(NamedTuple):
    #: A stable word for programs, such as "spills".
    kind: str
    locations: tuple[Location, ...]
    text: str
    cure: str
    #: From a finder, seconds. In a report, the estimated share of the kernel's time.
    weight: float

    def __str__(self) -> str:
        others = (x.line if x.file == self.locations[0].file else x for x in self.locations[1:])
        place = ", ".join(map(str, [*self.locations[:1], *others])) or "unknown line"
        return f"{place}: {self.text}\nCure: {self.cure}"


def cause(kind: str, location: Location | None, text: str, cure: str, seconds: float) -> Cause:
    places = (Location(location.file, location.line),) if location else ()
    return Cause(kind, places, text, cure, seconds)


def ranked(causes: Iterable[Cause], rest: float) -> list[Cause]:
    """Heaviest first, and one for all that have the same cure. `rest` is the time without them."""
    merged: dict[tuple[str, str], Cause] = {}
    for each in sorted((x for x in causes if x.weight > 0), key=lambda x: -x.weight):
        first = merged.setdefault((each.kind, each.cure), each._replace(weight=0))
        places = sorted({*first.locations, *each.locations}, key=lambda x: (x.file, x.line))
        weight = first.weight + each.weight
        merged[each.kind, each.cure] = first._replace(locations=tuple(places), weight=weight)
    whole = rest + sum(each.weight for each in merged.values())
    weighed = (each._replace(weight=each.weight / whole) for each in merged.values())
    return sorted((x for x in weighed if x.weight >= LEAST_WEIGHT), key=lambda x: -x.weight)
