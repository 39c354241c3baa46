"""What the compiler is asked for."""

from __future__ import annotations

from dataclasses import dataclass, replace

from tiletriton.abi.kernel import Specialization
from tiletriton.abi.sizes import UNKNOWN_SIZES, Sizes
from tiletriton.base.options import Options
from tiletriton.base.targets import Target


@dataclass(frozen=True)
class Job:
    """Everything that decides a compiled kernel."""

    bytecode: bytes
    #: Picks one of several entries, and names the result.
    name: str | None
    specialization: Specialization
    target: Target
    options: Options
    sizes: Sizes = UNKNOWN_SIZES

    def of_any_size(self) -> Job:
        return replace(self, sizes=UNKNOWN_SIZES)
