"""Products of matrices, with the lanes' elements where AMD's manuals and samples put them."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from emulator.checks.compiling import compiled, run
from emulator.machine import CHIPS

pytestmark = pytest.mark.emulator

PRODUCT = """
KERNEL(GLOBAL {factor} *a, GLOBAL {factor} *b, GLOBAL {total} *c) {{
  c[THREAD] = __builtin_amdgcn_{builtin}(a[THREAD], b[THREAD], c[THREAD]{more});
}}"""
BF16, E4M3, E4M3_FNUZ = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e4m3fnuz
H4, H8 = "VECTOR(_Float16, 4)", "VECTOR(_Float16, 8)"


def mfma_row(lane, item, side):
    return item // 4 * 8 + lane // side * 4 + item % 4


#: The row of D that a lane's item is in. Its column is the lane's number, modulo the side.
ROWS = {
    "mfma": mfma_row,
    "mfma_f64": lambda lane, item, side: 4 * item + lane // 16,
    "gfx1100": lambda lane, item, side: 2 * item + lane // 16,
    "gfx1201": lambda lane, item, side: item + lane // 16 * 8,
}


@pytest.mark.parametrize(
    ("chip", "builtin", "side", "depth", "factor", "dtype"),
    [
        ("gfx90a", "mfma_f32_32x32x2f32", 32, 2, "float", "f4"),
        ("gfx90a", "mfma_f32_16x16x16bf16_1k", 16, 16, "VECTOR(short, 4)", BF16),
        ("gfx90a", "mfma_f64_16x16x4f64", 16, 4, "double", "f8"),
        ("gfx942", "mfma_f32_32x32x8f16", 32, 8, H4, "f2"),
        ("gfx942", "mfma_i32_16x16x32_i8", 16, 32, "long", "i1"),
        ("gfx942", "mfma_f32_16x16x8_xf32", 16, 8, "VECTOR(float, 2)", "f4"),
        ("gfx942", "mfma_f32_32x32x16_fp8_fp8", 32, 16, "long", E4M3_FNUZ),
        ("gfx950", "mfma_f32_32x32x16_fp8_fp8", 32, 16, "long", E4M3),
        ("gfx950", "mfma_f32_16x16x32_f16", 16, 32, H8, "f2"),
        ("gfx1100", "wmma_f32_16x16x16_f16_w32", 16, 16, "VECTOR(_Float16, 16)", "f2"),
        ("gfx1201", "wmma_f32_16x16x16_f16_w32_gfx12", 16, 16, H8, "f2"),
    ],
)
def test_a_product(rng, chip, builtin, side, depth, factor, dtype):
    size, is_mfma = CHIPS[chip].wavefront, builtin.startswith("mfma")
    result, c_type = {"f32": ("f4", "float"), "f64": ("f8", "double"), "i32": ("i4", "int")}[
        builtin[5:8]
    ]
    a, b = rng.integers(-8, 9, (2, side, depth))
    c, lanes = rng.integers(-99, 99, (side, side)), np.arange(size)[:, None]
    each = depth if chip == "gfx1100" else side * depth // size
    held = lanes % side, (lanes // side * each + np.arange(each)) % depth
    row_of = ROWS["mfma_f64" if result == "f8" else "mfma" if is_mfma else chip]
    summed = row_of(lanes, np.arange(side * side // size), side), lanes % side
    total = f"VECTOR({c_type}, {side * side // size})"
    source = PRODUCT.format(factor=factor, total=total, builtin=builtin, more=", 0, 0, 0" * is_mfma)
    found = c[summed].astype(result)
    run(compiled(chip, source), a[held].astype(dtype), b[held].astype(dtype), found, threads=size)
    assert_array_equal(found, (a @ b.T + c)[summed])


@pytest.mark.parametrize(("chip", "fp8"), [("gfx942", "fnuz"), ("gfx950", "fn"), ("gfx1201", "fn")])
def test_each_chips_fp8(chip, fp8, rng):
    source = """
    KERNEL(GLOBAL float *wide, GLOBAL unsigned char *codes) {
      codes[THREAD] = __builtin_amdgcn_cvt_pk_fp8_f32(0, wide[THREAD], 0, 1) >> 24;
      wide[THREAD] = __builtin_amdgcn_cvt_f32_fp8(THREAD << 16, 2);
    }"""
    dtype = np.dtype(getattr(ml_dtypes, f"float8_e4m3{fp8}"))
    x = np.ldexp(rng.integers(-31, 32, 256), rng.integers(-15, 3, 256)).astype("f4")
    run(compiled(chip, source), wide := x.copy(), codes := np.zeros(256, np.uint8), threads=256)
    assert_array_equal(codes, x.astype(dtype).view(np.uint8))
    assert_array_equal(wide, np.arange(256, dtype=np.uint8).view(dtype).astype("f4"))
