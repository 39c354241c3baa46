"""Finds the arguments that share memory."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from tiletriton.abi.arguments import Array, arrays_in
from tiletriton.abi.interface import Pairs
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


def twins(bindings: Sequence[Binding], alike: Pairs) -> dict[int, int]:
    """For the position of each array that is the same as a written one, or as one that it is
    `alike`, that one's position. For other arrays, this is not worth a variant."""
    keys = identities(bindings)
    found = {b: a for a, b in alike if a in keys and keys[a] == keys.get(b)}
    written: dict[Hashable, int] = {}
    for each in sorted(bindings, key=is_written, reverse=True):
        if (key := keys.get(each.position)) and isinstance(each.parameter, ArrayParameter):
            if key in written:
                found[each.position] = written[key]
            elif each.parameter.written:
                written[key] = each.position
    return found


def identities(bindings: Sequence[Binding]) -> dict[int, Hashable]:
    """For the position of each array with elements, a key that only the very same array has."""
    found: dict[int, Hashable] = {}
    for kind, leaf, position in bindings:
        x = leaf.value
        if isinstance(kind, ArrayParameter) and isinstance(x, Array) and x.place and x.span:
            found[position] = x.pointer, x.dtype, x.shape, x.strides, kind.index_bits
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
