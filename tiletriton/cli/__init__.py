"""The `tiletriton` command. Each subcommand is a module with `configure` and `run`."""

from __future__ import annotations

import argparse
import importlib
import os
import sys
from collections.abc import Sequence
from types import ModuleType

from tiletriton import __version__
from tiletriton.base.errors import TileTritonError

_COMMANDS = (
    "demo",
    "run",
    "check",
    "profile",
    "port",
    "compare",
    "code",
    "diff",
    "tileiras",
    "info",
    "cache",
)
_BROKEN_PIPE, _INTERRUPTED = 141, 130


def _module(command: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{command}")


def _parser(words: Sequence[str]) -> argparse.ArgumentParser:
    """Only the command that is asked for is imported, as builds start some for every kernel."""
    parser = argparse.ArgumentParser(
        prog="tiletriton", description="Run cuTile kernels through Triton, on NVIDIA and AMD GPUs."
    )
    parser.add_argument("--version", action="version", version=f"tiletriton {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name in [word for word in words[:1] if word in _COMMANDS] or _COMMANDS:
        module = _module(name)
        module.configure(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status. An error is one line on standard error, and status 1."""
    words = sys.argv[1:] if argv is None else argv
    arguments = _parser(words).parse_args(words)
    try:
        status: int = _module(arguments.command).run(arguments)
        sys.stdout.flush()
    except TileTritonError as error:
        print("tiletriton:", *str(error).split(), file=sys.stderr)
        return 1
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would fail again, flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    except KeyboardInterrupt:
        return _INTERRUPTED
    return status
