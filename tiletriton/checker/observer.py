"""Runs each launch of a program under the checker, in place of its usual code."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from tiletriton.abi.kernel import Program
from tiletriton.base.errors import KernelError
from tiletriton.base.forking import COMPILING
from tiletriton.base.lru import LRUCache
from tiletriton.checker import accesses, lowering  # noqa: F401  (the first fills the table)
from tiletriton.checker.arguments import check_outputs, check_overlaps
from tiletriton.checker.findings import Finding, Kind, Note, distinct, plural
from tiletriton.checker.inspection import Inspection
from tiletriton.checker.races import Races
from tiletriton.checker.shadows import add_shadows
from tiletriton.checker.sites import Sites
from tiletriton.dispatch.observers import Launch, Observer
from tiletriton.driver.job import Job
from tiletriton.executor import batch
from tiletriton.executor.device import CpuKernel
from tiletriton.executor.interpreter import Interpreter
from tiletriton.executor.table import Data

_MAX_KERNELS = 256


class _Code(NamedTuple):
    program: Program
    sites: Sites
    interpreter: Interpreter

    @classmethod
    def of(cls, job: Job, kinds: Collection[Kind]) -> _Code:
        with COMPILING:
            program, sites = lowering.lower(job, kinds)
            return cls(program, sites, Interpreter(program.ttir, add_shadows))


class _CheckedLaunch(CpuKernel):
    def __init__(self, code: _Code, launch: Launch, kinds: Collection[Kind]) -> None:
        super().__init__(code.program, code.interpreter)
        self._sites, self._launch, self._kinds = code.sites, launch, kinds
        #: What was found before a fault is here too.
        self.findings: list[Finding] = []
        if code.program.globals:
            self.globals = launch.variant.loaded.globals

    def _execute(self, launch: batch.Launch, arguments: Sequence[Data]) -> None:
        inspection = self._inspection(launch)
        try:
            check_overlaps(inspection)
            super()._execute(inspection, arguments)
            if Kind.UNWRITTEN in self._kinds:
                check_outputs(inspection)
        except KernelError as error:
            if not error.message.startswith("assertion failed"):
                inspection.report(Kind.FAULT, Note(error.location, error.message))
            raise
        finally:
            inspection.races.report()
            self.findings += inspection.findings.values()
            # The histories are large, and would wait for the cycle collector.
            del inspection.races

    def _inspection(self, plain: batch.Launch) -> Inspection:
        where = self.program.location
        inspection = Inspection(
            **vars(plain),
            kernel=self._launch.variant.name,
            sites=self._sites,
            wanted=self._kinds,
            values=self._launch.values,
            base=int(bool(where and where.file.endswith(".jl"))),
        )
        inspection.races = Races(inspection)
        inspection.in_turn |= inspection.races.may_synchronize
        return inspection


class Checker(Observer):
    """Its settings are the kinds to look for. It records each launch, with its findings."""

    def __init__(self, settings: Sequence[str], ledger: str) -> None:
        super().__init__(settings, ledger)
        self._kinds = frozenset(map(Kind, settings))
        self._kernels: LRUCache[_Code] = LRUCache(_MAX_KERNELS)

    def observe(self, launch: Launch, proceed: Callable[[], None]) -> None:
        job = launch.variant.job
        code = self._kernels.get(job, lambda: _Code.of(job, self._kinds))
        checked = _CheckedLaunch(code, launch, self._kinds)
        try:
            checked.run(launch.values, launch.grid)
        finally:
            findings = [each.to_json() for each in checked.findings]
            self.record({"kernel": launch.variant.name, "findings": findings})


class Verdict(NamedTuple):
    launches: int
    kernels: int
    findings: list[Finding]

    @classmethod
    def of(cls, records: Sequence[Any]) -> Verdict:
        findings = distinct(Finding.from_json(x) for each in records for x in each["findings"])
        # A NaN spreads, so all but the first are likely to be its echoes.
        nans = [each for each in findings if each.kind is Kind.NAN]
        first = next((each for each in nans if len(each.notes) > 1), None)
        kept = [first, *nans[:1]]
        findings = [each for each in findings if each.kind is not Kind.NAN or each in kept]
        return cls(len(records), len({each["kernel"] for each in records}), findings)

    def __str__(self) -> str:
        count = plural(len(self.findings), "finding") if self.findings else "No findings"
        summary = (
            f"{count} in {plural(self.launches, 'launch')} of {plural(self.kernels, 'kernel')}."
        )
        return "\n\n".join([*map(str, self.findings), summary])
