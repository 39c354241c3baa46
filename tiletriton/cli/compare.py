"""Check and time each launch of an unmodified program against tileiras, or other options."""

from __future__ import annotations

import json
import os
import statistics
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tiletriton.api import check_options
from tiletriton.base.codec import replace_file
from tiletriton.base.errors import ArgumentError, CompileError, DeviceError, FileError
from tiletriton.dispatch.observers import Launch, Observer
from tiletriton.harness import program
from tiletriton.runtime.devices import default_target, why_no_gpu
from tiletriton.tuning import tileiras

if TYPE_CHECKING:
    from tiletriton.tuning.comparison import Contender, Row

_WORDS = {"true": True, "false": False}


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--options", default="default", help="ours, such as num_warps=8,tma=False or tune=True")
    add("--against", default="tileiras", help="tileiras (the default), default, or other options")
    add("--json", type=Path, default=Path("compare.json"), help="default: %(default)s")
    program.configure(parser, chooses_device=False)


class Comparer(Observer):
    """Its settings are the two contenders. It records a `Row` for each distinct launch."""

    def __init__(self, settings: Sequence[Contender], ledger: str) -> None:
        from tiletriton.tuning.comparison import Comparison, Plan

        super().__init__(settings, ledger)
        self._comparison = Comparison(Plan(settings[0], settings[1], ledger))

    def observe(self, launch: Launch, proceed: Callable[[], None]) -> None:
        kernel, values, grid, stream = launch
        if kernel.device.target:
            row = self._comparison.observe(
                kernel.job, kernel.device, stream, values, grid, kernel.name
            )
            if row:
                self.record(asdict(row))
        proceed()


def run(arguments: Namespace) -> int:
    """The status is the program's."""
    from tiletriton.tuning.comparison import Row

    named = program.Program.named_by(arguments)
    ours, baseline = _contender(arguments.options), _contender(arguments.against)
    _check_machine(needs_tileiras=None in (ours, baseline))
    if not os.access(arguments.json.parent, os.W_OK) or arguments.json.is_dir():
        raise FileError(f"can't write {arguments.json}")
    status, records = named.observe(Comparer, [ours, baseline])
    _report(list({each["key"]: Row(**each) for each in records}.values()), arguments)
    return status


def _contender(text: str) -> Contender:
    text = text.strip().lower()
    if text in ("tileiras", "default"):
        return None if text == "tileiras" else {}
    options: dict[str, Any] = {}
    for pair in text.split(","):
        name, is_pair, value = (part.strip() for part in pair.partition("="))
        if not is_pair or name in ("target", "name"):
            raise ArgumentError(
                f"expected tileiras, default, or options like num_warps=8: {pair!r}"
            )
        options[name] = int(value) if value.isdecimal() else _WORDS.get(value, value)
    check_options(options)
    return options


def _check_machine(*, needs_tileiras: bool) -> None:
    if reason := why_no_gpu():
        raise DeviceError(f"nothing was run or timed, since that needs a GPU: {reason}")
    if needs_tileiras and not default_target().capability:
        raise ArgumentError("tileiras is for NVIDIA's GPUs; use --against to name other options")
    if needs_tileiras and not tileiras.find():
        raise CompileError(tileiras.MISSING)


def _report(rows: Sequence[Row], arguments: Namespace) -> None:
    speeds = [speed for row in rows if (speed := _speed(row))]
    mean = statistics.geometric_mean(speeds) if speeds else None
    print(*table(rows), sep="\n")
    if mean:
        count = len(speeds)
        print(f"Speed relative to {arguments.against}: {mean:.2f}, the geometric mean of {count}")
    results = {"options": arguments.options, "against": arguments.against, "geometric_mean": mean}
    text = json.dumps(results | {"launches": [asdict(row) for row in rows]}, indent=1)
    replace_file(arguments.json, text.encode(), 0o666)


def _speed(row: Row) -> float | None:
    if row.microseconds and row.baseline_microseconds:
        return row.baseline_microseconds / row.microseconds
    return None


def table(rows: Sequence[Row]) -> Iterator[str]:
    if not rows:
        yield "The program launched no kernel on a GPU."
        return
    lines = [
        ("Kernel", "Grid", "µs", "Baseline", "Speed", "Outputs", "Verdict"),
        *map(_cells, rows),
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = zip(line, "<<>>><<", widths, strict=True)
        yield "  ".join(f"{cell:{side}{width}}" for cell, side, width in cells).rstrip()


def _cells(row: Row) -> tuple[str, ...]:
    grid = "×".join(map(str, row.grid)).removesuffix("×1").removesuffix("×1")
    if (speed := _speed(row)) is None:
        return row.kernel, grid, "", "", "", "", " ".join(row.verdict.split())
    times = f"{row.microseconds:.1f}", f"{row.baseline_microseconds:.1f}", f"{speed:.2f}"
    outputs = f"{row.outputs}" + ("" if row.deviation is None else f" by {row.deviation:.1g}")
    return row.kernel, grid, *times, outputs, row.verdict
