"""The command line of `tileiras`. As in LLVM's tools, a flag may have one dash or two."""

from __future__ import annotations

from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Sequence
from typing import NoReturn

from tiletriton.base.errors import ArgumentError

#: Flags whose meaning we can't honour.
REFUSED = {
    "preview": "preview features",
    "l": "tile libraries",
    "sanitize": "sanitizer instrumentation",
    "apply-controls": "control files",
}
_CATEGORIES = ("none", "all", "memory", "tensorcore")


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ArgumentError(message)


def parser() -> ArgumentParser:
    made = _Parser(
        prog="tiletriton tileiras",
        description="Compile Tile IR bytecode to a cubin, in place of NVIDIA's tileiras.",
        add_help=False,
        allow_abbrev=False,
    )
    add = made.add_argument
    add("input", metavar="IN", nargs="?", help="Tile IR bytecode")
    add("-o", "--output-file", metavar="OUT", default="elf.o", help="default: %(default)s")
    add("--gpu-name", "--arch", metavar="sm_N", help="the chip")
    add("-O", "--opt-level", choices="0123", help="code is optimized at every level")
    add("--lineinfo", action="store_true", help="line numbers are always there")
    add("-g", "--device-debug", action="store_true", help="the same as --lineinfo")
    for name in ("--host-arch", "--host-os"):
        add(name, metavar="NAME", help="the cubin has no host code")
    for name in ("--remarks", "--remarks-passed"):
        add(name, choices=_CATEGORIES, help="say how each load and store was compiled")
    for kind in ("missed", "failed", "analysis"):
        add(f"--remarks-{kind}", choices=_CATEGORIES, help=SUPPRESS)
    add("--remark-format", choices=("command-line", "yaml"), default="command-line")
    add("--remarks-output-file", metavar="FILE", default="tileir_remarks.yaml")
    for name in REFUSED:
        add(spelling(name), dest=name, help=SUPPRESS)
    add("--list-versions", action="store_true", help="the versions of bytecode that it reads")
    add("--version", action="store_true")
    add("-h", "--help", action="store_true")
    return made


def spelling(name: str) -> str:
    return f"-{name}" if len(name) == 1 else f"--{name}"


def parse(words: Sequence[str]) -> Namespace:
    made = parser()
    long = {f"-{name.replace('_', '-')}" for name in vars(made.parse_args([])) if len(name) > 1}
    return made.parse_args([f"-{x}" if x.split("=")[0] in {*long, "-arch"} else x for x in words])
