"""Finds accesses of two blocks to one element, where one writes and nothing orders them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tiletriton.checker import clocks
from tiletriton.checker.clocks import Timeline, block_of, site_of
from tiletriton.checker.findings import Kind, Note
from tiletriton.checker.history import WRITE, Histories, History
from tiletriton.checker.inspection import Inspection
from tiletriton.checker.sites import Use
from tiletriton.executor.memory import Buffer
from tiletriton.executor.table import Data, unsigned


class Touch(NamedTuple):
    """The lanes of one access that fall in one buffer."""

    site: int
    buffer: Buffer
    #: The buffer as elements of the access's type, and for each lane its place there and its block.
    elements: Data
    indices: Data
    blocks: Data
    #: What a store writes, where that is known. For a compare-and-swap, what it expects.
    values: Data | None
    expected: Data | None

    def element(self, launch: Inspection, lane: int) -> str:
        """Such as `x`[2, 5]."""
        name, array, rest = (
            launch.name(self.buffer.name),
            self.buffer.array,
            int(self.indices[lane]),
        )
        if array is None or array.itemsize != self.elements.itemsize:
            return name
        place = [0] * len(array.shape)
        for axis in sorted(range(len(place)), key=array.strides.__getitem__, reverse=True):
            if array.shape[axis] > 1 and array.strides[axis]:
                place[axis], rest = divmod(rest, array.strides[axis])
        return f"{name}{[each + launch.base for each in place]}"


class _Race(NamedTuple):
    element: str
    later: int
    earlier: int
    #: The atomics whose ordering is at fault, if any are.
    flaws: frozenset[tuple[int, str]]


class Races:
    def __init__(self, launch: Inspection) -> None:
        self._launch, self._uses = launch, launch.sites.uses
        self.histories = Histories(launch.memory.buffers)
        #: Only a kernel that looks at an atomic's value can synchronize. Its blocks run in turn.
        self.may_synchronize = any(x.is_atomic and x.is_observed for x in self._uses.values())
        self._timelines: dict[int, Timeline] = {}
        self._races: dict[frozenset[int], _Race] = {}
        #: The stores through which two blocks have written one element.
        self._contended: set[int] = set()

    def end(self, block: int) -> None:
        self._timelines.pop(block, None)

    def add(self, touch: Touch) -> None:
        use, timeline = self._uses[touch.site], None
        history, first = self.histories.of(touch.buffer, touch.elements.itemsize)
        cells = touch.indices + first
        if self.may_synchronize:
            block = int(touch.blocks[0])
            timeline = self._timelines.get(block) or self._timelines.setdefault(
                block, Timeline(block)
            )
        if timeline and use.is_atomic and use.reads:
            timeline.acquire(history.messages, cells, touch.site, use)
        stamps = clocks.stamps(touch.blocks, timeline.time if timeline else 0, touch.site)
        if (manner := (use.writes, use.is_atomic)) == WRITE:
            self._write(touch, history, cells, stamps, timeline)
        else:
            for other, earlier in history.conflicting(manner):
                found = earlier[cells]
                lanes = _unordered(found, stamps, timeline)
                if other == WRITE and not use.writes:
                    lanes &= ~history.agreed[cells]
                self._note(touch, lanes, stamps, found, timeline)
            history.add(manner, cells, stamps)
        if timeline and use.is_atomic and use.writes:
            if touch.expected is not None:
                cells = cells[unsigned(touch.elements[touch.indices]) == unsigned(touch.expected)]
            timeline.release(history.messages, cells, touch.site, use)

    def _write(
        self, touch: Touch, history: History, cells: Data, stamps: Data, timeline: Timeline | None
    ) -> None:
        """Storing the value that another block has already stored harms no one."""
        repeats = agrees = np.zeros(len(cells), bool)
        if WRITE in history.stamps and (found := history.stamps[WRITE][0][cells]).any():
            repeats = (found != 0) & self._are_equal(touch, touch.elements[touch.indices])
            if (clash := _unordered(found, stamps, timeline)).any():
                self._contended.add(touch.site)
                self._note(touch, clash & ~repeats, stamps, found, timeline)
            agrees = repeats & (clash | history.agreed[cells])
            history.agreed[cells] = agrees
        for other, earlier in history.conflicting(WRITE):
            if other != WRITE:
                found = earlier[cells]
                lanes = _unordered(found, stamps, timeline) & ~repeats
                self._note(touch, lanes, stamps, found, timeline)
        history.add(WRITE, cells, stamps)
        if not (cells[1:] > cells[:-1]).all():
            self._write_together(touch, history, cells, stamps)

    def _write_together(self, touch: Touch, history: History, cells: Data, stamps: Data) -> None:
        """Compare the lanes of one store that share an element with the one that wins there."""
        last = history.stamps[WRITE][0]
        last[cells] = np.arange(len(cells))
        winners = last[cells]
        last[cells] = stamps
        is_foreign = touch.blocks != touch.blocks[winners]
        are_equal = self._are_equal(touch, None if touch.values is None else touch.values[winners])
        if is_foreign.any():
            self._contended.add(touch.site)
            history.agreed[cells[is_foreign & are_equal]] = True
            self._note(touch, is_foreign & ~are_equal, stamps[winners], stamps, None)
        if touch.values is not None and (lanes := ~is_foreign & ~are_equal).any():
            lane, launch = lanes.argmax(), self._launch
            text = (
                f"{launch.block(touch.blocks[lane])} scatters both {touch.values[lane]} and "
                f"{touch.values[winners[lane]]} to {touch.element(launch, lane)}"
            )
            launch.report(Kind.SCATTER, Note(self._uses[touch.site].location, text))

    def _are_equal(self, touch: Touch, others: Data) -> Data:
        if touch.values is None:
            return np.full(len(touch.indices), not self._uses[touch.site].reads)
        return unsigned(touch.values) == unsigned(others)

    def _note(
        self, touch: Touch, lanes: Data, later: Data, earlier: Data, timeline: Timeline | None
    ) -> None:
        if not lanes.any():
            return
        sites = site_of(earlier)
        for site in np.unique(sites[lanes]).tolist():
            lane = int((lanes & (sites == site)).argmax())
            known = timeline.known if timeline else clocks.Knowledge()
            flaws = known.flaws if clocks.covers(known.loose, earlier[lane]) else frozenset()
            element = touch.element(self._launch, lane)
            race = _Race(element, int(later[lane]), int(earlier[lane]), flaws)
            self._races.setdefault(frozenset((site, touch.site)), race)

    def report(self) -> None:
        """One bug is one finding: a lock guards many pairs, and a lost update is two races."""
        flawed, races = set(), sorted(self._races.items(), key=lambda each: -len(each[0]))
        updates = {site for pair, _ in races if self._is_update(pair) for site in pair}
        for pair, race in races:
            if race.flaws and race.flaws not in flawed:
                self._launch.report(Kind.ORDERING, *self._explain_ordering(race))
                flawed.add(race.flaws)
            elif not race.flaws and (self._is_update(pair) or not pair <= updates):
                self._launch.report(Kind.RACE, *self._explain(race, self._is_update(pair)))

    def _is_update(self, pair: frozenset[int]) -> bool:
        uses = [self._uses[site] for site in pair]
        is_plain = not any(use.is_atomic for use in uses)
        return is_plain and not pair.isdisjoint(self._contended) and not all(x.writes for x in uses)

    def _explain(self, race: _Race, is_update: bool) -> Iterator[Note]:
        # The reader comes first, whichever ran first.
        stamps = sorted((race.later, race.earlier), key=lambda x: self._uses[site_of(x)].writes)
        first, second = (self._uses[site_of(stamp)] for stamp in stamps)
        one, other = (self._launch.block(block_of(stamp)) for stamp in stamps)
        if is_update:
            title = "an update without an atomic"
        elif not first.writes:
            title = "a read of another block's output"
        elif "weak" not in (first.order, second.order):
            title = "an atomic whose scope is only its block"
        elif first.order != second.order:
            title = "a plain store among atomics"
        else:
            title = "two writers of different values"
        yield Note(first.location, f"{title}: {one} {_verb(first)} {race.element}")
        yield Note(second.location, f"{other} {_verb(second)} it here, and nothing orders the two")

    def _explain_ordering(self, race: _Race) -> Iterator[Note]:
        title = "the atomics that guard shared data are too weak: "
        for site, lacking in sorted(race.flaws):
            use = self._uses[site]
            yield Note(use.location, f"{title}this one is {use.order}, and must {lacking}")
            title = ""
        for stamp, tail in (race.earlier, ""), (race.later, ", and may come first"):
            use, block = self._uses[site_of(stamp)], self._launch.block(block_of(stamp))
            yield Note(use.location, f"{block} {_verb(use)} {race.element} here{tail}")


def _verb(use: Use) -> str:
    return "reads" if not use.writes else "updates" if use.reads else "writes"


def _unordered(earlier: Data, stamps: Data, timeline: Timeline | None) -> Data:
    lanes = (earlier != 0) & ((earlier ^ stamps) >> clocks.BLOCK_SHIFT != 0)
    if timeline and lanes.any():
        lanes &= ~clocks.covers(timeline.known.strict, earlier)
    return lanes
