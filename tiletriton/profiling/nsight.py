"""Nsight Compute: its command line, and the counters in its log."""

from __future__ import annotations

import contextlib
import csv
import os
import shutil
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tiletriton.base.errors import DeviceError

_OF_PEAK = ".avg.pct_of_peak_sustained_"
#: Each is a percentage.
METRICS = {
    f"gpu__dram_throughput{_OF_PEAK}elapsed": "memory",
    f"lts__throughput{_OF_PEAK}elapsed": "L2",
    f"l1tex__throughput{_OF_PEAK}elapsed": "L1",
    f"sm__pipe_tensor_cycles_active{_OF_PEAK}elapsed": "tensor cores",
    f"smsp__issue_active{_OF_PEAK}active": "issue slots",
    f"sm__warps_active{_OF_PEAK}active": "occupancy",
    "lts__t_sector_hit_rate.pct": "L2 hits",
}


class Row(NamedTuple):
    process: int
    kernel: str
    counters: dict[str, float]


def command(log: str) -> list[str]:
    """It counts only between `profilerStart` and `profilerStop`."""
    toolkit = os.path.join(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    path = shutil.which("ncu") or shutil.which("ncu", path=toolkit)
    if path is None:
        raise DeviceError("--ncu needs Nsight Compute, and there is no ncu on PATH or in CUDA_HOME")
    return [
        *(path, "--target-processes", "all", "--profile-from-start", "off", "--csv"),
        *("--page", "raw", "--print-units", "base", "--log-file", log),
        *("--metrics", ",".join(METRICS)),
    ]


def rows(log: str) -> Iterator[Row]:
    lines = (line for line in log.splitlines() if line.startswith('"'))
    # The row under the heading holds the units.
    for row in (each for each in csv.DictReader(lines) if each.get("Process ID")):
        counters = {}
        for name in METRICS:
            with contextlib.suppress(ValueError):
                counters[name] = float((row.get(name) or "").replace(",", ""))
        yield Row(int(row["Process ID"]), row["Kernel Name"], counters)


def errors(log: str) -> list[str]:
    lines = log.splitlines()
    return [
        line.removeprefix("==ERROR==").strip() for line in lines if line.startswith("==ERROR==")
    ]


def summary(counters: Mapping[str, float]) -> str:
    return "Nsight Compute: " + ", ".join(
        f"{METRICS[name]} {x:.0f}%" for name, x in counters.items()
    )
