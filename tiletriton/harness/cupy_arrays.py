"""NumPy arrays that pass for CuPy's, and keep apart from the host's as those do."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from tiletriton.harness import card

#: These take host arrays, and copy them.
_UPLOADS = frozenset(("array", "asarray", "asanyarray", "__getitem__", "__setitem__"))
#: These give Python's own values, where other functions give an array with no axes.
_ON_HOST = frozenset(("item", "tolist", "tobytes", "result_type", "dtype", "shape", "ndim", "size"))


class Device(card.Scope):
    id = 0
    synchronize = use = card.nothing
    mem_info = card.MEMORY, card.MEMORY

    def __init__(self, device: Any = None) -> None:
        if int(device or 0):
            raise RuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
        super().__init__()

    def __int__(self) -> int:
        return self.id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device)

    def __hash__(self) -> int:
        return self.id


def _unwrapped(value: Any, name: str) -> Any:
    if isinstance(value, ndarray):
        return value.host
    if name in _UPLOADS and getattr(value, "is_cuda", False):
        return np.from_dlpack(value)
    if type(value) in (tuple, list):
        return type(value)(_unwrapped(each, name) for each in value)
    if isinstance(value, np.ndarray) and value.ndim:
        if name not in _UPLOADS:
            raise TypeError(f"Unsupported type {type(value)}, in `{name}`")
        return value.copy(order="K")
    return value


def _wrapped(value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(map(_wrapped, value))
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map(_wrapped, value))
    return (
        ndarray.around(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value
    )


def on_gpu(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """A function of NumPy's, as CuPy's of that name."""

    def call(*args: Any, **kwargs: Any) -> Any:
        named = {key: _unwrapped(value, name) for key, value in kwargs.items()}
        with np.errstate(all="ignore"):
            result = function(*_unwrapped(args, name), **named)
        if isinstance(kwargs.get("out"), ndarray):
            return kwargs["out"]
        return result if name in _ON_HOST else _wrapped(result)

    return call


def _forwarded(name: str) -> Callable[..., Any]:
    return on_gpu(getattr(np.ndarray, name), name)


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    host: Any
    device = Device()

    def __init__(self, shape: Any, dtype: Any = float, order: Any = "C") -> None:
        self.host = np.empty(shape, dtype, order)

    @classmethod
    def around(cls, host: Any) -> ndarray:
        array = cls.__new__(cls)
        array.host = host
        return array

    @property
    def data(self) -> Any:
        return SimpleNamespace(ptr=self.host.ctypes.data, device_id=0, device=self.device)

    def get(self, stream: object = None, order: Any = "C", out: Any = None, **_: object) -> Any:
        if out is None:
            return self.host.copy(order)
        out[...] = self.host
        return out

    def set(self, source: Any, stream: object = None) -> None:
        self.host[...] = source

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "host":
            raise AttributeError(name)
        value = getattr(self.host, name)
        return on_gpu(value, name) if callable(value) else _wrapped(value)

    def __array__(self, *args: object, **kwargs: object) -> Any:
        raise TypeError(
            "Implicit conversion to a NumPy array is not allowed. "
            "Please use `.get()` to construct a NumPy array explicitly."
        )

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        if len(outputs := kwargs.get("out", ())) == 1:
            kwargs["out"] = outputs[0]
        return on_gpu(getattr(ufunc, method), ufunc.__name__)(*args, **kwargs)

    def __array_function__(self, function: Any, types: object, args: Any, kwargs: Any) -> Any:
        return on_gpu(function, function.__name__)(*args, **kwargs)

    def __iter__(self) -> Any:
        return map(_wrapped, self.host)

    __getitem__, __setitem__, __len__, __bool__, __int__, __float__, __complex__, __index__ = map(
        _forwarded,
        [f"__{each}__" for each in "getitem setitem len bool int float complex index".split()],  # noqa: SIM905
    )
    __repr__, __str__, __format__ = map(_forwarded, ("__repr__", "__str__", "__format__"))


def asnumpy(array: Any, *args: Any, **kwargs: Any) -> Any:
    return array.get(*args, **kwargs) if isinstance(array, ndarray) else np.asarray(array)


def sampler(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """CuPy's samplers all take a `dtype`."""

    @functools.wraps(function)
    def sample(*args: Any, dtype: Any = None, **kwargs: Any) -> Any:
        result = on_gpu(function, name)(*args, **kwargs)
        if isinstance(result, int | float):
            result = ndarray.around(np.asarray(result))
        return result if dtype is None else result.astype(dtype)

    return sample
