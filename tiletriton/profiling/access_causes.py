"""Why loads, stores and atomics run below the bandwidth of memory."""

from __future__ import annotations

from collections.abc import Iterator

from tiletriton.analysis.contiguity import Contiguity
from tiletriton.analysis.feeds import Feeds
from tiletriton.analysis.uniformity import Uniformity
from tiletriton.analysis.width import WIDEST, access_width
from tiletriton.ir.core import Op
from tiletriton.profiling.assembly import TMA
from tiletriton.profiling.causes import Cause, cause
from tiletriton.profiling.dot_causes import L2_FACTOR
from tiletriton.profiling.subject import Subject

#: Memory moves no less than this many bytes.
SECTOR = 32
#: What an access of so many bytes a thread costs beyond a wide one, if it streams.
_NARROW_PENALTIES = {1: 1.5, 2: 0.6, 4: 0.12}
#: Between two atomics on one address.
_ATOMIC_SECONDS = 1e-9


def find(subject: Subject) -> Iterator[Cause]:
    feeds = (x for op in subject.dots for x in subject.analyses[Feeds].of_dot(op) if x)
    operands = {feed.load for feed in feeds}
    for op in subject.accesses:
        if not (op.is_load or op.is_store):
            yield from _contended(subject, op)
        elif op.payload.tile.count > 1 and (width := _width(subject, op)) < TMA:
            strided = _strided(subject, op, width)
            yield from strided or _narrow(subject, op, width, is_operand=op in operands)


def _width(subject: Subject, op: Op) -> int:
    """In the machine code. Of several on one line, the one nearest to what is expected."""
    is_view, threads = "view" in op.operands, subject.code.binary.threads
    expected = access_width(subject.analyses, op, threads)[0] if is_view else 0
    return min(subject.code.assembly.widths(op), key=lambda x: abs(x - expected), default=TMA)


def _title(subject: Subject, op: Op, width: int) -> str:
    what = f"load of {subject.array_of(op)}" if op.is_load else f"store to {subject.array_of(op)}"
    return f"the {what} moves {width} byte{'s' * (width > 1)} at a time, of {WIDEST}"


def _strided(subject: Subject, op: Op, width: int) -> list[Cause]:
    tile, steps = op.payload.tile, subject.analyses[Contiguity].of_access(op)
    size, axis = tile.element.size, subject.analyses[Contiguity].contiguous_axis(op)
    if axis is not None:
        used, how = size * tile.shape[axis], f"its rows have only {size * tile.shape[axis]} bytes"
    elif width > size or set(steps) == {0}:
        return []
    elif step := min((abs(each) for each in steps if each), default=0):
        used, how = max(SECTOR // step, size), f"its elements lie {step} apart"
    elif "view" in op.operands:
        used, how = size, "its tile does not extend along an axis of stride 1"
    else:
        used, how = size, "no axis of its tile is known to be contiguous"
    if used >= SECTOR:
        return []
    # What is left of a sector often serves another block, so the cache bears the cost.
    seconds = subject.moved(op) * (SECTOR / used - 1) / (L2_FACTOR * subject.card.bandwidth)
    # Indices that the kernel computes may well lie together.
    is_sure = "view" in op.operands or None not in steps
    text = f"{_title(subject, op, width)}, and {how}, so it uses {used} bytes in each {SECTOR}"
    cure = f"let each tile cover {SECTOR} bytes or more of the array's contiguous axis"
    return [cause("strided-access", op.location, text, cure, seconds * (1 if is_sure else 0.1))]


def _narrow(subject: Subject, op: Op, width: int, *, is_operand: bool) -> Iterator[Cause]:
    threads = subject.code.binary.threads
    if width >= WIDEST or op.payload.tile.size < 2 * width * threads:
        return
    reason = "its addresses or its mask are not known to be aligned"
    if "view" in op.operands:
        reason = access_width(subject.analyses, op, threads)[1] or reason
    seconds = subject.moved(op) / subject.card.bandwidth
    text = f"{_title(subject, op, width)}, because {reason}"
    if is_operand:
        seconds *= WIDEST / width / 8
        text += ", and can't use TMA" * subject.target.tma
    else:
        seconds *= _NARROW_PENALTIES.get(width, 0)
    cure = f"pad the arrays so that each row starts and ends at a multiple of {WIDEST} bytes"
    yield cause("narrow-access", op.location, text, cure, seconds)


def _contended(subject: Subject, op: Op) -> Iterator[Cause]:
    steps = subject.analyses[Contiguity].of_access(op)
    places = op.operands.get("index") or [op.address]
    if op.name == "atomic_cas_tko" or not subject.analyses[Uniformity].is_uniform(*places):
        return
    repeats = 1
    for size, step in zip(op.payload.tile.shape, steps, strict=True):
        repeats *= size if step == 0 else 1
    if (count := subject.counts[op] * repeats) > 1:
        yield cause(
            "contended-atomic",
            op.location,
            f"{count:,.0f} atomics meet at one element of {subject.array_of(op)}, and take turns",
            "reduce within the block first, and give each block more of the work",
            count * _ATOMIC_SECONDS - subject.least_seconds,
        )
