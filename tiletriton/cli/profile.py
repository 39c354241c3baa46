"""Show what each kernel of a program takes, and what keeps it from the card's peak."""

from __future__ import annotations

import hashlib
import os
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tiletriton.abi.interface import Interface
from tiletriton.backends.triton.assembler import disassemble
from tiletriton.base.codec import replace_file
from tiletriton.base.errors import ArgumentError, DeviceError, FileError
from tiletriton.dispatch.observers import Launch, Observer
from tiletriton.driver.job import Job
from tiletriton.driver.pipeline import read_interface
from tiletriton.harness import program
from tiletriton.profiling import nsight, text
from tiletriton.profiling.page import as_html
from tiletriton.profiling.records import LaunchProfile, by_kernel
from tiletriton.profiling.subject import Code, Subject
from tiletriton.runtime.devices import default_target
from tiletriton.runtime.gpu import Gpu
from tiletriton.tuning import profiler
from tiletriton.tuning.workbench import workbench


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--json", metavar="FILE", type=Path, help="also write the profile as JSON")
    add("--html", metavar="FILE", type=Path, help="also write a page with a roofline and assembly")
    add("--ncu", action="store_true", help="add the counters of Nsight Compute")
    add("--no-run", action="store_true", help="skip the kernels themselves: outputs stay unwritten")
    program.configure(parser)


class Profiler(Observer):
    """It records the first of equal launches in full, and of the others only their key."""

    def __init__(self, settings: dict[str, bool], ledger: str) -> None:
        super().__init__(settings, ledger)
        self._interfaces: dict[Job, Interface] = {}
        self._keys: dict[object, str] = {}

    def observe(self, launch: Launch, proceed: Callable[[], None]) -> None:
        job = launch.variant.job
        start: Callable[[], None] = (lambda: None) if self.settings["no_run"] else proceed
        if job not in self._interfaces:
            self._interfaces[job] = read_interface(job.bytecode, job.name)
        pairs = zip(launch.values, self._interfaces[job].formals, strict=True)
        # Only those numbers decide how much work there is. A seed or a scale does not.
        counts = [x for x, formal in pairs if formal.bounds_a_loop and isinstance(x, int)]
        identity = job, launch.grid, *launch.shapes, *counts
        if identity in self._keys:
            self.record({"key": self._keys[identity]})
            start()
        else:
            self._keys[identity] = hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
            self._profile({"key": self._keys[identity]}, launch, start)

    def _profile(self, record: dict[str, Any], launch: Launch, start: Callable[[], None]) -> None:
        (kernel, values, grid, stream), settings = launch, self.settings
        gpu = kernel.device if isinstance(kernel.device, Gpu) else None
        card = profiler.card_of(gpu, kernel.job.target)
        code = Code(kernel.job if gpu else profiler.sized(kernel.job, card, values, grid))
        subject = Subject(code, card, values, kernel.names, grid, is_on_card=bool(gpu))
        profile, bench = (
            profiler.describe(kernel.name, subject, grid),
            workbench(kernel.device, stream),
        )
        if settings["listings"]:
            record["listing"] = (
                disassemble(code.binary.image) if code.target.capability else code.text
            )
        try:
            if gpu is None or bench.is_capturing():
                return start()
            profile.microseconds = profiler.time_on_copies(kernel.job, code, bench, values, grid)
            if settings["ncu"]:
                record["counted"] = [os.getpid(), code.program.name]
                _counted(gpu, start)
            elif profile.microseconds is None and not settings["no_run"]:
                profile.microseconds = gpu.time(lambda _: start(), stream, flush_cache=True)
            else:
                start()
        finally:
            self.record(record | {"profile": asdict(profile)})


def _counted(device: Gpu, proceed: Callable[[], None]) -> None:
    with device.active():
        device.runtime.profilerStart()
        try:
            proceed()
        finally:
            device.runtime.profilerStop()


def run(arguments: Namespace) -> int:
    """The status is the program's."""
    named = program.Program.named_by(arguments)
    _check(arguments, named)
    given = {"ncu": arguments.ncu, "no_run": arguments.no_run, "listings": bool(arguments.html)}
    with tempfile.NamedTemporaryFile("r", errors="replace") as log:
        under = nsight.command(log.name) if arguments.ncu else ()
        status, records = named.observe(Profiler, given, under=under)
        counted = Path(log.name).read_text(errors="replace")
    firsts = {each["key"]: each for each in reversed(records) if "profile" in each}
    launches = {key: LaunchProfile.from_json(each["profile"]) for key, each in firsts.items()}
    for key, calls in Counter(each["key"] for each in records if each["key"] in launches).items():
        launches[key].calls = calls
    _add_counters(launches, records, counted)
    kernels = by_kernel(reversed(launches.values()))
    print(*text.as_text(kernels), sep="\n")
    if arguments.json:
        replace_file(arguments.json, text.as_json(kernels).encode(), 0o666)
    if arguments.html:
        listings = {id(launches[key]): each["listing"] for key, each in firsts.items()}
        replace_file(arguments.html, as_html(kernels, listings).encode(errors="replace"), 0o666)
    return status


def _check(arguments: Namespace, named: program.Program) -> None:
    for path in filter(None, (arguments.json, arguments.html)):
        if not os.access(path.parent, os.W_OK) or not path.parent.is_dir() or path.is_dir():
            raise FileError(f"can't write {path}")
        if path.suffix.lower() in (".py", ".jl"):
            raise ArgumentError(f"{path} looks like the script; name the output before it")
    if arguments.ncu and arguments.no_run:
        raise ArgumentError("--ncu counts what --no-run skips")
    if arguments.ncu and (named.stand_in or not default_target().capability):
        raise DeviceError("--ncu needs an NVIDIA GPU")


def _add_counters(launches: dict[str, LaunchProfile], records: Sequence[Any], log: str) -> None:
    """Each process's rows come in the order of its launches."""
    waiting: dict[tuple[object, ...], list[str]] = defaultdict(list)
    for each in records:
        if "counted" in each:
            waiting[*each["counted"]].append(each["key"])
    for row in nsight.rows(log):
        if keys := waiting[row.process, row.kernel]:
            launches[keys.pop(0)].counters = row.counters
    for error in nsight.errors(log):
        print("tiletriton: ncu:", error, file=sys.stderr)
