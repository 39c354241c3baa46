"""The environment variables that tiletriton reads. Each is read when it is needed."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from tiletriton.base.errors import ArgumentError

#: A command passes these to the processes of its program: who hears of its launches, and the chip
#: that the CPU stands in for.
OBSERVERS, STAND_IN = "_TILETRITON_OBSERVERS", "_TILETRITON_STAND_IN"
_MAX_DEFAULT_WORKERS = 16


def _flag(name: str) -> bool:
    text = os.environ.get(name) or "0"
    if text not in ("0", "1"):
        raise ArgumentError(f"{name} must be 0 or 1, not {text!r}")
    return text == "1"


def _number(name: str, default: int, least: int, most: int) -> int:
    text = os.environ.get(name) or str(default)
    if not (text.isdecimal() and len(text) < 20 and least <= int(text) <= most):
        raise ArgumentError(f"{name} must be a whole number from {least} to {most}, not {text!r}")
    return int(text)


def cache_folder() -> Path:
    if given := os.environ.get("TILETRITON_CACHE_DIR"):
        return Path(os.path.expanduser(given))
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser(usual), "tiletriton")


def cache_limit() -> int:
    """In bytes. 0 turns the disk cache off."""
    return _number("TILETRITON_CACHE_MB", 1024, 0, 1 << 30) << 20


def tune() -> bool:
    return _flag("TILETRITON_TUNE")


def isolate() -> bool:
    return _flag("TILETRITON_ISOLATE")


def verify() -> bool:
    return _flag("TILETRITON_VERIFY")


def observers() -> str | None:
    return os.environ.get(OBSERVERS)


def stand_in() -> str | None:
    return os.environ.get(STAND_IN)


def compile_timeout() -> int:
    """In seconds."""
    return _number("TILETRITON_COMPILE_TIMEOUT", 120, 1, 86400)


def workers() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    return _number("TILETRITON_WORKERS", min(cores, _MAX_DEFAULT_WORKERS), 1, 1024)
