"""The data, launches and reference results of each workload.

A workload is made for an array library `xp`, NumPy or CuPy. Without `full` it is small enough for
the CPU executor, and has the same tiles.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from bench import kernels


class Step(NamedTuple):
    kernel: Any
    grid: tuple[int, ...]
    args: tuple[Any, ...]


@dataclass
class Workload:
    steps: list[Step]
    outputs: list[Any]
    #: Computes what `outputs` should hold, in higher precision.
    reference: Callable[[], list[Any]]
    #: The largest ‖output - reference‖ / ‖reference‖ that passes.
    tolerance: float
    #: The least traffic to memory, for a workload that bandwidth limits.
    bytes_moved: int = 0
    #: The name of its counterpart in `bench.libraries`, and that one's arguments.
    library: tuple[Any, ...] = ()
    #: Arrays that must be zero before each run. Clearing them is part of the time.
    cleared: list[Any] = field(default_factory=list)


@dataclass
class Setting:
    xp: Any
    full: bool
    multiprocessors: int = 4
    #: "C" or "F", for the arrays of the workloads that have Julia twins.
    order: str = "C"

    def __post_init__(self) -> None:
        self.random = self.xp.random.RandomState(0)

    def size(self, full: Any, small: Any) -> Any:
        return full if self.full else small

    def normal(self, *shape: int, dtype: str = "f4", scale: float = 1.0) -> Any:
        return (self.random.standard_normal(shape) * scale).astype(dtype, order=self.order)

    def zeros(self, *shape: int, dtype: str = "f4") -> Any:
        return self.xp.zeros(shape, dtype, order=self.order)


def cdiv(a: int, b: int) -> int:
    return -(-a // b)


def wide(array: Any) -> Any:
    return array.astype("f8")


def vadd(s: Setting) -> Workload:
    n = s.size(1 << 27, 1 << 12)
    a, b, c = s.normal(n), s.normal(n), s.zeros(n)
    step = Step(kernels.vadd, (n // 1024,), (a, b, c, 1024))
    return Workload([step], [c], lambda: [a + b], 0, 12 * n, ("add", a, b, c))


def transpose(s: Setting) -> Workload:
    n = s.size(8192, 128)
    x, y = s.normal(n, n), s.zeros(n, n)
    step = Step(kernels.transpose, (n // 64, n // 64), (x, y, 64, 64))
    return Workload([step], [y], lambda: [x.T], 0, 8 * n * n, ("transpose", x, y))


def matmul(s: Setting, dtype: str, tile: tuple[int, int, int]) -> Workload:
    n = s.size(4096, 256)
    a, b, c = s.normal(n, n, dtype=dtype), s.normal(n, n, dtype=dtype), s.zeros(n, n, dtype=dtype)
    step = Step(kernels.matmul, (n // tile[0] * (n // tile[1]),), (a, b, c, *tile))
    return Workload([step], [c], lambda: [wide(a) @ wide(b)], 5e-4, library=("matmul", a, b, c))


def batched_matmul(s: Setting) -> Workload:
    batch, m, k, n = s.size((8, 1024, 512, 2048), (2, 128, 128, 256))
    a, b, c = s.normal(batch, m, k), s.normal(batch, k, n), s.zeros(batch, m, n)
    step = Step(kernels.batched_matmul, (batch, m // 128, n // 128), (a, b, c, 128, 128, 64))
    return Workload([step], [c], lambda: [wide(a) @ wide(b)], 5e-4, library=("matmul", a, b, c))


EPS = 1e-5


def _normalized(x: Any) -> tuple[Any, Any, Any]:
    mean = wide(x).mean(1, keepdims=True)
    scale = (wide(x).var(1, keepdims=True) + EPS) ** -0.5
    return (x - mean) * scale, mean, scale


def layernorm_forward(s: Setting) -> Workload:
    m, n = s.size((4096, 4096), (16, 2048))
    x, weight, bias = s.normal(m, n), s.normal(n), s.normal(n)
    x -= 2
    y, means, scales = s.zeros(m, n), s.zeros(m), s.zeros(m)

    def reference() -> list[Any]:
        normal, mean, scale = _normalized(x)
        return [normal * weight + bias, mean[:, 0], scale[:, 0]]

    step = Step(kernels.layernorm_forward, (m,), (x, weight, bias, y, means, scales, EPS, 1024))
    library = ("layernorm", x, weight, bias)
    return Workload([step], [y, means, scales], reference, 1e-5, 8 * m * n, library)


def layernorm_backward(s: Setting) -> Workload:
    m, n, groups = s.size((4096, 4096, 64), (64, 2048, 32))
    x, weight, dy = s.normal(m, n) - 2, s.normal(n), s.normal(m, n)
    normal, mean, scale = _normalized(x)
    means, scales = mean[:, 0].astype("f4"), scale[:, 0].astype("f4")
    dx, dweight, dbias = s.zeros(m, n), s.zeros(n), s.zeros(n)
    partial = [s.zeros(groups, n), s.zeros(groups, n)]
    locks = s.zeros(groups, dtype="i4")

    def reference() -> list[Any]:
        weighted = wide(dy) * weight
        slope, offset = (each.mean(1, keepdims=True) for each in (normal * weighted, weighted))
        return [(weighted - normal * slope - offset) * scale, (dy * normal).sum(0), wide(dy).sum(0)]

    steps = [
        Step(
            kernels.layernorm_backward,
            (m,),
            (x, weight, means, scales, dy, dx, *partial, locks, 1024),
        ),
        Step(kernels.sum_groups, (n // 1024,), (*partial, dweight, dbias, 32, 1024)),
    ]
    library = ("layernorm_backward", dy, x, means, scales, weight)
    return Workload(steps, [dx, dweight, dbias], reference, 1e-5, 12 * m * n, library, partial)


def softmax_of(xp: Any, x: Any) -> Any:
    powers = xp.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def softmax(s: Setting, *, chunked: bool) -> Workload:
    m, n = s.size(4096, 32), 4096
    x, y = s.normal(m, n), s.zeros(m, n)
    if chunked:
        step = Step(kernels.chunked_softmax, (4 * s.multiprocessors,), (x, y, m, n, 1024))
    else:
        step = Step(kernels.softmax, (2 * s.multiprocessors,), (x, y, m, n))
    return Workload(
        [step], [y], lambda: [softmax_of(s.xp, wide(x))], 1e-5, 8 * m * n, ("softmax", x)
    )


def fft(s: Setting) -> Workload:
    batch, radix, line = s.size(256, 2), 16, 64
    n = radix**3
    x, y = s.normal(batch, 2 * n // line, line), s.zeros(batch, 2 * n // line, line)
    signal = x.reshape(batch, -1).view("c8")

    def roots(columns: int, period: int) -> Any:
        table = np.exp(-2j * np.pi * np.outer(range(radix), range(columns)) / period)
        return s.xp.asarray(np.stack([table.real, table.imag], -1).astype("f4"))

    def reference() -> list[Any]:
        host = signal if s.xp is np else signal.get()
        return [s.xp.asarray(np.fft.fft(host.astype("c16")).view("f8").reshape(y.shape))]

    tables = [*(roots(radix, radix) for _ in range(3)), roots(radix**2, n), roots(radix, radix**2)]
    step = Step(kernels.fft, (batch,), (x, y, *tables, radix, line))
    return Workload([step], [y], reference, 1e-5, library=("fft", signal))


def attention(s: Setting, full: tuple[int, ...] = (8, 16, 1024, 64)) -> Workload:
    batch, heads, length, depth = shape = s.size(full, (1, 2, 384, full[-1]))
    q, k, v = (s.normal(*shape, dtype="f2") for _ in range(3))
    out, scale = s.zeros(*shape, dtype="f2"), 1 / math.sqrt(depth)

    def reference() -> list[Any]:
        scores = wide(q) @ wide(k).swapaxes(2, 3) * scale
        scores = s.xp.where(s.xp.tri(length, dtype=bool), scores, -math.inf)
        return [softmax_of(s.xp, scores) @ wide(v)]

    args = (q, k, v, out, scale, heads, depth, 128, 128)
    step = Step(kernels.attention, (length // 128, batch * heads), args)
    return Workload([step], [out], reference, 1e-3, library=("attention", q, k, v))


def mixture_of_experts(s: Setting) -> Workload:
    tokens, count, copies, hidden, inner = s.size((256, 32, 8, 1024, 2048), (24, 4, 2, 128, 128))
    xp, tile, total = s.xp, (128, 128, 64), tokens * copies
    x = s.normal(tokens, hidden, dtype="f2")
    first = s.normal(count, 2 * inner, hidden, dtype="f2", scale=hidden**-0.5)
    second = s.normal(count, hidden, inner, dtype="f2", scale=inner**-0.5)
    gates = abs(s.normal(total, dtype="f2"))
    choices = np.random.default_rng(0).random((tokens, count)).argsort(1)[:, :copies].ravel()

    # Each expert's slots fill whole tiles; the padding points past the end of the arrays.
    mine = [np.flatnonzero(choices == expert) for expert in range(count)]
    padded = [np.pad(each, (0, -len(each) % tile[0]), constant_values=total) for each in mine]
    slots = xp.asarray(np.concatenate(padded).astype("i4"))
    experts = xp.asarray(np.repeat(range(count), [len(p) // tile[0] for p in padded]).astype("i4"))
    both, active, y = (s.zeros(total, n, dtype="f2") for n in (2 * inner, inner, hidden))

    def product(source: Any, weights: Any, result: Any, copies: int, gated: bool) -> Step:
        args = (source, weights, result, gates, slots, experts, copies, gated, *tile)
        return Step(kernels.expert_matmul, (len(experts) * cdiv(weights.shape[1], tile[1]),), args)

    def reference() -> list[Any]:
        result = xp.zeros(y.shape)
        for expert, rows in enumerate(map(xp.asarray, mine)):
            gate, up = xp.split(wide(x[rows // copies]) @ wide(first[expert]).T, 2, 1)
            activated = gate / (1 + xp.exp(-gate)) * up
            result[rows] = activated @ wide(second[expert]).T * gates[rows, None]
        return [result]

    steps = [
        product(x, first, both, copies, False),
        Step(kernels.swiglu, (total,), (both[:, :inner], both[:, inner:], active, inner)),
        product(active, second, y, 1, True),
    ]
    return Workload(steps, [y], reference, 2e-3, first.nbytes + second.nbytes)


#: The eleven that the geometric means cover.
STANDARD: dict[str, Callable[[Setting], Workload]] = {
    "vadd": vadd,
    "transpose": transpose,
    "matmul tf32": functools.partial(matmul, dtype="f4", tile=(64, 64, 64)),
    "batched matmul tf32": batched_matmul,
    "layernorm forward": layernorm_forward,
    "layernorm backward": layernorm_backward,
    "softmax": functools.partial(softmax, chunked=False),
    "chunked softmax": functools.partial(softmax, chunked=True),
    "FFT": fft,
    "causal attention": attention,
    "mixture of experts": mixture_of_experts,
}
WORKLOADS = STANDARD | {
    "matmul f16 128x128": functools.partial(matmul, dtype="f2", tile=(128, 128, 64)),
    "matmul f16 128x256": functools.partial(matmul, dtype="f2", tile=(128, 256, 64)),
    "causal attention 128": functools.partial(attention, full=(4, 32, 2048, 128)),
}


def error(workload: Workload, expected: list[Any]) -> float:
    """The largest relative error among the outputs; infinite if one has a NaN."""
    errors = [
        float((((wide(output) - want) ** 2).sum() / (wide(want) ** 2).sum()) ** 0.5)
        for output, want in zip(workload.outputs, expected, strict=True)
    ]
    return max(math.inf if math.isnan(each) else each for each in errors)
