"""Counts the launches of a test run, from all of its processes."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

from tiletriton.base import targets
from tiletriton.dispatch.observers import Launch, Observer
from tiletriton.driver import cache


class Counter(Observer):
    """Its settings are the further targets to compile for. The ledger grows with each launch."""

    def observe(self, launch: Launch, proceed: Callable[[], None]) -> None:
        self.record(0)
        # cuTile Python's bytecode is the same for every target.
        for chip in map(targets.target, self.settings):
            cache.build(dataclasses.replace(launch.variant.job, target=chip))
        proceed()
