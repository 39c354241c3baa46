"""Keys that tell, in a microsecond or two, whether a launch is exactly like an earlier one."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from tiletriton.runtime.arguments import Bits
from tiletriton.runtime.arrays import Array

Fingerprint = tuple[Hashable, ...]
Reader = Callable[[Any], Hashable]


class _Unknown(Exception):
    """A value that has no key."""


def _tensor(tensor: Any) -> Hashable:
    return tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype


def _cupy_array(array: Any) -> Hashable:
    return array.data.ptr, array.shape, array.strides, array.dtype


def _numpy_scalar(value: Any) -> Hashable:
    return value.dtype, value.tobytes()


def _items(values: Sequence[object]) -> Hashable:
    return type(values), *map(value_key, values)


#: Values that Python takes for equal, such as 1, 1.0 and True, get different keys. An array's key
#: starts with its address, which tells the device too, as all devices share one address space.
_READERS: dict[type, Reader] = {
    float: float.hex,
    bool: str,
    type(None): str,
    tuple: _items,
    list: _items,
    Array: lambda array: array[:6],
    Bits: lambda bits: (Bits, bits),
}


def register(kind: type, reader: Reader) -> None:
    """Give keys to the values of a front end's own type."""
    _READERS[kind] = reader


def _find_reader(kind: type) -> Reader:
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and kind in (torch.Tensor, torch.nn.Parameter):
        register(kind, _tensor)
    elif cupy and kind is cupy.ndarray:
        register(kind, _cupy_array)
    elif issubclass(kind, np.generic):
        register(kind, _numpy_scalar)
    else:
        raise _Unknown
    return _READERS[kind]


def value_key(value: object) -> Hashable:
    kind = type(value)
    return value if kind is int else (_READERS.get(kind) or _find_reader(kind))(value)


def fingerprint(grid: object, args: Sequence[object], dependent: bool) -> Fingerprint | None:
    """The arguments' keys, then those of the grid and of `dependent`. None if one has no key."""
    keys = []
    try:
        # `value_key`, without a call for each argument.
        for value in args:
            kind = type(value)
            keys.append(value if kind is int else (_READERS.get(kind) or _find_reader(kind))(value))
        keys.append(grid if type(grid) is tuple else value_key(grid))
    except (_Unknown, RuntimeError):
        return None
    keys.append(dependent)
    return tuple(keys)
