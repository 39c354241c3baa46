"""Which memory accesses the tokens order, and which of those orders matter."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable

from tiletriton.analysis.footprints import Footprints
from tiletriton.analysis.manager import Analyses
from tiletriton.analysis.marks import Marks
from tiletriton.ir.control import body_of
from tiletriton.ir.core import Op
from tiletriton.ir.traits import Trait

#: Addresses are compared only between so many accesses, which keeps the cost linear.
_WINDOW = 32


class MemoryOrder:
    """Sets of accesses are integers, with one bit for each access in the function."""

    def __init__(self, analyses: Analyses) -> None:
        self._analyses, body = analyses, analyses.function.body
        self._accesses = [op for op in body.walk() if op.is_access]
        self._bits = {op: 1 << number for number, op in enumerate(self._accesses)}
        marks = {op.results[-1]: bit for op, bit in self._bits.items()}
        before = Marks(analyses, marks, lambda value: value.is_token)
        # Two weak loads can swap unnoticed. Any other pair of accesses can't.
        strong = sum(bit for op, bit in self._bits.items() if not op.is_weak_load)
        self._waits = {
            op: before[token] & strong if op.is_weak_load else before[token]
            for op in self._accesses
            if (token := op.optional("token"))
        }
        self._awaited = functools.reduce(operator.or_, self._waits.values(), 0)
        #: The innermost one around each op.
        self._loops = {op: loop for loop in body.find(Trait.LOOP) for op in body_of(loop).walk()}

    def set_of(self, op: Op) -> int:
        return self._bits.get(op, 0)

    def awaited_by(self, op: Op) -> int:
        """The accesses that its token puts before `op`."""
        return self._waits.get(op, 0)

    def awaits(self, op: Op, access: Op) -> bool:
        return bool(self.awaited_by(op) & self.set_of(access))

    def is_awaited(self, op: Op) -> bool:
        return bool(self._awaited & self._bits[op])

    def is_free(self, op: Op) -> bool:
        """Whether `op` waits for no access and no access waits for it."""
        return not self.awaited_by(op) and not self.is_awaited(op)

    def conflicts(self, op: Op) -> int:
        return self.conflicts_within(op) | self.conflicts_across(op)

    def conflicts_within(self, op: Op) -> int:
        """Those that it awaits and may overlap, in the same iteration of its innermost loop."""
        apart, earlier = self._analyses[Footprints].are_apart, self.set_of(op) - 1
        return self._awaited_unless(op, lambda other: apart(op, other)) & earlier

    def conflicts_across(self, op: Op) -> int:
        """Those that it awaits and may overlap, from earlier iterations of that loop."""
        loop, never_meet = self._loops.get(op), self._analyses[Footprints].never_meet
        if loop is None or not loop.has(Trait.COUNTED):
            return self.awaited_by(op)
        return self._awaited_unless(op, lambda other: never_meet(op, other, loop))

    def _awaited_unless(self, op: Op, is_apart: Callable[[Op], bool]) -> int:
        awaited, place = self.awaited_by(op), self.set_of(op).bit_length()
        for other in self._accesses[max(place - _WINDOW, 0) : place + _WINDOW] if awaited else ():
            is_beside = self._loops.get(other) is self._loops.get(op)
            if awaited & self._bits[other] and is_beside and is_apart(other):
                awaited ^= self._bits[other]
        return awaited
