"""How one kernel is to run: what the model decides, and the passes and the lowering carry out."""

from __future__ import annotations

from dataclasses import dataclass, replace

from tiletriton.abi.kernel import Estimate
from tiletriton.base.options import Options


@dataclass(frozen=True)
class Roles:
    """An explicit schedule: one producer loads the dots' operands, for groups of four warps."""

    groups: int
    #: The groups take whole tiles in turn. Otherwise each has some rows of every tile.
    in_turn: bool
    #: They run one copy of the code, in step. Otherwise each is a consumer with a copy of its own.
    in_step: bool
    producer_warps: int
    #: For a thread of a consumer and of the producer, unless there are enough for all.
    registers: tuple[int, int] | None
    #: The most pieces in which a tile passes to TMA's store. Its buffer has room for one.
    pieces: int = 1
    #: The consumers' tiles leave no registers for addresses that a loop would keep.
    is_crowded: bool = False

    @property
    def consumers(self) -> int:
        return 1 if self.in_step else self.groups

    @property
    def parts(self) -> int:
        """Among how many consumers a tile's rows are divided."""
        return 1 if self.in_turn else self.consumers


@dataclass(frozen=True)
class Schedule:
    warps: int = 4
    #: Iterations of a loop whose loads are under way at one time.
    stages: int = 1
    #: Blocks that should fit one multiprocessor, where the author or the user has asked.
    occupancy: int | None = None
    max_registers: int | None = None
    #: Blocks that each take a slice of one tile block's work, and those of a cluster with roles.
    parts: int = 1
    ctas: int = 1
    #: The grid has the first parts of all tile blocks, then the second. Blocks keep the distances
    #: that their author gave them, and so share more of their loads. It suits only a single wave.
    parts_apart: bool = False
    #: Larger tiles are worked in slices.
    max_tile: int | None = None
    #: Whether the operands of dots come through TMA, and whether results leave that way.
    tma_loads: bool = False
    tma_stores: bool = False
    #: The axis of the grid along which blocks get longer (+1) or shorter (-1), to be sorted by.
    longest_first: tuple[int, int] | None = None
    #: Else the grid's axes, fastest first, along which each chiplet takes one run of blocks.
    chiplet_axes: tuple[int, ...] | None = None
    #: The matrix instructions that one read from shared memory feeds, on AMD.
    kpack: int | None = None
    #: One wave of blocks loops over the grid.
    persistent: bool = False
    #: That loop is fused with the kernel's own.
    flatten: bool = False
    roles: Roles | None = None
    #: A turn's last dots run under the next turn's elementwise work.
    skewed: bool = False
    #: Whether there are roles and why, for a kernel and a chip that could have them.
    route: str | None = None
    estimate: Estimate | None = None

    def as_options(self, given: Options) -> Options:
        """The options that give this schedule again, with nothing left for the model to choose."""
        return replace(
            given,
            num_warps=self.warps,
            num_stages=self.stages,
            occupancy=self.occupancy,
            max_registers=self.max_registers,
            num_ctas=self.parts * self.ctas,
            max_tile=self.max_tile,
            tma=self.tma_loads,
            tma_store=self.tma_stores,
            unroll=given.unroll is not False,
            reorder=self.longest_first is not None or self.chiplet_axes is not None,
            kpack=self.kpack,
            persistent=self.persistent,
            explicit=self.roles is not None if self.route else None,
            in_step=self.roles.in_step if self.roles else None,
            multicast=self.ctas > 1 if self.roles else None,
        )
