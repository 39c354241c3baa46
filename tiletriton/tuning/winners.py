"""The results of tuning, kept by kernel, card and size class."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from tiletriton.abi.arguments import Array
from tiletriton.base.codec import Format, digest
from tiletriton.base.lru import LRUCache
from tiletriton.base.options import Options
from tiletriton.driver import disk
from tiletriton.driver.job import Job
from tiletriton.runtime.device import Device

#: Each array's extents, as the exponents of the next powers of two.
SizeClass = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Winner:
    options: Options
    #: None where no trial was possible, and the default stands.
    microseconds: float | None = None
    #: Names the compiler, switches included, whose code was checked and timed.
    compiler: str = ""


class Problem(NamedTuple):
    """What one winner serves. The grid is no part of it, as it follows from the sizes."""

    job: Job
    card: str
    size_class: SizeClass

    def key(self) -> str:
        """The same in every release, so that a winner outlives an upgrade."""
        job = self.job
        facts = tuple(each._replace(same_as=None) for each in job.specialization.facts)
        known = job.specialization._replace(facts=facts)
        kernel = hashlib.sha256(job.bytecode).hexdigest(), job.name, known
        return digest(*kernel, job.target.name, job.options, self.card, self.size_class)


FORMAT = Format("tuning", 1, Winner)
_known: LRUCache[Winner] = LRUCache(1024)


def size_class(arrays: Sequence[Array]) -> SizeClass:
    return tuple(tuple(max(n - 1, 0).bit_length() for n in array.shape) for array in arrays)


def problem(job: Job, device: Device, sizes: SizeClass) -> Problem:
    return Problem(job, _card(device), sizes)


@functools.cache
def _card(device: Device) -> str:
    """Cards of one architecture differ in multiprocessors and bandwidth."""
    from tiletriton.runtime.gpu import Gpu

    if not isinstance(device, Gpu):
        return "cpu"
    return f"{device.properties['name']!r} × {device.properties['multiProcessorCount']}"


def find(
    problem: Problem, search: Callable[[Winner | None], Winner] | None = None
) -> Winner | None:
    """The stored winner, else that of `search`.

    Another compiler's winner may be slow now, or even wrong. So it only goes to `search`.
    """
    compiler = disk.key()

    def fetch() -> Winner:
        stored = disk.read(FORMAT, problem.key())
        if stored is not None and stored.compiler == compiler:
            return stored
        if search is None:
            raise _Unknown
        if (found := replace(search(stored), compiler=compiler)).microseconds is not None:
            disk.write(FORMAT, problem.key(), found)
        return found

    try:
        return _known.get((problem, compiler), fetch)
    except _Unknown:
        return None


class _Unknown(Exception):
    """Keeps a miss out of the memo."""


def forget() -> None:
    """Empty the memory, and leave the disk as it is."""
    _known.clear()
