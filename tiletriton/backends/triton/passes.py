"""An entry of a pass list: one of Triton's passes, and whether and why we run it.

A list holds every pass that the release itself would run, in its order, so it is also the record of
our review. Numbers in the reasons are issues of triton-lang/triton.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING

from tiletriton.abi.kernel import Program
from tiletriton.base.targets import Target

if TYPE_CHECKING:
    from tiletriton.backends.triton.releases import Release


@dataclass(frozen=True)
class Subject:
    """What a pass list and its preconditions may ask about."""

    program: Program
    target: Target
    release: Release


Precondition = Callable[[Subject], bool]


class Role(Enum):
    #: Without it, the code is wrong or can't be generated.
    REQUIRED = "required"
    OPTIMIZATION = "optimization"
    DROPPED = "dropped"


@dataclass(frozen=True)
class Pass:
    #: "ttgpuir.coalesce" is `passes.ttgpuir.add_coalesce`. A vendor's own start with its name.
    binding: str
    arguments: tuple[object, ...]
    role: Role
    reason: str
    precondition: Precondition
    #: The release does not run it at this place.
    is_added: bool = False


def always(subject: Subject) -> bool:
    """For a pass whose known faults need input that our lowering never emits."""
    return True


def required(binding: str, *arguments: object, why: str, when: Precondition = always) -> Pass:
    """With `when`, it has nothing to do for other programs. It would still walk and verify them."""
    return Pass(binding, arguments, Role.REQUIRED, why, when)


def optimization(binding: str, *arguments: object, when: Precondition, why: str) -> Pass:
    return Pass(binding, arguments, Role.OPTIMIZATION, why, when)


def dropped(binding: str, *arguments: object, why: str) -> Pass:
    return Pass(binding, arguments, Role.DROPPED, why, lambda subject: False)


def chosen(entries: list[Pass], subject: Subject) -> list[Pass]:
    """The entries that run on this subject."""
    return [entry for entry in entries if entry.precondition(subject)]
