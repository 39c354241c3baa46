"""The warps, stages and other choices that the model makes."""

from dataclasses import replace

import cuda.tile as ct
import numpy as np
import pytest
from inspecting import matrix, report

import tiletriton
from bench.kernels import attention
from examples.matmul import matmul
from tiletriton import ArraySpec
from tiletriton.abi.kernel import Binary
from tiletriton.api import _with_example
from tiletriton.base.cards import occupancy
from tiletriton.driver import pipeline
from tiletriton.executor.device import Cpu

Int = ct.Constant[int]


def test_stages_shrink_to_fit_shared_memory():
    found = report(matmul, *[matrix()] * 3, 128, 128, 128, target="sm_86", num_stages=6)
    assert 1 <= found.options["num_stages"] < 6
    assert found.shared_memory <= tiletriton.target("sm_86").shared_memory


@pytest.mark.parametrize("tile", [(64, 64, 32), (128, 128, 64), (128, 256, 64), (256, 128, 64)])
def test_default_warps_hold_the_accumulator(tile):
    assert report(matmul, *[matrix()] * 3, *tile).spilled_bytes == 0


def test_an_f32_matmul_does_not_spill():
    assert report(matmul_f32, *[matrix(dtype="float32")] * 3).spilled_bytes == 0


@ct.kernel
def matmul_f32(a, b, c):
    acc = ct.zeros((64, 64), ct.float32)
    for k in range(ct.num_tiles(a, 1, (64, 32))):
        acc = ct.mma(
            ct.load(a, (ct.bid(0), k), (64, 32)), ct.load(b, (k, ct.bid(1)), (32, 64)), acc
        )
    ct.store(c, (ct.bid(0), ct.bid(1)), acc)


@ct.kernel
def normalize(x, y):
    for row in range(ct.bid(0), x.shape[0], ct.num_blocks(0)):
        tile = ct.load(x, (row, 0), (1, 4096)).astype(ct.float32)
        ct.store(y, (row, 0), (tile / ct.sum(tile)).astype(y.dtype))


ROWS = [matrix(16384, 4096)] * 2


def resident(found):
    threads, chip = 32 * found.options["num_warps"], tiletriton.target("sm_90")
    return occupancy(chip, threads, found.registers, found.shared_memory).blocks


@pytest.mark.parametrize("blocks", [3, 8, 12])
def test_a_grid_that_is_sized_for_an_occupancy_gets_it(blocks):
    found = report(normalize.replace_hints(occupancy=blocks), *ROWS, grid=132 * blocks)
    assert resident(found) >= blocks


def test_an_occupancy_that_would_spill_an_accumulator_is_not_kept():
    found = report(matmul.replace_hints(occupancy=8), *[matrix()] * 3, 128, 256, 64)
    assert (resident(found), found.spilled_bytes) == (1, 0)


@pytest.mark.parametrize(
    ("hints", "tile", "grid", "parts"),
    [
        ({"num_ctas": 2}, (64, 64, 32), 66, 2),
        ({"num_ctas": 2}, (64, 64, 32), 4096, 1),
        ({}, (256, 256, 64), 4096, 2),
        # Four waves and a third, and just under four.
        ({}, (128, 256, 64), 576, 2),
        ({}, (128, 256, 64), 512, 1),
        ({}, (256, 256, 64), 288, 4),
        # Halves fill an idle card.
        ({}, (128, 128, 64), 16, 4),
        ({}, (128, 128, 64), 64, 2),
        ({}, (128, 128, 64), 96, 1),
    ],
)
def test_blocks_share_a_tile_where_the_grid_or_the_registers_call_for_it(hints, tile, grid, parts):
    found = report(matmul.replace_hints(**hints), *[matrix()] * 3, *tile, grid=grid)
    assert (found.options["num_ctas"], found.spilled_bytes) == (parts, 0)


def test_a_lone_block_takes_the_shared_memory_of_two():
    args = *[matrix(1024, 1024)] * 3, 64, 128, 64
    lone, crowded = (
        report(matmul, *args, grid=n, persistent=False, explicit=True) for n in (128, 256)
    )
    assert (lone.options["occupancy"], crowded.options["occupancy"]) == (1, 2)
    assert lone.options["num_stages"] >= 2 * crowded.options["num_stages"]


def test_few_blocks_that_loop_long_get_a_deeper_pipeline():
    few, many = (report(normalize, *ROWS, grid=grid) for grid in (132, 16384))
    assert few.options["num_stages"] > 2 > many.options["num_stages"]


@ct.kernel
def affine_rows(x, scale, shift, y, width: Int, is_persistent: ct.Constant[bool]):
    factor = ct.load(scale, 0, width).astype(ct.float32)
    offset = ct.load(shift, 0, width).astype(ct.float32)

    def one(row):
        tile = ct.load(x, (row, 0), (1, width)).astype(ct.float32)
        result = (tile - ct.sum(tile * tile)) * factor[None, :] + offset[None, :]
        ct.store(y, (row, 0), result.astype(y.dtype))

    if is_persistent:
        for row in range(ct.bid(0), x.shape[0], ct.num_blocks(0)):
            one(row)
    else:
        one(ct.bid(0))


@pytest.mark.parametrize(
    ("width", "is_persistent", "most"),
    [(8192, False, None), (16384, False, 4096), (16384, True, None), (32768, True, 8192)],
)
def test_a_tile_is_never_worked_in_halves(width, is_persistent, most):
    rows, line = matrix(8192, width), ArraySpec((width,), "float16")
    args, grid = (rows, line, line, rows, width, is_persistent), 132 if is_persistent else 8192
    assert report(affine_rows, *args, grid=grid).options.get("max_tile") == most


def test_a_report_has_the_estimate_and_its_limit():
    found = report(normalize, *ROWS, grid=16384)
    least = 2 * 16384 * 4096 * 2 / 3350e3
    assert least < found.estimate.microseconds < 1.5 * least
    assert "limited by memory bandwidth" in str(found)


def test_the_tuner_starts_from_the_default_and_keeps_what_is_given():
    job = _with_example(normalize, ROWS, target="sm_90", grid=264, num_stages=3).example.job
    first, *others = pipeline.candidates(job)
    assert first == pipeline.lower(job).options
    assert {each.num_stages for each in others} == {3}
    assert len({each.num_warps for each in others}) > 2


def test_each_grid_gets_its_schedule_and_equal_ones_share_their_code(monkeypatch):
    monkeypatch.setattr(Cpu, "multiprocessors", 4)
    x, y = np.ones((256, 4096), np.float16), np.zeros((256, 4096), np.float16)
    dispatcher = _with_example(normalize, (x, y))

    def loaded(grid):
        return dispatcher.find(grid, (x, y), None, False).template.loaded

    few, many = loaded(4), loaded(256)
    assert few.program.options != many.program.options
    assert loaded(512) is many
    monkeypatch.setattr(dispatcher, "select", None)
    assert (loaded(4), loaded(300)) == (few, many)


@ct.kernel
def add_rows(x, y):
    total = ct.zeros((1, 1024), ct.float32)
    for k in range(ct.num_tiles(x, 1, (1, 1024))):
        total += ct.load(x, (ct.bid(0), k), (1, 1024))
    ct.store(y, (ct.bid(0), 0), total)


def test_only_a_long_loop_is_staged_in_shared_memory():
    short, long = (
        report(add_rows, *[matrix(132, columns, dtype="float32")] * 2, grid=132).options
        for columns in (4096, 1 << 18)
    )
    assert short["num_stages"] <= 2 < long["num_stages"]


def test_no_registers_are_given_up_for_more_blocks_to_wait_for_a_lock():
    @ct.kernel
    def guarded(x, total, lock):
        tile = ct.load(x, (ct.bid(0), 0), (1, 8192))
        while ct.atomic_cas(lock, 0, 0, 1, memory_order=ct.MemoryOrder.ACQUIRE) == 1:
            pass
        ct.store(total, (0, 0), ct.load(total, (0, 0), (1, 8192)) + tile)
        ct.atomic_xchg(lock, 0, 0, memory_order=ct.MemoryOrder.RELEASE)

    rows, lock = matrix(4096, 8192, dtype="float32"), ArraySpec((1,), "int32")
    options = report(guarded, rows, rows, lock, grid=4096).options
    assert options["occupancy"] == 1 and options["num_warps"] >= 8


@pytest.mark.parametrize("columns", [128, 256])
def test_a_persistent_matmul_keeps_room_for_its_result(columns):
    options = report(matmul, *[matrix(4096, 4096)] * 3, 128, columns, 64, grid=1024).options
    assert options["persistent"] and options["tma_store"] and options["num_stages"] >= 3


@pytest.mark.parametrize(
    ("kernel", "args", "is_explicit"),
    [
        (matmul, (*[matrix(4096, 4096)] * 3, 128, 128, 64), True),
        (matmul, (*[matrix(4096, 4096)] * 3, 64, 64, 32), False),
        (matmul.replace_hints(num_ctas=2), (*[matrix(4096, 4096)] * 3, 256, 256, 64), True),
        *(
            (attention, (*[ArraySpec((4, 8, 2048, d), "float16")] * 4, 0.1, 8, d, 128, 128), d > 64)
            for d in (64, 128)
        ),
    ],
)
def test_the_explicit_route_is_taken_where_it_overlaps_more(kernel, args, is_explicit):
    found = report(kernel, *args, grid=1024)
    assert found.options["explicit"] is is_explicit
    assert found.spilled_bytes == 0
    assert found.estimate.resident == 1 or not is_explicit


def test_the_tuner_tries_the_explicit_schedule():
    job = _with_example(matmul, [*[matrix()] * 3, 128, 128, 64], target="sm_90").example.job
    assert {each.explicit for each in pipeline.candidates(job)} == {False, True}


@pytest.mark.parametrize(
    ("blocks", "crowd", "spilled", "fewer"),
    [(2, 32, 100, None), (2, 32, 236, 1), (4, 32, 36, 3), (4, 4, 36, None), (6, 6, 300, 4)],
)
def test_a_cap_that_spills_too_much_is_raised(blocks, crowd, spilled, fewer):
    job = _with_example(normalize, ROWS, target="sm_90", num_warps=8, occupancy=blocks).example.job
    program = pipeline.lower(job)
    program = replace(program, estimate=program.estimate._replace(blocks=crowd))
    found = pipeline.roomier(job, program, Binary(b"", 256, 0, 0, spilled, 0, ()))
    assert (found and found.occupancy) == fewer


def test_attention_gives_up_a_stage_before_a_block():
    args = *[ArraySpec((8, 16, 1024, 64), "float16")] * 4, 0.1, 16, 64, 128, 128
    job = _with_example(attention, args, target="sm_90").example.job
    program, spilling = pipeline.lower(job), Binary(b"", 256, 0, 0, 200, 0, ())
    assert (program.options.num_stages, program.options.occupancy) == (3, 2)
    first = pipeline.roomier(job, program, spilling)
    assert (first.num_stages, first.occupancy) == (2, None)
    job = replace(job, options=first.over(job.options))
    assert pipeline.roomier(job, pipeline.lower(job), spilling).occupancy == 1


def test_the_options_of_two_separate_blocks_do_not_ask_for_a_cluster():
    found = report(matmul, *[matrix()] * 3, 256, 256, 64, grid=4096)
    assert report(matmul, *[matrix()] * 3, 256, 256, 64, grid=4096, **found.options) == found
    assert "multicast" not in found.route
