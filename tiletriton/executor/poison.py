"""Marks new memory with a pattern, by which the checker knows that nothing has written it."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

#: Set in a program's environment, it asks for this.
VARIABLE = "_TILETRITON_POISON"
#: Repeated, it is a NaN in f16, and a huge number in the wider types.
_BYTE = 0x7D
#: Fewer bytes of it may be real data.
_LEAST_RUN = 4


def is_wanted() -> bool:
    return VARIABLE in os.environ


def fill(address: int, size: int) -> None:
    ctypes.memset(address, _BYTE, size)


def is_at(elements: Any, indices: Any) -> Any:
    """Whether each of these elements holds the pattern, with its neighbours if it is short."""
    bits, run = elements.view(f"u{elements.itemsize}"), max(_LEAST_RUN // elements.itemsize, 1)
    pattern = int.from_bytes(bytes([_BYTE] * elements.itemsize))
    if len(bits) < run:
        return np.zeros(len(indices), bool)
    first = np.minimum(indices & -run, len(bits) - run)
    return np.all([bits[first + each] == pattern for each in range(run)], 0)


@contextlib.contextmanager
def in_numpy() -> Iterator[None]:
    from unittest.mock import patch

    def poisoned(allocate: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(allocate)
        def call(*args: Any, **kwargs: Any) -> Any:
            array = allocate(*args, **kwargs)
            if (
                type(array) is np.ndarray
                and array.dtype.kind not in "OUST"
                and not array.dtype.names
            ):
                fill(array.ctypes.data, array.nbytes)
            return array

        return call

    with patch.multiple(np, empty=poisoned(np.empty), empty_like=poisoned(np.empty_like)):
        yield
