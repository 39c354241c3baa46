"""The plain data that passes between the compiler and the runtime.

Nothing here refers to Triton, MLIR or a front end, so a launch needs none of them.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from tiletriton.base.errors import Location
from tiletriton.base.options import Options

#: The print log starts with the number of bytes that were claimed, as a 64-bit word.
LOG_HEADER = 8
LOG_CAPACITY = 16 << 20
#: The implicit arguments that tell a persistent kernel the grid that it loops over.
GRID_ARGUMENTS = ("grid_x", "grid_y", "grid_z")


class Fact(NamedTuple):
    """What a launch guarantees about one flat argument."""

    #: The value itself, for an extent or a stride of 0 or 1.
    value: int | None = None
    #: A power of two that divides the integer, or the pointer's address.
    divisor: int = 1
    #: Pointers with equal numbers may overlap. One with None overlaps no other.
    alias_group: int | None = None
    #: An extent or a stride that is above zero.
    positive: bool = False
    #: The position of another argument, which has the same value.
    same_as: int | None = None


class Specialization(NamedTuple):
    """Everything about a launch's arguments that compiled code may rely on."""

    facts: tuple[Fact, ...]
    #: Every array spans less than 2³¹ bytes, so offsets fit 32 bits.
    small_arrays: bool


class Parameter(NamedTuple):
    """A flat argument that the kernel reads, and the TTIR type that it is passed as."""

    position: int
    type: str


class Term(NamedTuple):
    """A number that the host can evaluate: the flat argument at `position`, else `value`."""

    position: int | None
    value: int = 0


@dataclass(frozen=True)
class Descriptor:
    """A tensor map that the host builds. The last dimension is the contiguous one."""

    base: int
    element: str
    element_size: int
    shape: tuple[Term, ...]
    #: Of every dimension but the last, in elements.
    strides: tuple[Term, ...]
    block: tuple[int, ...]
    round_to_tf32: bool


class PrintField(NamedTuple):
    """One printed tile: where it lies in a log record, and its NumPy type and shape."""

    offset: int
    dtype: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class PrintSite:
    """A print statement. A log record is the site's number in 8 bytes, then its fields."""

    format: str
    fields: tuple[PrintField, ...]
    size: int


class Estimate(NamedTuple):
    """What the cost model expects of a launch."""

    microseconds: float
    #: The resource that takes longest.
    limit: str
    #: In the grid, and resident at a time, for each multiprocessor.
    blocks: float
    resident: int

    def __str__(self) -> str:
        return (
            f"about {self.microseconds:.3g} µs for {self.blocks:g} blocks a multiprocessor, "
            f"{self.resident} at a time, limited by {self.limit}"
        )


@dataclass(frozen=True)
class Program:
    """A lowered kernel and how to call it.

    The function in `ttir` takes `parameters`, then `descriptors`, then `implicit`.
    """

    name: str
    target: str
    ttir: str
    options: Options
    location: Location | None
    parameters: tuple[Parameter, ...]
    descriptors: tuple[Descriptor, ...]
    #: Arguments that the runtime supplies: "state", "globals", "log", "scratch", `GRID_ARGUMENTS`.
    implicit: tuple[str, ...]
    #: The initial bytes of "state", which lives as long as the loaded kernel.
    state: bytes
    #: Bytes of "scratch" for each block.
    scratch_size: int
    prints: tuple[PrintSite, ...]
    #: Positions of the pointer arguments that the kernel may write through.
    written: tuple[int, ...]
    small_arrays: bool
    #: For each load and store, how it was lowered and why.
    remarks: tuple[str, ...]
    #: The initial bytes of "globals", which all variants of a module lay out alike.
    globals: bytes = b""
    #: The function under an explicit schedule, which Triton then compiles in place of `ttir`.
    gluon: str = ""
    #: Whether it has one and why, for a kernel and a chip that could.
    route: str = ""
    #: So many blocks along x work on one tile block. `ttir` tells them apart.
    parts: int = 1
    estimate: Estimate | None = None

    @property
    def dots(self) -> int:
        """How many the TTIR has."""
        return self.ttir.count('"tt.dot"')

    @property
    def cluster(self) -> int:
        """The blocks that Triton spreads one block of `ttir` over."""
        return (self.options.num_ctas or 1) // self.parts


class TensorMapLayout(NamedTuple):
    """The shared-memory side of a descriptor, which Triton decides."""

    box: tuple[int, ...]
    swizzle: int


@dataclass(frozen=True)
class Binary:
    """A program as machine code."""

    image: bytes
    threads: int
    shared_memory: int
    registers: int
    spilled_bytes: int
    #: Bytes of Triton's own global scratch memory for each block.
    global_scratch: int
    tensor_maps: tuple[TensorMapLayout, ...]


class CompiledKernel(NamedTuple):
    """What a device loads."""

    program: Program
    #: The CPU executor needs none, as it runs the program's TTIR.
    binary: Binary | None = None
