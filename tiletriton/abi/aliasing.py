"""Finds the arguments that share memory."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from tiletriton.abi.arguments import Array, arrays_in
from tiletriton.abi.parameters import AddressParameter, ArrayParameter, Binding, PointerParameter

#: The exact test is an integer program. Beyond this much work, two arrays are taken to overlap.
_MOST_WORK: Any = 1000


def is_written(binding: Binding) -> bool:
    return isinstance(binding.parameter, PointerParameter) and binding.parameter.written


def conflicts(bindings: Sequence[Binding]) -> Iterator[tuple[Binding, Binding]]:
    """The pairs of arguments that may share an element, where the kernel writes one of them."""
    stretches = [
        (array, binding)
        for binding in bindings
        for array in arrays_in(binding.leaf.value)
        if array.place and array.span
    ]
    reaching: list[tuple[int, Array, Binding]] = []
    for array, binding in sorted(stretches, key=lambda pair: pair[0].pointer):
        reaching = [each for each in reaching if each[0] > array.pointer]
        for _, earlier, other in reaching:
            if other is binding or not (is_written(binding) or is_written(other)):
                continue
            # With only an address, a kernel is not bound to the array's strides.
            is_loose = AddressParameter in (type(binding.parameter), type(other.parameter))
            if is_loose or _share_elements(earlier, array):
                yield other, binding
        reaching.append((array.pointer + array.span, array, binding))


def alias_groups(bindings: Sequence[Binding]) -> dict[int, int]:
    """For the flat position of each argument that has a conflict, the first position of its kin."""
    groups: dict[int, int] = {}
    for pair in conflicts(bindings):
        first, second = sorted(groups.setdefault(b.position, b.position) for b in pair)
        groups = {at: first if group == second else group for at, group in groups.items()}
    return groups


def twins(bindings: Sequence[Binding]) -> dict[int, int]:
    """For the position of each array that is the same as a written one, that one's position."""
    written: dict[Hashable, int] = {}
    found = {}
    for binding in sorted(bindings, key=is_written, reverse=True):
        array, kind = binding.leaf.value, binding.parameter
        if isinstance(kind, ArrayParameter) and isinstance(array, Array) and array.place:
            key = array.pointer, array.dtype, array.shape, array.strides, kind.index_bits
            if key in written:
                found[binding.position] = written[key]
            elif kind.written and array.span:
                written[key] = binding.position
    return found


def _share_elements(first: Array, second: Array) -> bool:
    """Interleaved views, such as the columns of one matrix, span the same memory and share none."""
    try:
        return bool(np.shares_memory(_outline(first), _outline(second), _MOST_WORK))
    except (np.exceptions.TooHardError, OverflowError, ValueError):
        return True


def _outline(array: Array) -> np.ndarray[tuple[int, ...], np.dtype[np.void]]:
    """A NumPy array at the same address. It may be a GPU's, so it must never be read."""
    interface = {
        "data": (array.pointer, True),
        "shape": array.shape,
        "strides": tuple(stride * array.itemsize for stride in array.strides),
        "typestr": f"|V{array.itemsize}",
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))
