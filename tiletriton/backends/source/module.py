"""Puts a port together: its imports, its helpers, the kernel and the launcher."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

from tiletriton.abi.kernel import Fact
from tiletriton.backends.source import helpers
from tiletriton.backends.source.arguments import Argument
from tiletriton.backends.source.identifiers import identifier
from tiletriton.backends.source.kernel import write_kernel
from tiletriton.backends.source.launcher import SPAN, Launcher, is_taken
from tiletriton.backends.source.layout import WIDTH
from tiletriton.base.elements import Number
from tiletriton.ir.core import Op
from tiletriton.passes.unit import Unit

#: Each with the sign of its use.
_IMPORTS = (
    {"import math": r"(?<![\w.])math\.", "import random": r"(?<![\w.])random\."},
    {
        "import torch": r"\btorch\.",
        "import triton": "",
        "import triton.language as tl": "",
        "from triton.language.extra import libdevice": r"\blibdevice\.",
        "from triton.tools.tensor_descriptor import TensorDescriptor": r"\bTensorDescriptor\b",
    },
)


class Port(NamedTuple):
    #: Of the launcher.
    name: str
    text: str
    #: What it takes after the grid.
    arguments: tuple[Argument, ...]
    takes_seed: bool
    #: The type of each flat argument that is a number.
    numbers: dict[int, Number]


def write_module(
    unit: Unit,
    arguments: Sequence[Argument],
    measured: Sequence[Fact],
    unrolled: dict[Op, int],
    resident: int,
) -> Port:
    taken = [slot.name for each in arguments for slot in each.slots] + [x.name for x in arguments]
    # cuTile.jl spells a `!` so.
    name = identifier(
        unit.function.name.removesuffix("_x21_").strip("_").removesuffix("_kernel") or "launch"
    )
    symbol = identifier(f"{name}_kernel", taken)
    kernel = write_kernel(symbol, unit, arguments, measured, unrolled)
    launcher = Launcher(unit, kernel, arguments, measured)
    launch = launcher.write(name, symbol, resident)
    parts = [*helpers.definitions(kernel.needs.helpers), *kernel.functions]
    code = "\n\n\n".join([*parts, *[SPAN] * ("span(" in launch), launch])
    groups = ([x for x, sign in group.items() if re.search(sign, code)] for group in _IMPORTS)
    head = "\n\n".join([_docstring(unit), *("\n".join(group) for group in groups if group)])
    takes = tuple(filter(is_taken, arguments))
    numbers = {n: x.number for n, x in enumerate(unit.function.body.arguments) if not x.is_address}
    return Port(name, f"{head}\n\n\n{code}\n", takes, launcher.takes_seed, numbers)


def _docstring(unit: Unit) -> str:
    function, place = unit.function, unit.function.location
    origin = f" of {PurePath(place.file).name}" if place else ""
    title = f"The cuTile kernel {function.name}{origin}, in Triton for {unit.target.name}."
    plain = "".join(x if x.isprintable() and x not in '"\\' else "?" for x in title)
    return textwrap.fill(f'"""{plain}"""', WIDTH, break_long_words=False)
