"""The kernel of `tiletriton demo`, in ordinary cuTile Python."""

import cuda.tile as ct

TILE_M, TILE_N, TILE_K = 128, 128, 64


@ct.kernel  # type: ignore[untyped-decorator]
def matmul(a: ct.Array, b: ct.Array, c: ct.Array) -> None:
    row, column = ct.bid(0), ct.bid(1)
    total = ct.zeros((TILE_M, TILE_N), ct.float32)
    for k in range(ct.cdiv(a.shape[1], TILE_K)):
        left = ct.load(a, (row, k), (TILE_M, TILE_K), padding_mode=ct.PaddingMode.ZERO)
        right = ct.load(b, (k, column), (TILE_K, TILE_N), padding_mode=ct.PaddingMode.ZERO)
        total = ct.mma(left, right, total)
    ct.store(c, (row, column), total.astype(c.dtype))
