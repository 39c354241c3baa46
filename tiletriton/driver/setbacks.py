"""What is given up when the code of an explicit schedule turns out not to fit, or to be slow."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from tiletriton.abi.kernel import Program
from tiletriton.analysis.streams import LEAST_COPY
from tiletriton.base.errors import CompileError
from tiletriton.base.options import Options
from tiletriton.schedule.explicit import automatic_route
from tiletriton.ttir.types import Type

if TYPE_CHECKING:
    from tiletriton.backends.triton.compilation import Compilation

#: Unless the user has asked for it, an explicit schedule may spill no more bytes than this.
MAX_SPILL = 64

_COPY = re.compile(r"async_copy_global_to_local .* : tensor<\S*!tt\.ptr<(\w+)>, (#\w+)>")
_PEER_ACCESS = re.compile(r"\b(ld|st)(\.\w+)*\.shared::cluster")


class Setback(NamedTuple):
    fallback: Options
    reason: str

    def noted(self, program: Program) -> Program:
        """For the program that was built with the fallback."""
        if self.fallback.explicit is not False:
            return program
        return replace(program, route=automatic_route(self.reason))


def setback(compilation: Compilation, given: Options) -> Setback | None:
    chosen, automatic = compilation.program.options, Options(explicit=False)
    stages = chosen.num_stages or 1
    try:
        if _has_narrow_copy(compilation.text("ttgir")):
            return Setback(automatic, f"an operand can't be copied {LEAST_COPY} bytes at a time")
        room = compilation.target.shared_memory // (chosen.occupancy or 1)
        if compilation.allocated("shared") > room:
            less = Options(tma_store=False) if chosen.tma_store else automatic
            less = Options(num_stages=stages - 1) if stages > 2 else less
            return Setback(less, "two stages do not fit shared memory")
        if _PEER_ACCESS.search(compilation.text("ptx")):
            return Setback(Options(num_ctas=1), "a tile would pass between the blocks of a cluster")
        if (spilled := compilation.binary().spilled_bytes) > MAX_SPILL and not given.explicit:
            return Setback(automatic, f"it spilled {spilled} bytes")
    except CompileError as error:
        return Setback(automatic, error.message)
    return None


def _has_narrow_copy(ttgir: str) -> bool:
    """Triton has cut each copy to what it knows of the pointers and the mask."""
    for element, name in _COPY.findall(ttgir):
        sizes = re.findall(rf"^{name} = .*sizePerThread = \[(\d+), (\d+)\]", ttgir, re.MULTILINE)
        if max(map(int, sizes[0])) * Type(element).bits < 8 * LEAST_COPY:
            return True
    return False
