"""What must hold of a program for one of Triton's optimizations to be sound.

They read the TTIR as `builder.py` prints it: in generic form, with an op's name in quotes and
its types on the same line. What must hold of a single loop is decided by the pass plan-loops.
"""

from __future__ import annotations

import re

from tiletriton.backends.triton.passes import Subject

_POINTER_CHOICE = re.compile(r'"(?:scf\.yield|scf\.condition|arith\.select)"\(.*!tt\.ptr')
#: An op that computes on numbers of 8 or 16 bits, and does more than to move or convert them.
_NARROW_ARITHMETIC = re.compile(
    r'"(?:arith|math)\.(?!constant|bitcast|select|trunc|ext)\w+"\('
    r".*\b(?:\d+x)*(?:b?f16|i16|i8)>?\) ->"
)


def _has(subject: Subject, *ops: str) -> bool:
    return any(f'"{op}"(' in subject.program.ttir for op in ops)


def has_only_gathers_to_localize(subject: Subject) -> bool:
    return _has(subject, "tt.gather") and not (
        _has(subject, "tt.reduce") and _has(subject, "scf.for")
    )


def has_loop_to_flatten(subject: Subject) -> bool:
    return "tt.flatten" in subject.program.ttir


def has_no_ordered_access(subject: Subject) -> bool:
    """Then no load has to follow anything but the ops that compute its operands."""
    return not _has(subject, "ttg.barrier", "llvm.fence", "tt.atomic_rmw", "tt.atomic_cas")


def has_fixed_small_bases(subject: Subject) -> bool:
    """Every pointer is one argument plus a 32-bit offset: no branch, loop or select chooses it."""
    return subject.program.small_arrays and not _POINTER_CHOICE.search(subject.program.ttir)


def can_alternate_warps(subject: Subject) -> bool:
    """With four warps the pass only sets priorities. With more, it places barriers of its own."""
    options = subject.program.options
    return (
        options.num_stages != 1
        and (options.num_warps == 4 or not subject.release.ping_pong_races)
        and has_no_ordered_access(subject)
        and not _has(subject, "scf.if")
    )


def can_pack_arithmetic(subject: Subject) -> bool:
    """Whether LLVM's SLP vectorizer may run, and has anything to gain. On large tiles it takes
    three quarters of the optimizer's time, and only Blackwell has packed ops on 32-bit numbers."""
    capability, ttir = subject.target.capability or 0, subject.program.ttir
    reorders = capability == 90 and subject.release.slp_reorders_sums
    # For sm_80, it writes PTX that `ptxas` refuses.
    if capability == 80 or (reorders and "bf16" in ttir and _has(subject, "tt.reduce")):
        return False
    return capability >= 100 or bool(_NARROW_ARITHMETIC.search(ttir))


def has_tensor_memory(subject: Subject) -> bool:
    return subject.target.tensor_memory > 0


def is_cluster(subject: Subject) -> bool:
    return subject.program.cluster > 1


def is_automatic(subject: Subject) -> bool:
    return not subject.program.gluon
