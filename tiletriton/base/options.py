"""The choices that change how fast a kernel runs, and never what it computes."""

from __future__ import annotations

from collections.abc import Container, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from tiletriton.base.errors import ArgumentError

#: The depth of one matrix instruction for 16-bit types.
LEAST_MAX_K = 16


@dataclass(frozen=True)
class Options:
    """A kernel's configuration. The compiler chooses whatever is left at None."""

    #: Warps in a block.
    num_warps: int | None = None
    #: Depth of the software pipeline in loops; reduced until it fits shared memory.
    num_stages: int | None = None
    #: Blocks that should fit one multiprocessor at a time.
    occupancy: int | None = None
    #: NVIDIA: the most registers that a thread may use.
    max_registers: int | None = None
    #: Blocks of the GPU that share one tile block's work.
    num_ctas: int | None = None
    #: Move the operands and results of `mma` through TMA descriptors, where that is legal.
    tma: bool | None = None
    #: With `tma`, store through descriptors too.
    tma_store: bool | None = None
    #: Unroll short loops over little data, and load what they read twice only once.
    unroll: bool | None = None
    #: Start the blocks with the longest loops first, where that is legal.
    reorder: bool | None = None
    #: Launch one wave of blocks that loop over the grid, where that is legal.
    persistent: bool | None = None
    #: AMD: the side of the matrix instruction, and how many K steps one load packs.
    matrix_instr_nonkdim: int | None = None
    kpack: int | None = None
    #: A dot that is deeper than this along K is done in steps, which need less shared
    #: memory.
    max_k: int | None = None
    #: A tile with more elements than this is worked in slices, where that is legal.
    max_tile: int | None = None
    #: Hopper: give loads and dots warps of their own, where that is legal.
    explicit: bool | None = None
    #: On that route, warp groups that share a matmul's rows run one copy of the code.
    in_step: bool | None = None
    #: On that route, two blocks that share a tile block form a cluster, and load one operand once.
    multicast: bool | None = None

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Options:
        """Check options that a user wrote as keyword arguments."""
        given = {name: plain(value) for name, value in given.items()}
        for name, value in given.items():
            if name not in _ALLOWED:
                raise ArgumentError(
                    f"unknown option {name!r}; the options are {', '.join(_ALLOWED)}"
                )
            kind, allowed, wording = _ALLOWED[name]
            if value is not None and (type(value) is not kind or value not in allowed):
                raise ArgumentError(f"option {name} must be {wording}, not {value!r}")
        return cls(**given)

    def over(self, fallback: Options) -> Options:
        """These options, with those left open taken from `fallback`."""
        return replace(fallback, **self.chosen())

    def chosen(self) -> dict[str, Any]:
        """The options that are set, as keyword arguments."""
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        return {name: value for name, value in values.items() if value is not None}


def plain(value: object) -> object:
    """An option may be given as a NumPy scalar."""
    return value.item() if isinstance(value, np.generic) else value


_FLAG = (bool, (False, True), "True or False")
_ALLOWED: dict[str, tuple[type, Container[int], str]] = {
    "num_warps": (int, (1, 2, 4, 8, 16, 32), "a power of two from 1 to 32"),
    "num_stages": (int, range(1, 17), "from 1 to 16"),
    "occupancy": (int, range(1, 33), "from 1 to 32"),
    "max_registers": (int, range(24, 256), "from 24 to 255"),
    "num_ctas": (int, (1, 2, 4, 8, 16), "a power of two from 1 to 16"),
    "tma": _FLAG,
    "tma_store": _FLAG,
    "unroll": _FLAG,
    "reorder": _FLAG,
    "persistent": _FLAG,
    "explicit": _FLAG,
    "in_step": _FLAG,
    "multicast": _FLAG,
    "matrix_instr_nonkdim": (int, (16, 32), "16 or 32"),
    "kpack": (int, (1, 2), "1 or 2"),
    "max_k": (int, [LEAST_MAX_K << n for n in range(17)], "a power of two from 16 on"),
    "max_tile": (int, [1 << n for n in range(4, 25)], "a power of two from 16 to 2^24"),
}
