"""Turns the measurements into Markdown tables and a chart."""

import statistics
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from bench.workloads import STANDARD

DEFAULT, TUNED, NATIVE, HINTED, LIBRARY = "default", "tuned", "tileiras", "best hints", "library"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in (header, rule, *rows))


def _share(row: dict[str, Any], bandwidth: float) -> str:
    """Of the default's time: the memory bandwidth, or the rate of the library's matrix product."""
    times = row["microseconds"]
    if row["bytes_moved"]:
        return f"{row['bytes_moved'] / times[DEFAULT] / bandwidth:.2f} of bandwidth"
    return f"{times[LIBRARY] / times[DEFAULT]:.2f} of BLAS" if row["is_matmul"] else ""


def _ratios(rows: Sequence[dict[str, Any]], ours: str, theirs: str) -> list[float]:
    times = [row["microseconds"] for row in rows if row["name"] in STANDARD]
    return [each[theirs] / each[ours] for each in times if ours in each and theirs in each]


def _speed(results: dict[str, Any]) -> Iterator[str]:
    rows, bandwidth = results["workloads"], results["bandwidth"]
    labels = [
        label
        for label in (DEFAULT, TUNED, NATIVE, HINTED, LIBRARY)
        if any(label in row["microseconds"] for row in rows)
    ]
    yield table(
        ["Workload, µs", *labels, "noise", "default reaches"],
        (
            [
                row["name"],
                *(
                    f"{row['microseconds'][x]:.1f}" if x in row["microseconds"] else ""
                    for x in labels
                ),
                f"{row['noise']:.1%}",
                _share(row, bandwidth),
            ]
            for row in rows
        ),
    )
    summary = [
        [
            f"{ours} against {theirs}",
            len(ratios),
            f"{statistics.geometric_mean(ratios):.2f}",
            f"{min(ratios):.2f}",
        ]
        for theirs in (NATIVE, HINTED)
        for ours in (DEFAULT, TUNED)
        if (ratios := _ratios(rows, ours, theirs))
    ]
    if summary:
        yield table(["Speed-up", "workloads", "geometric mean", "worst"], summary)


def markdown(results: dict[str, Any]) -> str:
    parts = [f"{results['machine']}. Memory bandwidth {results['bandwidth'] / 1e6:.2f} TB/s.\n"]
    if results["workloads"]:
        parts += _speed(results)
    if twins := results.get("twins"):
        times = [(row["name"], *row["microseconds"].values()) for row in twins]
        rows = [[name, f"{py:.1f}", f"{jl:.1f}", f"{jl / py:.2f}"] for name, py, jl in times]
        parts.append(table(["Twins, µs", "Python", "Julia", "ratio"], rows))
    if launches := results.get("launches"):
        parts.append(table(["One launch", "µs"], ([k, f"{v:.1f}"] for k, v in launches.items())))
    if compiles := results.get("compiles"):
        rows = [[name, *(f"{x:.3f}" for x in costs.values())] for name, costs in compiles.items()]
        parts.append(table(["Compilation, s", *next(iter(compiles.values()))], rows))
    if growth := results.get("growth"):
        rows = [[ops, f"{seconds:.2f}", f"{peak:.1f}"] for ops, seconds, peak in growth]
        parts.append(table(["Lines of Tile IR", "our passes, s", "peak MiB"], rows))
    return "\n".join(parts)


def chart(results: dict[str, Any], path: Path) -> None:
    """Bars of the speed-up over `tileiras` as written."""
    import matplotlib

    matplotlib.use("svg")
    matplotlib.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "tiletriton"}
    from matplotlib import pyplot

    rows = [row for row in results["workloads"] if row["name"] in STANDARD]
    series = {
        DEFAULT: ("tiletriton", "#2a78d6"),
        TUNED: ("tiletriton, tuned", "#12397a"),
        HINTED: ("tileiras, best hints", "#a5a5a0"),
    }
    figure, axes = pyplot.subplots(figsize=(7.5, 0.5 * len(rows) + 1), layout="constrained")
    for place, (label, (title, colour)) in enumerate(series.items()):
        if ratios := _ratios(rows, label, NATIVE):
            heights = [number + 0.28 * (place - 1) for number in range(len(rows))]
            bars = axes.barh(heights, ratios, 0.25, label=title, color=colour)
            axes.bar_label(bars, fmt="%.2f", padding=3, fontsize=7)
    axes.axvline(1, color="#444444", linewidth=0.8, zorder=0)
    axes.set_yticks(range(len(rows)), [row["name"] for row in rows])
    axes.invert_yaxis()
    axes.set_xlabel(f"speed relative to tileiras on the kernel as written ({results['gpu']})")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper right", frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
