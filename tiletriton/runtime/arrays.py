"""Reads the address, layout and device of any array, without copying it."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tiletriton.errors import ArgumentError
from tiletriton.runtime import dlpack, operators
from tiletriton.runtime.dtypes import NUMBERS, dtype_name

VECTOR_BYTES = 16


class Place(NamedTuple):
    """Where memory lives: the runtime ("cpu", "cuda" or "hip") and the device's number."""

    runtime: str
    number: int = 0

    def __str__(self) -> str:
        return "the host" if self == HOST else f"{self.runtime}:{self.number}"


HOST = Place("cpu")


class Array(NamedTuple):
    """An array argument. Strides count elements. One that is only described has no place."""

    pointer: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: str
    place: Place | None
    writable: bool = True
    #: Gives the current stream of the array's library.
    stream: Callable[[], int] | None = None
    #: Keeps the memory alive.
    owner: object = None

    @property
    def itemsize(self) -> int:
        return NUMBERS[self.dtype].size

    @property
    def span(self) -> int:
        """Bytes from the first element to the end of the last."""
        if 0 in self.shape:
            return 0
        last = sum((n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True))
        return (last + 1) * self.itemsize

    @property
    def may_overlap(self) -> bool:
        """Whether two indices might name one element."""
        reach = 1
        for stride, size in sorted(zip(self.strides, self.shape, strict=True)):
            if size > 1 and stride < reach:
                return True
            reach += stride * max(size - 1, 0)
        return False


@dataclass(frozen=True)
class ArraySpec:
    """Describes an array for `triton_kernel` and `code_triton`, with no memory and no device.

    `strides` count elements, and default to row-major. `alignment` is in bytes.
    """

    shape: tuple[int, ...]
    dtype: object
    strides: tuple[int, ...] | None = None
    alignment: int = VECTOR_BYTES


def row_major(shape: Sequence[int]) -> tuple[int, ...]:
    strides = [1] * len(shape)
    for axis in reversed(range(1, len(shape))):
        strides[axis - 1] = strides[axis] * max(shape[axis], 1)
    return tuple(strides)


def as_array(value: object) -> Array | None:
    """The array behind a value, or None if it is not one."""
    kind: type = type(value)
    reader = _reader_for(kind)
    if reader is None and hasattr(value, "__cuda_array_interface__"):
        reader = _from_cuda_interface
    return reader and _checked(reader(value))


@functools.lru_cache(maxsize=256)
def _reader_for(kind: type) -> Callable[[Any], Array] | None:
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if issubclass(kind, Array):
        return lambda array: array
    if issubclass(kind, ArraySpec):
        return _from_spec
    if issubclass(kind, np.ndarray):
        return _from_numpy
    if torch and issubclass(kind, torch.Tensor):
        return _from_torch
    if cupy and issubclass(kind, cupy.ndarray):
        return _from_cupy
    if hasattr(kind, "__dlpack__") and hasattr(kind, "__dlpack_device__"):
        return _from_dlpack
    return None


def _checked(array: Array) -> Array:
    if min(array.strides, default=0) < 0:
        if any(n > 1 and stride < 0 for n, stride in zip(array.shape, array.strides, strict=True)):
            raise ArgumentError("negative strides are not supported; pass a copy of the array")
        array = array._replace(strides=tuple(map(abs, array.strides)))
    if not array.pointer and array.span:
        raise ArgumentError("the array has no memory of its own")
    if array.pointer % array.itemsize and array.span:
        raise ArgumentError(f"the array is not aligned to its {array.itemsize}-byte elements")
    return array


def _in_elements(shape: Sequence[int], strides: Sequence[int], dtype: str) -> tuple[int, ...]:
    size = NUMBERS[dtype].size
    if any(stride % size and n > 1 for n, stride in zip(shape, strides, strict=True)):
        raise ArgumentError(f"the strides {tuple(strides)} are not whole {size}-byte elements")
    return tuple(stride // size for stride in strides)


def _from_spec(spec: ArraySpec) -> Array:
    try:
        shape = tuple(map(operator.index, spec.shape))
        strides = tuple(map(operator.index, spec.strides or row_major(shape)))
        alignment = operator.index(spec.alignment)
    except TypeError as error:
        raise ArgumentError(f"{spec} needs tuples of integers for its shape and strides") from error
    if len(strides) != len(shape) or min((*shape, alignment - 1)) < 0:
        raise ArgumentError(f"{spec} describes no array")
    return Array(alignment, shape, strides, dtype_name(spec.dtype), None)


def _from_numpy(array: np.ndarray[Any, Any]) -> Array:
    dtype = dtype_name(array.dtype)
    strides = _in_elements(array.shape, array.strides, dtype)
    return Array(
        array.ctypes.data, array.shape, strides, dtype, HOST, array.flags.writeable, None, array
    )


@functools.cache
def _torch_stream(number: int) -> Callable[[], int]:
    torch = sys.modules["torch"]
    raw = getattr(torch._C, "_cuda_getCurrentRawStream", None)
    if raw is not None:
        return functools.partial(raw, number)
    return lambda: int(torch.cuda.current_stream(number).cuda_stream)


def _from_torch(tensor: Any) -> Array:
    torch, number = sys.modules["torch"], tensor.get_device()
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_neg():
        raise ArgumentError("only plain strided tensors are supported")
    layout = tuple(tensor.shape), tensor.stride(), dtype_name(tensor.dtype)
    if tensor.is_meta:
        return Array(VECTOR_BYTES + tensor.storage_offset() * tensor.itemsize, *layout, None)
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise ArgumentError(
            f"a {type(tensor).__name__} has no memory of its own; "
            "pass plain tensors, and under torch.compile launch from a tiletriton.torch_op"
        )
    promised = operators.read_only.get()
    writable = not (promised and tensor.numel() and tensor.untyped_storage().data_ptr() in promised)
    if tensor.is_cpu:
        return Array(tensor.data_ptr(), *layout, HOST, writable, None, tensor)
    if not tensor.is_cuda:
        raise ArgumentError(f"tensors on {tensor.device} are not supported")
    # ROCm's PyTorch calls its devices `cuda` too.
    place = Place("hip" if torch.version.hip else "cuda", number)
    return Array(tensor.data_ptr(), *layout, place, writable, _torch_stream(number), tensor)


@functools.cache
def cupy_stream(number: int) -> Callable[[], int]:
    current = sys.modules["cupy"].cuda.get_current_stream
    return lambda: int(current(number).ptr)


def _from_cupy(array: Any) -> Array:
    runtime = "hip" if sys.modules["cupy"].cuda.runtime.is_hip else "cuda"
    dtype, place = dtype_name(array.dtype), Place(runtime, array.data.device_id)
    strides = _in_elements(array.shape, array.strides, dtype)
    return Array(
        array.data.ptr, array.shape, strides, dtype, place, True, cupy_stream(place.number), array
    )


def _from_cuda_interface(value: Any) -> Array:
    from tiletriton.runtime.devices import place_of

    interface = value.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise ArgumentError("masked arrays are not supported")
    (pointer, readonly), shape = interface["data"], tuple(interface["shape"])
    dtype, strides = dtype_name(interface["typestr"]), interface.get("strides")
    strides = _in_elements(shape, strides, dtype) if strides else row_major(shape)
    stream = interface.get("stream")
    current = None if stream is None else lambda: int(stream)
    return Array(pointer, shape, strides, dtype, place_of(pointer), not readonly, current, value)


def _from_dlpack(value: Any) -> Array:
    from tiletriton.runtime.devices import device_at

    place, stream = Place(*dlpack.device(value)), None
    if place != HOST:
        if _names_stream(value):
            return _from_cuda_interface(value)
        # The exporter makes this stream wait for the array. On CUDA, the protocol spells 0 as 1.
        stream = device_at(place).default_stream() or int(place.runtime == "cuda")
    found = dlpack.read(value, stream)
    strides = found.strides or row_major(found.shape)
    return Array(
        found.pointer, found.shape, strides, found.dtype, place, found.writable, None, found
    )


def _names_stream(value: Any) -> bool:
    """DLPack has no way to tell a library's current stream; the CUDA array interface has."""
    return getattr(value, "__cuda_array_interface__", {}).get("stream") is not None
