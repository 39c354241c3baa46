"""A program whose kernels have each kind of op, and each fault that a port must avoid."""

import dataclasses

import cuda.tile as ct
import numpy as np

Size = ct.Constant[int]
KERNELS = {}
random = np.random.default_rng(0)


def real(*shape, dtype=np.float32):
    return random.standard_normal(shape).astype(dtype)


def whole(*shape, dtype=np.int32, low=-100):
    return random.integers(low, 100, shape).astype(dtype)


def launched(grid, *args):
    def add(function):
        KERNELS[function.__name__] = ct.kernel(function), grid, args
        return KERNELS[function.__name__][0]

    return add


@launched(
    (2, 2), real(200, 72, dtype="f2"), real(72, 136, dtype="f2"), real(200, 136), 128, 128, 32
)
def matmul(a, b, c, tm: Size, tn: Size, tk: Size):
    row, column = ct.bid(0), ct.bid(1)
    total = ct.zeros((tm, tn), ct.float32)
    for k in range(ct.num_tiles(a, 1, (tm, tk))):
        left = ct.load(a, (row, k), (tm, tk), padding_mode=ct.PaddingMode.ZERO)
        right = ct.load(b, (k, column), (tk, tn), padding_mode=ct.PaddingMode.ZERO)
        total = ct.mma(left, right, total)
    ct.store(c, (row, column), total)


@launched((3, 2), *(real(2, 192, 32, dtype="f2") for _ in range(4)), 0.25, 64)
def attention(q, k, v, out, scale, size: Size):
    queries = ct.load(q, (ct.bid(1), ct.bid(0), 0), (1, size, 32)).reshape((size, 32))
    rows = ct.bid(0) * size + ct.arange(size, dtype=ct.int32)
    best, weight = ct.full((size, 1), -np.inf, ct.float32), ct.zeros((size, 1), ct.float32)
    total = ct.zeros((size, 32), ct.float32)
    for j in range(ct.bid(0) + 1):
        keys = ct.load(k, (ct.bid(1), 0, j), (1, 32, size), order=(0, 2, 1)).reshape((32, size))
        scores = ct.mma(queries, keys, ct.zeros((size, size), ct.float32)) * scale
        columns = j * size + ct.arange(size, dtype=ct.int32)
        scores = ct.where(rows[:, None] >= columns[None, :], scores, -np.inf)
        new = ct.maximum(best, ct.max(scores, 1, keepdims=True))
        powers, fading = ct.exp2(scores - new, flush_to_zero=True), ct.exp2(best - new)
        weight = weight * fading + ct.sum(powers, 1, keepdims=True)
        values = ct.load(v, (ct.bid(1), j, 0), (1, size, 32)).reshape((size, 32))
        total, best = ct.mma(powers.astype(ct.float16), values, total * fading), new
    ct.store(out, (ct.bid(1), ct.bid(0), 0), (total / weight).astype(out.dtype)[None, :, :])


@launched((3, 2), real(2, 96, 32, dtype="f2"), real(2, 96, 32))
def later_rows(x, y):
    """The first blocks are the longest."""
    total = ct.zeros((1, 32, 32), ct.float32)
    for j in range(ct.bid(0), 3):
        rows = ct.load(x, (ct.bid(1), j, 0), (1, 32, 32))
        total = ct.mma(rows, rows, total)
    ct.store(y, (ct.bid(1), ct.bid(0), 0), total)


@launched((2, 2), real(96, 40), real(40, 96))
def transpose(x, y):
    ct.store(y, (ct.bid(1), ct.bid(0)), ct.transpose(ct.load(x, (ct.bid(0), ct.bid(1)), (64, 32))))


@launched((5,), real(5, 100), real(5, 100), 128, 1e-5)
def softmax(x, y, width: Size, least: ct.Constant[float]):
    values = ct.load(x, (ct.bid(0), 0), (1, width), padding_mode=ct.PaddingMode.NEG_INF)
    powers = ct.exp(values - ct.max(values, 1, keepdims=True))
    ct.store(y, (ct.bid(0), 0), ct.sqrt(powers / (ct.sum(powers, 1, keepdims=True) + least)))


@launched((1,), whole(5, 256), -7)
def divisions(y, divisor):
    lanes = ct.arange(256, dtype=ct.int32) - 64
    results = lanes // 32, lanes // divisor, lanes % divisor, lanes % 8, ct.cdiv(lanes, 5)
    for row in ct.static_iter(range(5)):
        ct.store(y, (row, 0), results[row][None, :])


@launched(
    (1,), whole(64, dtype=np.uint32), whole(64, dtype=np.uint8), whole(64), np.uint32(2**31 + 9)
)
def unsigned(x, counts, y, big):
    a, count = ct.load(x, 0, 64), ct.load(counts, 0, 64).astype(ct.uint32)
    ct.store(y, 0, (ct.maximum(a // 3, big) ^ (a >> count) + (a < big)).astype(ct.int32))


@launched((1,), whole(256), whole(256))
def reversed_through_memory(x, y):
    lanes = ct.arange(256, dtype=ct.int32)
    ct.store(x, 0, lanes)
    ct.store(y, 0, ct.gather(x, 255 - lanes))


@launched((1,), real(8, 512), real(8))
def largest_row_sum(x, y):
    best = ct.full(8, -1e9, ct.float32)
    for k in range(ct.num_tiles(x, 1, (8, 128))):
        best = ct.maximum(best, ct.sum(ct.load(x, (0, k), (8, 128)), 1))
    ct.store(y, 0, best)


@launched((1,), real(16, 4, dtype="f2"), real(4, 16, dtype="f2"), real(16, 16))
def shallow_dot(a, b, c):
    left, right = ct.load(a, (0, 0), (16, 4)), ct.load(b, (0, 0), (4, 16))
    ct.store(c, (0, 0), ct.mma(left, right, ct.load(c, (0, 0), (16, 16))))


@launched((1,), whole(16, 16, dtype=np.uint8), whole(16, 16, dtype=np.int8), whole(16, 16))
def integer_dot(a, b, c):
    left, right = ct.load(a, (0, 0), (16, 16)), ct.load(b, (0, 0), (16, 16))
    ct.store(c, (0, 0), ct.mma(left, right, ct.full((16, 16), 2**24 + 1, ct.int32)))


@launched((1,), real(64), whole(64))
def rounded_to_tf32(x, y):
    ct.store(y, 0, ct.bitcast(ct.load(x, 0, 64).astype(ct.tfloat32).astype(ct.float32), ct.int32))


@launched((1,), real(5), whole(8))
def negative_zero(x, y):
    ct.store(y, 0, ct.bitcast(ct.load(x, 0, 8, padding_mode=ct.PaddingMode.NEG_ZERO), ct.int32))


@launched((1,), np.zeros(8, np.int32)[:5], whole(8), np.full(1, 5, np.int32), whole(4))
def atomics(x, y, counter, seen):
    lanes = ct.arange(8, dtype=ct.int32)
    ct.store(y, 0, ct.atomic_cas(x, lanes, lanes % 2, lanes + 1))
    ct.store(seen, 0, ct.broadcast_to(ct.atomic_add(counter, 0, 1), (4,)))


@launched((3,), np.zeros(1, np.int32), whole(16))
def locked(lock, total):
    while ct.atomic_cas(lock, 0, 0, 1, memory_order=ct.MemoryOrder.ACQUIRE) == 1:
        pass
    ct.store(total, 0, ct.load(total, 0, 16) + ct.bid(0))
    ct.atomic_add(lock, 0, -1, memory_order=ct.MemoryOrder.RELEASE)


@launched((1,), real(4, 8), real(4, 8), real(4, 8), whole(4))
def scans(a, b, h, where):
    pair = ct.load(a, (0, 0), (4, 8)), ct.load(b, (0, 0), (4, 8))
    _, found = ct.scan(pair, 1, lambda p, q, r, s: (p * r, q * r + s), (1.0, 0.0), reverse=True)
    ct.store(h, (0, 0), found + ct.cumsum(pair[0], 0))
    ct.store(where, 0, ct.argmax(pair[0], 1))


@launched((1,), real(16, 8), real(4, 8), 3)
def pieces(x, y, which):
    tile = ct.load(x, (0, 0), (16, 8))
    halves = ct.extract(tile, (1, 1), (4, 4)), ct.extract(tile, (which, 0), (4, 4))
    ct.store(y, (0, 0), ct.cat(halves, 1) + ct.extract(tile, (which, 0), (1, 8)))


@launched((4,), whole(4), 1)
def exits(y, limit):
    if ct.bid(0) == 2:
        return
    a, b, steps = 0, 1, 0
    while True:
        a, b = b, a + b
        if a > 20 * ct.bid(0) + limit:
            break
        steps += 1
    ct.store(y, ct.bid(0), ct.full(1, a * 100 + steps, ct.int32))


@launched((1,), real(64), real(16), 1 << 28)
def far_outside(x, y, index):
    ct.store(y, 0, ct.load(x, index, 16, padding_mode=ct.PaddingMode.ZERO))


@launched((1,), real(5, 8), real(8), -2)
def gathered_in_a_loop(x, y, first):
    total = ct.zeros(8, ct.float32)
    for k in range(first, 9):
        total += ct.gather(x, (k // 2, ct.arange(8, dtype=ct.int32)))
    ct.store(y, 0, total)


@launched((1,), np.full(4, 16376, "f2") + np.float16([0, 8, 24, 0]), whole(4))
def compared_in_16_bits(x, y):
    ct.store(y, 0, (ct.load(x, 0, 4) > ct.float16(16384)).astype(ct.int32))


@dataclasses.dataclass(frozen=True)
class Line:
    slope: float
    offset: int


@launched((1,), [real(16), real(16)], (real(16), Line(0.5, 3)))
def containers(arrays, tl):
    result = ct.zeros(16, ct.float32)
    for n in range(len(arrays)):
        result += ct.load(arrays[n], 0, 16)
    ct.store(tl[0], 0, result * tl[1].slope + tl[1].offset)


def on_gpu(value):
    import cupy

    if type(value) in (list, tuple):
        return type(value)(map(on_gpu, value))
    return cupy.asarray(value) if isinstance(value, np.ndarray) else value


if __name__ == "__main__":
    for kernel, grid, args in KERNELS.values():
        ct.launch(None, grid, kernel, on_gpu(args))
