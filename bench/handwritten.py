"""Four of the workloads as a Triton programmer would write them for gfx942.

They have the tiles and the accuracy of `kernels.py`. Unlike those, they assume that tiles divide
their arrays, so they need no masks.
"""

import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def matmul(a, b, c, m, n, k, lda, ldb, ldc, TM: tl.constexpr, TN: tl.constexpr, TK: tl.constexpr):
    tl.assume(lda > 0)
    tl.assume(ldb > 0)
    # Each of the eight chiplets takes a run of tiles, which go down bands of eight rows.
    block = tl.program_id(0) % 8 * (tl.num_programs(0) // 8) + tl.program_id(0) // 8
    band, within = block // (8 * (n // TN)), block % (8 * (n // TN))
    height = min(m // TM - 8 * band, 8)
    row, column = 8 * band + within % height, within // height
    tl.assume(row >= 0)
    tl.assume(column >= 0)
    rows, columns = row * TM + tl.arange(0, TM), column * TN + tl.arange(0, TN)
    depths = tl.arange(0, TK)
    left = a + rows[:, None] * lda + depths[None, :]
    right = b + depths[:, None] * ldb + columns[None, :]
    total = tl.zeros((TM, TN), tl.float32)
    tl.assume(k // TK > 1)
    for _ in range(k // TK):
        total = tl.dot(tl.load(left), tl.load(right), total)
        left += TK
        right += TK * ldb
    tl.store(c + rows[:, None] * ldc + columns[None, :], total.to(c.dtype.element_ty))


@triton.jit
def _attend(state, queries, keys, values, first, last, scale, positions, TN: tl.constexpr):
    total, top, weight = state
    keys += first * queries.shape[1]
    values += first * queries.shape[1]
    for start in range(first, last, TN):
        scores = tl.dot(queries, tl.load(keys))
        if positions is not None:
            scores = tl.where(positions >= start + tl.arange(0, TN)[None, :], scores, -float("inf"))
        new_top = tl.maximum(top, tl.max(scores, 1) * scale)
        powers, decay = tl.exp2(scores * scale - new_top[:, None]), tl.exp2(top - new_top)
        weight, top = weight * decay + tl.sum(powers, 1), new_top
        total = tl.dot(powers.to(tl.float16), tl.load(values), total * decay[:, None])
        keys += TN * queries.shape[1]
        values += TN * queries.shape[1]
    return total, top, weight


@triton.jit
def attention(q, k, v, out, scale, length, DEPTH: tl.constexpr, TM: tl.constexpr, TN: tl.constexpr):
    first, head = tl.program_id(0) * TM, tl.program_id(1) * length * DEPTH
    positions, depths = first + tl.arange(0, TM)[:, None], tl.arange(0, DEPTH)
    queries = tl.load(q + head + positions * DEPTH + depths[None, :])
    keys = k + head + tl.arange(0, TN)[None, :] * DEPTH + depths[:, None]
    values = v + head + tl.arange(0, TN)[:, None] * DEPTH + depths[None, :]
    zeros, scale = tl.zeros((TM,), tl.float32), scale * 1.4426950408889634
    state = tl.zeros((TM, DEPTH), tl.float32), zeros - float("inf"), zeros
    state = _attend(state, queries, keys, values, 0, first, scale, None, TN)
    total, _, weight = _attend(
        state, queries, keys, values, first, first + TM, scale, positions, TN
    )
    result = total * (1 / weight)[:, None]
    tl.store(out + head + positions * DEPTH + depths[None, :], result.to(tl.float16))


@triton.jit
def layernorm(x, weight, bias, y, means, scales, width, EPS: tl.constexpr, TILE: tl.constexpr):
    row, lanes = tl.program_id(0), tl.arange(0, TILE)
    x += row * width
    y += row * width
    sums = tl.zeros((TILE,), tl.float32)
    for start in range(0, width, TILE):
        sums += tl.load(x + start + lanes)
    mean = tl.sum(sums) / width
    squares = tl.zeros((TILE,), tl.float32)
    for start in range(0, width, TILE):
        centred = tl.load(x + start + lanes) - mean
        squares += centred * centred
    scale = 1 / tl.sqrt_rn(tl.sum(squares) / width + EPS)
    tl.store(means + row, mean)
    tl.store(scales + row, scale)
    for start in range(0, width, TILE):
        normal = (tl.load(x + start + lanes) - mean) * scale
        gain, shift = tl.load(weight + start + lanes), tl.load(bias + start + lanes)
        tl.store(y + start + lanes, normal * gain + shift)


@triton.jit
def softmax(x, y, rows, stride, TILE: tl.constexpr):
    lanes = tl.arange(0, TILE)
    for row in tl.range(tl.program_id(0), rows, tl.num_programs(0), num_stages=2):
        values = tl.load(x + row * stride + lanes)
        powers = libdevice.exp(values - tl.max(values))
        tl.store(y + row * stride + lanes, tl.div_rn(powers, tl.sum(powers)))
