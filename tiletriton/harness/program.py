"""The program that a command line names, and how a command runs it and hears of its launches."""

from __future__ import annotations

import importlib.util
import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile
from argparse import REMAINDER, ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tiletriton.base import settings, targets
from tiletriton.base.errors import FileError
from tiletriton.base.targets import Target
from tiletriton.dispatch.observers import Observer
from tiletriton.harness import process
from tiletriton.julia.script import become_julia

USAGE = "(SCRIPT | -m MODULE) [ARGS ...]"


class Outcome(NamedTuple):
    #: The program's own, as a shell gives it.
    status: int
    #: What the observers of all processes recorded, in order.
    records: list[Any]


def configure(parser: ArgumentParser, *, chooses_device: bool = True) -> None:
    """Add the arguments that `Program.named_by` reads."""
    add = parser.add_argument
    parser.set_defaults(refuse=parser.error, target=None, cpu=False)
    if chooses_device:
        add("--target", help="the chip; the CPU stands in for one that is not here")
        add("--cpu", action="store_true", help="let the CPU stand in, even for a GPU that is here")
    add("-m", dest="module", nargs=REMAINDER, help="run a module, such as pytest, and no script")
    # One list, as argparse would drop a `--` that follows a positional of its own.
    add("words", metavar="SCRIPT [ARGS ...]", nargs=REMAINDER, help="a .py or .jl file")
    parser.usage = f"%(prog)s [OPTIONS] {USAGE}"


class Program(NamedTuple):
    #: A script's path, or a module's name.
    name: str
    is_module: bool
    arguments: Sequence[str]
    #: The chip that the CPU stands in for. None if kernels run on a GPU.
    stand_in: Target | None

    @classmethod
    def named_by(cls, arguments: Namespace) -> Program:
        words = [*(arguments.module or ()), *arguments.words]
        if not words:
            arguments.refuse("the script is missing")
        wanted = None if arguments.target is None else targets.target(arguments.target)
        chip = process.chip_to_stand_in_for(wanted, always=arguments.cpu)
        (_find_module if arguments.module else _find_script)(words[0])
        return cls(words[0], bool(arguments.module), words[1:], chip)

    @property
    def is_julia(self) -> bool:
        return not self.is_module and self.name.lower().endswith(".jl")

    def observe(
        self,
        observer: type[Observer] | None,
        given: object = None,
        *,
        under: Sequence[str] = (),
        environment: Mapping[str, str] | None = None,
    ) -> Outcome:
        """Run it in a new process, `under` a command such as a profiler. `given` is JSON data."""
        device = ["--cpu", f"--target={self.stand_in.name}"] if self.stand_in else []
        name = ["-m", self.name] if self.is_module else [os.path.join(os.curdir, self.name)]
        command = [*under, sys.executable, "-m", "tiletriton", "run", *device, *name]
        with tempfile.NamedTemporaryFile("r", prefix="tiletriton-") as ledger:
            added = observed_by(observer, given, ledger.name) if observer else {}
            environment = os.environ | added | dict(environment or {})
            sys.stdout.flush()
            child = subprocess.Popen([*command, *self.arguments], env=environment)
            try:
                status = child.wait()
            except KeyboardInterrupt:
                # What was seen so far is still worth a report.
                child.terminate()
                child.wait()
                status = -signal.SIGINT
            return Outcome(128 - status if status < 0 else status, list(map(json.loads, ledger)))

    def run_here(self) -> None:
        """A Julia script replaces this process."""
        os.environ.update(process.environment(self.stand_in, reaches_children=not self.is_julia))
        if self.is_julia:
            become_julia(Path(self.name).absolute(), self.arguments)
        if self.stand_in:
            notice = f"the CPU stands in for an {self.stand_in.name} GPU, so times mean nothing"
            print("tiletriton:", notice, file=sys.stderr)
        process.activate()
        sys.argv[1:] = self.arguments
        if self.is_module:
            runpy.run_module(self.name, run_name="__main__", alter_sys=True)
        else:
            sys.path.insert(0, str(Path(self.name).resolve().parent))
            runpy.run_path(str(Path(self.name).absolute()), run_name="__main__")


def observed_by(observer: type[Observer], given: object, ledger: str) -> dict[str, str]:
    """The environment that adds an observer, in place of any other of its kind."""
    entry = observer.entry(given, ledger)
    entries = [each for each in json.loads(settings.observers() or "[]") if each[0] != entry[0]]
    return {settings.OBSERVERS: json.dumps([*entries, entry])}


def _find_script(name: str) -> None:
    try:
        open(name, "rb").close()
    except OSError as error:
        raise FileError(f"can't read {name}: {error.strerror}") from error


def _find_module(name: str) -> None:
    sys.path.insert(0, str(Path.cwd()))
    if not name.partition(".")[0] or not importlib.util.find_spec(name.partition(".")[0]):
        raise FileError(f"there is no module {name}")
