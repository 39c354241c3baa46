"""Run an unmodified cuTile program, in Python or Julia. With no GPU, the CPU stands in."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from tiletriton.base.errors import FileError
from tiletriton.harness import program
from tiletriton.harness.dump import Dump
from tiletriton.standin.session import run_command


def configure(parser: ArgumentParser) -> None:
    dumps = "save each launched kernel's bytecode, stages and report there"
    parser.add_argument("--dump", metavar="DIR", type=Path, help=dumps)
    program.configure(parser)
    parser.usage = f"{parser.usage}\n       %(prog)s -- COMMAND [ARGS ...]"
    parser.epilog = "After --, any command runs with tiletriton standing in for tileiras."


def run(arguments: Namespace) -> int:
    if arguments.words[:1] == ["--"] and not arguments.module:
        if arguments.dump or arguments.target or arguments.cpu or not arguments.words[1:]:
            arguments.refuse("-- takes a command, and no options: it launches its own kernels")
        return run_command(arguments.words[1:])
    named = program.Program.named_by(arguments)
    if arguments.dump:
        os.environ.update(program.observed_by(Dump, _made(arguments.dump), os.devnull))
    named.run_here()
    return 0


def _made(folder: Path) -> str:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FileError(f"can't make the folder {folder}: {error.strerror}") from error
    return str(folder.absolute())
