"""Runs an unmodified cuTile Python test suite through the shim.

    pytest -p tiletriton.pytest_plugin

With no GPU, torch's `cuda` tensors and streams stand for the CPU executor.
"""

from __future__ import annotations

import os
import tempfile
from collections.abc import Generator
from pathlib import Path

import pytest

from tiletriton import shim
from tiletriton.base import targets
from tiletriton.base.errors import TileTritonError
from tiletriton.checker import options as checks
from tiletriton.harness import process
from tiletriton.harness.program import observed_by
from tiletriton.pytest_plugin.counter import Counter
from tiletriton.pytest_plugin.tally import Tally
from tiletriton.runtime.devices import import_cupy, why_no_gpu

__all__: list[str] = []

_LEDGER = pytest.StashKey[Path]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tiletriton")
    group.addoption(
        "--tiletriton-cpu",
        metavar="TARGET",
        help="run this target's code on the CPU executor, even where there is a GPU",
    )
    group.addoption(
        "--tiletriton-compile",
        metavar="TARGET",
        action="append",
        default=[],
        help="also compile every launched kernel for this target; may be repeated",
    )
    group.addoption(
        "--tiletriton-check",
        action="store_true",
        help="run kernels under the checker, on the CPU; a finding fails its case",
    )
    checks.configure(group.addoption, "--tiletriton-")
    group.addoption(
        "--tiletriton-report",
        metavar="FILE",
        type=Path,
        help="write each case's outcome to this file as it ends, one line of JSON a case",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A suite's conftest may ask about the GPU as it is imported, so this can't wait."""
    options = early_config.known_args_namespace
    folder = tempfile.TemporaryDirectory(prefix="tiletriton-")
    ledger = early_config.stash[_LEDGER] = Path(folder.name, "launches")
    ledger.touch()
    patch = pytest.MonkeyPatch()
    early_config.add_cleanup(folder.cleanup)
    early_config.add_cleanup(patch.undo)
    try:
        is_checked = options.tiletriton_check or options.tiletriton_also
        wanted = targets.target(options.tiletriton_cpu) if options.tiletriton_cpu else None
        chip = process.chip_to_stand_in_for(wanted, always=bool(wanted or is_checked))
        others = [targets.target(each).name for each in options.tiletriton_compile]
        _set(patch, process.environment(chip))
        if is_checked:
            _set(patch, _checking(early_config, Path(folder.name, "findings")))
        _set(patch, observed_by(Counter, others, str(ledger)))
        patch.setattr(shim, "on_refusal", lambda: Counter(others, str(ledger)).record(0))
        early_config.add_cleanup(process.activate().close)
    except TileTritonError as error:
        raise pytest.UsageError(f"tiletriton: {error}") from error


def _set(patch: pytest.MonkeyPatch, variables: dict[str, str]) -> None:
    for name, value in variables.items():
        patch.setenv(name, value)


def _checking(config: pytest.Config, ledger: Path) -> dict[str, str]:
    """The environment for the checker."""
    from tiletriton.checker.observer import Checker
    from tiletriton.pytest_plugin.checking import Checking

    options = config.known_args_namespace
    kinds = checks.kinds(options.tiletriton_also, options.tiletriton_ignore)
    config.pluginmanager.register(Checking(ledger))
    return checks.environment(kinds) | observed_by(Checker, kinds, str(ledger))


def pytest_configure(config: pytest.Config) -> None:
    if _LEDGER not in config.stash:
        raise pytest.UsageError(f"tiletriton: load the plugin with `-p {__name__}`")
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Tally(config.getoption("tiletriton_report")))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    ledger = item.config.stash[_LEDGER]
    vars(report)["tiletriton_launches"] = ledger.stat().st_size
    os.truncate(ledger, 0)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    """A fault ruins a process's GPU context. So its worker ends, and xdist starts another."""
    failures = item.session.testsfailed
    result = yield
    is_worker = hasattr(item.config, "workerinput")
    if is_worker and item.session.testsfailed > failures and _gpu_is_ruined():
        os._exit(1)
    return result


def _gpu_is_ruined() -> bool:
    if why_no_gpu():
        return False
    try:
        import_cupy().cuda.runtime.deviceSynchronize()
    except RuntimeError:
        return True
    return False
