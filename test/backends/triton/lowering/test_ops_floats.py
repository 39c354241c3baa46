"""Floating-point arithmetic in every mode, and the mathematical functions."""

import math
import operator
from fractions import Fraction

import numpy as np
import pytest
from checks import DTYPES, checks, kind, unsigned
from rounding import MODES, operands, rounded, special_values
from test_ops_integers import PREDICATES

FLOATS = ("f16", "bf16", "f32", "f64")


def root(x):
    """Exact, or else between the same two neighbours as the true root in every type."""
    if not isinstance(x, Fraction):
        return np.sqrt(x)
    scaled = int(x * 4**1200)
    whole = math.isqrt(scaled)
    return Fraction(2 * whole + (whole * whole != scaled), 2**1201)


ARITHMETIC = {
    "AddF": (2, operator.add),
    "SubF": (2, operator.sub),
    "MulF": (2, operator.mul),
    "DivF": (2, operator.truediv),
    "Fma": (3, lambda a, b, c: a * b + c),
    "Sqrt": (1, root),
}


def ieee(op, element, mode, *values):
    function = ARITHMETIC[op][1]
    if op == "Fma" and np.isfinite(values[:2]).all() and np.isinf(values[2]):
        return values[2]
    undefined = (op == "DivF" and not values[1]) or (op == "Sqrt" and values[0] < 0)
    if undefined or not np.isfinite(values).all():
        return function(*values)
    if exact := function(*map(Fraction, values)):
        return rounded(exact, element, mode)
    if mode == "NEGATIVE_INF" and op in ("AddF", "SubF", "Fma"):
        return -function(*(x if (op, n) == ("Fma", 1) else -x for n, x in enumerate(values)))
    return function(*values)


def right(op, element, mode, arrays):
    wide = [each.astype(np.float64) for each in arrays[: ARITHMETIC[op][0]]]
    values = [ieee(op, element, mode, *row) for row in zip(*wide, strict=True)]
    return np.array(values).astype(DTYPES[element])


def flush(x):
    return np.where(abs(x) < 2.0**-126, np.copysign(0, x), x).astype(x.dtype)


@pytest.mark.parametrize(
    ("element", "mode"),
    [("f16", MODES[0]), ("bf16", MODES[0]), *((e, m) for e in ("f32", "f64") for m in MODES)],
)
def test_arithmetic_is_correctly_rounded(device, rng, element, mode):
    arrays = operands(rng, element, 3)
    with checks(device) as k:
        # An addend that cancels the product leaves only the product's own rounding error.
        arrays[2][320:448] = -arrays[0][320:448] * arrays[1][320:448]
        tiles = [k.input(each) for each in arrays]
        for op, (count, _) in ARITHMETIC.items():
            found = getattr(k, op)(kind(arrays[0]), *tiles[:count], mode)
            k.expect(op, found, right(op, element, mode, arrays), ulps=0)


@pytest.mark.parametrize("mode", ["NEAREST_EVEN", "ZERO"])
def test_flush_to_zero(device, rng, mode):
    arrays = operands(rng, "f32", 3)
    with checks(device) as k:
        t, tiles, flushed = kind(arrays[0]), [*map(k.input, arrays)], [*map(flush, arrays)]
        for op, (count, _) in ARITHMETIC.items():
            found = getattr(k, op)(t, *tiles[:count], mode, True)
            k.expect(op, found, flush(right(op, "f32", mode, flushed)), ulps=0)
        x = np.float32([-140, -126, 1e-40, -1e-40, 0, 3, np.inf, np.nan])
        k.expect("exp2", k.Exp2("8xf32", k.input(x), True), flush(np.exp2(flush(x))), ulps=2)
        k.expect("rsqrt", k.Rsqrt("8xf32", k.input(x), True), 1 / np.sqrt(flush(x)), ulps=2)
        for op, choose in (("MaxF", np.maximum), ("MinF", np.minimum)):
            found = getattr(k, op)("8xf32", k.input(x), k.input(x * 2), True, True)
            k.expect(op, found, choose(flush(x), flush(x * 2)), ulps=0)


def test_approximations_keep_their_bounds(device, rng):
    x, y = rng.uniform(0.1, 4, (2, 256)).astype(np.float32)
    wide = x.astype(np.float64)
    with checks(device) as k:
        t, a, b = kind(x), k.input(x), k.input(y)
        for mode in ("APPROX", "FULL"):
            k.expect(f"divf {mode}", k.DivF(t, a, b, mode), x / y, ulps=2)
        k.expect("sqrt", k.Sqrt(t, a, "APPROX"), np.sqrt(x), ulps=2)
        k.expect("exp", k.Exp(t, a, "APPROX"), np.exp(wide).astype(x.dtype), ulps=8)
        k.expect("tanh", k.TanH(t, a, "APPROX"), np.tanh(x), ulps=1 << 13)


def test_approximations_that_flush(device):
    x = np.float32([3, 1e-40, -1e-40, 7e30, 1e-30, 0.3, 5, 2e-38])
    y = np.float32([7, 1e-30, 3, 11, 1e10, 1e-40, np.inf, 3])
    with checks(device) as k:
        t, a, b = kind(x), k.input(x), k.input(y)
        k.expect("divf", k.DivF(t, a, b, "APPROX", True), flush(flush(x) / flush(y)), ulps=2)
        k.expect("sqrt", k.Sqrt(t, a, "APPROX", True), np.sqrt(flush(x)), ulps=2)


@pytest.mark.parametrize("element", FLOATS)
def test_exact_ops(device, rng, element):
    x, y = operands(rng, element, 2)
    # Hardware and libraries differ on signalling NaNs, and Tile IR does not speak of them.
    x, y = (np.where(each != each, each.dtype.type("nan"), each) for each in (x, y))
    sign = 1 << 8 * x.itemsize - 1
    with checks(device) as k:
        t, a, b, unordered = kind(x), k.input(x), k.input(y), np.isnan(x) | np.isnan(y)
        k.expect("negf", k.NegF(t, a), (unsigned(x) ^ sign).view(x.dtype), ulps=0)
        k.expect("absf", k.AbsF(t, a), (unsigned(x) & sign - 1).view(x.dtype), ulps=0)
        k.expect("floor", k.Floor(t, a), np.floor(x), ulps=0)
        k.expect("ceil", k.Ceil(t, a), np.ceil(x), ulps=0)
        k.expect("remf", k.RemF(t, a, b), np.fmod(x, y), ulps=0)
        x_is_less = (x < y) | ((x == y) & np.signbit(x))
        for op, ordered in (("MaxF", (y, x)), ("MinF", (x, y))):
            chosen = np.where(x_is_less, *ordered)
            number = np.where(np.isnan(x), y, np.where(np.isnan(y), x, chosen))
            k.expect(op, getattr(k, op)(t, a, b, False), number, ulps=0)
            propagated = np.where(unordered, x + y, chosen)
            k.expect(f"{op} of NaN", getattr(k, op)(t, a, b, True), propagated, ulps=0)
        for name, compare in PREDICATES.items():
            for ordering in ("ORDERED", "UNORDERED"):
                wanted = np.where(unordered, ordering == "UNORDERED", compare(x, y))
                k.expect(f"{name} {ordering}", k.CmpF(kind(x, "i1"), a, b, name, ordering), wanted)


#: With the most that CUDA's math library is off in f32, in units of the last place.
FUNCTIONS = {
    "Cos": (np.cos, 2),
    "CosH": (np.cosh, 2),
    "Exp": (np.exp, 2),
    "Exp2": (np.exp2, 2),
    "Log": (np.log, 1),
    "Log2": (np.log2, 1),
    "Rsqrt": (lambda x: 1 / np.sqrt(x), 2),
    "Sin": (np.sin, 2),
    "SinH": (np.sinh, 3),
    "Tan": (np.tan, 4),
    "TanH": (np.tanh, 2),
}


@pytest.mark.parametrize("element", FLOATS)
def test_functions(device, rng, element):
    dtype, special = DTYPES[element], special_values(element)
    x, y = (
        np.concatenate([first, (rng.normal(size=48) * 5).astype(dtype)])
        for first in (special, rng.permutation(special))
    )

    def expect(label, found, function, ulps, *arrays):
        wanted = function(*(each.astype(np.float64) for each in arrays)).astype(dtype)
        # NumPy's own f64 results are not exact.
        k.expect(label, found, wanted, ulps={2: 1, 4: ulps, 8: ulps + 2}[dtype.itemsize])

    with checks(device) as k:
        t, a, b = kind(x), k.input(x), k.input(y)
        for op, (function, ulps) in FUNCTIONS.items():
            mode = ["FULL"] * (op in ("Exp", "TanH"))
            expect(op, getattr(k, op)(t, a, *mode), function, ulps, x)
        expect("atan2", k.Atan2(t, a, b), np.arctan2, 3, x, y)
        expect("pow", k.FPowF(t, a, b), np.power, 4, x, y)
        expect("square", k.FPowF(t, a, k.constant(t, 2)), np.square, 0, x)
        for width in ("int8", "int32"):
            n = rng.integers(-3, 4, len(x)).astype(width)
            expect(f"power of {width}", k.FPowI(t, a, k.input(n)), np.power, 4, x, n)


def test_pow_is_not_exp2_of_log2(device):
    x, y = np.float32(
        [[-2, -2, 1.0000001, 0.9999999, 10, 1, 0, -1], [3, 0.5, 6e8, 6e8, 38, np.nan, 0, np.inf]]
    )
    with checks(device) as k:
        wanted = np.power(x.astype(np.float64), y.astype(np.float64)).astype(np.float32)
        k.expect("pow", k.FPowF("8xf32", k.input(x), k.input(y)), wanted, ulps=4)
