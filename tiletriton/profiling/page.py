"""A profile as one HTML page, with no scripts and nothing to fetch."""

from __future__ import annotations

import linecache
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from pathlib import PurePath

from tiletriton.profiling import nsight, text
from tiletriton.profiling.assembly import instructions
from tiletriton.profiling.records import KernelProfile, LaunchProfile
from tiletriton.profiling.roofline import roofline

#: More instructions than this are folded, under so many of their most frequent names.
_SHOWN = 4
#: Lines with no code are shown too, in gaps up to this long.
_GAP = 6
_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>tiletriton profile</title>
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 80em; margin: 2em auto; padding: 0 1em; }
table { border-collapse: collapse; }
th, td { padding: .15em .7em; text-align: left; vertical-align: top; }
tr { border-bottom: 1px solid #8883; }
.code { width: 100%; table-layout: fixed; font: 13px/1.4 ui-monospace, monospace; }
.code td { white-space: pre-wrap; overflow-wrap: anywhere; }
.code tr > :nth-child(1), .code tr > :nth-child(3) { width: 3.5em; text-align: right; }
.cause { background: #f5a62333; }
summary { cursor: pointer; }
svg { width: 100%; max-width: 44em; display: block; margin: 1.5em 0; font-size: 12px; }
text { fill: currentColor; }
.grid { stroke: #8884; } .roof { stroke: currentColor; stroke-width: 2; fill: none; }
.timed { fill: #2a78d6; } .untimed { fill: Canvas; stroke: #2a78d6; stroke-width: 2; }
</style>
<h1>tiletriton profile</h1>"""


def as_html(kernels: Sequence[KernelProfile], listings: Mapping[int, str]) -> str:
    """`listings` has the assembly of each launch, by the record's `id`."""
    parts = [_HEAD]
    if kernels:
        head, *rows = text.table(kernels)
        cells = [f"<tr><th>{''.join(f'<th>{escape(x)}' for x in head)}"]
        for number, row in enumerate(rows, 1):
            link = f'<td><a href="#k{number}">{number}</a>'
            cells.append(f"<tr>{link}{''.join(f'<td>{escape(x)}' for x in row)}")
        parts += [f"<p>{escape(text.heading(kernels))}</p><table>", *cells, "</table>"]
        parts.append(roofline(kernels))
    for number, each in enumerate(kernels, 1):
        parts += _section(number, each, listings[id(each.first)])
    return "\n".join([*parts, "</html>\n"])


def _section(number: int, kernel: KernelProfile, listing: str) -> Iterator[str]:
    first = kernel.first
    yield f'<h2 id="k{number}">{number}. {escape(first.kernel)}</h2>'
    yield f"<p>{escape(_configuration(first))}</p><ol>"
    for cause in kernel.causes:
        what, cure = map(escape, text.shown(cause).rsplit("\n", 1))
        yield f"<li>{what} ({text.share(cause)})<br>{cure}"
    yield "</ol>"
    if first.counters:
        yield f"<p>{escape(nsight.summary(first.counters))}</p>"
    by_line: dict[int, list[str]] = defaultdict(list)
    # Every location is a line of the kernel's own file.
    for place, instruction in instructions(listing):
        by_line[place.line].append(instruction)
    file = first.location.file if first.location else ""
    marked = {place.line for cause in kernel.causes for place in cause.locations}
    yield f'<table class="code"><tr><th>Line<th>{escape(PurePath(file).name)}<th>Count<th>Assembly'
    for line in _lines(sorted(marked.union(by_line))):
        source = linecache.getline(file, line).rstrip() if line else "(no one line)"
        kind = ' class="cause"' * (line in marked)
        cells = line or "", escape(source), len(by_line[line]) or "", _folded(by_line[line])
        yield f"<tr{kind}>{''.join(f'<td>{each}</td>' for each in cells)}</tr>"
    yield "</table>"


def _configuration(launch: LaunchProfile) -> str:
    options = ", ".join(f"{name}={value}" for name, value in launch.options.items())
    return (
        f"Grid {'×'.join(map(str, launch.grid))}; {launch.registers} registers, "
        f"{launch.spilled_bytes} bytes spilled, {launch.shared_memory} bytes of shared memory; "
        f"{options}"
    )


def _lines(numbers: Sequence[int]) -> Iterator[int]:
    for number, following in zip(numbers, [*numbers[1:], None], strict=False):
        is_near = number and following and following - number <= _GAP
        yield from range(number, following) if following and is_near else [number]


def _folded(lines: Sequence[str]) -> str:
    if len(lines) <= _SHOWN:
        return escape("\n".join(lines))
    # An instruction may start with its predicate.
    names = Counter(line.split()[line.startswith("@")] for line in lines)
    summary = ", ".join(f"{count} {name}" for name, count in names.most_common(_SHOWN))
    listing = escape("\n".join(lines))
    return f"<details><summary>{escape(summary)}</summary>{listing}</details>"
