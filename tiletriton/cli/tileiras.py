"""Compile Tile IR bytecode to a cubin, with the flags of NVIDIA's tileiras."""

from __future__ import annotations

import sys
from argparse import REMAINDER, ArgumentParser, Namespace
from pathlib import Path

from tiletriton.standin.command import call


def configure(parser: ArgumentParser) -> None:
    # No word is a flag to this parser, so all of them reach the stand-in's own.
    parser.prefix_chars = "\0"
    parser.add_argument("words", nargs=REMAINDER)


def run(arguments: Namespace) -> int:
    status, output, errors = call(arguments.words, Path())
    sys.stdout.write(output)
    sys.stderr.write(errors)
    return status
