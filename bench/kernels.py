"""The standard workloads, written the plain way: no hint or trick for either back end."""

import math

import cuda.tile as ct

Int = ct.Constant[int]
ZERO = ct.PaddingMode.ZERO
BAND = 8
LOG2_E = math.log2(math.e)


@ct.kernel
def vadd(a, b, c, tile: Int):
    block = ct.bid(0)
    ct.store(c, (block,), ct.load(a, (block,), (tile,)) + ct.load(b, (block,), (tile,)))


@ct.kernel
def transpose(x, y, tm: Int, tn: Int):
    row, column = ct.bid(0), ct.bid(1)
    ct.store(y, (column, row), ct.transpose(ct.load(x, (row, column), (tm, tn))))


def banded(rows, columns):
    """This block's tile, going down bands of rows so that neighbours share their operands in L2."""
    band, within = ct.bid(0) // (BAND * columns), ct.bid(0) % (BAND * columns)
    height = min(rows - band * BAND, BAND)
    return band * BAND + within % height, within // height


def for_tensor_cores(tile):
    return tile.astype(ct.tfloat32) if tile.dtype == ct.float32 else tile


@ct.kernel
def matmul(a, b, c, tm: Int, tn: Int, tk: Int):
    row, column = banded(ct.cdiv(c.shape[0], tm), ct.cdiv(c.shape[1], tn))
    total = ct.zeros((tm, tn), ct.float32)
    for k in range(ct.num_tiles(a, 1, (tm, tk))):
        left = ct.load(a, (row, k), (tm, tk), padding_mode=ZERO)
        right = ct.load(b, (k, column), (tk, tn), padding_mode=ZERO)
        total = ct.mma(for_tensor_cores(left), for_tensor_cores(right), total)
    ct.store(c, (row, column), total.astype(c.dtype))


@ct.kernel
def batched_matmul(a, b, c, tm: Int, tn: Int, tk: Int):
    batch, row, column = ct.bid(0), ct.bid(1), ct.bid(2)
    total = ct.zeros((tm, tn), ct.float32)
    for k in range(ct.cdiv(a.shape[2], tk)):
        left = ct.load(a, (batch, row, k), (1, tm, tk), padding_mode=ZERO).reshape((tm, tk))
        right = ct.load(b, (batch, k, column), (1, tk, tn), padding_mode=ZERO).reshape((tk, tn))
        total = ct.mma(for_tensor_cores(left), for_tensor_cores(right), total)
    ct.store(c, (batch, row, column), total.astype(c.dtype).reshape((1, tm, tn)))


def piece(array, row, chunk, tile):
    return ct.load(array, (row, chunk), (1, tile), padding_mode=ZERO)


def inside(array, chunk, tile):
    return chunk * tile + ct.arange(tile, dtype=ct.int32) < array.shape[1]


@ct.kernel
def layernorm_forward(x, weight, bias, y, means, scales, eps: ct.Constant[float], tile: Int):
    row, width, chunks = ct.bid(0), x.shape[1], ct.num_tiles(x, 1, (1, tile))
    sums = ct.zeros((1, tile), ct.float32)
    for chunk in range(chunks):
        sums += piece(x, row, chunk, tile)
    mean = ct.sum(sums, 1) / width
    ct.store(means, (row,), mean)

    squares = ct.zeros((1, tile), ct.float32)
    for chunk in range(chunks):
        squares += ct.where(inside(x, chunk, tile), piece(x, row, chunk, tile) - mean, 0) ** 2
    scale = 1 / ct.sqrt(ct.sum(squares, 1) / width + eps)
    ct.store(scales, (row,), scale)

    for chunk in range(chunks):
        gain = ct.load(weight, (chunk,), (tile,), padding_mode=ZERO)
        shift = ct.load(bias, (chunk,), (tile,), padding_mode=ZERO)
        normal = (piece(x, row, chunk, tile) - mean) * scale
        ct.store(y, (row, chunk), (normal * gain + shift).astype(y.dtype))


@ct.kernel
def layernorm_backward(x, weight, means, scales, dy, dx, dweights, dbiases, locks, tile: Int):
    """Each row adds its share of the parameters' gradients to one of a few rows, under a lock."""
    row, width, chunks = ct.bid(0), x.shape[1], ct.num_tiles(x, 1, (1, tile))
    group = row % locks.shape[0]
    mean, scale = ct.load(means, (row,), (1,)), ct.load(scales, (row,), (1,))

    def terms(chunk):
        gradient = piece(dy, row, chunk, tile)
        normal = ct.where(inside(x, chunk, tile), (piece(x, row, chunk, tile) - mean) * scale, 0)
        return gradient, normal, gradient * ct.load(weight, (chunk,), (tile,), padding_mode=ZERO)

    along, level = ct.zeros((1, tile), ct.float32), ct.zeros((1, tile), ct.float32)
    for chunk in range(chunks):
        _, normal, weighted = terms(chunk)
        along += normal * weighted
        level += weighted
    slope, offset = ct.sum(along, 1) / width, ct.sum(level, 1) / width

    for chunk in range(chunks):
        gradient, normal, weighted = terms(chunk)
        ct.store(dx, (row, chunk), (weighted - (normal * slope + offset)) * scale)
        while ct.atomic_cas(locks, group, 0, 1, memory_order=ct.MemoryOrder.ACQUIRE) == 1:
            pass
        dweight = piece(dweights, group, chunk, tile) + gradient * normal
        dbias = piece(dbiases, group, chunk, tile) + gradient
        ct.store(dweights, (group, chunk), dweight)
        ct.store(dbiases, (group, chunk), dbias)
        ct.atomic_xchg(locks, group, 0, memory_order=ct.MemoryOrder.RELEASE)


@ct.kernel
def sum_groups(dweights, dbiases, dweight, dbias, tm: Int, tn: Int):
    column = ct.bid(0)
    weights, biases = ct.zeros((tm, tn), ct.float32), ct.zeros((tm, tn), ct.float32)
    for row in range(ct.num_tiles(dweights, 0, (tm, tn))):
        weights += ct.load(dweights, (row, column), (tm, tn), padding_mode=ZERO)
        biases += ct.load(dbiases, (row, column), (tm, tn), padding_mode=ZERO)
    ct.store(dweight, (column,), ct.sum(weights, 0))
    ct.store(dbias, (column,), ct.sum(biases, 0))


@ct.kernel(occupancy=2)
def softmax(x, y, rows: Int, tile: Int):
    for row in range(ct.bid(0), rows, ct.num_blocks(0)):
        values = ct.load(x, (row, 0), (1, tile), padding_mode=ct.PaddingMode.NEG_INF)
        powers = ct.exp(values - ct.max(values, 1, keepdims=True))
        ct.store(y, (row, 0), powers / ct.sum(powers, 1, keepdims=True))


@ct.kernel(occupancy=4)
def chunked_softmax(x, y, rows: Int, width: Int, tile: Int):
    lanes = ct.arange(tile, dtype=ct.int32)
    for row in range(ct.bid(0), rows, ct.num_blocks(0)):
        top = ct.full((1,), -math.inf, ct.float32)
        for chunk in range(ct.cdiv(width, tile)):
            values = ct.gather(x, (row, chunk * tile + lanes), padding_value=-math.inf)
            top = ct.maximum(top, ct.max(values, 0, keepdims=True))
        sums = ct.zeros((tile,), ct.float32)
        for chunk in range(ct.cdiv(width, tile)):
            values = ct.gather(x, (row, chunk * tile + lanes), padding_value=-math.inf)
            sums += ct.exp(values - top)
        total = ct.sum(sums, 0, keepdims=True)
        for chunk in range(ct.cdiv(width, tile)):
            values = ct.gather(x, (row, chunk * tile + lanes), padding_value=-math.inf)
            ct.scatter(y, (row, chunk * tile + lanes), ct.exp(values - top) / total)


def parts(pairs, rows, columns):
    """The real and the imaginary part of a matrix of interleaved complex numbers."""
    pairs = pairs.reshape((rows, columns, 2))
    real = ct.extract(pairs, (0, 0, 0), (rows, columns, 1))
    imaginary = ct.extract(pairs, (0, 0, 1), (rows, columns, 1))
    return real.reshape((rows, columns)), imaginary.reshape((rows, columns))


def table(array, rows, columns):
    return parts(ct.load(array, (0, 0, 0), (rows, columns, 2)), rows, columns)


def dft_columns(matrix, signal):
    (c, s), (re, im) = matrix, signal
    return ct.matmul(c, re) - ct.matmul(s, im), ct.matmul(s, re) + ct.matmul(c, im)


def rotate_digits(twiddles, signal, radix, rest):
    """Apply the twiddle factors, then move the digit that was just transformed to the end."""
    shape = (radix, rest, radix * radix // rest)
    c, s = twiddles[0].reshape((radix, rest, 1)), twiddles[1].reshape((radix, rest, 1))
    re, im = signal[0].reshape(shape), signal[1].reshape(shape)
    re, im = ct.permute(c * re - s * im, (1, 2, 0)), ct.permute(s * re + c * im, (1, 2, 0))
    return re.reshape((radix, radix * radix)), im.reshape((radix, radix * radix))


@ct.kernel
def fft(x, y, dft0, dft1, dft2, twiddles0, twiddles1, radix: Int, line: Int):
    """A transform of radix³ points, as three rounds of complex matrix products."""
    square, shape = radix * radix, (1, 2 * radix**3 // line, line)
    signal = parts(ct.load(x, (ct.bid(0), 0, 0), shape), radix, square)
    signal = dft_columns(table(dft0, radix, radix), signal)
    signal = rotate_digits(table(twiddles0, radix, square), signal, radix, square)
    signal = dft_columns(table(dft1, radix, radix), signal)
    signal = rotate_digits(table(twiddles1, radix, radix), signal, radix, radix)
    re, im = dft_columns(table(dft2, radix, radix), signal)
    re = ct.permute(re.reshape((radix, radix, radix, 1)), (0, 2, 1, 3))
    im = ct.permute(im.reshape((radix, radix, radix, 1)), (0, 2, 1, 3))
    ct.store(y, (ct.bid(0), 0, 0), ct.cat((re, im), 3).reshape(shape))


@ct.kernel(occupancy=2)
def attention(q, k, v, out, scale: float, heads: Int, depth: Int, tm: Int, tn: Int):
    """Causal attention over (batch, head, position, depth) arrays, with a running softmax."""
    block, batch, head = ct.bid(0), ct.bid(1) // heads, ct.bid(1) % heads
    scale = scale * LOG2_E
    queries = ct.load(q, (batch, head, block, 0), (1, 1, tm, depth)).reshape((tm, depth))
    positions = (block * tm + ct.arange(tm, dtype=ct.int32))[:, None]
    top = ct.full((tm, 1), -math.inf, ct.float32)
    weight = ct.zeros((tm, 1), ct.float32)
    total = ct.zeros((tm, depth), ct.float32)
    diagonal = block * tm // tn
    for j in range(ct.cdiv(min((block + 1) * tm, k.shape[2]), tn)):
        keys = ct.load(k, (batch, head, 0, j), (1, 1, depth, tn), order=(0, 1, 3, 2))
        scores = ct.mma(queries, keys.reshape((depth, tn)), ct.zeros((tm, tn), ct.float32))
        if j >= diagonal:
            visible = positions >= (j * tn + ct.arange(tn, dtype=ct.int32))[None, :]
            scores += ct.where(visible, 0.0, -math.inf)
        new_top = ct.maximum(top, ct.max(scores, 1, keepdims=True) * scale)
        powers = ct.exp2(scores * scale - new_top, flush_to_zero=True)
        decay = ct.exp2(top - new_top, flush_to_zero=True)
        weight = weight * decay + ct.sum(powers, 1, keepdims=True)
        values = ct.load(v, (batch, head, j, 0), (1, 1, tn, depth), padding_mode=ZERO)
        total = ct.mma(powers.astype(v.dtype), values.reshape((tn, depth)), total * decay)
        top = new_top
    total = ct.truediv(total, weight, flush_to_zero=True, rounding_mode=ct.RoundingMode.APPROX)
    ct.store(out, (batch, head, block, 0), total.astype(out.dtype).reshape((1, 1, tm, depth)))


@ct.kernel
def expert_matmul(
    x,
    weights,
    y,
    gates,
    slots,
    experts,
    copies: int,
    gated: ct.Constant[bool],
    tm: Int,
    tn: Int,
    tk: Int,
):
    """y[slot] = x[slot // copies] @ weights[expert]ᵀ, for slots sorted into tiles by expert."""
    row, column = banded(ct.cdiv(slots.shape[0], tm), ct.cdiv(weights.shape[1], tn))
    mine = ct.gather(slots, row * tm + ct.arange(tm, dtype=ct.int32))
    tokens, expert = mine // copies, ct.load(experts, row, ())
    total = ct.zeros((tm, tn), ct.float32)
    for k in range(ct.cdiv(weights.shape[2], tk)):
        features = k * tk + ct.arange(tk, dtype=ct.int32)
        left = ct.gather(x, (tokens[:, None], features[None, :]))
        right = ct.load(
            weights, (expert, k, column), (1, tk, tn), order=(0, 2, 1), padding_mode=ZERO
        )
        total = ct.mma(left, right.reshape((tk, tn)), total)
    if gated:
        total = total * ct.gather(gates, mine)[:, None]
    outputs = column * tn + ct.arange(tn, dtype=ct.int32)
    ct.scatter(y, (mine[:, None], outputs[None, :]), total.astype(y.dtype))


@ct.kernel
def swiglu(gate, up, y, tile: Int):
    row = ct.bid(0)
    g = ct.load(gate, (row, 0), (1, tile)).astype(ct.float32)
    u = ct.load(up, (row, 0), (1, tile)).astype(ct.float32)
    silu = ct.truediv(g, 1 + ct.exp(-g), flush_to_zero=True, rounding_mode=ct.RoundingMode.APPROX)
    ct.store(y, (row, 0), (silu * u).astype(y.dtype))
