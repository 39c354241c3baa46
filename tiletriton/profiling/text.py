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
    return f"Nothing was timed. The estimates are for {first.card} ({first.target})."


def table(kernels: Sequence[KernelProfile]) -> list[tuple[str, ...]]:
    """With no times, the cost model's estimate and its limit take their place."""
    is_timed = any(each.microseconds for each in kernels)
    time, bound = ("µs", "Share of peak") if is_timed else ("Estimated µs", "Limited by")
    heads = "Kernel", "Calls", time, "µs at peak", bound, "Occupancy"
    return [heads, *(_row(each, is_timed=is_timed) for each in kernels)]


def _row(kernel: KernelProfile, *, is_timed: bool) -> tuple[str, ...]:
    first, about = kernel.first, "~" * any(not each.is_exact for each in kernel.launches)
    time = bound = ""
    if not is_timed:
        estimate = float(f"{kernel.total('estimated_microseconds'):.2g}")
        time = f"{estimate:,.0f}" if estimate >= 10 else f"{estimate:g}"
        bound = first.limit.partition(",")[0]
    elif kernel.microseconds:
        time = f"{kernel.microseconds:,.1f}"
        bound = f"{about}{kernel.share_of_peak:.0%} of {kernel.bound}"
    least = f"{about}{kernel.least_microseconds:,.1f}"
    occupancy = f"{first.occupancy:.0%}, limited by {first.occupancy_limit}"
    return first.kernel, f"{kernel.calls:,}", time, least, bound, occupancy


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
    yield from (heading(kernels), "", *aligned(rows, "<>>><<"))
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
