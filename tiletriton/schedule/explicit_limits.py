"""Which kernels can have an explicit schedule, and why the others can't."""

from __future__ import annotations

from tiletriton.analysis.commutativity import is_commutative
from tiletriton.analysis.contiguity import long_axes, moved_axes
from tiletriton.analysis.descriptors import route_accesses
from tiletriton.analysis.effects import is_plain
from tiletriton.analysis.estimates import Estimates
from tiletriton.analysis.loops import dots_in
from tiletriton.analysis.manager import Analyses
from tiletriton.analysis.memory_order import MemoryOrder
from tiletriton.analysis.overlap import only_accumulates
from tiletriton.analysis.streams import Streams, looped_ops
from tiletriton.base.elements import BF16, F8E4M3FN, F8E5M2, F16, F32, TF32, Number
from tiletriton.base.targets import Target
from tiletriton.ir.control import body_of
from tiletriton.ir.core import Op
from tiletriton.ir.traits import Trait
from tiletriton.ir.types import Tile

#: The rows, the least columns and the bits along K of a warp group's matrix instruction.
ROWS, COLUMNS, K_BITS = 64, 16, 256

_OPERANDS = (F16, BF16, TF32, F8E4M3FN, F8E5M2)
_UNSUPPORTED = ("scan", "cat", "extract", "insert", "pack", "unpack", "get_global")


class Subject:
    """A kernel, with its accesses as an explicit schedule would make them."""

    def __init__(self, analyses: Analyses, target: Target, *, tma: bool) -> None:
        self.analyses = analyses
        self.routing = route_accesses(analyses, target, loads=tma, stores=tma, explicit=True)
        self.streams = Streams(analyses, self.routing)
        body = analyses.function.body
        self.dots, self.looped = body.find(Trait.DOT), looped_ops(body)
        loops = (op for op in body.find(Trait.LOOP) if dots_in(op))
        #: The innermost loops of dots.
        self.loops = [op for op in loops if body_of(op).ops[0] in self.looped]
        self.only_accumulates = all(only_accumulates(analyses, op) for op in self.loops)

    @property
    def turns(self) -> float:
        """About how many the shortest of them has."""
        return min(map(self.analyses[Estimates].trips, self.loops))

    def in_one_loop(self, amounts: dict[Op, int]) -> int:
        """The most that the ops of one loop come to."""
        return max(sum(amounts.get(op, 0) for op in body_of(x).walk()) for x in self.loops)


def refusal(subject: Subject) -> str | None:
    function, streams = subject.analyses.function, subject.streams
    if not is_plain(function):
        return "the kernel has effects other than weak loads and stores"
    if reason := next(filter(None, map(_unsupported, function.body.walk())), None):
        return reason
    if subject.looped.isdisjoint(streams.loads):
        return "no loop loads a dot's operand in a way that can run ahead"
    if any(op.is_load and op not in streams.loads for op in subject.routing.routes):
        return "an operand's rows are too short to swizzle"
    for op in streams.steering():
        if op.has(Trait.DOT) or (op.is_load and not subject.analyses[MemoryOrder].is_free(op)):
            return "what is loaded depends on a dot, or on memory that the kernel writes"
    return None


def can_pair(subject: Subject) -> bool:
    """Whether two blocks can each have half of the columns, and get the left operands by multicast.

    They have no other way to hand each other a tile, or to order their accesses.
    """
    streams, order = subject.streams, subject.analyses[MemoryOrder]
    if streams.copied:
        return False
    routes = subject.routing.routes
    left, right = ({routes[op].descriptor for op in loads} for loads in streams.sides.values())
    if left & right:
        return False
    for op in subject.analyses.function.body.walk():
        if op.has(Trait.DOT):
            is_direct = {(op, "lhs"), (op, "rhs")} <= streams.direct
            if not is_direct or op.result.tile.shape[-1] < 2 * ROWS:
                return False
        elif op not in streams.views and op not in routes:
            if op.has(Trait.COMBINER) or op.name == "permute":
                return False
            if op.is_access and not order.is_free(op):
                return False
    return streams.has_only_dot_readers()


def _unsupported(op: Op) -> str | None:
    if op.has(Trait.DOT):
        return _unsupported_dot(op)
    if op.name == "extract" and _reads_a_word(op):
        return None
    if op.name in _UNSUPPORTED or (op.name == "reshape" and moved_axes(op) is None):
        return f"it has no layout for {op.name}"
    if op.name == "constant" and len(op.attributes["value"]) > 1:
        return "it has no layout for a constant whose elements differ"
    if op.name == "reduce" and not is_commutative(body_of(op)):
        return "it has no layout for a reduction that keeps its order"
    for tile in (x.type for x in op.results if isinstance(x.type, Tile)):
        is_packed = isinstance(tile.element, Number) and 1 < tile.element.bits < 8
        if is_packed or len(long_axes(tile.shape)) > 2:
            return f"it has no layout for {tile}"
    return None


def _reads_a_word(extract: Op) -> bool:
    """As of a matrix's entry in a list of arrays. That is lowered to a masked reduction."""
    source = extract.operand("source").tile
    return extract.result.tile.count == 1 and len(long_axes(source.shape)) == 1 and source.count > 4


def _unsupported_dot(dot: Op) -> str | None:
    lhs, (*batch, rows, columns) = dot.operand("lhs"), dot.result.tile.shape
    if dot.name != "mmaf" or lhs.number not in _OPERANDS or dot.result.number != F32:
        return f"it has no dot of {lhs.number} into {dot.result.number}"
    is_deep = lhs.tile.shape[-1] * lhs.number.size * 8 >= K_BITS
    if long_axes(batch) or rows < ROWS or columns < COLUMNS or not is_deep:
        return f"a dot is batched, or under {ROWS} rows, {COLUMNS} columns or {K_BITS} bits along K"
    return None
