"""Asks every finder about a launch."""

from __future__ import annotations

from collections.abc import Sequence

from tiletriton.abi.arguments import Flat
from tiletriton.base.cards import CARDS
from tiletriton.driver.job import Job
from tiletriton.profiling import access_causes, block_causes, dot_causes
from tiletriton.profiling.causes import Cause, ranked
from tiletriton.profiling.subject import LAUNCH_SECONDS, Code, Subject

#: These send a dot's operands through registers, so their cure is that of the spills too.
_THROUGH_REGISTERS = ("f32-dot", "narrow-access", "transposed-operand")


def diagnose(subject: Subject) -> list[Cause]:
    """A launch with no grid stands for large ones too, so its fixed cost does not count."""
    found = [x for each in (dot_causes, access_causes, block_causes) for x in each.find(subject)]
    roots = [x for x in found if subject.dots and x.kind in _THROUGH_REGISTERS and x.weight > 0]
    if root := max(roots, key=lambda each: each.weight, default=None):
        spilled = sum(each.weight for each in found if each.kind == "spills")
        found = [each for each in found if each is not root and each.kind != "spills"]
        found.append(root._replace(weight=root.weight + spilled))
    dots = sum(dot_causes.least_seconds(subject, each) for each in subject.dots)
    least = max(subject.bytes / subject.card.bandwidth, dots)
    return ranked(found, least + LAUNCH_SECONDS * subject.has_grid)


def diagnose_example(job: Job, values: Sequence[Flat], names: Sequence[str]) -> list[Cause]:
    return diagnose(Subject(Code(job), CARDS[job.target.name], values, names, None))
