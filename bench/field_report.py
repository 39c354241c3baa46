"""Runs the device tests and the benchmark on this GPU, and writes one report to send in."""

import argparse
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
#: Python's arguments for each step. xdist replaces a worker that a faulting kernel has ended.
STEPS = {
    "Installation": ["-m", "tiletriton", "info"],
    "Demo": ["-m", "tiletriton", "demo"],
    "Device tests": [
        "-m",
        "pytest",
        "-q",
        "-m",
        "gpu",
        "-n",
        "4",
        "--max-worker-restart=50",
        "--continue-on-collection-errors",
    ],
    "Benchmark": ["-m", "bench"],
}


def run(arguments: list[str], seconds: float) -> tuple[str, str]:
    """The verdict and the output. Each step is its own process, so the next outlives its crash."""
    with subprocess.Popen(
        [sys.executable, "-u", *arguments],
        cwd=ROOT,
        env=os.environ | {"TILETRITON_TEST_REQUIRE": "gpu"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            output = process.communicate(timeout=seconds)[0]
        except BaseException as error:
            os.killpg(process.pid, signal.SIGKILL)
            if not isinstance(error, subprocess.TimeoutExpired):
                raise
            return "timed out", process.communicate()[0]
    return f"failed with status {process.returncode}" if process.returncode else "passed", output


def write_report(steps: dict[str, list[str]], path: Path, seconds: float) -> dict[str, str]:
    verdicts = {}
    with path.open("w", encoding="utf-8") as report:
        print("# tiletriton field report", file=report)
        for title, arguments in steps.items():
            print(f"{title}...", flush=True)
            start = time.monotonic()
            verdicts[title], output = run(arguments, seconds)
            output = output.replace(f"{ROOT}/", "").replace(f"{Path.home()}/", "~/")
            print(f"\n## {title}: {verdicts[title]}\n", file=report)
            print(
                f"`python {' '.join(arguments)}`, {time.monotonic() - start:.0f} s\n", file=report
            )
            print(f"````\n{output.rstrip()}\n````", file=report, flush=True)
    return verdicts


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.field_report", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("field-report.md"))
    parser.add_argument("--minutes", type=float, default=30, help="the limit for each step")
    arguments = parser.parse_args()
    verdicts = write_report(STEPS, arguments.out, arguments.minutes * 60)
    for title, verdict in verdicts.items():
        print(f"{title}: {verdict}")
    print(f"The report is in {arguments.out}")
    return int(set(verdicts.values()) != {"passed"})


if __name__ == "__main__":
    sys.exit(main())
