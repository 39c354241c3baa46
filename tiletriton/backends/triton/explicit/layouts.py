"""Layouts of tiles in a role's registers and in shared memory, as MLIR spells them."""

from __future__ import annotations

from dataclasses import dataclass, replace

from tiletriton.backends.triton.builder import boolean
from tiletriton.ttir.types import Shape, Type

WARPS, LANES = 4, 32
#: One `wgmma` has 16 rows for each warp, up to 256 columns, and 256 bits along K.
WARP_ROWS, _MOST_COLUMNS, _K_BITS = 16, 256, 256
_WIDEST_SWIZZLE, _WIDEST_ACCESS = 128, 16

#: For each axis, 1 if the two blocks of a cluster each have half of it. Empty for a lone block.
Halves = tuple[int, ...]
#: The step along each axis, for each bit of a register's, a lane's, a warp's and a block's number.
Steps = list[list[list[int]]]


def _cluster(halves: Halves) -> str:
    return f", CGALayout = [{list(halves)}]" if halves else ""


def per_block(shape: Shape, halves: Halves) -> Shape:
    """Of an array of matrices, only the last axes have halves."""
    halves = (0,) * (len(shape) - len(halves)) + halves
    return tuple(size >> half for size, half in zip(shape, halves, strict=True))


def tensor(kind: Type, layout: str) -> str:
    return f"{str(kind)[:-1]}, {layout}>"


def accumulator(columns: int, bits: int, warps: int, halves: Halves) -> str:
    """Each element has the same thread in all of these, so going between them costs nothing."""
    shape = [WARP_ROWS, min(columns, _MOST_COLUMNS), _K_BITS // bits]
    return (
        f"#ttg.nvidia_mma<{{versionMajor = 3, versionMinor = 0, warpsPerCTA = [{warps}, 1]"
        f"{_cluster(halves)}, instrShape = {shape}}}>"
    )


def left_operand(parent: str, bits: int) -> str:
    return f"#ttg.dot_op<{{opIdx = 0, parent = {parent}, kWidth = {32 // bits}}}>"


def sliced(parent: str, axis: int) -> str:
    """Of a vector that has the other axis of a matrix."""
    return f"#ttg.slice<{{dim = {axis}, parent = {parent}}}>"


def coalesced(matrix: Type, warps: int, *, transposed: bool = False) -> str:
    """Neighbouring threads take neighbouring pieces of the matrix's rows."""
    piece = min(_WIDEST_ACCESS * 8 // max(matrix.bits, 8), matrix.shape[1])
    lanes = min(matrix.shape[1] // piece, _WIDEST_SWIZZLE // _WIDEST_ACCESS)
    fields = [1, piece], [LANES // lanes, lanes], [warps, 1], [1, 0]
    return (
        "#ttg.blocked<{{sizePerThread = {}, threadsPerWarp = {}, warpsPerCTA = {}, order = {}}}>"
    ).format(*(each[::-1] if transposed else each for each in fields))


def accumulator_steps(matrix: Type, warps: int, halves: Halves) -> Steps:
    rows, columns = per_block(matrix.shape, halves)
    across = [[0, 1 << n] for n in range(3, columns.bit_length() - 1)]
    down, bits = [[1 << n, 0] for n in range(4, rows.bit_length() - 1)], warps.bit_length() - 1
    registers = [[0, 1], [8, 0], *across, *down[bits:]]
    lanes = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]]
    return [registers, lanes, down[:bits], [[0, columns]] * bool(halves)]


def linear(steps: Steps) -> str:
    return "#ttg.linear<{{register = {}, lane = {}, warp = {}, block = {}}}>".format(*steps)


def linear_accumulator(matrix: Type, warps: int, halves: Halves, *, transposed: bool) -> str:
    """Only this form of an accumulator's layout has a transpose."""
    steps = accumulator_steps(matrix, warps, halves)
    return linear([[step[::-1] if transposed else step for step in each] for each in steps])


def swizzled(kind: Type, halves: Halves, *, transposed: bool = False, rank: int = 2) -> str:
    """Of a matrix that TMA and the matrix unit can both address."""
    height, width = per_block(kind.shape, halves)[-2:][:: -1 if transposed else 1]
    row = min(width * kind.bits // 8, _WIDEST_SWIZZLE)
    more = _cluster((0,) * (rank - 2) + halves) if halves else f", rank = {rank}" * (rank != 2)
    return (
        f"#ttg.nvmma_shared<{{swizzlingByteWidth = {row if row >= 32 and height >= 8 else 0}, "
        f"transposed = {boolean(transposed)}, elementBitWidth = {kind.bits}{more}}}>"
    )


@dataclass(frozen=True)
class Shared:
    """The type of a view of shared memory: a matrix or a barrier, or an array of them."""

    kind: Type
    halves: Halves = ()
    transposed: bool = False
    #: The shape of the matrix of which this is a slice.
    whole: Shape | None = None
    is_barrier: bool = False

    @property
    def item(self) -> Shared:
        return replace(self, kind=Type(self.kind.element, self.kind.shape[1:]))

    @property
    def turned(self) -> Shared:
        kind = Type(self.kind.element, self.kind.shape[::-1])
        return Shared(kind, self.halves[::-1], not self.transposed, self.whole and self.whole[::-1])

    def __str__(self) -> str:
        if self.is_barrier:
            plain = "vec = 1, perPhase = 1, maxPhase = 1, order = [0]"
            layout = f"#ttg.swizzled_shared<{{{plain}{_cluster(self.halves)}}}>"
        else:
            whole = Type(self.kind.element, self.whole or self.kind.shape)
            layout = swizzled(whole, self.halves, transposed=self.transposed)
        sizes = f", {'x'.join(map(str, self.whole))}" if self.whole else ""
        contents = str(self.kind).removeprefix("tensor<")[:-1]
        return f"!ttg.memdesc<{contents}, {layout}, #ttg.shared_memory, mutable{sizes}>"
