"""An f16 matrix product. NumPy arrays run on the CPU executor; with `--gpu`, CuPy's on a GPU."""

import importlib
import sys

import cuda.tile as ct
import numpy as np

import tiletriton


@ct.kernel
def matmul(a, b, c, tm: ct.Constant[int], tn: ct.Constant[int], tk: ct.Constant[int]):
    row, column = ct.bid(0), ct.bid(1)
    total = ct.zeros((tm, tn), ct.float32)
    for k in range(ct.num_tiles(a, 1, (tm, tk))):
        left = ct.load(a, (row, k), (tm, tk), padding_mode=ct.PaddingMode.ZERO)
        right = ct.load(b, (k, column), (tk, tn), padding_mode=ct.PaddingMode.ZERO)
        total = ct.mma(left, right, total)
    ct.store(c, (row, column), total.astype(c.dtype))


def main(xp):
    (m, n, k), (tm, tn, tk) = (300, 200, 136), (128, 128, 64)
    random = np.random.default_rng(0)
    a, b = (random.standard_normal(shape).astype(np.float16) for shape in ((m, k), (k, n)))
    c = xp.empty((m, n), np.float16)
    grid = ct.cdiv(m, tm), ct.cdiv(n, tn)
    tiletriton.launch(matmul, grid, xp.asarray(a), xp.asarray(b), c, tm, tn, tk)
    xp.testing.assert_allclose(c, a.astype(np.float32) @ b, rtol=1e-3, atol=1e-3)
    print(f"matmul of {m}×{k} by {k}×{n} matches NumPy")


if __name__ == "__main__":
    main(importlib.import_module("cupy" if "--gpu" in sys.argv else "numpy"))
