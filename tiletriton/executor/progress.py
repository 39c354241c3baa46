"""Shows on a terminal how far a long launch has come."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

#: Seconds before the bar appears.
PATIENCE = 2.0


@contextlib.contextmanager
def progress(name: str, blocks: int) -> Iterator[Callable[[int], None]]:
    """Gives a function that takes the number of further blocks that are done."""
    deadline, done, bar = time.monotonic() + PATIENCE, 0, None

    def advance(count: int) -> None:
        nonlocal done, bar
        done += count
        if bar is not None:
            bar.update(count)
        elif time.monotonic() >= deadline and sys.stderr and sys.stderr.isatty():
            from tqdm import tqdm

            # Its monitor would be a thread that the program did not start.
            quiet = type("Bar", (tqdm,), {"monitor_interval": 0})
            bar = quiet(desc=name, total=blocks, initial=done, unit=" blocks", leave=False)

    try:
        yield advance
    finally:
        if bar is not None:
            bar.close()
