"""Print one stage of a kernel's compilation. This needs no GPU."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from tiletriton.abi.kernel import Specialization
from tiletriton.base import targets
from tiletriton.base.errors import ArgumentError
from tiletriton.base.listing import Listing
from tiletriton.base.options import Options
from tiletriton.dispatch.kernel import report_of
from tiletriton.driver import pipeline, stages
from tiletriton.driver.job import Job
from tiletriton.driver.stated import typical
from tiletriton.ir.loader import read_file
from tiletriton.passes import order
from tiletriton.runtime.devices import default_target

_STAGES = (*stages.STAGES, "report")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", type=Path, help="Tile IR bytecode, or the text of tileirdisasm"
    )
    shown = parser.add_mutually_exclusive_group()
    shown.add_argument("--stage", default="ttir", help=f"{', '.join(_STAGES)} (default: ttir)")
    shown.add_argument(
        "--after", metavar="PASS", help=f"the Tile IR after a pass: {', '.join(order.NAMES)}"
    )
    shown.add_argument("--timings", action="store_true", help="how long each step takes")
    parser.add_argument(
        "--target",
        help="nvidia, amd, or a chip such as sm_90 or gfx942 (default: this GPU, or sm_90)",
    )
    parser.add_argument("--name", help="the kernel, where the file holds several")
    parser.epilog = (
        "Arrays are taken to be 16-byte aligned, not empty, and under 2 GiB. "
        "Of integers, only what the bytecode assumes is known."
    )


def run(arguments: Namespace) -> int:
    target = targets.target(arguments.target) if arguments.target else default_target()
    data, name, stage = read_file(arguments.file), arguments.name, arguments.stage
    if stage not in _STAGES:
        raise ArgumentError(f"unknown stage {stage!r}; the stages are {', '.join(_STAGES)}")
    facts = Specialization((), True) if stage == "structured" else typical(data, name)
    job = Job(data, name, facts, target, Options())
    if arguments.timings:
        for step, seconds in stages.timings(job).items():
            print(f"{step:<20}{seconds * 1e3:9.2f} ms")
    elif stage == "report":
        print(report_of(*pipeline.build(job), tuned=False))
    else:
        Listing(stages.render(job, stage, arguments.after), stage).write_to(sys.stdout)
    return 0
