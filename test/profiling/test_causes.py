import linecache

import cuda.tile as ct
import numpy as np
import planted
import pytest
from inspecting import matrix, report

import tiletriton
from tiletriton.api import dispatcher_for
from tiletriton.base.cards import CARDS, occupancy
from tiletriton.base.targets import TARGETS
from tiletriton.profiling.diagnosis import diagnose
from tiletriton.profiling.subject import Code, Subject

EACH_CASE = pytest.mark.parametrize("case", planted.CASES.values(), ids=list(planted.CASES))


def subject_of(kernel, grid, args, target="sm_90"):
    example = dispatcher_for(kernel, {"target": target, "grid": grid}).describe(args)
    values = example.signature.bind(example.call).values
    return Subject(Code(example.job), CARDS[target], values, example.names, (*grid, 1, 1)[:3])


@EACH_CASE
def test_the_first_cause_is_the_planted_one_and_its_cure_removes_it(case):
    first, *_ = diagnose(subject_of(*case.mistake(np.empty)))
    assert first.kind == case.kind
    assert case.line in linecache.getline(first.locations[0].file, first.locations[0].line)
    assert case.kind not in [each.kind for each in diagnose(subject_of(*case.cure(np.empty)))]


@pytest.mark.gpu
@EACH_CASE
def test_the_cure_helps(case):
    import cupy

    from tiletriton.dispatch.placement import device_at
    from tiletriton.runtime.devices import default_place

    def time(kernel, grid, args):
        run, gpu = tiletriton.triton_kernel(kernel, args).bind(grid, *args), default_place()
        return min(device_at(gpu).time(lambda _: run(), 0, flush_cache=True) for _ in range(5))

    assert time(*case.cure(cupy.zeros)) < 0.9 * time(*case.mistake(cupy.zeros))


@pytest.mark.parametrize("target", ["sm_90", "gfx942"])
def test_widths_come_from_the_machine_code_and_each_cause_is_said_once(target):
    [cause] = diagnose(subject_of(*planted.CASES["rows of odd length"].mistake(np.empty), target))
    assert "moves 1 byte at a time" in cause.text
    assert len(cause.locations) == 2


def test_a_good_matmul_has_no_causes_and_its_exact_work():
    subject = subject_of(*planted.CASES["an odd K"].cure(np.empty))
    assert (subject.flops, subject.bytes) == pytest.approx((2 * 4096**3, 3 * 2 * 4096**2))
    assert subject.is_exact
    assert diagnose(subject) == []


def test_loops_that_differ_from_block_to_block_are_counted():
    @ct.kernel
    def triangle(x, limits, by_memory: ct.Constant[bool]):
        last = ct.load(limits, 0, ()) if by_memory else ct.bid(0)
        for k in range(last):
            if k % 2:
                ct.store(x, (ct.bid(0), k), ct.zeros((1, 1), ct.float32))

    arrays = np.empty((200, 200), "f4"), np.empty(1, "i4")
    subject = subject_of(triangle, (200,), (*arrays, False))
    assert subject.bytes == pytest.approx(4 * sum(n // 2 for n in range(200)), rel=0.05)
    assert subject.is_exact
    assert not subject_of(triangle, (200,), (*arrays, True)).is_exact


def test_a_report_has_the_causes():
    found = report(planted.matmul, *(matrix(4096, 4096) for _ in range(3)), 32, 32, 64, False)
    assert "a 32×32 mma is too small for wgmma" in found.causes[0].text
    assert f"\n  1. {planted.__file__}:" in str(found)
    assert "\n     Cure: multiply" in str(found)


def test_occupancy():
    hopper = TARGETS["sm_90"]
    assert CARDS.keys() == TARGETS.keys()
    assert occupancy(hopper, 256, 65, 0) == (3, 0.375, "registers")
    assert occupancy(hopper, 128, 32, 96 << 10) == (2, 0.125, "shared memory")
    assert occupancy(hopper, 32, 16, 0) == (32, 0.5, "blocks")
