"""The choices that only kernels with dots have: persistence, and how their results leave."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from tiletriton.analysis.descriptors import route_accesses
from tiletriton.analysis.effects import is_plain
from tiletriton.analysis.feeds import Feeds
from tiletriton.analysis.loops import dots_in, is_uniform
from tiletriton.analysis.manager import Analyses
from tiletriton.analysis.pipelining import can_flatten
from tiletriton.base.elements import TF32
from tiletriton.base.options import Options
from tiletriton.base.targets import Target
from tiletriton.ir.control import body_of
from tiletriton.ir.traits import Trait

#: From this many elements on, an accumulator's epilogue is worth hiding.
LARGE_ACCUMULATOR = 128 * 128
_NARROW = 32


class Matmuls:
    def __init__(self, analyses: Analyses, target: Target) -> None:
        self._analyses, self._target, body = analyses, target, analyses.function.body
        self.dots, self.can_rearrange = body.find(Trait.DOT), is_plain(analyses.function)
        loops = body.find(Trait.COUNTED)
        looped = {op for loop in loops for op in body_of(loop).walk()}
        feeds = [feed for op in self.dots for feed in analyses[Feeds].of_dot(op)]
        #: A left operand of 8 or 32 bits that is not K-major goes through registers.
        self._is_indirect = any(
            (op.name == "mmai" or op.operand("lhs").number == TF32)
            and not (left and left.is_view_along(-1))
            for op, left in zip(self.dots, feeds[::2], strict=True)
        )
        routing = route_accesses(analyses, target, loads=True, stores=False)
        #: So does an operand that is converted, unless TMA does that.
        self._is_converted = any(
            x and not routing.absorbed.issuperset(x.conversions) for x in feeds
        )
        #: One dot, whose operands come by TMA, in a loop that is the same in all blocks.
        self._is_matmul = (
            [len(op.result.tile.shape) for op in self.dots] == [2]
            and all(is_uniform(analyses, loop) for loop in loops if dots_in(loop))
            and all(x and x.load in looped and x.load in routing.routes for x in feeds)
        )

    @property
    def gain_from_persistence(self) -> bool:
        """Triton has miscompiled a persistent loop with an operand in registers, so only tuning,
        which checks results, tries that."""
        if self._is_indirect or self._is_converted or not self._is_matmul:
            return False
        return self.dots[0].result.tile.count >= LARGE_ACCUMULATOR and can_flatten(self._analyses)

    @property
    def warps(self) -> list[int]:
        """An MFMA takes 32 rows. Warps divide only the rows of chained dots, and those beyond
        would repeat the others' work with half the registers."""
        if self._target.matrix_instruction != "v_mfma":
            return [4, 8]
        is_chained = any(None in self._analyses[Feeds].of_dot(op) for op in self.dots[1:])
        tiles = [op.result.tile for op in self.dots]
        if is_chained:
            return [8 if max(tile.shape[-2] for tile in tiles) >= 8 * 32 else 4]
        return [8 if max(tile.count for tile in tiles) > LARGE_ACCUMULATOR else 4]

    @property
    def kpack(self) -> int | None:
        """Two steps along K fill a read of 16 bytes from shared memory, if every dot has two."""
        factors = [op.operand("lhs") for op in self.dots]
        are_deep = (
            x.number.bits <= 16 and x.tile.shape[-1] * x.number.bits >= 512 for x in factors
        )
        return 2 if self._target.packs_k and factors and all(are_deep) else None

    @property
    def usual_warps(self) -> int:
        """One warp group, unless a large accumulator shares its registers with other work. A narrow
        one leaves that work too few elements to share out."""
        tiles = (op.result.tile for op in self.dots)
        is_large = any(x.count >= LARGE_ACCUMULATOR and x.shape[-1] > _NARROW for x in tiles)
        return 8 if is_large and (self._is_indirect or not self._is_matmul) else 4

    @property
    def store_by_tma(self) -> bool:
        """A transposed accumulator reaches shared memory slowly, and nothing would hide that."""
        return not self._is_indirect

    @property
    def stored_bytes(self) -> int:
        """What a store by TMA stages."""
        stores = self._analyses.function.body.find(Trait.WRITES)
        return max((op.payload.tile.size for op in stores), default=0)

    def changes(self) -> Iterator[Options]:
        """What the tuner tries beside warps, stages and registers."""
        if not self.dots:
            return
        if self._target.matrix_instruction == "v_mfma":
            for side, pack in itertools.product(
                (16, 32), (1, 2) if self._target.packs_k else [None]
            ):
                for warps in (4, 8):
                    yield Options(num_warps=warps, matrix_instr_nonkdim=side, kpack=pack)
        elif self._is_matmul:
            for warps, persistent, store in itertools.product((4, 8), (False, True), (False, True)):
                yield Options(
                    num_warps=warps, persistent=persistent, tma_store=store, explicit=False
                )
        yield from (Options(tma=False), Options(tma_store=False), Options(reorder=False))
        if self._target.matrix_instruction == "wgmma":
            yield from (Options(explicit=True, persistent=each) for each in (None, True, False))
            yield from (Options(explicit=True, num_stages=each) for each in (3, 4))
            yield Options(explicit=True, in_step=False)
