"""The places in a kernel that the checker watches. Its ops refer to them by number."""

from __future__ import annotations

from typing import NamedTuple

from tiletriton.base.errors import Location, UnsupportedError
from tiletriton.checker.findings import Kind
from tiletriton.executor.memory import Access

#: A number takes this many bits of a shadow, or of a stamp.
SITE_BITS = 14


class Origin(NamedTuple):
    """An op that may give a lane which must not be used."""

    kind: Kind
    location: Location | None
    #: For a load, the positions of the arguments that it may read.
    arrays: tuple[int, ...] = ()


class Use(NamedTuple):
    """An access."""

    access: Access
    location: Location | None
    arrays: tuple[int, ...]
    order: str
    #: Other blocks may use the same elements at the same time.
    is_atomic: bool
    is_view: bool
    #: The kernel looks at what it reads.
    is_observed: bool
    #: Something in the kernel may write the memory that it touches.
    is_shared: bool

    @property
    def reads(self) -> bool:
        return self.access is not Access.STORE

    @property
    def writes(self) -> bool:
        return self.access is not Access.LOAD


class Sites:
    """Both kinds are numbered from 1."""

    def __init__(self) -> None:
        self.origins: dict[int, Origin] = {}
        self.uses: dict[int, Use] = {}
        self._numbers: dict[Origin | Use, int] = {}

    def number(self, site: Origin | Use) -> int:
        if site not in self._numbers:
            number = self._numbers[site] = len(self._numbers) + 1
            if number >> SITE_BITS:
                raise UnsupportedError("the kernel has too many lines to check")
            if isinstance(site, Origin):
                self.origins[number] = site
            else:
                self.uses[number] = site
        return self._numbers[site]
