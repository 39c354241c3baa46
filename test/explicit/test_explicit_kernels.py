"""Kernels under the explicit schedule, on the executor and on a GPU, and the code they become."""

import itertools
import os
import re

import cuda.tile as ct
import numpy as np
import pytest
from devices import Gpu

import tiletriton
from explicit.kernels import (
    IN_PIECES,
    OVERWRITE,
    STRIDED,
    UNMASKED,
    attention_case,
    gradients_case,
    product_case,
    random_case,
)

#: TILETRITON_TEST_EXPLICIT=2000 gives a longer campaign on a GPU.
RANDOM_KERNELS = int(os.environ.get("TILETRITON_TEST_EXPLICIT", "40"))
TRIPS = [0, 1, 2, 5]
SHAPES = {
    "skewed": (attention_case, {"tile": (128, 16, 16), "mask": UNMASKED}, {}),
    "1 warp group": (attention_case, {"tile": (64, 32, 32), "dtype": "f8", "mask": UNMASKED}, {}),
    "in turn": (product_case, {"tile": (64, 32, 32), "walk": STRIDED, "gathers": True}, {}),
    "in step": (product_case, {"tile": (128, 64, 32)}, {"in_step": True}),
    "share": (product_case, {"tile": (128, 64, 32), "dtype": "tf32"}, {}),
}


def compiled(case, **options):
    return tiletriton.triton_kernel(case.kernel, case.args, target="sm_90", **options)


@pytest.mark.parametrize("make", [product_case, attention_case])
def test_the_option_changes_no_result(device, rng, make):
    case = make(rng, TRIPS, tile=(128, 32, 32))
    device.launch(case.kernel, case.grid, *case.args, explicit=True)
    case.check()


@pytest.mark.gpu
@pytest.mark.parametrize(("traits", "options", "pieces"), IN_PIECES)
def test_a_tile_that_leaves_in_pieces_on_a_gpu(rng, traits, options, pieces):
    case = product_case(rng, [0, 13, 1, 2, 3, 1], **traits)
    Gpu().launch(case.kernel, case.grid, *case.args, explicit=True, **options)
    case.check()


def test_four_dots_with_two_accumulators(device, rng):
    case = gradients_case(rng, 6)
    device.launch(case.kernel, case.grid, *case.args, explicit=True)
    case.check()


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(RANDOM_KERNELS))
def test_a_random_kernel_on_a_gpu(seed):
    case, options, description = random_case(seed)
    print(description)
    try:
        Gpu().launch(case.kernel, case.grid, *case.args, **options)
    except tiletriton.CompileError as error:
        # The options may keep a huge tile from being divided among enough blocks.
        if "use smaller tiles" not in error.message:
            raise
        Gpu().launch(case.kernel, case.grid, *case.args, explicit=True)
    case.check()


@pytest.mark.parametrize("words", SHAPES)
def test_the_code_keeps_the_schedule(rng, words):
    make, traits, options = SHAPES[words]
    kernel = compiled(make(rng, TRIPS, **traits), explicit=True, **options)
    report, ptx = kernel.report(), kernel.code("ptx")
    assert report.route.startswith("explicit schedule")
    assert words in str(report)
    assert "setmaxnreg" in ptx
    # A barrier for the whole block would hang, as the roles never meet at one.
    assert not re.search(r"bar\.sync\s+0;", ptx)
    # One thread arrives for its group, so all of that must be past the wait for its dots.
    steps = re.findall(r"wgmma\.wait_group|bar\.sync|mbarrier\.arrive\.shared", ptx)
    assert ("wgmma.wait_group", "mbarrier.arrive.shared") not in itertools.pairwise(steps)


def test_every_stage_shows_and_the_options_repeat_it(rng):
    case = attention_case(rng, TRIPS, tile=(64, 16, 16), mask=UNMASKED)
    kernel = compiled(case, explicit=True)
    assert "ttg.warp_specialize" in kernel.code("ttir")
    assert "DEPBAR.LE gsb0, 0x1" in kernel.code("sass")
    assert kernel.code(after="skew").count("mmaf") > kernel.code(after="prefetch").count("mmaf")
    assert compiled(case, **kernel.report().options).report() == kernel.report()


@ct.kernel
def unusual(a, b, c, counter, how: ct.Constant[str]):
    total = ct.zeros((64, 64), ct.float32)
    for k in range(ct.num_tiles(a, 1, (64, 64))):
        if how == "steered":
            k = ct.max(total).astype(ct.int32) % 2
        if how == "shifted":
            lanes = ct.arange(64, dtype=ct.int32)
            left = ct.gather(a, (lanes[:, None], (lanes + k)[None, :]))
        else:
            left = ct.load(a, (0, k), (64, 64))
        total = ct.mma(left, ct.load(b, (k, 0), (64, 64)), total)
    if how == "atomic":
        ct.atomic_add(counter, 0, 1)
    ct.store(c, (0, 0), ct.cumsum(total, 1) if how == "scan" else total)


@pytest.mark.parametrize(
    ("how", "options", "reason"),
    [
        ("plain", {"explicit": False}, "the configuration turns it off"),
        ("plain", {"explicit": True, "num_stages": 1}, "the configuration turns it off"),
        ("atomic", {"explicit": True}, "effects other than weak loads and stores"),
        ("scan", {"explicit": True}, "no layout for scan"),
        ("steered", {"explicit": True}, "what is loaded depends on a dot"),
        ("shifted", {"explicit": True}, "can't be copied 4 bytes at a time"),
    ],
)
def test_a_kernel_that_does_not_qualify_is_told_why(capfd, how, options, reason):
    a, b = np.ones((64, 256), np.float16), np.ones((256, 64), np.float16)
    args = a, b, np.zeros((64, 64), np.float32), np.zeros(1, np.int32), how
    report = tiletriton.triton_kernel(unusual, args, target="sm_90", **options).report()
    assert report.route.startswith("automatic pipelining")
    assert reason in report.route
    assert report.options["explicit"] is False
    assert not capfd.readouterr().err


def test_other_chips_ignore_the_option(rng):
    case = product_case(rng, TRIPS, tile=(64, 32, 32), walk=STRIDED, ending=OVERWRITE)
    report = tiletriton.triton_kernel(
        case.kernel, case.args, target="sm_80", explicit=True
    ).report()
    assert not report.route
    assert "explicit" not in report.options


@ct.kernel
def long_product(a, b, c):
    total = ct.zeros((128, 64), ct.float32)
    for k in range(ct.num_tiles(a, 1, (128, 32))):
        total = ct.mma(ct.load(a, (ct.bid(0), k), (128, 32)), ct.load(b, (k, 0), (32, 64)), total)
    ct.store(c, (ct.bid(0), 0), total)


@pytest.mark.parametrize(("turns", "copies"), [(8, 2), (64, 1)])
def test_groups_that_only_issue_a_long_loop_share_one_copy_of_the_code(rng, turns, copies):
    a, b = np.ones((256, 32 * turns), np.float16), np.ones((32 * turns, 64), np.float16)
    args, options = (a, b, np.zeros((256, 64), np.float32)), {"explicit": True, "persistent": False}
    gluon = tiletriton.code_triton(long_product, args, stage="ttir", target="sm_90", **options)
    assert gluon.count("ttng.warp_group_dot ") == copies


def test_a_skewed_loop_carries_its_operand_packed(rng):
    case = attention_case(rng, TRIPS, tile=(128, 64, 64), mask=UNMASKED)
    sass = compiled(case, explicit=True).code("sass")
    assert "F2FP" in sass
    assert not re.search(r"PRMT|F2F\.", sass)
