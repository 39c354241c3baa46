import json
import linecache

import pytest

import tiletriton
from tiletriton.base import settings
from tiletriton.checker import options
from tiletriton.checker.observer import Checker, Verdict


@pytest.fixture
def check(monkeypatch, tmp_path):
    """Launches a kernel under the checker. Gives each finding's kind, lines and text."""

    def launch(kernel, grid, *args, also=(), **chosen):
        (ledger := tmp_path / "ledger").write_text("")
        entry = Checker.entry(options.kinds(also, ()), str(ledger))
        monkeypatch.setenv(settings.OBSERVERS, json.dumps([entry]))
        tiletriton.launch(kernel, grid, *args, **chosen)
        verdict = Verdict.of(list(map(json.loads, ledger.read_text().splitlines())))
        assert verdict.launches == 1
        return Findings(verdict.findings)

    return launch


class Findings(list):
    def are(self, kind, *notes):
        """One finding, whose notes each have this code on their line and these words."""
        assert [each.kind for each in self] == [kind], "\n".join(map(str, self))
        for (where, text), (code, words) in zip(self[0].notes, notes, strict=True):
            assert code in linecache.getline(where.file, where.line) and words in text, self[0]
