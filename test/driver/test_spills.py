"""The remedies for AMD code that spills."""

import pytest
from launch_kernels import bytecode_of, matmul

import tiletriton
from tiletriton.abi.kernel import Binary, Fact, Specialization
from tiletriton.base.options import Options
from tiletriton.driver import pipeline
from tiletriton.driver.job import Job
from tiletriton.driver.spills import with_fewest_spills


def remedied(spills_of, **given):
    """The options of each trial, and the spills of the winner. Nothing is really compiled."""
    bytecode = bytecode_of(matmul, *[tiletriton.ArraySpec((1024, 1024), "float16")] * 3)
    facts = (Fact(),) * len(pipeline.read_interface(bytecode, None).formals)
    job = Job(
        bytecode, None, Specialization(facts, True), tiletriton.target("gfx942"), Options(**given)
    )
    trials = []

    def build(job, program):
        trials.append({k: v for k, v in job.options.chosen().items() if k not in given})
        return program, Binary(b"", 256, 0, 256, spills_of(job.options), 0, ())

    _, binary = with_fewest_spills(job, build(job, pipeline.lower(job)), pipeline.lower, build)
    return trials[1:], binary.spilled_bytes


def test_a_few_bytes_are_left_alone():
    assert remedied(lambda options: 8) == ([], 8)


def test_a_remedy_that_helps_is_taken_further():
    trials, left = remedied(lambda options: 4 * max((options.max_k or 64) - 16, 0), num_ctas=1)
    assert (trials, left) == ([{"max_k": 32}, {"max_k": 16}], 0)


@pytest.mark.parametrize("given", [{}, {"num_warps": 4, "num_ctas": 1}])
def test_one_that_does_not_is_dropped_and_the_users_options_stay(given):
    trials, left = remedied(lambda options: 400 - len(options.chosen()), **given)
    assert left == 400 - len(given)
    assert {"max_k": 32} in trials
    assert all(len(each) == 1 for each in trials)
