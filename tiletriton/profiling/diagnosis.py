"""Asks every finder about a launch."""

from __future__ import annotations

from collections.abc import Sequence

from tiletriton.abi.arguments import Flat
from tiletriton.base.cards import CARDS
from tiletriton.driver.job import Job
from tiletriton.profiling import access_causes, block_causes, dot_causes
from tiletriton.profiling.causes import Cause, ranked
from tiletriton.profiling.subject import LAUNCH_SECONDS, Code, Subject


def diagnose(subject: Subject) -> list[Cause]:
    """A launch with no grid stands for large ones too, so its fixed cost does not count."""
    found = [x for each in (dot_causes, access_causes, block_causes) for x in each.find(subject)]
    if roots := [n for n, each in enumerate(found) if each.kind == "f32-dot"]:
        # Such a dot holds its operands in registers, so its cure is that of the spills too.
        spilled = sum(each.weight for each in found if each.kind == "spills")
        found[roots[0]] = found[roots[0]]._replace(weight=found[roots[0]].weight + spilled)
        found = [each for each in found if each.kind != "spills"]
    dots = sum(dot_causes.least_seconds(subject, each) for each in subject.dots)
    least = max(subject.bytes / subject.card.bandwidth, dots)
    return ranked(found, least + LAUNCH_SECONDS * subject.has_grid)


def diagnose_example(job: Job, values: Sequence[Flat], names: Sequence[str]) -> list[Cause]:
    return diagnose(Subject(Code(job), CARDS[job.target.name], values, names, None))
