"""Optimization hints, which a kernel and its accesses carry for each architecture."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tiletriton.base.errors import BytecodeError

#: By architecture and name. Those under "default" apply to all.
Hints = Mapping[str, Mapping[str, Any]]

_POWERS = (1, 2, 4, 8, 16, 32)
_VALUES = {
    "num_cta_in_cga": _POWERS[:-1],
    "num_worker_warps_per_cta": _POWERS,
    "occupancy": range(1, 33),
    "latency": range(1, 11),
    "allow_tma": (False, True),
}


def checked_hints(found: object) -> Hints | None:
    """Those out of range are dropped, and the rest are sorted."""
    if not isinstance(found, dict) or not all(
        isinstance(group, dict) and all(isinstance(hint, int) for hint in group.values())
        for group in found.values()
    ):
        raise BytecodeError("corrupt bytecode: malformed optimization hints")
    groups = {
        chip: {name: x for name, x in sorted(group.items()) if x in _VALUES.get(name, ())}
        for chip, group in sorted(found.items())
    }
    return {chip: group for chip, group in groups.items() if group} or None


def hints_for(hints: Hints | None, chip: str) -> dict[str, Any]:
    return {**hints.get("default", {}), **hints.get(chip, {})} if hints else {}
