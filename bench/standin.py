"""Checks and times the stand-in's cubins beside those of `tileiras`, under one plain launcher."""

import argparse
import statistics
import sys
from pathlib import Path

from bench.native import Native
from bench.workloads import STANDARD, WORKLOADS
from tiletriton.runtime.devices import default_target, why_no_gpu
from tiletriton.standin.command import cached
from tiletriton.standin.request import Request

OURS, THEIRS = "Stand-in", "`tileiras`"


class StandIn(Native):
    def cubin(self, bytecode: bytes) -> bytes:
        return cached(Request(bytecode, self.target)).image


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.standin", description=__doc__)
    parser.add_argument("--cubins", type=Path, default=Path("build/bench/cubins"))
    folder = parser.parse_args().cubins
    if reason := why_no_gpu():
        sys.exit(f"the benchmark needs a GPU: {reason}")
    from bench import speed
    from bench.timing import Timer

    target, timer, speeds = default_target(), Timer(), {}
    compilers = {THEIRS: Native(folder, target), OURS: StandIn(folder, target)}
    print(f"| Workload, µs | {THEIRS} | {OURS} | Relative speed |\n| --- | ---: | ---: | ---: |")
    for name, make in WORKLOADS.items():
        workload = make(speed.setting())
        contenders = {
            label: ([compiler.launcher(step) for step in workload.steps], [])
            for label, compiler in compilers.items()
        }
        times = speed.race(speed.Row(name), workload, contenders, timer, None).microseconds
        speeds[name] = times[THEIRS] / times[OURS]
        row = f"| {name} | {times[THEIRS]:.1f} | {times[OURS]:.1f} | {speeds[name]:.2f} |"
        print(row, flush=True)
    mean = statistics.geometric_mean(speeds[name] for name in STANDARD)
    print(f"| Geometric mean of the first eleven | | | {mean:.2f} |")


if __name__ == "__main__":
    main()
