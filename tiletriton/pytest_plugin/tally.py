"""Counts the cases that reach the back end apart from those that never do."""

from __future__ import annotations

import dataclasses
import json
from collections import Counter, defaultdict
from pathlib import Path

import pytest

_OUTCOMES = ("passed", "failed", "skipped")
_MOST_LISTED = 5


@dataclasses.dataclass
class Case:
    id: str
    outcome: str = "passed"
    #: A launch got past cuTile's front end, or tiletriton refused one.
    reached: bool = False
    cause: str = ""


def _cause(report: pytest.TestReport) -> str:
    if hasattr(report, "wasxfail"):
        return f"expected failure: {report.wasxfail}"
    if isinstance(report.longrepr, tuple):
        return report.longrepr[2].removeprefix("Skipped: ")
    crash = getattr(report.longrepr, "reprcrash", None)
    return str(crash.message if crash else report.longrepr).strip()


class Tally:
    """Lives in the process that gets all reports: under xdist, the controller."""

    def __init__(self, path: Path | None) -> None:
        self._cases: dict[str, Case] = {}
        self._ended: set[str] = set()
        self._file = path.open("w", buffering=1) if path else None

    def pytest_unconfigure(self) -> None:
        if self._file:
            self._file.close()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.nodeid in self._ended:
            return
        case = self._cases.setdefault(report.nodeid, Case(report.nodeid))
        # xdist makes up the report for a worker that crashed. That counts against the back end.
        case.reached |= bool(getattr(report, "tiletriton_launches", True))
        if not report.passed and case.outcome != "failed":
            case.outcome, case.cause = report.outcome, _cause(report)
        if report.when not in ("setup", "call"):
            self._ended.add(case.id)
            if self._file:
                print(json.dumps(dataclasses.asdict(case)), file=self._file)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        cases = [case for case in self._cases.values() if case.id in self._ended]
        terminalreporter.section("tiletriton")
        failures = defaultdict(list)
        for case in cases:
            if case.reached and case.outcome == "failed":
                failures[case.cause.partition("\n")[0]].append(case.id)
        for cause, ids in failures.items():
            more = [f"and {len(ids) - _MOST_LISTED} more"] * (len(ids) > _MOST_LISTED)
            terminalreporter.line("\n    ".join([cause, *ids[:_MOST_LISTED], *more]))
        for reached, title in ((True, "reached the back end"), (False, "never reached it")):
            counts = Counter(case.outcome for case in cases if case.reached == reached)
            parts = ", ".join(f"{counts[outcome]} {outcome}" for outcome in _OUTCOMES)
            terminalreporter.line(f"{counts.total()} {title}: {parts}")
