"""Families of kernels, two with many ways to be written, and what NumPy says that they give."""

import math
from dataclasses import dataclass

import cuda.tile as ct
import ml_dtypes
import numpy as np

Int, Flag = ct.Constant[int], ct.Constant[bool]
ZERO = ct.PaddingMode.ZERO
#: How a kernel gets its tiles: from the grid, by a counted loop, or by an open one.
GRID, STRIDED, OPEN = range(3)
#: What a product does with its tile.
STORE, SCATTER, ADD, OVERWRITE = range(4)
#: How attention hides later keys.
UNMASKED, SPLIT, BRANCH, EVERY_TURN = range(4)
DTYPES = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "tf32": np.float32,
    "f8": ml_dtypes.float8_e4m3fn,
}


def operand(tile):
    return tile.astype(ct.tfloat32) if tile.dtype == ct.float32 else tile


def lanes(tile, size):
    return tile * size + ct.arange(size, dtype=ct.int32)


def product_tile(tile, arrays, sizes, features):
    a, b, gate, c, sums, bias, rows, trips = arrays
    tm, tn, tk = sizes
    gathers, ragged, gated, biased, summed, ending = features
    columns = ct.cdiv(c.shape[1], tn)
    i, j = tile // columns, tile % columns
    total, other = ct.zeros((tm, tn), ct.float32), ct.zeros((tm, tn), ct.float32)
    weight = ct.zeros((tm,), ct.float32)
    mine = ct.gather(rows, lanes(i, tm))
    for k in range(ct.load(trips, tile, ()) if ragged else ct.cdiv(a.shape[1], tk)):
        if gathers:
            left = ct.gather(a, (mine[:, None], lanes(k, tk)[None, :]))
        else:
            left = ct.load(a, (i, k), (tm, tk), padding_mode=ZERO)
        right = ct.load(b, (k, j), (tk, tn), padding_mode=ZERO)
        total = ct.mma(operand(left), operand(right), total)
        if gated:
            right = ct.load(gate, (k, j), (tk, tn), padding_mode=ZERO)
            other = ct.mma(operand(left), operand(right), other)
        if summed:
            weight += ct.sum(left.astype(ct.float32), 1)
    if gated:
        total = total * ct.maximum(other, 0.0)
    if biased:
        total += ct.load(bias, j, tn, padding_mode=ZERO)[None, :]
    if summed and j == 0:
        ct.store(sums, i, weight)
    if ending == SCATTER:
        ct.scatter(c, (lanes(i, tm)[:, None], lanes(j, tn)[None, :]), total.astype(c.dtype))
    elif ending == STORE:
        ct.store(c, (i, j), total.astype(c.dtype))
    else:
        # All the tiles of a block go to one place, so their order matters.
        place = ct.bid(0) // columns, ct.bid(0) % columns
        if ending == ADD:
            total += ct.load(c, place, (tm, tn), padding_mode=ZERO).astype(ct.float32)
        ct.store(c, place, total.astype(c.dtype))


@ct.kernel
def product(
    a, b, gate, c, sums, bias, rows, trips, tm: Int, tn: Int, tk: Int, walk: Int, skips: Flag,
    gathers: Flag, ragged: Flag, gated: Flag, biased: Flag, summed: Flag, ending: Int,
):  # fmt: skip
    arrays, sizes = (a, b, gate, c, sums, bias, rows, trips), (tm, tn, tk)
    features = gathers, ragged, gated, biased, summed, ending
    if walk == GRID:
        if not skips or ct.bid(0) % 3 != 1:
            product_tile(ct.bid(0), arrays, sizes, features)
    elif walk == STRIDED:
        for tile in range(ct.bid(0), trips.shape[0], ct.num_blocks(0)):
            if not skips or tile % 3 != 1:
                product_tile(tile, arrays, sizes, features)
    else:
        tile = ct.bid(0)
        while tile < trips.shape[0]:
            if not skips or tile % 3 != 1:
                product_tile(tile, arrays, sizes, features)
            tile += ct.num_blocks(0)


def attention_tile(i, arrays, sizes, features):
    q, k, v, q2, k2, out, lse, bias, sinks, pages, starts, ends = arrays
    tm, tn, depth = sizes
    mask, capped, biased, sunk, paged, twice, scaled, tied, normal, step = features
    queries = ct.load(q, (i, 0), (tm, depth), padding_mode=ZERO)
    if scaled:
        queries = (queries.astype(ct.float32) * 0.5).astype(q.dtype)
    more = ct.load(q2, (i, 0), (tm, 32), padding_mode=ZERO)
    top, weight = ct.full((tm, 1), -1e4, ct.float32), ct.full((tm, 1), 1e-6, ct.float32)
    if sunk:
        top, weight = ct.gather(sinks, lanes(i, tm))[:, None], ct.ones((tm, 1), ct.float32)
    total = ct.zeros((tm, depth), ct.float32)
    diagonal = i * tm // tn
    for j in range(ct.load(starts, i, ()), ct.load(ends, i, ()), step):
        page = ct.load(pages, j, ()) if paged else j
        keys = ct.load(k, (page, 0), (tn, depth), padding_mode=ZERO)
        scores = ct.zeros((tm, tn), ct.float32)
        scores = ct.mma(operand(queries), operand(ct.transpose(keys)), scores)
        if twice:
            rest = ct.load(k2, (0, page), (32, tn), order=(1, 0), padding_mode=ZERO)
            scores = ct.mma(operand(more), operand(rest), scores)
        scores = scores * 0.125
        if capped:
            scores = ct.tanh(scores * 0.5) * 2.0
        if biased:
            scores += ct.load(bias, (i, j), (tm, tn), padding_mode=ZERO)
        if (
            mask == EVERY_TURN
            or (mask == SPLIT and j >= diagonal)
            or (mask == BRANCH and j % 2 == 1)
        ):
            scores = ct.where(lanes(i, tm)[:, None] >= lanes(j, tn)[None, :], scores, -math.inf)
        if normal:
            higher = ct.maximum(top, ct.max(scores, 1, keepdims=True))
            powers, decay = ct.exp2(scores - higher), ct.exp2(top - higher)
            weight = weight * decay + ct.sum(powers, 1, keepdims=True)
            total, top = total * decay, higher
        else:
            powers = ct.maximum(scores, 0.0)
        values = keys if tied else ct.load(v, (page, 0), (tn, depth), padding_mode=ZERO)
        total = ct.mma(operand(powers.astype(v.dtype)), operand(values), total)
    if normal:
        total = total / weight
        if sunk:
            ct.scatter(lse, lanes(i, tm), (top + ct.log2(weight)).reshape((tm,)))
    ct.store(out, (i, 0), total.astype(out.dtype))


@ct.kernel
def attention(
    q, k, v, q2, k2, out, lse, bias, sinks, pages, starts, ends, tm: Int, tn: Int, depth: Int,
    walk: Int, mask: Int, capped: Flag, biased: Flag, sunk: Flag, paged: Flag, twice: Flag,
    scaled: Flag, tied: Flag, normal: Flag, step: Int,
):  # fmt: skip
    arrays, sizes = (q, k, v, q2, k2, out, lse, bias, sinks, pages, starts, ends), (tm, tn, depth)
    features = mask, capped, biased, sunk, paged, twice, scaled, tied, normal, step
    if walk == GRID:
        attention_tile(ct.bid(0), arrays, sizes, features)
    else:
        for i in range(ct.bid(0), ends.shape[0], ct.num_blocks(0)):
            attention_tile(i, arrays, sizes, features)


@ct.kernel
def gradients(q, k, v, g, shifts, means, dk, dv):
    """Four dots and two accumulators, as for causal attention's keys and values."""
    i, tile = ct.bid(0), (64, 128)
    keys, values = ct.load(k, (i, 0), tile), ct.load(v, (i, 0), tile)
    of_keys, of_values = ct.zeros(tile, ct.float32), ct.zeros(tile, ct.float32)
    for j in range(i, ct.num_tiles(q, 0, tile)):
        queries, given = ct.load(q, (j, 0), tile), ct.load(g, (j, 0), tile)
        zeros = ct.zeros((64, 64), ct.float32)
        shift, mean = ct.gather(shifts, lanes(j, 64)), ct.gather(means, lanes(j, 64))
        weights = ct.maximum(ct.mma(keys, ct.transpose(queries), zeros) - shift[None, :], 0.0)
        of_values = ct.mma(weights.astype(q.dtype), given, of_values)
        changes = weights * (ct.mma(values, ct.transpose(given), zeros) - mean[None, :])
        of_keys = ct.mma(changes.astype(q.dtype), queries, of_keys)
    ct.store(dk, (i, 0), of_keys.astype(dk.dtype))
    ct.store(dv, (i, 0), of_values.astype(dv.dtype))


@dataclass
class Case:
    kernel: object
    grid: int
    args: tuple
    #: Each output among the arguments, and what it should be.
    outputs: list
    tolerance: float

    def check(self):
        for got, want in self.outputs:
            scale = max(float(np.abs(want).max()), 1)
            np.testing.assert_allclose(got.astype(np.float32), want, 0, self.tolerance * scale)


def _matrix(rng, shape, dtype, by_columns=False):
    """Small multiples of a quarter, which every type holds and sums exactly."""
    values = (rng.integers(-4, 5, shape) / 4).astype(DTYPES[dtype])
    return np.asfortranarray(values) if by_columns else values


def _padded(array, *shape):
    pads = [(0, size - have) for size, have in zip(shape, array.shape, strict=True)]
    return np.pad(array.astype(np.float32), pads)


def product_case(
    rng, trips, dtype="f16", tile=(128, 128, 64), walk=GRID, blocks=2, ending=STORE, short=0,
    orders=(False, False, False), wide=False, skips=False, gathers=False, ragged=True, gated=False,
    biased=False, summed=False,
):  # fmt: skip
    """There is a tile for each of `trips`, in two columns. `short` cuts the arrays' last tiles."""
    (tm, tn, tk), trips = tile, np.array([*trips, 1][: len(trips) + len(trips) % 2], np.int32)
    whole = len(trips) // 2 * tm, 2 * tn, max(trips.max(), 1) * tk
    m, n, k = (size - min(short, step - 16) for size, step in zip(whole, tile, strict=True))
    a = _matrix(rng, (m, k), dtype, orders[0] and not gathers)
    b, gate = (_matrix(rng, (k, n), dtype, orders[1]) for _ in range(2))
    c = _matrix(rng, (m, n), "tf32" if wide else "f16", orders[2])
    sums, bias = np.zeros(m, np.float32), _matrix(rng, n, "tf32")
    rows = rng.permutation(m).astype(np.int32)
    grid = len(trips) if walk == GRID else min(blocks, len(trips))

    left = _padded(a[rows] if gathers else a, whole[0], whole[2])
    right, gates = (_padded(x, whole[2], whole[1]) for x in (b, gate))
    want, want_sums = _padded(c, *whole[:2]), np.zeros(whole[0], np.float32)
    for number, count in enumerate(trips):
        if skips and number % 3 == 1:
            continue
        (i, j), depth = divmod(number, 2), count * tk if ragged else whole[2]
        down, across = slice(i * tm, i * tm + tm), slice(j * tn, j * tn + tn)
        total = left[down, :depth] @ right[:depth, across]
        total *= np.maximum(left[down, :depth] @ gates[:depth, across], 0) if gated else 1
        total += _padded(bias, whole[1])[across] if biased else 0
        want_sums[down] += left[down, :depth].sum(1) * (summed and j == 0)
        i, j = divmod(number % grid, 2) if ending in (ADD, OVERWRITE) else (i, j)
        place = want[i * tm : i * tm + tm, j * tn : j * tn + tn]
        place[...] = (total + (place if ending == ADD else 0)).astype(c.dtype)
    flags = skips, gathers, ragged, gated, biased, summed
    args = (a, b, gate, c, sums, bias, rows, trips, *tile, walk, *flags, ending)
    return Case(product, grid, args, [(c, want[:m, :n]), (sums, want_sums[:m])], 2e-3)


def attention_case(
    rng, trips, dtype="f16", tile=(128, 64, 64), walk=GRID, blocks=2, mask=SPLIT, short=0, step=1,
    late=False, capped=False, biased=False, sunk=False, paged=False, twice=False, scaled=False,
    tied=False, normal=True,
):  # fmt: skip
    """There is a tile of queries for each of `trips`. With `late`, not all start at key 0."""
    (tm, tn, depth), trips = tile, np.array(trips, np.int32)
    starts = rng.integers(0, 1 + 2 * late, len(trips)).astype(np.int32)
    ends = np.where(trips, starts + (trips - 1) * step + 1, starts - late).astype(np.int32)
    whole = len(trips) * tm, max(ends.max(), 1) * tn
    m, n = whole[0] - short, whole[1] - min(short, tn - 16)
    q, q2 = (_matrix(rng, (m, size), dtype) for size in (depth, 32))
    k, v, k2 = (_matrix(rng, (n, size), dtype) for size in (depth, depth, 32))
    out, lse = np.zeros((m, depth), np.float16), np.zeros(m, np.float32)
    bias, sinks = _matrix(rng, (m, n), "tf32"), _matrix(rng, m, "tf32")
    pages = rng.permutation(whole[1] // tn).astype(np.int32)

    queries, more, biases = (
        _padded(x, whole[0], y) for x, y in ((q, depth), (q2, 32), (bias, whole[1]))
    )
    keys, values, rest = (_padded(x, whole[1], x.shape[1]) for x in (k, k if tied else v, k2))
    want, want_lse = np.zeros((whole[0], depth), np.float32), np.zeros(whole[0], np.float32)
    for i in range(len(trips)):
        rows, turns = i * tm + np.arange(tm), np.arange(starts[i], ends[i], step)
        turn = np.repeat(turns, tn)
        columns = turn * tn + np.tile(np.arange(tn), len(turns))
        source = pages[turn] * tn + columns % tn if paged else columns
        scores = queries[rows] @ keys[source].T * (0.5 if scaled else 1)
        scores = (scores + (more[rows] @ rest[source].T if twice else 0)) * 0.125
        scores = np.tanh(scores * 0.5) * 2 if capped else scores
        scores += biases[rows][:, columns] if biased else 0
        masked = [turn < 0, turn >= i * tm // tn, turn % 2 == 1, turn >= 0][mask]
        scores[masked & (rows[:, None] < columns)] = -np.inf
        powers = np.exp2(scores) if normal else np.maximum(scores, 0).astype(v.dtype)
        want[rows] = powers.astype(np.float32) @ values[source]
        if normal:
            weight = powers.sum(1) + (np.exp2(_padded(sinks, whole[0])[rows]) if sunk else 1e-30)
            want[rows] /= weight[:, None]
            want_lse[rows] = np.log2(weight) * sunk
    flags = capped, biased, sunk, paged, twice, scaled, tied, normal
    args = (
        q,
        k,
        v,
        q2,
        k2,
        out,
        lse,
        bias,
        sinks,
        pages,
        starts,
        ends,
        *tile,
        walk,
        mask,
        *flags,
        step,
    )
    grid = len(trips) if walk == GRID else min(blocks, len(trips))
    tolerance = {"f8": 4e-2, "bf16": 6e-3}.get(dtype, 2e-3)
    return Case(attention, grid, args, [(out, want[:m]), (lse, want_lse[:m])], tolerance)


def gradients_case(rng, turns):
    """Its blocks have every trip count from `turns` down to 0."""
    q, g = (_matrix(rng, (64 * turns, 128), "f16") for _ in range(2))
    k, v, dk, dv = (_matrix(rng, (64 * turns + 64, 128), "f16") for _ in range(4))
    queries, given, keys, values = (x.astype(np.float32) for x in (q, g, k, v))
    is_seen = np.arange(len(k))[:, None] // 64 <= np.arange(len(q)) // 64
    shifts, means = (_matrix(rng, len(q), "tf32") for _ in range(2))
    weights = np.maximum(keys @ queries.T - shifts, 0) * is_seen
    outputs = [(dk, weights * (values @ given.T - means) @ queries), (dv, weights @ given)]
    return Case(gradients, turns + 1, (q, k, v, g, shifts, means, dk, dv), outputs, 2e-3)


#: The traits of a product and the options with which TMA stores its tiles in so many pieces.
IN_PIECES = [
    ({"tile": (128, 128, 64), "walk": STRIDED, "short": 80}, {"num_stages": 6}, 2),
    ({"tile": (128, 256, 64), "walk": OPEN, "ending": OVERWRITE}, {"num_stages": 4}, 2),
    ({"tile": (128, 256, 64), "wide": True, "short": 208}, {"num_stages": 4, "in_step": True}, 4),
]


def random_case(seed):
    """A case, the options to run it with, and its description. Not every one has the schedule."""
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    def flags(names):
        return {name: bool(rng.random() < 0.25) for name in names.split()}

    trips = [int(pick(0, 1, 2, 3, rng.integers(15))) for _ in range(rng.integers(1, 11))]
    traits = {
        "dtype": pick("f16", "f16", "bf16", "tf32", "f8"),
        "blocks": pick(1, 2, 3),
        "short": pick(0, 0, 16, 32),
    }
    if seed % 2:
        make = attention_case
        traits |= flags("late capped biased sunk paged twice scaled tied")
        traits |= {
            "tile": (pick(64, 128, 128, 256), pick(32, 64, 64, 128), pick(32, 64, 64, 128)),
            "walk": pick(GRID, GRID, STRIDED),
            "mask": pick(UNMASKED, SPLIT, SPLIT, BRANCH, EVERY_TURN),
            "step": pick(1, 1, 1, 2),
            "normal": pick(True, True, True, False),
        }
    else:
        make = product_case
        traits |= flags("wide skips gathers gated biased summed")
        traits |= {
            "tile": (pick(64, 128, 128, 256), pick(32, 64, 128, 256), pick(32, 64)),
            "walk": pick(GRID, GRID, STRIDED, STRIDED, OPEN),
            "ending": pick(STORE, STORE, SCATTER, ADD, OVERWRITE),
            "orders": tuple(flags("a b c").values()),
            "ragged": pick(True, False),
        }
        traits["short"] *= not (traits["gathers"] and traits["ending"] in (ADD, OVERWRITE))
    options = {
        "explicit": True,
        "num_stages": pick(None, 2, 3, 4),
        "num_warps": pick(None, None, None, None, 4, 8, 16),
        "persistent": pick(None, None, True, False),
        "num_ctas": pick(None, 2),
        "tma": pick(None, None, None, None, False),
        "tma_store": pick(None, None, False),
        "in_step": pick(True, False),
    }
    return make(rng, trips, **traits), options, f"{make.__name__} {trips} {traits} {options}"
