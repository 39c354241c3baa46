"""Saves each launched kernel's bytecode, stages and report, in a folder of its own."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable
from pathlib import Path

from tiletriton.base.errors import FileError, TileTritonError
from tiletriton.dispatch.kernel import report_of
from tiletriton.dispatch.observers import Launch, Observer, Variant
from tiletriton.driver import cache
from tiletriton.driver.job import Job
from tiletriton.driver.stages import STAGES


class Dump(Observer):
    """Its settings are the folder."""

    def __init__(self, settings: str, ledger: str) -> None:
        super().__init__(settings, ledger)
        self._seen: set[Job] = set()

    def observe(self, launch: Launch, proceed: Callable[[], None]) -> None:
        if (job := launch.variant.job) not in self._seen:
            self._seen.add(job)
            try:
                _save(launch.variant, Path(self.settings))
            except OSError as error:
                raise FileError(f"can't write {error.filename}: {error.strerror}") from error
        proceed()


def _save(variant: Variant, root: Path) -> None:
    job, name = variant.job, re.sub(r"\W", "_", variant.name)[:100]
    folder = root / f"{name}-{hashlib.sha256(repr(job).encode()).hexdigest()[:8]}"
    folder.mkdir(exist_ok=True)
    (folder / "kernel.tilebc").write_bytes(job.bytecode)
    try:
        for stage in (*STAGES[:4], *job.target.vendor.assembly_stages):
            (folder / f"kernel.{stage}").write_text(cache.render(job, stage, None, variant.names))
        report = str(report_of(*cache.build(job), tuned=False))
    except TileTritonError as error:
        # The executor needs no machine code, and the stages so far help to find the cause.
        report = str(error)
    (folder / "report.txt").write_text(report + "\n")
