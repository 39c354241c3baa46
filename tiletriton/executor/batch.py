"""A launch, and the batches of its blocks that run together."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from tiletriton.abi.grid import Grid
from tiletriton.executor.barriers import Watch
from tiletriton.executor.memory import Memory
from tiletriton.executor.table import Data


@dataclass
class Launch:
    """What all blocks of one launch share."""

    memory: Memory
    grid: Grid
    #: No block starts before the last has ended or waits, as for prints that must come in order.
    in_turn: bool = False
    #: Hears how many more blocks have been started.
    advance: Callable[[int], object] = lambda blocks: None

    def index(self, numbers: Data) -> tuple[Data, Data, Data]:
        """The ids of the blocks with these numbers."""
        width, height, _ = self.grid
        return numbers % width, numbers // width % height, numbers // (width * height)


@dataclass
class Batch:
    """Blocks that take each op together."""

    launch: Launch
    numbers: Data
    #: Of the batch that these blocks started in, and their rows in that.
    watch: Watch
    rows: Data

    def __len__(self) -> int:
        return len(self.numbers)

    def part(self, rows: Data) -> Batch:
        return replace(self, numbers=self.numbers[rows], rows=self.rows[rows])

    @property
    def first(self) -> tuple[int, int, int]:
        return self.launch.index(int(self.numbers[0]))
