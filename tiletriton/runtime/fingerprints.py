"""Keys that tell, in a microsecond or two, whether a launch is exactly like an earlier one."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from tiletriton.runtime.arguments import Bits
from tiletriton.runtime.arrays import Array


class _Unknown(Exception):
    """A value that has no key."""


def _give_up(value: object) -> Hashable:
    raise _Unknown


def _tensor(tensor: Any) -> Hashable:
    return tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype


def _cupy_array(array: Any) -> Hashable:
    return array.data.ptr, array.shape, array.strides, array.dtype


def _numpy_scalar(value: Any) -> Hashable:
    return value.dtype, value.tobytes()


def _items(values: Sequence[object]) -> Hashable:
    return type(values), *[_READERS[type(value)](value) for value in values]


class _Readers(dict[type, Callable[[Any], Hashable]]):
    """An address tells the device too, as all devices share one address space."""

    def __missing__(self, kind: type) -> Callable[[Any], Hashable]:
        torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
        if torch and kind in (torch.Tensor, torch.nn.Parameter):
            self[kind] = _tensor
        elif cupy and kind is cupy.ndarray:
            self[kind] = _cupy_array
        elif issubclass(kind, np.generic):
            self[kind] = _numpy_scalar
        return self.get(kind, _give_up)


#: Values that Python takes for equal, such as 1, 1.0 and True, get different keys.
_READERS = _Readers(
    {
        int: int,
        float: float.hex,
        bool: str,
        type(None): str,
        tuple: _items,
        list: _items,
        Array: lambda array: array[:6],
        Bits: lambda bits: (Bits, bits),
    }
)


def register(kind: type, reader: Callable[[Any], Hashable]) -> None:
    """Give keys to the values of a front end's own type."""
    _READERS[kind] = reader


def value_key(value: object) -> Hashable:
    return _READERS[type(value)](value)


def fingerprint(grid: object, args: Sequence[object], dependent: bool) -> Hashable:
    """None if some argument has no key."""
    try:
        blocks = grid if type(grid) in (tuple, int) else _READERS[type(grid)](grid)
        return blocks, dependent, *[_READERS[type(value)](value) for value in args]
    except (_Unknown, RuntimeError):
        return None
