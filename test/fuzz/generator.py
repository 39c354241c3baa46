"""Random well-typed kernels that have one right result, with random options."""

import math
import random

from fuzz import bounds, dots, loops, statements
from fuzz.cases import BLOCKS, Case, on_grid
from fuzz.features import Feature
from fuzz.writer import Writer

GRIDS = (*[(BLOCKS,)] * 16, (2, 2), (1, 3), (2, 1, 2))
#: More than an H100 holds of a large dot at once, so that each persistent block loops.
LARGE_GRIDS = ((290,), (29, 10))
#: With fewer than four warps, more elements than this for each thread take seconds to compile.
MOST_PER_THREAD = 32
LARGE_TILE = 32 * 128


def seeded(seed):
    rng = random.Random(seed)
    write = rng.choice(FAMILIES)
    grid = rng.choice(LARGE_GRIDS if write is dots.persistent_dot else GRIDS)
    w = Writer(rng, math.prod(grid))
    write(w)
    w.flush()
    chosen = options(w)
    overall = {
        Feature.PRODUCTION_SIZE_TILE: w.largest_tile >= LARGE_TILE,
        Feature.GRID_OF_SEVERAL_AXES: len(grid) > 1,
        Feature.RANDOM_OPTIONS: chosen,
        Feature.DEFAULT_OPTIONS: not chosen,
    }
    features = frozenset(w.features).union(filter(overall.get, overall))
    body = on_grid("".join(w.lines), grid)
    return Case(f"seed{seed}", body, w.operands, chosen, grid, write.__name__, features)


def small_tiles(w):
    statements.load(w)
    statements.load(w)
    statements.statements(w, w.random.randint(2, 6))


def sequence(w):
    for _ in range(2):
        w.one(loops.carried_reductions, loops.streaming)(w)


FAMILIES = (
    *[small_tiles] * 18,
    *[loops.carried_reductions] * 24,
    *[loops.streaming] * 10,
    *[loops.grid_stride] * 6,
    *[bounds.near_the_edge] * 16,
    *[dots.looped_dot] * 17,
    *[dots.attention] * 6,
    *[sequence] * 2,
    dots.persistent_dot,
)


def options(w):
    """A third of the kernels get the defaults."""
    if not w.chance(67):
        return {}
    warps = [
        n for n in (1, 2, 4, 8, 16, 32) if n >= 4 or w.largest_tile <= MOST_PER_THREAD * 32 * n
    ]
    choices = {
        "num_warps": (45, warps),
        "num_stages": (45, (1, 2, 3, 4, 5)),
        "persistent": (40, (True, True, False)),
        "tma": (20, (False, True)),
        "tma_store": (25, (False, True)),
        "unroll": (25, (False,)),
        "reorder": (10, (False, True)),
        "occupancy": (12, (1, 2, 4)),
        "max_registers": (8, (96, 168, 255)),
        "num_ctas": (8, (2, 4)),
        "max_k": (12, (16, 32)),
        "matrix_instr_nonkdim": (15, (16, 32)),
        "kpack": (15, (1, 2)),
        "max_tile": (25, (16, 64, 256, 1024)),
    }
    return {
        name: w.one(*values) for name, (percent, values) in choices.items() if w.chance(percent)
    }
