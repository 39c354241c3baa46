"""Fails the cases in whose kernels the checker finds a bug."""

from __future__ import annotations

import json
import os
from collections.abc import Generator
from pathlib import Path

import pytest

from tiletriton.checker.findings import Kind
from tiletriton.checker.observer import Verdict


class Checking:
    def __init__(self, ledger: Path) -> None:
        self._ledger = ledger
        ledger.touch()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        verdict = Verdict.of(list(map(json.loads, self._ledger.read_text().splitlines())))
        os.truncate(self._ledger, 0)
        # A fault is also an exception, which the case has either met or expected.
        if findings := [each for each in verdict.findings if each.kind is not Kind.FAULT]:
            text = "\n\n".join(map(str, findings))
            if report.failed:
                report.sections.append(("tiletriton check", text))
            else:
                report.outcome, report.longrepr = "failed", text
                vars(report).pop("wasxfail", None)
        return report
