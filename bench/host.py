"""What the host pays: the time of a launch, and of a compilation."""

import gc
import statistics
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial

import cuda.tile as ct
import numpy as np

import tiletriton
from bench import kernels
from bench.native import assemble
from bench.workloads import WORKLOADS, Setting, Step
from tiletriton.base.options import Options
from tiletriton.base.targets import Target
from tiletriton.dispatch.jit import JitDispatcher, Request
from tiletriton.driver import pipeline, stages
from tiletriton.driver.job import Job
from tiletriton.frontends.cutile_python import PythonKernel
from tiletriton.tuning import tileiras

LAUNCHES, ROUNDS = 500, 15
COMPILED = ("matmul f16 128x256", "causal attention", "causal attention 128")


def _triton_vadd():
    import triton
    import triton.language as tl

    @triton.jit
    def vadd(a, b, c, size, tile: tl.constexpr):
        lanes = tl.program_id(0) * tile + tl.arange(0, tile)
        inside = lanes < size
        tl.store(c + lanes, tl.load(a + lanes, inside) + tl.load(b + lanes, inside), inside)

    return vadd


def launch_costs(torch) -> dict[str, float]:
    """Host microseconds for one launch of a small vector add on three torch tensors."""
    a, b, c = (torch.ones(1024, device="cuda") for _ in range(3))
    stream, args, jitted = torch.cuda.current_stream(), (a, b, c, 1024), _triton_vadd()
    native = ct.launch
    tiletriton.install_shim()
    shimmed = ct.launch
    bound = tiletriton.triton_kernel(kernels.vadd, args).bind(1, *args)
    outputs = iter(torch.ones(ROUNDS * (LAUNCHES + 1), 1024, device="cuda").unbind())
    launches = {
        "ct.launch through the shim": lambda: shimmed(stream, (1,), kernels.vadd, args),
        "the same, with a new address each time": lambda: shimmed(
            stream, (1,), kernels.vadd, (a, b, next(outputs), 1024)
        ),
        "a bound launch": lambda: bound(stream),
        "@triton.jit": lambda: jitted[(1,)](a, b, c, 1024, 1024),
    }
    if tileiras.find():
        launches["ct.launch, native"] = lambda: native(stream, (1,), kernels.vadd, args)
    samples: dict[str, list[float]] = {label: [] for label in launches}
    for _ in range(ROUNDS):
        for label, launch in launches.items():
            launch()
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(LAUNCHES):
                launch()
            samples[label].append((time.perf_counter() - start) / LAUNCHES * 1e6)
    tiletriton.uninstall_shim()
    return {label: statistics.median(values) for label, values in samples.items()}


def _job(step: Step, target: Target) -> Job:
    dispatcher = JitDispatcher(PythonKernel(step.kernel), Request(target, None, False, Options()))
    return dispatcher.describe(step.args).job


def _seconds(actions: dict[str, Callable[[], object]], rounds: int = 7) -> dict[str, float]:
    """They take turns, since a shared host's speed drifts."""
    samples: dict[str, list[float]] = {label: [] for label in actions}
    for _ in range(rounds):
        for label, action in actions.items():
            start = time.perf_counter()
            action()
            samples[label].append(time.perf_counter() - start)
    return {label: statistics.median(values) for label, values in samples.items()}


def compile_costs(target: Target) -> dict[str, dict[str, float]]:
    """Seconds from bytecode to binary, past every cache, with the libraries already imported."""
    costs = {}
    for name in COMPILED:
        job = _job(WORKLOADS[name](Setting(np, full=True)).steps[0], target)
        actions = {
            "tiletriton": partial(pipeline.build, job),
            "of which our passes": partial(pipeline.lower, job),
        }
        if target.capability and tileiras.find():
            actions["tileiras"] = partial(assemble, job.bytecode, target)
        costs[name] = _seconds(actions, ROUNDS)
    return costs


@ct.kernel
def _chain(x, y, links: ct.Constant[int]):
    for link in ct.static_iter(range(links)):
        tile = ct.load(x, (link,), (128,))
        if ct.bid(0) > link:
            tile = ct.exp(tile) * ct.sum(tile)
        ct.store(y, (link,), tile + ct.load(y, (link + 1,), (128,)))


def growth(target: Target) -> Iterator[tuple[int, float, float]]:
    """The ops, seconds and peak MiB of our own passes, on a kernel and on one ten times as long."""
    vector = tiletriton.ArraySpec((1 << 20,), "float32")
    # Or the longer kernel alone would pay for a collection of every library's objects.
    gc.freeze()
    for links in (20, 200):
        job = _job(Step(_chain, (1,), (vector, vector, links)), target)
        ops = len(stages.render(job, "structured").splitlines())
        seconds = _seconds({"passes": partial(pipeline.lower, job)})["passes"]
        tracemalloc.start()
        pipeline.lower(job)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield ops, seconds, peak / (1 << 20)
