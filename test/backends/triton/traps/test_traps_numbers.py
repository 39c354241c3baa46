"""Arithmetic and shapes that a plain lowering to Triton gets wrong, each with its right value."""

from fractions import Fraction

import cuda.tile as ct
import ml_dtypes
import numpy as np
import pytest
from assembler import module
from cuda.tile._bytecode import Integer

import tiletriton

E4M3, E5M2, E8M0 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.float8_e8m0fnu
Size = ct.Constant[int]


def apply(device, function, dtype, *inputs):
    """`function` on whole vectors, as one tile."""
    size = len(inputs[0])

    @ct.kernel
    def kernel(arrays, out):
        tiles = tuple(ct.load(each, 0, size) for each in ct.static_iter(arrays))
        ct.store(out, 0, function(*tiles))

    out = np.zeros(size, dtype)
    device.launch(kernel, 1, inputs, out)
    return out


def convert(device, x, dtype, rounding=None):
    @ct.kernel
    def kernel(x, out, size: Size):
        ct.store(out, 0, ct.load(x, 0, size).astype(out.dtype, rounding_mode=rounding))

    out = np.zeros(len(x), dtype)
    device.launch(kernel, 1, x, out, len(x))
    return out


def assert_same_bits(found, wanted):
    wanted = np.asarray(wanted, found.dtype)
    np.testing.assert_array_equal(
        found.view(f"u{found.itemsize}"), wanted.view(f"u{found.itemsize}")
    )


@pytest.mark.parametrize(
    ("sign", "rounding", "divide"),
    [
        ("Signed", "ZERO", lambda x: np.trunc(x / 32)),
        ("Signed", "NEGATIVE_INF", lambda x: x // 32),
        ("Signed", "POSITIVE_INF", lambda x: -(-x // 32)),
        ("Unsigned", "POSITIVE_INF", lambda x: -(-(x % 2**32) // 32)),
    ],
)
def test_division_of_a_range_with_negative_values(device, sign, rounding, divide):
    """The quotient also serves as an address, where Triton acts on what it believes of it."""
    with module("*i32", "*i32", "*i32") as k:
        table, quotients, looked_up = k.parameters
        x = k.SubI("256xi32", k.Iota("256xi32"), k.constant("256xi32", 64))
        q = k.DivI("256xi32", x, k.constant("256xi32", 32), sign, rounding)
        k.store(quotients, 256, "i32", q)
        if sign == "Signed":
            middle = k.Offset("*i32", table, k.constant("i32", 2))
            base = k.Broadcast("256x*i32", k.Reshape("1x*i32", middle))
            found, _ = k.LoadPtrTko("256xi32", "token", k.Offset("256x*i32", base, q))
        k.store(looked_up, 256, "i32", found if sign == "Signed" else q)
    out = np.zeros((2, 256), np.int32)
    device.launch(k.bytecode, 1, np.arange(-2, 14, dtype=np.int32), *out, num_warps=1)
    np.testing.assert_array_equal(out, [divide(np.arange(256) - 64)] * 2)


def test_remainder_of_a_range_with_negative_values(device):
    with module("*i32", "*i32") as k:
        x = k.SubI("256xi32", k.Iota("256xi32"), k.constant("256xi32", 64))
        r = k.RemI("256xi32", x, k.constant("256xi32", 32), "Signed")
        middle = k.Offset("*i32", k.parameters[0], k.constant("i32", 32))
        base = k.Broadcast("256x*i32", k.Reshape("1x*i32", middle))
        found, _ = k.LoadPtrTko("256xi32", "token", k.Offset("256x*i32", base, r))
        k.store(k.parameters[1], 256, "i32", found)
    out = np.zeros(256, np.int32)
    device.launch(k.bytecode, 1, np.arange(-32, 64, dtype=np.int32), out, num_warps=1)
    np.testing.assert_array_equal(out, np.fmod(np.arange(256) - 64, 32))


@ct.kernel
def product(a, b, c, m: Size, n: Size, k: Size, tf32: ct.Constant[bool]):
    x, y = ct.load(a, (0, 0), (m, k)), ct.load(b, (0, 0), (k, n))
    if tf32:
        x, y = x.astype(ct.tfloat32), y.astype(ct.tfloat32)
    ct.store(c, (0, 0), ct.mma(x, y, ct.load(c, (0, 0), (m, n))))


def multiply(device, a, b, c, tf32=False, **options):
    device.launch(product, 1, a, b, c, *c.shape, a.shape[1], tf32, **options)
    return c


@pytest.mark.parametrize(
    ("dtype", "accumulator", "k"),
    [
        (np.int8, np.int32, 16),
        (np.uint8, np.int32, 16),
        (E4M3, np.float32, 16),
        (np.float16, np.float32, 4),
        (ml_dtypes.bfloat16, np.float32, 8),
        (np.float32, np.float32, 4),
        (np.float64, np.float64, 2),
        (np.float16, np.float16, 1),
    ],
)
def test_dot_under_the_minimum_k(device, dtype, accumulator, k):
    a, b = np.ones((16, k), dtype), np.ones((k, 16), dtype)
    assert (multiply(device, a, b, np.zeros((16, 16), accumulator)) == k).all()


@pytest.mark.parametrize("side", [2, 16])
def test_integer_dot_does_not_go_through_f32(device, side):
    a, b = np.ones((side, 2), np.int8), np.ones((2, side), np.int8)
    assert (multiply(device, a, b, np.full((side, side), 2**24 + 1, np.int32)) == 2**24 + 3).all()


@pytest.mark.parametrize("tma", [True, False])
def test_tf32_operands_are_rounded_not_truncated(device, tma):
    """1 + 3/4 of tf32's last place rounds up, and truncates to 1."""
    a = np.full((64, 32), 1 + 3 * 2**-12, np.float32)
    b = np.asfortranarray(a.T)
    c = multiply(device, a, b, np.zeros((64, 64), np.float32), tf32=True, tma=tma)
    np.testing.assert_allclose(c, 32 * (1 + 2**-10) ** 2, rtol=1e-5)


def test_f32_dot_never_uses_tf32(device):
    a, b = np.full((64, 32), 1 + 2**-15, np.float32), np.ones((32, 64), np.float32)
    assert (multiply(device, a, b, np.zeros((64, 64), np.float32)) == 32 + 2**-10).all()


def test_scale_byte_zero_in_a_scaled_dot(device):
    @ct.kernel
    def kernel(a, a_scale, b, b_scale, c):
        x, y = ct.load(a, (0, 0), (32, 32)), ct.load(b, (0, 0), (32, 32))
        x_scale, y_scale = ct.load(a_scale, (0, 0), (32, 1)), ct.load(b_scale, (0, 0), (1, 32))
        ct.store(c, (0, 0), ct.mma_scaled(x, x_scale, y, y_scale, ct.zeros((32, 32), ct.float32)))

    ones, c = np.ones((32, 32), E4M3), np.zeros((32, 32), np.float32)
    least, most = np.full((32, 1), 0, np.uint8), np.full((1, 32), 254, np.uint8)
    device.launch(kernel, 1, ones, least.view(E8M0), ones, most.view(E8M0), c)
    assert (c == 32).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_division_and_square_root_are_not_approximations(device, rng, dtype):
    x, y = np.exp(rng.uniform(-40, 40, (2, 1024))).astype(dtype)
    x[:2], y[:2] = [1e-40, 3e38], [3, 2e38]
    assert_same_bits(apply(device, ct.truediv, dtype, x, y), x / y)
    assert_same_bits(apply(device, ct.sqrt, dtype, x), np.sqrt(x))


@pytest.mark.parametrize(
    ("mode", "steps"), [("RZ", [0, 0]), ("RM", [0, 1]), ("RP", [1, 0]), ("RN", [1, 1])]
)
def test_directed_narrowing_is_not_round_to_nearest(device, mode, steps):
    x = np.array([1, -1]) * (1 + 3 * 2**-25)
    out = convert(device, x, np.float32, ct.RoundingMode[mode])
    assert_same_bits(out, np.array([1, -1]) * (1 + np.array(steps) * 2**-23))


def test_multiply_and_add_fuse_only_when_the_op_says_so(device):
    with module("*f32", "*f32", "*f32") as k:
        x, minus_one = k.load(k.parameters[0], 2, "f32"), k.constant("2xf32", -1)
        k.store(k.parameters[1], 2, "f32", k.AddF("2xf32", k.MulF("2xf32", x, x), minus_one))
        k.store(k.parameters[2], 2, "f32", k.Fma("2xf32", x, x, minus_one))
    x, out = np.full(2, 1 + 2**-13, np.float32), np.zeros((2, 2), np.float32)
    device.launch(k.bytecode, 1, x, *out)
    assert out[:, 0].tolist() == [2**-12, Fraction(float(x[0])) ** 2 - 1]


def test_flush_to_zero_is_per_op(device):
    def both(a):
        return ct.where(ct.arange(2, dtype=ct.int32) == 0, ct.add(a, a, flush_to_zero=True), a + a)

    x = np.full(2, 1e-40, np.float32)
    assert_same_bits(apply(device, both, np.float32, x), [0, x[0] + x[0]])


def test_tanh_is_lowered(device):
    x = np.linspace(-10, 10, 64, dtype=np.float32)
    out = apply(device, ct.tanh, np.float32, x)
    np.testing.assert_allclose(out, np.tanh(x.astype(float)), rtol=3e-7)


def test_conversion_to_bool_compares(device):
    x = np.array([256, 0, 1, -2], np.int32)
    out = convert(device, x, np.bool_)
    assert out.view(np.uint8).tolist() == [1, 0, 1, 1]


def test_truncation_to_bool_keeps_the_lowest_bit(device):
    with module("*i32", "*i1") as k:
        k.store(k.parameters[1], 4, "i1", k.TruncI("4xi1", k.load(k.parameters[0], 4, "i32")))
    out = np.zeros(4, np.bool_)
    device.launch(k.bytecode, 1, np.array([256, 0, 1, -1], np.int32), out)
    assert out.view(np.uint8).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("source", [np.float16, np.float32, np.float64])
def test_fp8_ties_go_to_even(device, source):
    x = np.array([2.25, 2.75, 1.5, -2.25, 2.252, 2**-17, 3 * 2**-17, 57344], source)
    out = convert(device, x, E5M2)
    assert_same_bits(out, [2, 3, 1.5, -2, 2.5, 0, 2**-15, 57344])


def test_fp8_infinities_and_nans_widen(device):
    x = np.array([np.inf, -np.inf, np.nan, 1.5], E5M2)
    out = convert(device, x, np.float32)
    np.testing.assert_array_equal(out, [np.inf, -np.inf, np.nan, 1.5])


def test_f64_to_fp8_and_back_rounds_once(device):
    x = np.array([1.5, 1.0625 + 2**-40])
    out = convert(device, convert(device, x, E4M3), np.float64)
    assert out.tolist() == [1.5, 1.125]


@pytest.mark.parametrize("propagate", [False, True])
def test_nan_in_max_min_and_argmax_follows_the_flag(device, propagate):
    @ct.kernel
    def kernel(x, values, index):
        tile = ct.load(x, 0, 2)
        ct.store(values, 0, ct.max(tile, propagate_nan=propagate))
        ct.store(values, 1, ct.min(tile, propagate_nan=propagate))
        first, second = ct.load(x, 0, ()), ct.load(x, 1, ())
        ct.store(values, 2, ct.maximum(second, first, propagate_nan=propagate))
        ct.store(values, 3, ct.minimum(first, second, propagate_nan=propagate))
        ct.store(index, 0, ct.argmax(tile, propagate_nan=propagate))

    values, index = np.zeros(4, np.float32), np.full(1, -1, np.int32)
    device.launch(kernel, 1, np.array([np.inf, np.nan], np.float32), values, index)
    np.testing.assert_array_equal(values, np.nan if propagate else np.inf)
    assert index[0] == propagate


@ct.kernel
def recurrence(a, b, out, m: Size, n: Size, axis: Size, reverse: ct.Constant[bool]):
    def then(a0, b0, a1, b1):
        return ct.wrapping_mul(a0, a1), ct.wrapping_add(ct.wrapping_mul(b0, a1), b1)

    tiles = ct.load(a, (0, 0), (m, n)), ct.load(b, (0, 0), (m, n))
    ct.store(out, (0, 0), ct.scan(tiles, axis, then, (1, 0), reverse=reverse)[1])


def test_reverse_scan_of_two_operands(device):
    a, out = np.array([[2, 3, 4, 5]], np.int32), np.zeros((1, 4), np.int32)
    device.launch(recurrence, 1, a, np.ones_like(a), out, 1, 4, 1, True)
    assert out.tolist() == [[33, 16, 5, 1]]


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(("shape", "axis"), [((1, 1024), 1), ((32, 16), 0), ((4, 64), 1)])
def test_scan_keeps_the_order_of_a_noncommutative_body(device, rng, shape, axis, reverse):
    (a, b), out = rng.integers(0, 2**32, (2, *shape), np.uint32) | 1, np.zeros(shape, np.uint32)
    device.launch(recurrence, 1, a, b, out, *shape, axis, reverse)
    a, b, out = (np.moveaxis(x, axis, 0)[:: -1 if reverse else 1] for x in (a, b, out))
    state = np.zeros_like(a[0])
    for factor, term, found in zip(a, b, out, strict=True):
        state = factor * state + term
        np.testing.assert_array_equal(found, state)


@pytest.mark.parametrize("axis", [0, 1])
def test_cat_keeps_order_and_extract_takes_slice_numbers(device, rng, axis):
    @ct.kernel
    def kernel(a, b, joined, piece, row, column):
        tile = ct.cat((ct.load(a, (0, 0), (16, 32)), ct.load(b, (0, 0), (16, 32))), axis)
        ct.store(joined, (0, 0), tile)
        ct.store(piece, (0, 0), ct.extract(tile, (3, 1), (4, 8)))
        ct.store(piece, (1, 0), ct.extract(tile, (row, column), (4, 8)))

    a, b = rng.standard_normal((2, 16, 32), np.float32)
    a[12, 8:12] = a[8, 24:28] = [-0.0, np.nan, -np.inf, np.uint32(0xFFA00001).view(np.float32)]
    wanted = np.concatenate([a, b], axis)
    joined, piece = np.zeros_like(wanted), np.zeros((8, 8), np.float32)
    device.launch(kernel, 1, a, b, joined, piece, 2, 3)
    assert_same_bits(joined, wanted)
    assert_same_bits(piece, np.concatenate([wanted[12:16, 8:16], wanted[8:12, 24:32]]))


@pytest.mark.parametrize("size", [4, 256])
def test_dense_constant_added_to_a_reduction_does_not_hang_triton(device, rng, size):
    table = rng.integers(-99, 99, size, np.int32)
    with module("*i32", "*i32") as k:
        x = k.Reshape(f"{size}x4xi32", k.load(k.parameters[0], 4 * size, "i32"))
        total = k.Reduce([f"{size}xi32"], [x], 1, [Integer.create_i32(0)])
        with k.block(total, "i32", "i32") as pair:
            k.Yield([k.AddI("i32", *pair)])
        value = k.AddI(f"{size}xi32", *total.done(), k.constant(f"{size}xi32", table))
        k.store(k.parameters[1], size, "i32", value)
    x, out = rng.integers(-99, 99, (size, 4), np.int32), np.zeros(size, np.int32)
    device.launch(k.bytecode, 1, x, out)
    np.testing.assert_array_equal(out, x.sum(1) + table)


def test_tile_over_tritons_limit_is_refused_with_its_line(device):
    @ct.kernel
    def kernel(out):
        ct.store(out, 0, ct.cumsum(ct.arange(2**21, dtype=ct.int32), 0))

    with pytest.raises(tiletriton.UnsupportedError, match=r"test_traps_numbers.py:\d+: .*elements"):
        device.launch(kernel, 1, np.zeros(8, np.int32))


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32])
def test_negation_survives_in_a_three_way_minimum_or_maximum(device, rng, dtype):
    """ptxas fuses two such ops into one instruction, and forgets an operand's `neg`."""

    @ct.kernel
    def kernel(x, out):
        a, b, c = ct.load(x, 0, 128), ct.load(x, 1, 128), ct.load(x, 2, 128)
        ct.store(out, 0, ct.maximum(ct.maximum(-a, b), c))
        ct.store(out, 1, ct.minimum(ct.minimum(a, -b), c))
        ct.store(out, 2, ct.maximum(ct.abs(c | 1), a))

    x, out = rng.integers(-99, 99, (3, 128), dtype), np.zeros((3, 128), dtype)
    device.launch(kernel, 1, x.ravel(), out.ravel())
    a, b, c = x
    wanted = [np.max([-a, b, c], 0), np.min([a, -b, c], 0), np.maximum(abs(c | 1), a)]
    np.testing.assert_array_equal(out, wanted)
    ptx = tiletriton.code_triton(kernel, (x.ravel(), out.ravel()), stage="ptx", target="sm_90")
    assert "neg.s" not in ptx


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
@pytest.mark.parametrize("size", [1, 256, 2048])
def test_zero_less_a_zero_is_positive(device, dtype, size):
    """For AMD, LLVM takes `0 - x` for `-x` wherever an instruction can negate its operand."""

    def scaled_differences(x, y):
        zero = ct.zeros(x.shape, x.dtype)
        return ct.minimum(zero - x, y) * (zero + -(x * y))

    def one_difference(x, y):
        return (ct.zeros(x.shape, x.dtype) - x) * y

    x, y = np.resize(np.array([0.0, -0.0, 2], dtype), size), np.full(size, 3, dtype)
    zero = np.zeros_like(x)
    for function, wanted in [
        (scaled_differences, np.minimum(zero - x, y) * (zero + -(x * y))),
        (one_difference, (zero - x) * y),
    ]:
        assert apply(device, function, dtype, x, y).tobytes() == wanted.tobytes()
