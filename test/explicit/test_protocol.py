"""No ring deadlocks or is reused early, and the roles together give what NumPy does."""

import re

import pytest

import tiletriton
from explicit.kernels import (
    ADD,
    BRANCH,
    IN_PIECES,
    OPEN,
    OVERWRITE,
    SCATTER,
    STRIDED,
    attention_case,
    gradients_case,
    product_case,
    random_case,
)
from explicit.simulator import ProtocolError, Simulator
from tiletriton.executor.device import CpuKernel

SMALL, TALL = (64, 32, 32), (128, 32, 32)
#: What the route's description must say, and how to get it.
SCHEDULES = {
    "1 warp group": (product_case, {"tile": SMALL, "summed": True}, {}),
    "share each tile's rows": (product_case, {"tile": TALL, "gated": True, "short": 16}, {}),
    "share each tile's rows$": (product_case, {"tile": TALL, "walk": OPEN, "ending": ADD}, {}),
    "4 warp groups": (product_case, {"tile": (256, 32, 32), "dtype": "f8"}, {"num_warps": 16}),
    "in turn": (product_case, {"tile": SMALL, "gathers": True}, {"persistent": True}),
    "in turn$": (product_case, {"tile": SMALL, "walk": STRIDED, "ending": OVERWRITE}, {}),
    "tiles in turn": (
        product_case,
        {"tile": SMALL, "walk": STRIDED, "ending": SCATTER, "skips": True},
        {},
    ),
    "skewed": (attention_case, {"tile": TALL, "late": True, "twice": True}, {}),
    "skewed loops": (
        attention_case,
        {"tile": TALL, "walk": STRIDED, "mask": BRANCH, "step": 2},
        {},
    ),
    "rows, with skewed": (attention_case, {"tile": TALL, "dtype": "f8", "scaled": True}, {}),
    "tile's rows$": (attention_case, {"tile": TALL, "tied": True, "paged": True}, {}),
    "in turn, with multicast": (
        product_case,
        {"tile": (64, 128, 32), "walk": STRIDED},
        {"num_ctas": 2},
    ),
    "rows, with multicast": (product_case, {"tile": (128, 128, 32)}, {"num_ctas": 2}),
    "in step": (product_case, {"tile": TALL, "walk": OPEN, "ending": ADD}, {"in_step": True}),
    "in step, with": (product_case, {"tile": (128, 128, 32)}, {"num_ctas": 2, "in_step": True}),
}


@pytest.fixture
def simulate(monkeypatch):
    """Runs a case's Gluon, after a `change` to it. Returns the program."""
    plain = CpuKernel._execute

    def run(case, change=str, **options):
        programs = []

        def execute(self, launch, arguments):
            programs.append(program := self.program)
            if not program.gluon:
                return plain(self, launch, arguments)
            return Simulator(change(program.gluon), order=0).launch(launch, arguments)

        monkeypatch.setattr(CpuKernel, "_execute", execute)
        tiletriton.launch(case.kernel, case.grid, *case.args, target="sm_90", **options)
        case.check()
        return programs[0]

    return run


@pytest.mark.parametrize("stages", [2, 3])
@pytest.mark.parametrize("words", SCHEDULES)
def test_trip_counts_from_none_to_beyond_two_laps(simulate, rng, words, stages):
    make, traits, options = SCHEDULES[words]
    counts = range(2 * stages + 3)
    case = make(rng, [*counts, 0, 0, *rng.permutation(counts)], **traits)
    program = simulate(case, explicit=True, num_stages=stages, **options)
    assert re.search(f"rings of {stages} slots.*{words}", program.route)


@pytest.mark.parametrize(("traits", "options", "pieces"), IN_PIECES)
def test_a_tile_leaves_in_pieces_where_that_makes_room(simulate, rng, traits, options, pieces):
    program = simulate(product_case(rng, [0, 13, 1, 2, 3, 1], **traits), explicit=True, **options)
    assert f"rings of {options['num_stages']} slots" in program.route
    consumers = 1 if "in_step" in options else 2
    assert program.gluon.count("async_tma_copy_local_to_global") == pieces * consumers


def test_blocks_that_share_persistent_tiles_have_each_part_once(simulate, rng):
    case = product_case(rng, [2, 0, 5, 1, 3, 4, 1, 2], tile=TALL, walk=STRIDED, blocks=3)
    program = simulate(case, explicit=True, num_ctas=2, multicast=False)
    assert (program.parts, "in turn" in program.route) == (2, True)


def test_resident_tiles_are_addressed_in_each_turn_where_registers_are_short(simulate, rng):
    gluon = simulate(gradients_case(rng, 6), explicit=True).gluon
    assert gluon.count("mov.b32 $0, $1;") == 2
    assert "mov.b32 $0, $1;" not in simulate(attention_case(rng, [2]), explicit=True).gluon


def test_random_kernels(simulate):
    programs = []
    for seed in range(16):
        case, options, description = random_case(seed)
        print(description)
        programs.append(simulate(case, **options))
    assert sum(bool(each.gluon) for each in programs) >= 8


def without(op):
    return lambda text: re.sub(rf'^ *"{op}"\(.*\n', "", text, flags=re.MULTILINE)


def replaced(old, new):
    return lambda text: text.replace(old, new)


@pytest.mark.parametrize(
    ("words", "change", "complaint"),
    [
        ("skewed", without("ttng.arrive_barrier"), "wait for ever"),
        ("skewed", without("ttng.wait_barrier"), "before it is known|overwritten"),
        ("skewed", without("ttng.fence_async_shared"), "no fence"),
        ("skewed", without("ttng.async_tma_store_wait"), "ends while"),
        ("skewed", replaced("count = 2", "count = 1"), "overwritten|for ever"),
        ("skewed", replaced("pendings = 1", "pendings = 2"), "under way"),
        ("in turn$", replaced("pendings = 1", "pendings = 2"), "overwritten"),
    ],
)
def test_the_simulator_finds_a_broken_protocol(simulate, rng, words, change, complaint):
    make, traits, own = SCHEDULES[words]
    options = {"explicit": True, "num_stages": 2, "tma_store": True, **own}
    with pytest.raises(ProtocolError, match=complaint):
        simulate(make(rng, [7] * 6, **traits), change, **options)
