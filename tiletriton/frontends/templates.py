"""Launches that differ from an earlier one only in addresses and in the values of scalars.

Fresh outputs and step counters are common, and the front end would come to the same conclusions
for them. So the earlier launch's flat arguments are patched instead.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

from tiletriton.analysis.parameters import Interface
from tiletriton.frontends.patterns import (
    AddressPattern,
    ArrayPattern,
    CallPattern,
    ConstantPattern,
    ScalarPattern,
)
from tiletriton.runtime.arguments import Flat, Slot, scalar_bits, slot_of
from tiletriton.runtime.arrays import VECTOR_BYTES, Array
from tiletriton.runtime.fingerprints import Fingerprint
from tiletriton.tileir.types import Number


class Roles(NamedTuple):
    """The numbers of the arguments that may change."""

    arrays: tuple[int, ...]
    scalars: tuple[int, ...]


def roles_of(pattern: CallPattern, args: Sequence[object]) -> Roles | None:
    """None if some argument is nested, or is an array that has no quick reader."""
    arrays, scalars = [], []
    for number, (value, kind) in enumerate(zip(args, pattern.arguments, strict=True)):
        if isinstance(kind, ArrayPattern | AddressPattern) and _is_library_array(value):
            arrays.append(number)
        elif isinstance(kind, ScalarPattern) and type(value) in (int, float):
            scalars.append(number)
        elif not isinstance(kind, ScalarPattern | ConstantPattern):
            return None
    return Roles(tuple(arrays), tuple(scalars))


def _is_library_array(value: object) -> bool:
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    return bool(
        (torch and isinstance(value, torch.Tensor)) or (cupy and isinstance(value, cupy.ndarray))
    )


def layout(roles: Roles, args: Sequence[Any], key: Fingerprint) -> tuple[list[Any], list[int]]:
    """All that a front end or a specialization can depend on, and the arrays' addresses."""
    keys: list[Any] = list(key[: len(args)])
    addresses = []
    for number in roles.arrays:
        array, (address, shape, strides, dtype) = args[number], keys[number]
        device = array.get_device() if hasattr(array, "get_device") else array.data.device_id
        keys[number] = address % VECTOR_BYTES, not address, device, shape, strides, dtype
        addresses.append(address)
    for number in roles.scalars:
        n = args[number]
        # An integer's divisors, and the types that it fits.
        keys[number] = type(n) is int and (n & -n, n.bit_length(), n < 0)
    return keys, addresses


class Template:
    """The flat arguments of one launch. It keeps no array alive."""

    def __init__(
        self, pattern: CallPattern, roles: Roles, values: Sequence[Flat], interface: Interface
    ) -> None:
        self._slots = list(map(slot_of, values))
        starts, position = [], len(pattern.captured)
        for kind in pattern.arguments:
            starts.append(position)
            value = values[position] if isinstance(kind, ArrayPattern) else None
            sizes = 2 * len(value.shape) if isinstance(value, Array) else 0
            position += 0 if isinstance(kind, ConstantPattern) else 1 + sizes
        self._arrays = [starts[number] for number in roles.arrays]
        self._scalars = [
            (number, starts[number], cast(Number, interface.formals[starts[number]].type))
            for number in roles.scalars
        ]

    def fill(self, args: Sequence[object], addresses: Sequence[int]) -> list[Slot]:
        slots = self._slots.copy()
        for number, position in enumerate(self._arrays):
            slots[position] = addresses[number]
        for number, position, kind in self._scalars:
            slots[position] = scalar_bits(args[number], kind)
        return slots
