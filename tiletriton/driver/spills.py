"""Tries other options where the code spills.

On AMD, every operand of a dot passes through registers, and LLVM decides for how long. So only a
compile tells whether a kernel that is near the limit fits. On NVIDIA, the model is that far off
only where several dots keep converted copies of their operands.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from tiletriton.abi.kernel import Binary, Program
from tiletriton.base.errors import CompileError
from tiletriton.base.options import LEAST_MAX_K, Options
from tiletriton.base.targets import AMD, NVIDIA
from tiletriton.driver.job import Job
from tiletriton.schedule.cuts import MOST_PARTS

Built = tuple[Program, Binary]
#: A remedy is kept if it leaves at most this share of the spills.
_GAIN = 0.75
#: Every remedy costs some speed, and more than so few bytes for each thread would.
_TOLERATED = {AMD: 32, NVIDIA: 1024}
#: Each costs a compile.
_MOST_TRIALS = 4
#: The K of each dot, in TTIR.
_DEPTH = re.compile(r'"tt\.dot".* : \(tensor<(?:\d+x)*(\d+)x')


def with_fewest_spills(
    job: Job,
    first: Built,
    lower: Callable[[Job], Program],
    build: Callable[[Job, Program], Built],
) -> Built:
    """A remedy changes only what the user has left open. One that helps is taken further."""
    best, pinned, failed, trials = first, job.options.chosen().keys(), set[str](), 0
    while best[1].spilled_bytes > _TOLERATED[job.target.vendor] and trials < _MOST_TRIALS:
        open_ones = (x for x in _remedies(best[0]) if x[0] not in pinned and x[0] not in failed)
        if (remedy := next(open_ones, None)) is None:
            break
        trial = replace(job, options=Options.parse(dict([remedy])).over(job.options))
        found = None
        if _differs(program := lower(trial), best[0]):
            trials += 1
            with contextlib.suppress(CompileError):
                found = build(trial, program)
        if found and found[1].spilled_bytes <= _GAIN * best[1].spilled_bytes:
            job, best = trial, found
        else:
            failed.add(remedy[0])
    return best


def _differs(program: Program, other: Program) -> bool:
    return (program.ttir, program.options.num_warps, program.options.num_stages) != (
        other.ttir,
        other.options.num_warps,
        other.options.num_stages,
    )


def _remedies(program: Program) -> Iterator[tuple[str, int]]:
    """Those that cost the least speed come first."""
    chosen, depths = program.options, _DEPTH.findall(program.ttir)
    if (parts := chosen.num_ctas or 1) < MOST_PARTS:
        yield "num_ctas", 2 * parts
    if (depth := max(map(int, depths), default=0)) > LEAST_MAX_K:
        yield "max_k", depth // 2
    # With four warps, each has all the registers of a SIMD. With fewer, some have no warp.
    yield "num_warps", 8 if chosen.num_warps == 4 else 4
    if chosen.num_stages != 1:
        yield "num_stages", 1
