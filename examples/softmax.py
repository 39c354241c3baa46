"""The softmax of each row. NumPy arrays run on the CPU executor; with `--gpu`, CuPy's on a GPU."""

import importlib
import sys

import cuda.tile as ct
import numpy as np

import tiletriton


@ct.kernel
def softmax(x, y, tile: ct.Constant[int]):
    row = ct.bid(0)
    # The padding takes no part: it is never the maximum, and its exponential is zero.
    values = ct.load(x, (row, 0), (1, tile), padding_mode=ct.PaddingMode.NEG_INF)
    powers = ct.exp(values - ct.max(values, 1, keepdims=True))
    ct.store(y, (row, 0), powers / ct.sum(powers, 1, keepdims=True))


def main(xp):
    rows, columns = 77, 1000
    x = np.random.default_rng(0).standard_normal((rows, columns), np.float32)
    y = xp.empty(x.shape, np.float32)
    tiletriton.launch(softmax, rows, xp.asarray(x), y, 1024)
    xp.testing.assert_allclose(y, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)
    print(f"softmax of {rows}×{columns} matches NumPy")


if __name__ == "__main__":
    main(importlib.import_module("cupy" if "--gpu" in sys.argv else "numpy"))
