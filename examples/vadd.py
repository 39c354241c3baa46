"""Adds two vectors. NumPy arrays run on the CPU executor; with `--gpu`, CuPy arrays on a GPU."""

import importlib
import sys

import cuda.tile as ct
import numpy as np

import tiletriton


@ct.kernel
def vadd(a, b, c, tile: ct.Constant[int]):
    block = ct.bid(0)
    x = ct.load(a, (block,), (tile,))
    y = ct.load(b, (block,), (tile,))
    ct.store(c, (block,), x + y)


def main(xp):
    size, tile = 100_003, 1024
    a, b = np.random.default_rng(0).standard_normal((2, size), np.float32)
    c = xp.empty(size, np.float32)
    tiletriton.launch(vadd, ct.cdiv(size, tile), xp.asarray(a), xp.asarray(b), c, tile)
    xp.testing.assert_array_equal(c, a + b)
    print(f"vadd of {size} elements matches NumPy")


if __name__ == "__main__":
    main(importlib.import_module("cupy" if "--gpu" in sys.argv else "numpy"))
