"""Reads the address, layout and device of any array, without copying it."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiletriton.abi.arguments import HOST, VECTOR_BYTES, Array, Handover, Place, Producer
from tiletriton.base.dtypes import NUMBERS, dtype_name
from tiletriton.base.errors import ArgumentError
from tiletriton.runtime import dlpack
from tiletriton.runtime.devices import cupy_stream, gpu_at, place_of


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
    """The array behind a value. None if it is not one, or only DLPack can tell: see `is_dlpack`."""
    kind: type = type(value)
    reader = _reader_for(kind)
    if reader is None and not is_dlpack(value) and _interface_of(value):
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
    return None


def library_of(kind: type) -> str | None:
    """The name of torch or CuPy for their plain arrays, whose attributes mean what they say."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and kind in (torch.Tensor, torch.nn.Parameter):
        return "torch"
    return "cupy" if cupy and kind is cupy.ndarray else None


def is_dlpack(value: object) -> bool:
    """DLPack can't tell a library's current stream, so an interface that names one comes first."""
    kind = type(value)
    exports = hasattr(kind, "__dlpack__") and hasattr(kind, "__dlpack_device__")
    # From NumPy 2.6 on, so do its scalars.
    if not exports or issubclass(kind, np.generic):
        return False
    return Place(*dlpack.device(value)) == HOST or _interface_of(value).get("stream") is None


def _interface_of(value: object) -> dict[str, Any]:
    try:
        return getattr(value, "__cuda_array_interface__", {})
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise ArgumentError(f"the {type(value).__name__} can't be exported: {error}") from error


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
        strides = tuple(
            map(operator.index, row_major(shape) if spec.strides is None else spec.strides)
        )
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
def _torch_stream(number: int) -> Producer:
    torch = sys.modules["torch"]
    raw = getattr(torch._C, "_cuda_getCurrentRawStream", None)
    if raw is not None:
        return Producer(functools.partial(raw, number))
    return Producer(lambda: int(torch.cuda.current_stream(number).cuda_stream))


def _from_torch(tensor: Any) -> Array:
    torch = sys.modules["torch"]
    if torch.nn.parameter.is_lazy(tensor):
        raise ArgumentError("a lazy module's parameter has no memory until the module's first call")
    if tensor.layout != torch.strided or tensor.is_nested:
        raise ArgumentError("only plain strided tensors are supported")
    if tensor.is_neg():
        raise ArgumentError(
            "its memory holds the negated values, and only plain strided tensors are supported; "
            "pass `tensor.resolve_neg()`"
        )
    layout = tuple(tensor.shape), tensor.stride(), dtype_name(tensor.dtype)
    offset = tensor.storage_offset() * tensor.itemsize
    if tensor.is_meta:
        return Array(VECTOR_BYTES + offset, *layout, None)
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise ArgumentError(
            f"a {type(tensor).__name__} has no memory of its own; "
            "pass plain tensors, and under torch.compile launch from a tiletriton.torch_op"
        )
    try:
        pointer, capacity = tensor.data_ptr(), tensor.untyped_storage().nbytes()
    except RuntimeError as error:
        raise ArgumentError(
            "the tensor has no memory of its own, as under torch.vmap or torch.func.grad; "
            "launch from a tiletriton.torch_op, and register its rule for that transform"
        ) from error
    if tensor.is_cpu:
        array = Array(pointer, *layout, HOST, owner=tensor)
    elif tensor.is_cuda:
        # ROCm's PyTorch calls its devices `cuda` too.
        place = Place("hip" if torch.version.hip else "cuda", tensor.get_device())
        array = Array(pointer, *layout, place, True, _torch_stream(place.number), tensor)
    else:
        raise ArgumentError(f"tensors on {tensor.device} are not supported")
    if (span := array.span) and offset + span > capacity:
        raise ArgumentError(
            f"the tensor needs {offset + span} bytes, and its storage was resized to {capacity}"
        )
    return array


def _from_cupy(array: Any) -> Array:
    runtime = "hip" if sys.modules["cupy"].cuda.runtime.is_hip else "cuda"
    dtype, place = dtype_name(array.dtype), Place(runtime, array.data.device_id)
    strides = _in_elements(array.shape, array.strides, dtype)
    # Its CUDA array interface names the current stream. Were that stream to wait in turn,
    # launches on two other streams could never run side by side.
    producer = Producer(cupy_stream(place.number), Handover.WAIT)
    return Array(array.data.ptr, array.shape, strides, dtype, place, True, producer, array)


@dataclass(frozen=True)
class _Handle:
    """A fixed stream. Unlike a closure, it equals another with the same handle."""

    handle: int

    def __call__(self) -> int:
        return self.handle


def _from_cuda_interface(value: Any) -> Array:
    interface = _interface_of(value)
    if interface.get("mask") is not None:
        raise ArgumentError("masked arrays are not supported")
    try:
        pointer, readonly = operator.index(interface["data"][0]), interface["data"][1]
        shape, dtype = (
            tuple(map(operator.index, interface["shape"])),
            dtype_name(interface["typestr"]),
        )
        strides, stream = interface.get("strides"), interface.get("stream")
        if strides is not None:
            strides = _in_elements(shape, tuple(map(operator.index, strides)), dtype)
        producer = None if stream is None else Producer(_Handle(int(stream)), Handover.BOTH)
    except ArgumentError:
        raise
    except (LookupError, TypeError, ValueError) as error:
        raise ArgumentError(f"its CUDA array interface is malformed: {error!r}") from error
    strides = strides or row_major(shape)
    return Array(pointer, shape, strides, dtype, place_of(pointer), not readonly, producer, value)


def from_dlpack(value: Any, stream: int | None) -> Array:
    """The exporter makes the launch's stream wait for the array. None is the device's default."""
    place = Place(*dlpack.device(value))
    if place == HOST:
        stream = None
    else:
        stream = gpu_at(place).default_stream() if stream is None else stream
        # On CUDA, the protocol spells the default stream as 1.
        stream = stream or int(place.runtime == "cuda")
    found = dlpack.read(value, stream)
    strides, writable = found.strides or row_major(found.shape), found.writable
    array = Array(found.pointer, found.shape, strides, found.dtype, place, writable, None, found)
    return _checked(array._replace(writable=writable and not found.is_copy, is_copy=found.is_copy))
