"""The vendor's libraries: through torch where it sees the GPU, else through CuPy."""

import functools
import math

import cupy

from bench.timing import Run
from bench.workloads import EPS, softmax_of


def _with_torch(torch):
    functional = torch.nn.functional
    torch.backends.cuda.matmul.allow_tf32 = True

    def layernorm_backward(dy, x, means, scales, weight):
        statistics = means[:, None], scales[:, None]
        backward = torch.ops.aten.native_layer_norm_backward
        return backward(dy, x, weight.shape, *statistics, weight, weight, [True] * 3)

    def attention(q, k, v):
        backends = torch.nn.attention.SDPBackend
        best = [backends.CUDNN_ATTENTION, backends.FLASH_ATTENTION, backends.MATH]
        with torch.nn.attention.sdpa_kernel(best, set_priority=True):
            return functional.scaled_dot_product_attention(q, k, v, is_causal=True)

    return {
        "add": lambda a, b, c: torch.add(a, b, out=c),
        "transpose": lambda x, y: y.copy_(x.T),
        "matmul": lambda a, b, c: torch.matmul(a, b, out=c),
        "layernorm": lambda x, weight, bias: functional.layer_norm(
            x, weight.shape, weight, bias, EPS
        ),
        "layernorm_backward": layernorm_backward,
        "softmax": lambda x: torch.softmax(x, 1),
        "fft": torch.fft.fft,
        "attention": attention,
    }


def _layernorm(x, weight, bias):
    centered = x - x.mean(1, keepdims=True)
    return centered / cupy.sqrt((centered**2).mean(1, keepdims=True) + EPS) * weight + bias


def _attention(q, k, v):
    scores = q @ k.swapaxes(2, 3) / math.sqrt(q.shape[3])
    return softmax_of(cupy, cupy.where(cupy.tri(q.shape[2], dtype=bool), scores, -math.inf)) @ v


_WITH_CUPY = {
    "add": cupy.add,
    "transpose": lambda x, y: cupy.copyto(y, x.T),
    "matmul": lambda a, b, c: cupy.matmul(a, b, out=c),
    "layernorm": _layernorm,
    "softmax": functools.partial(softmax_of, cupy),
    "fft": lambda signal: cupy.fft.fft(signal),
    "attention": _attention,
}


@functools.cache
def gpu_torch():
    """torch, if it is installed and sees the GPU."""
    try:
        import torch
        import torch.nn.attention
    except ImportError:
        return None
    return torch if torch.cuda.is_available() else None


def counterpart(name: str, *arrays) -> Run | None:
    if torch := gpu_torch():
        return functools.partial(_with_torch(torch)[name], *map(torch.from_dlpack, arrays))
    return functools.partial(_WITH_CUPY[name], *arrays) if name in _WITH_CUPY else None
