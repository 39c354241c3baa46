"""Loops that Triton's optimizations get wrong: carried reductions, odd ranges, and pipelines."""

import re
from itertools import accumulate

import cuda.tile as ct
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from triton_unguarded import unguarded

import tiletriton
from tiletriton import ArraySpec

Int = ct.Constant[int]
TURNS, TILE = 5, (32, 128)
REDUCTIONS = {"sum": (ct.sum, np.sum), "max": (ct.max, np.max), "min": (ct.min, np.min)}


def add(a, b):
    return a + b


def multiply(a, b):
    return a * b


def subtract(a, b):
    return b - a


def negate(a, b):
    return -b


UPDATES = {each.__name__: (each, each) for each in (add, multiply, subtract, negate)} | {
    "maximum": (ct.maximum, np.maximum),
    "minimum": (ct.minimum, np.minimum),
}


def code(kernel, args, stage, target="sm_90", **options):
    text = tiletriton.code_triton(kernel, args, stage=stage, target=target, **options)
    return re.sub(r" loc\(.*", "", text)


def ops_in_loops(ttir):
    """The names of the ops that lie inside any loop."""
    bodies = re.findall(r"^( +).*scf\.for .*\n((?:\1[ ^].*\n)*)", ttir, re.MULTILINE)
    return set(re.findall(r"\b(?:tt|arith)\.\w+", "".join(body for _, body in bodies)))


def rows(rng, dtype=np.float32):
    """Small whole numbers, so that every order of summation gives the same result."""
    x = rng.integers(-1, 2, (TILE[0], TURNS * TILE[1]))
    x[rng.integers(0, TILE[0], 100), rng.integers(0, x.shape[1], 100)] = rng.integers(-9, 10, 100)
    return x.astype(dtype)


def running(reduce, update, *, axis=1, keepdims=False):
    @ct.kernel
    def kernel(x, start, out, turns):
        size = TILE[1 - axis]
        value = ct.load(start, 0, size)
        if keepdims:
            value = ct.expand_dims(value, axis)
        for turn in range(turns):
            value = update(value, reduce(ct.load(x, (0, turn), TILE), axis, keepdims=keepdims))
        # Two uses of the result once failed to compile.
        ct.store(out, 0, (value + value).reshape((size,)))

    return kernel


def check_running(device, rng, reduction, update, dtype=np.float32, turns=TURNS, **how):
    (ours, reduce), (combine, reference) = REDUCTIONS[reduction], UPDATES[update]
    axis = how.get("axis", 1)
    x, start = rows(rng, dtype), rng.integers(-3, 4, TILE[1 - axis]).astype(dtype)
    out, expected = np.zeros_like(start), start
    device.launch(running(ours, combine, **how), 1, x, start, out, turns)
    for tile in np.hsplit(x, TURNS)[:turns]:
        expected = reference(expected, reduce(tile, axis).astype(dtype))
    assert_array_equal(out, 2 * expected)


@pytest.mark.parametrize("update", UPDATES)
@pytest.mark.parametrize("reduction", ["sum", "max"])
def test_a_reduction_joined_to_a_carried_value(device, rng, reduction, update):
    check_running(device, rng, reduction, update)


@pytest.mark.parametrize(
    ("reduction", "update", "dtype", "how"),
    [
        ("min", "minimum", np.float16, {"axis": 0}),
        ("max", "maximum", np.float32, {"keepdims": True}),
        ("max", "maximum", np.float32, {"turns": 0}),
        ("min", "minimum", np.int32, {}),
        ("sum", "add", np.int32, {"axis": 0, "keepdims": True}),
        ("sum", "add", np.int32, {"turns": 0}),
    ],
)
def test_a_reduction_that_leaves_its_loop(device, rng, reduction, update, dtype, how):
    check_running(device, rng, reduction, update, dtype, **how)


@pytest.mark.parametrize(
    ("reduction", "update", "dtype", "leaves"),
    [
        ("max", "maximum", "float32", True),
        ("sum", "add", "int32", True),
        ("sum", "add", "float32", False),
        ("sum", "maximum", "int32", False),
    ],
)
def test_only_exact_reductions_leave_their_loop(reduction, update, dtype, leaves):
    vector = ArraySpec((32,), dtype)
    kernel = running(REDUCTIONS[reduction][0], UPDATES[update][0])
    ttgir = code(kernel, (ArraySpec((32, 640), dtype), vector, vector, 5), "ttgir", num_stages=1)
    assert ("tt.reduce" not in ops_in_loops(ttgir)) == leaves
    assert "tt.load" in ops_in_loops(ttgir)


def test_a_running_sum_is_rounded_as_it_is_written(device):
    x, out = np.zeros((32, 256), np.float32), np.zeros(32, np.float32)
    x[:, 0], x[:, 64], x[:, 128], x[:, 192] = 1e8, -1e8, 1, 1
    device.launch(running(ct.sum, add), 1, x, np.zeros_like(out), out, 2)
    assert_array_equal(out, 4)


def test_a_running_maximum_passes_over_nans(device, rng):
    x, start = rows(rng), np.full(32, np.nan, np.float32)
    x[0], x[1, ::2], out = np.nan, np.nan, np.zeros_like(start)
    device.launch(running(ct.max, ct.maximum), 1, x, start, out, TURNS)
    assert_array_equal(out, 2 * np.fmax.reduce(x, 1))


@pytest.mark.parametrize(("reduction", "update"), [("sum", "add"), ("max", "maximum")])
@pytest.mark.parametrize("is_stored_first", [True, False])
def test_a_running_value_that_the_loop_also_stores(device, rng, reduction, update, is_stored_first):
    (ours, reduce), (combine, reference) = REDUCTIONS[reduction], UPDATES[update]

    @ct.kernel
    def kernel(x, history, turns):
        value = ct.zeros((32,), ct.float32)
        for turn in range(turns):
            following = combine(value, ours(ct.load(x, (0, turn), TILE), 1))
            ct.store(history, turn, value if is_stored_first else following)
            value = following
        ct.store(history, turns, value)

    x, history = rows(rng), np.zeros((TURNS + 1) * 32, np.float32)
    device.launch(kernel, 1, x, history, TURNS)
    expected = list(accumulate(reduce(np.hsplit(x, TURNS), 2), reference, initial=np.zeros(32)))
    expected = expected if is_stored_first else [*expected[1:], expected[-1]]
    assert_array_equal(history, np.ravel(expected))


@ct.kernel
def nested_extremes(x, out, turns):
    top, low = ct.full((32,), -99, ct.float32), ct.full((32,), 99, ct.float32)
    for outer in range(turns):
        row = ct.max(ct.load(x, (0, outer), TILE), 1)
        total = ct.zeros((32,), ct.float32)
        for inner in range(outer):
            tile = ct.load(x, (0, inner), TILE)
            top, low = ct.maximum(top, ct.max(tile, 1)), ct.minimum(ct.min(tile, 1), low)
            total += row
        ct.store(out, outer, top - low + total)


def test_reductions_in_nested_loops(device, rng):
    x, out = rows(rng), np.zeros(TURNS * 32, np.float32)
    device.launch(nested_extremes, 1, x, out, TURNS)
    seen = [x[:, : n * 128] for n in range(TURNS)]
    expected = [
        each.max(1, initial=-99) - each.min(1, initial=99) + n * tile.max(1)
        for n, (each, tile) in enumerate(zip(seen, np.hsplit(x, TURNS), strict=True))
    ]
    assert_array_equal(out, np.ravel(expected))


@ct.kernel
def scan_and_best(x, scanned, out, turns):
    best = ct.full((32,), -999, ct.float32)
    for turn in range(turns):
        tile = ct.load(x, (0, turn), TILE)
        ct.store(scanned, (0, turn), ct.cumsum(tile, 1, reverse=True))
        best = ct.maximum(best, ct.sum(tile, 1))
    ct.store(out, 0, best)


def test_a_reverse_scan_beside_a_carried_reduction(device, rng):
    """The scan's gather would profit from the pass that breaks the reduction."""
    x, out = rows(rng), np.zeros(32, np.float32)
    scanned, tiles = np.zeros_like(x), x.reshape(32, TURNS, 128)
    device.launch(scan_and_best, 1, x, scanned, out, TURNS)
    assert_array_equal(out, tiles.sum(2).max(1))
    assert_array_equal(scanned.reshape(tiles.shape), tiles[..., ::-1].cumsum(2)[..., ::-1])


@pytest.mark.parametrize("target", ["sm_90", "gfx942"])
def test_triton_never_regroups_a_carried_reduction(target):
    @ct.kernel
    def largest_sum(x, out, turns):
        best = ct.zeros((32,), ct.float32)
        for turn in range(turns):
            best = ct.maximum(best, ct.sum(ct.load(x, (0, turn), TILE), 1))
        ct.store(out, 0, best)

    def reductions(**options):
        args = ArraySpec((32, 640), "float32"), ArraySpec((32,), "float32"), 5
        return code(largest_sum, args, "ttgir", target, **options).count('"tt.reduce"')

    exposed = {"num_warps": 4, "num_stages": 1}
    assert reductions() == reductions(**exposed) == 1
    with unguarded():
        assert reductions(**exposed) == 2


# Ranges


@ct.kernel
def ranged(a, b, c, first, last, step, origin):
    total = ct.zeros((128, 128), ct.float32)
    for k in range(first, last, step):
        depth = (k - origin) // step
        left = ct.load(a, (ct.bid(0), depth), (128, 64))
        total = ct.mma(left, ct.load(b, (depth, 0), (64, 128)), total)
    ct.store(c, (ct.bid(0), 0), total)


@ct.kernel
def from_to(a, b, c, first, last):
    total = ct.zeros((128, 128), ct.float32)
    for k in range(first, last):
        total = ct.mma(ct.load(a, (ct.bid(0), k), (128, 64)), ct.load(b, (k, 0), (64, 128)), total)
    ct.store(c, (ct.bid(0), 0), total)


def factors(rng):
    a, b = (rng.integers(-2, 3, shape).astype(np.float16) for shape in ((256, 384), (384, 128)))
    return a, b, np.full((256, 128), np.nan, np.float32)


def partial_product(a, b, depths):
    inside = np.isin(np.arange(a.shape[1]) // 64, depths)
    return a[:, inside].astype(np.float32) @ b[inside].astype(np.float32)


LOW, HIGH = -(2**31), 2**31 - 1
each_form = pytest.mark.parametrize(
    "form",
    [{"persistent": x, "explicit": y} for x in (None, True, False) for y in (False, None)],
    ids=str,
)


@each_form
def test_a_product_over_any_range(device, rng, form):
    for first, last in [(5, 3), (3, 3), (2, 3), (2, 6), (HIGH, -5), (3, LOW + 1), (HIGH, HIGH)]:
        a, b, c = factors(rng)
        device.launch(from_to, 2, a, b, c, first, last, **form)
        assert_array_equal(c, partial_product(a, b, range(first, last)), f"{first}, {last}")


@each_form
def test_a_product_over_a_range_at_the_ends_of_its_type(device, rng, form):
    for first, last, step, count in [
        (HIGH - 6, HIGH, 3, 2),
        (HIGH - 3, HIGH, 3, 1),
        (LOW, LOW + 3, 3, 1),
        (7, 17, 3, 4),
    ]:
        a, b, c = factors(rng)
        device.launch(ranged, 2, a, b, c, first, last, step, first, **form)
        assert_array_equal(c, partial_product(a, b, range(count)), f"{first}, {last}")


@ct.kernel
def ragged(a, b, c, bounds):
    total = ct.zeros((128, 128), ct.float32)
    for k in range(ct.load(bounds, (ct.bid(0), 0), ()), ct.load(bounds, (ct.bid(0), 1), ())):
        total = ct.mma(ct.load(a, (ct.bid(0), k), (128, 64)), ct.load(b, (k, 0), (64, 128)), total)
    ct.store(c, (ct.bid(0), 0), total)


@each_form
def test_a_product_over_ranges_from_memory(device, rng, form):
    a, b, c = factors(rng)
    device.launch(ragged, 2, a, b, c, np.array([[1, 4], [4, 1]], np.int32), **form)
    assert_array_equal(c[:128], partial_product(a[:128], b, range(1, 4)))
    assert_array_equal(c[128:], 0)


SQUARE = ArraySpec((512, 512), "float16")
MATRICES = SQUARE, SQUARE, ArraySpec((512, 512), "float32")


def test_a_range_from_arguments_is_still_flattened_and_pipelined():
    ttgir = code(from_to, (*MATRICES, 5, 3), "ttgir", explicit=False)
    assert "tt.flatten" in code(from_to, (*MATRICES, 5, 3), "ttir", explicit=False)
    assert "!ttg.memdesc<4x128x64xf16" in ttgir


@ct.kernel
def product_then_count(a, b, c, turns):
    total = ct.zeros((128, 128), ct.float32)
    for k in range(turns):
        total = ct.mma(ct.load(a, (ct.bid(0), k), (128, 64)), ct.load(b, (k, 0), (64, 128)), total)
    count, steps = 0, 0
    for k in range(turns):
        count += k
    while steps * steps < count:
        steps += 1
    ct.store(c, (ct.bid(0), 0), total + steps)


def test_a_persistent_kernel_with_several_loops(device, rng):
    a, b, c = factors(rng)
    device.launch(product_then_count, 2, a, b, c, 4, persistent=True)
    assert_array_equal(c, partial_product(a, b, range(4)) + 3)


# Pipelines


@ct.kernel
def recurrence(states, b, turns):
    for turn in range(turns):
        state = ct.load(states, (turn, 0), (64, 64))
        product = ct.mma(state, ct.load(b, (turn, 0), (64, 64)), ct.zeros((64, 64), ct.float32))
        ct.store(states, (turn + 1, 0), product.astype(ct.float16))


def test_a_product_of_what_the_last_iteration_stored(device, rng):
    states = np.zeros((5, 64, 64), np.float16)
    states[0] = rng.integers(-9, 10, (64, 64))
    b = np.stack([rng.permutation(np.eye(64, dtype=np.float16)) for _ in range(4)])
    device.launch(recurrence, 1, states.reshape(-1, 64), b.reshape(-1, 64), 4, num_stages=3)
    for turn in range(4):
        assert_array_equal(states[turn + 1], states[turn] @ b[turn])


@ct.kernel
def two_products(a, b, c, turns, form: Int):
    total, other = ct.zeros((128, 128), ct.float32), ct.zeros((128, 128), ct.float32)
    for k in range(turns):
        left, right = ct.load(a, (0, k), (128, 64)), ct.load(b, (k, 0), (64, 128))
        second = ct.load(a, (1, k), (128, 64))
        if form == 0:
            total, other = ct.mma(left, right, total), ct.mma(second, right, other)
        elif form == 1:
            total = ct.mma(second, right, ct.mma(left, right, total))
        else:
            state = ct.extract(total, (0, 0), (64, 128)).astype(ct.float16)
            other = ct.mma(second, state, other)
            total = ct.mma(left, right, -total)
    ct.store(c, (0, 0), total + other)


@pytest.mark.parametrize("form", range(3), ids=["apart", "chained", "state"])
def test_two_products_in_a_loop(device, rng, form):
    (a, b, c), total, other = factors(rng), np.zeros((128, 128)), 0
    device.launch(two_products, 1, a, b, c, 3, form)
    for (left, second), right in zip(
        (np.vsplit(each, 2) for each in np.hsplit(a.astype(float), 6)[:3]),
        np.vsplit(b, 6),
        strict=False,
    ):
        other += second @ (total[:64] if form == 2 else right)
        total = left @ right + (-total if form == 2 else total)
    assert_array_equal(c[:128], total + other)


@pytest.mark.parametrize(
    ("target", "form", "is_pipelined"),
    [("sm_100", 0, True), ("sm_100", 1, False), ("sm_100", 2, False), ("sm_90", 1, True)],
)
def test_accumulators_that_tensor_memory_would_mix_up(target, form, is_pipelined):
    ttgir = code(two_products, (*MATRICES, 3, form), "ttgir", target, num_stages=3)
    assert bool(re.search(r"memdesc<[2-9]x\d+x\d+xf16", ttgir)) == is_pipelined
