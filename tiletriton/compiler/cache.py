"""Keeps recent results of the compiler, so that equal jobs are compiled once."""

from __future__ import annotations

import functools

from tiletriton.compiler import pipeline

_CAPACITY = 256

lower = functools.lru_cache(maxsize=_CAPACITY)(pipeline.lower)
build = functools.lru_cache(maxsize=_CAPACITY)(pipeline.build)
