"""A candidate that hangs or faults is found out in another process."""

import cuda.tile as ct
import numpy as np
import pytest

import tiletriton
from tiletriton.api import dispatcher_for
from tiletriton.driver import pipeline


@ct.kernel
def misbehave(x, how: ct.Constant[int]):
    if how == 1:
        while ct.load(x, 0, ()) == 0:
            ct.atomic_add(x, 1, 1)
    ct.scatter(x, (how == 2) * (1 << 30), 1, check_bounds=False)


def probe(x, how):
    dispatcher_for(misbehave, {}).probe((x, how), 1, None, 2.0)


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def zeros(request):
    return (np if request.param == "cpu" else pytest.importorskip("cupy")).zeros(4, "int32")


def test_a_hang_and_a_fault_leave_this_process_and_its_arrays_whole(zeros):
    with pytest.raises(TimeoutError, match="more than 2 s"):
        probe(zeros, 1)
    with pytest.raises(tiletriton.DeviceError, match=r"out of bounds|illegal|InvalidAddress"):
        probe(zeros, 2)
    assert zeros.tolist() == [0] * 4
    tiletriton.launch(misbehave, 1, zeros, 0)
    assert zeros.tolist() == [1, 0, 0, 0]


@pytest.mark.gpu
def test_tuning_drops_only_the_candidates_that_hang_or_fault(monkeypatch):
    import cupy

    from tiletriton.driver import cache

    x, kernel_for = cupy.zeros(4, "int32"), cache.kernel_for
    jobs = {2: dispatcher_for(misbehave, {}).describe((x, 1)).job}
    jobs[4] = dispatcher_for(misbehave, {}).describe((x, 2)).job
    options = [tiletriton.base.options.Options(num_warps=n) for n in (1, 2, 4, 8)]
    monkeypatch.setattr(pipeline, "candidates", lambda job: options)
    monkeypatch.setattr(
        cache, "kernel_for", lambda job, **k: kernel_for(jobs.get(job.options.num_warps, job), **k)
    )
    kernel = tiletriton.triton_kernel(misbehave, (x, 0), tune=True)
    kernel.launch(1, x, 0)
    assert x.tolist() == [1, 0, 0, 0]
    assert kernel.report().tuned
    assert kernel.report().options["num_warps"] in (1, 8)
