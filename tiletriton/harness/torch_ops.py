"""The ops of torch that do something else on a GPU than on the host.

Programs compare their kernels with these, within tolerances that they found on a GPU.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from tiletriton.executor import SUM_STEP

#: On a GPU, torch and a kernel share one library for these. Here both compute in f64.
_FUNCTIONS = frozenset(
    ("cos", "cosh", "exp", "exp2", "log", "log2", "rsqrt", "sin", "sinh", "sqrt", "tan", "tanh")
)
#: On a GPU, torch and a kernel add up a product in the same steps.
_PRODUCTS = frozenset(("matmul", "mm", "bmm", "__matmul__", "linear"))
#: The host sums their gradients in 16 bits.
_NORMS = frozenset(("layer_norm", "group_norm"))
_SHORT = torch.float16, torch.bfloat16


def compute(func: Callable[..., Any], name: str, args: Sequence[Any], kwargs: Any) -> Any:
    if name == "record_stream":
        return None
    if name in ("numpy", "__array__") and not kwargs.get("force"):
        raise TypeError(
            "can't convert cuda:0 device type tensor to numpy. "
            "Use Tensor.cpu() to copy the tensor to host memory first."
        )
    if name == "__repr__":
        return f"{func(*args, **kwargs)[:-1]}, device='cuda:0')"
    if name == "abs" and args and args[0].dtype == torch.bool:
        return args[0].clone()
    if name == "scaled_dot_product_attention":
        with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.MATH]):
            return func(*args, **kwargs)
    if name in _FUNCTIONS and not kwargs:
        is_single = torch.result_type(args[0], 1.0) == torch.float32
        return func(args[0].float().double()).float() if is_single else func(*args)
    if name in _PRODUCTS | _NORMS and "out" not in kwargs and not torch.is_autocast_enabled("cpu"):
        return _widely(func, name, args, kwargs)
    return func(*args, **kwargs)


def _widely(func: Callable[..., Any], name: str, args: Sequence[Any], kwargs: Any) -> Any:
    # Only the GPU's version has this argument.
    wanted = kwargs.pop("out_dtype", None)
    types = {each.dtype for each in (*args, *kwargs.values()) if isinstance(each, torch.Tensor)}
    rounds = name in _PRODUCTS and types == {torch.float32} and _allows_tf32()
    if len(types) != 1 or not (rounds or wanted or types.issubset(_SHORT)):
        return func(*args, **kwargs)

    wide = [each.float() if isinstance(each, torch.Tensor) else each for each in args]
    kwargs = {key: x.float() if isinstance(x, torch.Tensor) else x for key, x in kwargs.items()}
    if rounds:
        wide[:2] = map(_to_tf32, wide[:2])
    elif name in _PRODUCTS and len(wide) == 2 and not kwargs:
        left, right = wide[0], wide[1].t() if name == "linear" else wide[1]
        if left.dim() > 1 and right.dim() > 1 and left.shape[-1] == right.shape[-2] > 0:
            pairs = zip(left.split(SUM_STEP, -1), right.split(SUM_STEP, -2), strict=True)
            return functools.reduce(torch.add, (a @ b for a, b in pairs)).to(wanted or types.pop())
    return func(*wide, **kwargs).to(wanted or types.pop())


def _allows_tf32() -> bool:
    return bool(torch.backends.cuda.matmul.fp32_precision == "tf32")


def _to_tf32(tensor: Any) -> Any:
    """Its gradient passes unchanged."""
    plain = tensor.detach()
    bits = plain.view(torch.int32)
    rounded = (bits + 0xFFF + (bits >> 13 & 1) & -0x2000).view(torch.float32)
    return tensor + (rounded - plain).nan_to_num(0, 0, 0)
