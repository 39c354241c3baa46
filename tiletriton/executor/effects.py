"""Ops that touch memory or the running blocks."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tiletriton.base.errors import KernelError
from tiletriton.executor.accesses import Site
from tiletriton.executor.batch import Batch
from tiletriton.executor.compact import Shifted, once_a_tile
from tiletriton.executor.exact import to_tf32
from tiletriton.executor.memory import Access
from tiletriton.executor.syntax import Node
from tiletriton.executor.table import (
    EFFECTFUL,
    Data,
    Function,
    dtype_of,
    implements,
    stretched,
    unsigned,
)
from tiletriton.ttir.enums import ATOMIC_UPDATES
from tiletriton.ttir.types import Shape, Type

_TMA_ALIGNMENT = 16
#: These take their first operand as it is, and the others as arrays.
TAKE_SHIFTED = frozenset(("tt.load", "tt.store"))


@dataclass(frozen=True)
class TensorMap:
    address: int
    shape: tuple[int, ...]
    #: In bytes, for every dimension.
    strides: tuple[int, ...]
    box: tuple[int, ...]
    round_to_tf32: bool

    @cached_property
    def _lanes(self) -> tuple[Data, ...]:
        return np.ix_([0], *map(range, self.box))[1:]

    @cached_property
    def _offsets(self) -> Data:
        return sum(map(np.multiply, self._lanes, self.strides))

    def locate(self, coordinates: tuple[Data, ...], *, is_store: bool) -> tuple[Shifted, Data]:
        """The addresses and the mask of a box, with the faults that the hardware has."""
        size, corner = self.strides[-1], [each.astype(np.int64) for each in coordinates]
        is_skewed = any(n % _TMA_ALIGNMENT for n in (self.address, *self.strides[:-1]))
        is_skewed |= bool((corner[-1] * size % _TMA_ALIGNMENT).any())
        if is_skewed or (is_store and any(each.min() < 0 for each in corner)):
            raise KernelError("a TMA access is misaligned, or stores at a negative coordinate")
        shape = list(self.shape)
        if is_store:
            shape[-1] += -shape[-1] % (_TMA_ALIGNMENT // size)
        corner, mask = [each.reshape(-1, *[1] * len(shape)) for each in corner], None
        for at, lanes, extent in zip(corner, self._lanes, shape, strict=True):
            if int(unsigned(at).max()) + lanes.size > extent:
                inside = unsigned(at + lanes) < extent
                mask = inside if mask is None else mask & inside
        bases: Data = sum(map(np.multiply, corner, self.strides), self.address)
        return Shifted(bases, self._offsets), mask


def site_of(kind: Type) -> Site:
    return Site(kind.shape, dtype_of(kind), is_float=kind.is_float)


def is_poll(node: Node) -> bool:
    """Whether it is a load that sees what other blocks write."""
    return bool(node.attributes.keys() & {"isVolatile", "cache"})


@implements(EFFECTFUL, "tt.load")
def _pointer_load(node: Node) -> Function:
    site = site_of(node.type)

    def poll(batch: Batch, *operands: Data) -> Data:
        batch.launch.memory.polls += 1
        return site.load(batch, *operands)

    return poll if is_poll(node) else site.load


@implements(EFFECTFUL, "tt.store")
def _pointer_store(node: Node) -> Function:
    return site_of(node.operands[1].type).store


def _boxed_site(descriptor: Type, tile: Type) -> Site:
    box: Shape = tuple(map(int, descriptor.element.partition("<")[2].split("x")[:-1]))
    return site_of(Type(tile.element, box))


@implements(EFFECTFUL, "tt.descriptor_load")
def _descriptor_load(node: Node) -> Function:
    site = _boxed_site(node.operands[0].type, node.type)

    def load(batch: Batch, tensor: TensorMap, *coordinates: Data) -> Data:
        tile = site.load(batch, *tensor.locate(coordinates, is_store=False))
        tile = once_a_tile(to_tf32, tile) if tensor.round_to_tf32 else tile
        return once_a_tile(lambda each: each.reshape(-1, *node.type.shape), tile)

    return load


@implements(EFFECTFUL, "tt.descriptor_store")
def _descriptor_store(node: Node) -> Function:
    kind = node.operands[1].type
    site = _boxed_site(node.operands[0].type, kind)

    def store(batch: Batch, tensor: TensorMap, value: Data, *coordinates: Data) -> None:
        addresses, mask = tensor.locate(coordinates, is_store=True)
        site.store(batch, addresses, stretched(value, kind.shape).reshape(-1, *tensor.box), mask)

    return store


UPDATES: dict[str, Function] = {
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "add": np.add,
    "addf": np.add,
    "max": np.maximum,
    "min": np.minimum,
    "umax": lambda a, b: np.maximum(unsigned(a), unsigned(b)).view(a.dtype),
    "umin": lambda a, b: np.minimum(unsigned(a), unsigned(b)).view(a.dtype),
    "xchg": lambda a, b: b,
    "cas": lambda old, expected, new: np.where(unsigned(old) == unsigned(expected), new, old),
}


@implements(EFFECTFUL, "tt.atomic_rmw", "tt.atomic_cas")
def _atomic(node: Node) -> Function:
    site, swaps = site_of(node.type), node.name == "tt.atomic_cas"
    update = UPDATES["cas" if swaps else ATOMIC_UPDATES[node.integer("atomic_rmw_op") - 1]]

    def atomic(batch: Batch, pointers: Data, value: Data, last: Data = None) -> Data:
        mask, operands = (None, (value, last)) if swaps else (last, (value,))
        parts = site.resolve(batch, pointers, mask, Access.ATOMIC)
        return site.update(batch, parts, update, *operands)

    return atomic


@implements(EFFECTFUL, "ttg.barrier", "llvm.inline_asm")
def _barrier(node: Node) -> Function:
    return lambda batch: batch.watch.barrier(batch.rows)


@implements(EFFECTFUL, "llvm.fence")
def _fence(node: Node) -> Function:
    """All blocks run on one thread, so each sees all that the others wrote."""
    return lambda batch: None


@implements(EFFECTFUL, "tt.get_program_id", "tt.get_num_programs")
def _grid(node: Node) -> Function:
    axis = node.integer("axis")

    def block_id(batch: Batch) -> Data:
        ids = batch.launch.index(batch.numbers)[axis].astype(np.int32)
        return ids[:1] if (ids == ids[0]).all() else ids

    if node.name == "tt.get_program_id":
        return block_id
    return lambda batch: np.array([batch.launch.grid[axis]], np.int32)


@implements(EFFECTFUL, "tt.assert")
def _assert(node: Node) -> Function:
    def check(batch: Batch, condition: Data) -> None:
        if not condition.all():
            raise KernelError(f"assertion failed: {node.string('message')}")

    return check
