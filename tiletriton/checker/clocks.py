"""Vector clocks: which accesses of other blocks a block has synchronized with.

Each is kept twice: as acquire and release give it, and as it would be if every atomic had both. A
race that only the second orders is the fault of an atomic's ordering.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tiletriton.checker.sites import SITE_BITS, Use
from tiletriton.executor.table import Data

#: A stamp is a block's number plus one, then its time, and then the site of its access.
BLOCK_SHIFT = 36
_LAST_TIME = (1 << BLOCK_SHIFT - SITE_BITS) - 1
_SITE = (1 << SITE_BITS) - 1
_NOTHING = np.zeros(0, np.int64)


def stamps(blocks: Data, time: int, site: int) -> Data:
    return blocks + 1 << BLOCK_SHIFT | time << SITE_BITS | site


def block_of(stamp: Data) -> Data:
    return (stamp >> BLOCK_SHIFT) - 1


def site_of(stamp: Data) -> Data:
    return stamp & _SITE


def _join(clocks: Iterable[Data]) -> Data:
    """A clock is the sorted last stamps of the blocks that it knows."""
    known = list({id(each): each for each in clocks if len(each)}.values())
    if len(known) <= 1:
        return known[0] if known else _NOTHING
    merged = np.sort(np.concatenate(known), kind="stable")
    blocks = merged >> BLOCK_SHIFT
    return merged[np.append(blocks[1:] != blocks[:-1], True)]


def covers(clock: Data, earlier: Data) -> Data:
    if not len(clock):
        return np.zeros(earlier.shape, bool)
    found = clock[np.minimum(np.searchsorted(clock, earlier), len(clock) - 1)]
    return (found >= earlier) & (found >> BLOCK_SHIFT == earlier >> BLOCK_SHIFT)


class Knowledge(NamedTuple):
    """What a block has learnt, or what an element would tell one."""

    strict: Data = _NOTHING
    loose: Data = _NOTHING
    #: The atomics that make the two differ, and the ordering that each lacks.
    flaws: frozenset[tuple[int, str]] = frozenset()


def _merge(parts: list[Knowledge]) -> Knowledge:
    strict, loose, flaws = zip(*parts, strict=True)
    return Knowledge(_join(strict), _join(loose), frozenset().union(*flaws))


class Timeline:
    """One block's synchronization. `messages` has an element's `Knowledge` in a list, or None."""

    def __init__(self, block: int) -> None:
        self.time, self.known, self._block = 0, Knowledge(), block
        self._watched: set[int] = set()

    def acquire(self, messages: Data, cells: Data, site: int, use: Use) -> None:
        """An atomic whose value is ignored can't know what it met, unless an earlier one looked."""
        if use.is_observed:
            self._watched.add(id(messages))
        found = [each[0] for each in _distinct(messages[cells]).values() if each]
        if not found or id(messages) not in self._watched:
            return
        heard = _merge(found)
        if use.order not in ("acquire", "acq_rel"):
            flaws = heard.flaws | {(site, "acquire")} if use.is_observed else heard.flaws
            heard = Knowledge(_NOTHING, heard.loose, flaws)
        self.known = _merge([self.known, heard])

    def release(self, messages: Data, cells: Data, site: int, use: Use) -> None:
        own, known = np.array([stamps(self._block, self.time, _SITE)]), self.known
        loose, self.time = _join([known.loose, own]), min(self.time + 1, _LAST_TIME)
        if use.order in ("release", "acq_rel"):
            told = Knowledge(_join([known.strict, own]), loose)
        else:
            told = Knowledge(_NOTHING, loose, frozenset([(site, "release")]))
        # An update passes on what it found, and a store does not.
        before = messages[cells] if use.reads else [None] * len(cells)
        after = {
            key: [_merge([each[0]._replace(flaws=frozenset()), told]) if each else told]
            for key, each in _distinct(before).items()
        }
        messages[cells] = np.fromiter((after[id(each)] for each in before), object, len(cells))


def _distinct(messages: Data) -> dict[int, list[Knowledge] | None]:
    return dict(zip(map(id, messages), messages, strict=True))
