"""Write each kernel of a program as a module of Triton source, and check it on its launches."""

from __future__ import annotations

import itertools
import os
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tiletriton.base.codec import replace_file
from tiletriton.base.errors import CompileError, FileError, UnsupportedError
from tiletriton.base.tables import aligned
from tiletriton.dispatch.observers import Launch, Observer
from tiletriton.dispatch.porting import port
from tiletriton.harness import program

if TYPE_CHECKING:
    from tiletriton.backends.source.module import Port

Record = dict[str, Any]
_FAULTS = ("differ", "fails", "refused")


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--output", metavar="DIR", type=Path, default=Path("ported"), help="default: %(default)s")
    add("--no-check", action="store_true", help="write the modules without running them")
    program.configure(parser)


class Porter(Observer):
    """Its setting says whether to check. It makes a record of each distinct launch."""

    def __init__(self, settings: bool, ledger: str) -> None:
        super().__init__(settings, ledger)
        self._ports: dict[Hashable, Port | str] = {}
        self._seen: set[Hashable] = set()

    def observe(self, launch: Launch, proceed: Callable[[], None]) -> None:
        from tiletriton.tuning.port_trial import Verdict, check
        from tiletriton.tuning.workbench import workbench

        kernel, values, grid, stream = launch
        variant = kernel.job, kernel.signature
        key, bench = (variant, *launch.shapes, grid), workbench(kernel.device, stream)
        if key not in self._seen:
            self._seen.add(key)
            if variant not in self._ports:
                try:
                    self._ports[variant] = port(kernel.source, kernel.call, kernel.job)
                except (UnsupportedError, CompileError) as error:
                    self._ports[variant] = str(error)
            if isinstance(found := self._ports[variant], str):
                self.record(
                    {"name": kernel.name, "text": None, "verdict": ["refused", found, None]}
                )
            else:
                verdict = Verdict("unchecked", "")
                if self.settings and bench.is_capturing():
                    verdict = Verdict("unchecked", "it was launched in a graph's capture")
                elif self.settings:
                    verdict = check(found, kernel.job, bench, values, grid)
                self.record({"name": found.name, "text": found.text, "verdict": verdict})
        proceed()


def run(arguments: Namespace) -> int:
    """The status is the program's, or 1 if a kernel was refused or its port is wrong."""
    from tiletriton.tuning import interpreter

    named, folder = program.Program.named_by(arguments), arguments.output
    nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise FileError(f"can't write in {folder}")
    if named.stand_in and not arguments.no_check:
        os.environ.update(interpreter.ENVIRONMENT)
    status, records = named.observe(Porter, not arguments.no_check)
    groups: dict[tuple[Any, ...], list[Any]] = defaultdict(list)
    for each in records:
        groups[each["name"], each["text"], not each["text"] and each["verdict"][1]].append(
            each["verdict"]
        )
    rows = [_row(folder, name, text, verdicts) for (name, text, _), verdicts in groups.items()]
    if rows:
        print(*aligned([("Kernel", "Module", "Lines", "Launches"), *rows], "<<><"), sep="\n")
    else:
        print("The program launched no kernel.")
    return status or int(any(each["verdict"][0] in _FAULTS for each in records))


def _row(folder: Path, name: str, text: str | None, verdicts: Sequence[Any]) -> tuple[str, ...]:
    summary = "; ".join(_summary(verdicts))
    if text is None:
        return name, "", "", summary
    is_wrong = any(each[0] in _FAULTS for each in verdicts)
    path = _save(folder, name, ".py.wrong" if is_wrong else ".py", text.encode())
    return name, str(path), str(text.count("\n")), summary


def _summary(verdicts: Sequence[Any]) -> Iterator[str]:
    for outputs in dict.fromkeys(each[0] for each in verdicts):
        own = [each for each in verdicts if each[0] == outputs]
        details = ", ".join(dict.fromkeys(each[1] for each in own if each[1]))
        if times := [each[2] for each in own if each[2]]:
            ported, original = map(sum, zip(*times, strict=True))
            details = f"{ported:.1f} µs, against {original:.1f}"
        count = "" if outputs == "refused" else f"{len(own)} "
        word = {"agree": "agrees", "differ": "differs", "vary": "varies"}.get(outputs, outputs)
        word = word if len(own) == 1 else outputs.removesuffix("s")
        yield f"{count}{word}{f': {details}' * bool(details)}"


def _save(folder: Path, name: str, suffix: str, data: bytes) -> Path:
    """A file that holds something else may have been edited, so it stays."""
    paths = (folder / f"{name}{f'_{n}' * (n > 1)}{suffix}" for n in itertools.count(1))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        path = next(x for x in paths if not x.exists() or (x.is_file() and x.read_bytes() == data))
        replace_file(path, data, 0o666)
    except OSError as error:
        raise FileError(f"can't write in {folder}: {error.strerror}") from error
    return path
