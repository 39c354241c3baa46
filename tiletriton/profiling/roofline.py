"""Draws the roofline: each launch's speed against its work for each byte.

Kernels differ in their types, so both axes are relative to the card's peak for the kernel's own.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from html import escape

from tiletriton.profiling.records import KernelProfile

_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 640, 30, 290
#: Powers of ten. A kernel without dots stands at the left edge.
_X_RANGE, _Y_RANGE = (-3, 2), (-5, 0)


def _scaled(value: float, powers: tuple[int, int], start: int, end: int) -> float:
    low, high = powers
    power = min(max(math.log10(value) if value > 0 else low, low), high)
    return round(start + (end - start) * (power - low) / (high - low), 1)


def _x(intensity: float) -> float:
    return _scaled(intensity, _X_RANGE, _LEFT, _RIGHT)


def _y(share: float) -> float:
    return _scaled(share, _Y_RANGE, _BOTTOM, _TOP)


def _label(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'


def _axes() -> Iterator[str]:
    for power in range(_X_RANGE[0], _X_RANGE[1] + 1):
        x, text = _x(10.0**power), f"{10.0**power:g}" if power > _X_RANGE[0] else "no dots"
        yield f'<path class="grid" d="M{x} {_TOP}V{_BOTTOM}"/>{_label(x, _BOTTOM + 18, text)}'
    for power in range(_Y_RANGE[0], _Y_RANGE[1] + 1):
        y, text = _y(10.0**power), f"{10.0 ** (power + 2):g}%"
        yield f'<path class="grid" d="M{_LEFT} {y}H{_RIGHT}"/>'
        yield _label(_LEFT - 8, y + 4, text, "end")
    middle, edge = (_LEFT + _RIGHT) / 2, 10.0 ** _X_RANGE[0]
    yield _label(middle, _BOTTOM + 40, "Flops for each byte, where 1 is the card's balance")
    yield _label(_LEFT - 60, _TOP - 14, "Share of the peak dot rate", "start")
    yield f'<path class="roof" d="M{_x(edge)} {_y(edge)}L{_x(1)} {_y(1)}H{_RIGHT}"/>'


def _point(number: int, kernel: KernelProfile) -> str:
    """One that was not timed is hollow, and lies on the roof."""
    dots, memory = (kernel.total(f"{each}_microseconds") for each in ("dot", "memory"))
    intensity = max(dots / memory if memory else 0, 10.0 ** _X_RANGE[0])
    share = kernel.share_of_peak
    x, y = _x(intensity), _y(min(intensity, 1) * (1 if share is None else share))
    title = kernel.first.kernel + ("" if share is None else f": {share:.0%} of {kernel.bound}")
    kind = "untimed" if share is None else "timed"
    return (
        f'<a href="#k{number}"><title>{escape(title)}</title>'
        f'<circle class="{kind}" cx="{x}" cy="{y}" r="5"/>'
        f"{_label(x + 8, y + 14, str(number), 'start')}</a>"
    )


def roofline(kernels: Sequence[KernelProfile]) -> str:
    parts = [*_axes(), *(_point(number, each) for number, each in enumerate(kernels, 1))]
    return f'<svg viewBox="0 0 680 340" role="img" aria-label="Roofline">{"".join(parts)}</svg>'
