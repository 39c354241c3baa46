"""A profile for a terminal, and as JSON."""

from __future__ import annotations

import json
import os
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

from tiletriton.base.errors import Location
from tiletriton.base.tables import aligned
from tiletriton.profiling import nsight
from tiletriton.profiling.causes import Cause
from tiletriton.profiling.records import KernelProfile

_WIDTH = 100


def heading(kernels: Sequence[KernelProfile]) -> str:
    first = kernels[0].first
    if any(each.microseconds for each in kernels):
        return f"Timed on {first.card} ({first.target})."
    return f"Nothing was timed. The peaks are those of {first.card} ({first.target})."


def table(kernels: Sequence[KernelProfile]) -> list[tuple[str, ...]]:
    rows = [("Kernel", "Calls", "µs", "µs at peak", "Share of peak", "Occupancy")]
    for each in kernels:
        first, part, time = each.first, each.share_of_peak, each.microseconds
        about = "" if all(x.is_exact for x in each.launches) else "~"
        rows.append(
            (
                first.kernel,
                f"{each.calls:,}",
                "" if time is None else f"{time:,.1f}",
                f"{about}{each.least_microseconds:,.1f}",
                each.bound if part is None else f"{about}{part:.0%} of {each.bound}",
                f"{first.occupancy:.0%}, limited by {first.occupancy_limit}",
            )
        )
    if any(each.microseconds for each in kernels):
        return list(rows)
    return [(*row[:2], row[3], row[4].replace("Share of peak", "Bound by"), row[5]) for row in rows]


def near(place: Location) -> Location:
    """As the user would type it."""
    relative = os.path.relpath(place.file) if os.path.isabs(place.file) else place.file
    return place if relative.startswith(os.pardir) else replace(place, file=relative)


def shown(cause: Cause) -> str:
    return str(cause._replace(locations=tuple(map(near, cause.locations))))


def share(cause: Cause) -> str:
    """No finer than the estimate is."""
    return f"about {min(round(cause.weight * 10), 9) * 10}% of its time"


def as_text(kernels: Sequence[KernelProfile]) -> Iterator[str]:
    if not kernels:
        yield "The program launched no kernel."
        return
    rows = table(kernels)
    yield from (heading(kernels), "", *aligned(rows, f"<{'>' * (len(rows[0]) - 3)}<<"))
    for each in kernels:
        if each.causes or each.first.counters:
            yield from ("", each.first.kernel)
        for number, cause in enumerate(each.causes, 1):
            what, cure = shown(cause).rsplit("\n", 1)
            yield _wrapped(f"{what} ({share(cause)})", f"  {number}. ")
            yield _wrapped(cure, "     ")
        if each.first.counters:
            yield _wrapped(nsight.summary(each.first.counters), "  ")


def _wrapped(text: str, start: str) -> str:
    rest = " " * len(start)
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent=start,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    )


def as_json(kernels: Sequence[KernelProfile]) -> str:
    def causes(found: Sequence[Cause]) -> list[dict[str, Any]]:
        return [x._asdict() | {"locations": list(map(asdict, x.locations))} for x in found]

    records = [
        {
            "name": each.first.kernel,
            "calls": each.calls,
            "microseconds": each.microseconds,
            "least_microseconds": each.least_microseconds,
            "bound": each.bound,
            "share_of_peak": each.share_of_peak,
            "causes": causes(each.causes),
            "launches": [asdict(x) | {"causes": causes(x.causes)} for x in each.launches],
        }
        for each in kernels
    ]
    return json.dumps({"kernels": records}, indent=1) + "\n"
