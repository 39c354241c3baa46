"""Run an unmodified program on the CPU, and report the bugs of its kernels."""

from __future__ import annotations

import json
import os
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from tiletriton.base.codec import replace_file
from tiletriton.base.errors import FileError
from tiletriton.checker import options, sanitizer
from tiletriton.checker.observer import Checker, Verdict
from tiletriton.harness import process, program


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    options.configure(add, "--")
    add("--json", type=Path, metavar="FILE", help="also write the findings there")
    add("--sanitizer", action="store_true", help="run on the GPU under compute-sanitizer instead")
    add(
        "--tool", type=str.lower, choices=sanitizer.TOOLS, help="the sanitizer's; default: memcheck"
    )
    add("--target", help="the chip that the program sees, and whose code is run")
    program.configure(parser, chooses_device=False)


def run(arguments: Namespace) -> int:
    """The status is 1 after a finding, and else the program's."""
    if arguments.sanitizer or arguments.tool:
        return _sanitize(arguments)
    kinds = options.kinds(arguments.also, arguments.ignore)
    if arguments.json and (
        arguments.json.is_dir() or not os.access(arguments.json.parent, os.W_OK)
    ):
        raise FileError(f"can't write {arguments.json}")
    arguments.cpu = True
    named = program.Program.named_by(arguments)
    status, records = named.observe(Checker, kinds, environment=options.environment(kinds))
    verdict = Verdict.of(records)
    print(verdict if records else "The program launched no kernel, so nothing was checked.")
    if status:
        print(f"The program ended with status {status}.", file=sys.stderr)
    if arguments.json:
        found = [each.to_json() for each in verdict.findings]
        data = {"status": status, "launches": verdict.launches, "findings": found}
        replace_file(arguments.json, json.dumps(data, indent=1).encode(), 0o666)
    return 1 if verdict.findings else status


def _sanitize(arguments: Namespace) -> int:
    if arguments.also or arguments.ignore or arguments.json or arguments.target:
        arguments.refuse("--sanitizer takes no option but --tool")
    named, command = (
        program.Program.named_by(arguments),
        sanitizer.command(arguments.tool or "memcheck"),
    )
    return named.observe(None, under=command, environment=process.UNPOOLED).status
