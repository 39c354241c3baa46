"""Host tensors that pass for `cuda` ones, and keep apart from the others as those do.

The mark is on the storage, so that views, parameters and `.data` share it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _device

from tiletriton.executor import poison
from tiletriton.harness import cupy_arrays
from tiletriton.harness.torch_ops import compute

CUDA = torch.device("cuda", 0)
_MARK = "_tiletriton_on_gpu"
#: What a marked tensor answers, by attribute or method.
_ANSWERS = {"is_cuda": True, "is_cpu": False, "device": CUDA, "get_device": 0, "is_pinned": False}
#: These take host tensors after a first one on the GPU. The result is where that one is.
_FOLLOW_FIRST = frozenset((
    *("__getitem__", "__setitem__", "__set__", "index_put", "index_put_", "copy_", "set_"),
    *("view_as", "expand_as", "reshape_as", "resize_as_", "is_same_size", "tensor_split"),
    *("_has_compatible_shallow_copy_type", "module_load", "ctc_loss", "_foreach_copy_"),
    *("_pack_padded_sequence", "_pad_packed_sequence", "result_type", "new_tensor"),
    *("grad", "backward"),
))  # fmt: skip
_ALLOCATIONS = frozenset(("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"))
_CONVERSIONS = frozenset(("tensor", "as_tensor", "asarray"))
_MOVES = frozenset(("to", "cuda", "cpu", "type_as"))


def is_cuda(device: object) -> bool:
    """Whether a `device` argument names the GPU."""
    if type(device) is not int and not isinstance(device, str | torch.device):
        return False
    kind, _, number = (f"cuda:{device}" if type(device) is int else str(device)).partition(":")
    if kind == "cuda" and number not in ("", "0"):
        raise RuntimeError("CUDA error: invalid device ordinal")
    return kind == "cuda"


def _holder(tensor: Any) -> Any:
    try:
        return tensor.untyped_storage()
    except (RuntimeError, ValueError):
        return tensor


def on_gpu(tensor: Any) -> bool:
    return getattr(_holder(tensor), _MARK, False)


def tensors_in(value: object) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, tuple | list):
        for item in value:
            yield from tensors_in(item)


def mark(value: Any) -> Any:
    for tensor in tensors_in(value):
        if not tensor.is_meta:
            setattr(_holder(tensor), _MARK, True)
    return value


def storage_tag(storage: Any) -> str | None:
    return str(CUDA) if getattr(getattr(storage, "_untyped_storage", storage), _MARK, 0) else None


def restore_storage(storage: Any, tag: str) -> Any:
    if not is_cuda(tag):
        return None
    setattr(getattr(storage, "_untyped_storage", storage), _MARK, True)
    return storage


def from_dlpack(array: Any, *args: Any, **kwargs: Any) -> Any:
    if isinstance(array, cupy_arrays.ndarray):
        return mark(torch.from_numpy(array.host))
    return torch.utils.dlpack.from_dlpack(array, *args, **kwargs)


def _placed(result: Any, sources: Sequence[Any], *, to_gpu: bool) -> Any:
    """A move between devices copies."""
    if any(_holder(each) is _holder(result) and on_gpu(each) != to_gpu for each in sources):
        result = result.clone()
    return mark(result) if to_gpu else result


def _move(func: Callable[..., Any], tensor: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if func.__name__ in ("cuda", "cpu"):
        to_gpu = func.__name__ == "cuda" and is_cuda([*args, kwargs.get("device") or CUDA][0] or 0)
        return _placed(tensor.cpu(), [tensor], to_gpu=to_gpu)
    place = [*args, kwargs.get("device", kwargs.get("other"))][0]
    if isinstance(place, torch.Tensor):
        to_gpu = on_gpu(place)
    elif place is None or isinstance(place, torch.dtype):
        to_gpu = is_cuda(kwargs["device"]) if kwargs.get("device") is not None else on_gpu(tensor)
    else:
        to_gpu = is_cuda(place)
    args[:1] = ["cpu"] if args and is_cuda(args[0]) else args[:1]
    kwargs |= {"device": "cpu"} if is_cuda(kwargs.get("device")) else {}
    return _placed(func(tensor, *args, **kwargs), [tensor], to_gpu=to_gpu)


def _is_on_gpu(name: str, tensors: Sequence[Any]) -> bool:
    """Where an op runs. A host tensor with no axes counts as a number."""
    places = list(map(on_gpu, tensors))
    if not any(places) or all(places):
        return any(places)
    if name in _FOLLOW_FIRST and (places[0] or name != "__getitem__"):
        return places[0]
    if any(each.dim() and not place for each, place in zip(tensors, places, strict=True)):
        raise RuntimeError(
            "Expected all tensors to be on the same device, "
            f"but found at least two devices, cuda:0 and cpu! (in `{name}`)"
        )
    return True


class CudaIsHost(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self,
        func: Any,
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        name = getattr(func, "__name__", "")
        result = _call(func, name, args, dict(kwargs or {}))
        if name in _ALLOCATIONS and poison.is_wanted() and result.layout == torch.strided:
            storage = result.untyped_storage()
            poison.fill(storage.data_ptr(), storage.nbytes() * (not result.is_meta))
        return result


def _call(func: Any, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if name in ("_parse_to", "device"):
        return func(*args, **kwargs)
    asked = getattr(func.__self__, "__name__", "") if name == "__get__" else name
    if asked in _ANSWERS and on_gpu(args[0]):
        return _ANSWERS[asked]
    if name in _MOVES and isinstance(args[0], torch.Tensor):
        return _move(func, args[0], list(args[1:]), kwargs)
    if name == "pin_memory":
        return args[0].clone()
    kwargs.pop("pin_memory", None)
    if name in _CONVERSIONS and args and isinstance(args[0], cupy_arrays.ndarray):
        args = from_dlpack(args[0]), *args[1:]
    tensors, device = list(tensors_in([*args, *kwargs.values()])), kwargs.get("device")
    if device is None and func in _device._device_constructors():
        # `torch.set_default_device` is a mode too, and one that comes after this.
        device = _device.CURRENT_DEVICE or (None if name in _CONVERSIONS else "cpu")
    if device is not None:
        return _create(func, args, kwargs, tensors, device)
    if not _is_on_gpu(name, tensors):
        return func(*args, **kwargs)
    return mark(compute(func, name, args, kwargs))


def _create(func: Any, args: Sequence[Any], kwargs: Any, tensors: list[Any], device: Any) -> Any:
    to_gpu, generator = is_cuda(device), kwargs.get("generator")
    if generator is not None and is_cuda(generator.device) != to_gpu:
        wanted, found = torch.device(device).type, generator.device.type
        raise RuntimeError(f"Expected a '{wanted}' device type for generator but found '{found}'")
    result = func(*args, **kwargs | {"device": "cpu" if to_gpu else device})
    if not isinstance(result, torch.Tensor):
        return mark(result) if to_gpu else result
    if to_gpu and not tensors and func in (torch.as_tensor, torch.asarray):
        result = result.clone()
    return _placed(result, tensors, to_gpu=to_gpu)
