"""The sections that ops refer to by number: strings, types, constants and source locations."""

from __future__ import annotations

import contextlib
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tiletriton.base.elements import (
    BF16,
    F4E2M1FN,
    F8E4M3FN,
    F8E5M2,
    F8E5M3FNU,
    F8E8M0FNU,
    F16,
    F32,
    F64,
    I1,
    I4,
    I8,
    I16,
    I32,
    I64,
    TF32,
    Number,
)
from tiletriton.base.errors import BytecodeError, Location
from tiletriton.ir import types as t
from tiletriton.ir.core import Bounded, DivBy, SameElements, expect
from tiletriton.ir.cursor import Cursor, pick
from tiletriton.ir.limits import MAX_DATA_ELEMENTS, MAX_NESTING, MAX_RANK, MAX_TILE_ELEMENTS
from tiletriton.ir.optable import ENUMS

STRINGS, FUNCTIONS, DEBUG, CONSTANTS, TYPES, GLOBALS = range(1, 7)

_SIMPLE_TYPES: dict[int, t.Type] = {
    **dict(enumerate((I1, I8, I16, I32, I64, F16, BF16, F32, TF32, F64))),
    10: F8E4M3FN,
    11: F8E5M2,
    17: t.TOKEN,
    18: F8E8M0FNU,
    19: F4E2M1FN,
    22: I4,
    130: F8E5M3FNU,
}
_VIEW_KINDS = {15: "partition_view", 20: "gather_scatter_view", 21: "strided_view"}
_DYNAMIC = -(1 << 63)
_MULTICAST = 2
_LOCATION, _CALL_SITE = 4, 6
_MAX_FILES = 16
_WORD_CODES = {8: "B", 16: "H", 32: "I", 64: "Q"}


def _tile_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    if len(shape) > MAX_RANK or any(n < 1 or n & (n - 1) for n in shape):
        raise BytecodeError(f"a tile has at most {MAX_RANK} dimensions, each a power of two")
    if t.Tile(I1, shape).count > MAX_TILE_ELEMENTS:
        raise BytecodeError(f"a tile of shape {shape} is over Tile IR's limit of 2^24 elements")
    return shape


def check_type(kind: t.Type) -> None:
    """What holds of every type, whether it comes from bytecode or from text."""
    if isinstance(kind, t.Tile):
        _tile_shape(kind.shape)
    elif isinstance(kind, t.TensorView):
        if not len(kind.shape) == len(kind.strides) <= MAX_RANK:
            raise BytecodeError(
                f"a tensor view has at most {MAX_RANK} dimensions, each with a stride"
            )
        if any(n and n < 0 for n in kind.shape + kind.strides):
            raise BytecodeError("a tensor view's extents and strides can't be negative")
    elif isinstance(kind, t.TileView):
        tensor, rank = kind.tensor, len(_tile_shape(kind.tile))
        is_permutation = sorted(kind.dim_map) == list(range(rank))
        if not is_permutation or not rank == len(kind.steps) == len(tensor.shape):
            raise BytecodeError(f"a {kind.kind} does not match the rank of its {tensor}")
        if kind.padding not in (None, "zero") and not tensor.element.is_float:
            raise BytecodeError(f"{tensor.element} can't be padded with {kind.padding}")
        if any(step < 1 for step in kind.steps):
            raise BytecodeError("traversal strides must be positive")


def users_frames(caller: Sequence[Location], callee: Sequence[Location]) -> tuple[Location, ...]:
    """A call chain as one frame a file, the innermost, from the kernel's file down.

    The first is the user's line: other files are mostly the front end's library.
    """
    return tuple({each.file: each for each in (*caller, *callee)}.values())[:_MAX_FILES]


def _words(data: memoryview, width: int, bits: int) -> Sequence[int]:
    if bits in _WORD_CODES:
        return struct.unpack(f"<{len(data) // width}{_WORD_CODES[bits]}", data)
    chunks = (data[i : i + width] for i in range(0, len(data), width))
    return [int.from_bytes(chunk, "little") & ((1 << bits) - 1) for chunk in chunks]


class Tables:
    """Decodes references into a module's shared sections."""

    def __init__(self, sections: Mapping[int, memoryview], minor: int) -> None:
        def table(section: int, width: int) -> list[memoryview]:
            return Cursor(sections[section]).table(width) if section in sections else []

        self.minor = minor
        #: What the module has used of its limits.
        self.ops = self._data_elements = 0
        self._strings = [str(each, "utf-8", "replace") for each in table(STRINGS, 4)]
        self._constants = table(CONSTANTS, 8)
        self._types: list[t.Type] = []
        for entry in table(TYPES, 4):
            self._types.append(self._decode_type(Cursor(entry)))
            check_type(self._types[-1])
        self._debug_starts: tuple[int, ...] = ()
        self._debug_ids: tuple[int, ...] = ()
        self._frames: list[tuple[Location, ...]] = [()]
        if DEBUG in sections:
            self._decode_debug(Cursor(sections[DEBUG]))

    def string(self, cursor: Cursor) -> str:
        return pick(self._strings, cursor.varint(), "string")

    def type(self, cursor: Cursor) -> t.Type:
        return pick(self._types, cursor.varint(), "type")

    def types(self, cursor: Cursor) -> tuple[t.Type, ...]:
        return tuple(self.type(cursor) for _ in range(cursor.count()))

    def enum(self, cursor: Cursor, kind: str) -> str:
        return pick(ENUMS[kind], cursor.varint(), kind)

    def count_data(self, elements: int) -> None:
        self._data_elements += elements
        if self._data_elements > MAX_DATA_ELEMENTS:
            raise BytecodeError(
                f"constants and globals are over the limit of {MAX_DATA_ELEMENTS} elements"
            )

    def dense(self, cursor: Cursor, tile: t.Tile) -> tuple[int, ...]:
        """The bit patterns of a constant's elements, or the one pattern that fills it."""
        entry = Cursor(pick(self._constants, cursor.varint(), "constant"))
        data = entry.take(entry.varint())
        bits = expect(Number, tile.element).bits
        width = (bits + 7) // 8
        if len(data) > width:
            self.count_data(tile.count)
        values: Sequence[int]
        if bits == 1 and len(data) == (tile.count + 7) // 8 and tile.count > 1:
            values = [data[i // 8] >> i % 8 & 1 for i in range(tile.count)]
        elif len(data) in (width, width * tile.count):
            values = _words(data, width, bits)
        else:
            raise BytecodeError(f"corrupt bytecode: {len(data)} bytes can't fill a {tile}")
        return tuple(values[:1] if len(set(values)) == 1 else values)

    def dictionary(self, cursor: Cursor, depth: int = 0) -> dict[str, Any]:
        return {self.string(cursor): self.tagged(cursor, depth + 1) for _ in range(cursor.count())}

    def tagged(self, cursor: Cursor, depth: int = 0) -> object:
        """An attribute that names its own kind. Numbers come as bit patterns."""
        if depth > MAX_NESTING:
            raise BytecodeError(f"attributes nest more than {MAX_NESTING} deep")
        match cursor.varint():
            case 1:
                bits = expect(Number, self.type(cursor)).bits
                return cursor.varint() % (1 << bits)
            case 2:
                bits = expect(Number, self.type(cursor)).bits
                return cursor.byte() if bits <= 8 else cursor.signed_varint() % (1 << bits)
            case 3:
                return bool(cursor.byte())
            case 4:
                return self.type(cursor)
            case 5:
                return self.string(cursor)
            case 6:
                return [self.tagged(cursor, depth + 1) for _ in range(cursor.count())]
            case 8:
                return DivBy(cursor.varint(), *self._optional_pair(cursor))
            case 9:
                return SameElements(self._groups(cursor))
            case 10 | 11:
                return self.dictionary(cursor, depth)
            case 12:
                return Bounded(*self._optional_pair(cursor))
            case tag:
                raise BytecodeError(f"corrupt bytecode: unknown attribute kind {tag}")

    def locations(self, function: int) -> Iterator[Location | None]:
        """The location of a function, then those of its ops in order, then None for ever."""
        if function:
            start = pick(self._debug_starts, function - 1, "function's debug record")
            for position in range(max(start, 0), len(self._debug_ids)):
                frames = pick(self._frames, self._debug_ids[position], "debug entry")
                yield frames[0] if frames else None
        while True:
            yield None

    @staticmethod
    def _groups(cursor: Cursor) -> tuple[int, ...]:
        """Sizes of 8 bytes each. cuTile.jl 1.0.0 writes varints, which then make no sense."""
        start = cursor.position
        with contextlib.suppress(BytecodeError):
            groups = cursor.integers(8)
            if all(0 < n <= MAX_TILE_ELEMENTS for n in groups):
                return groups
        cursor.position = start
        return tuple(cursor.signed_varint() for _ in range(cursor.count()))

    @staticmethod
    def _optional_pair(cursor: Cursor) -> tuple[int | None, int | None]:
        present = cursor.byte()
        first = cursor.signed_varint() if present & 1 else None
        return first, cursor.signed_varint() if present & 2 else None

    def _decode_type(self, cursor: Cursor) -> t.Type:
        tag = cursor.varint()
        if tag in _SIMPLE_TYPES:
            return _SIMPLE_TYPES[tag]
        if tag in _VIEW_KINDS:
            return self._decode_view(cursor, _VIEW_KINDS[tag])
        if tag == 13:
            element = self.type(cursor)
            if not isinstance(element, t.Pointer):
                element = expect(Number, element)
            return t.Tile(element, cursor.integers(8))
        if tag == 16:
            parameters, results = self.types(cursor), self.types(cursor)
            if any(isinstance(each, t.FunctionType) for each in parameters + results):
                raise BytecodeError("a function can't take or give a function")
            return t.FunctionType(parameters, results)
        if tag not in (12, 14):
            raise BytecodeError(f"corrupt bytecode: unknown type kind {tag}")
        has_attribute = self.minor >= 4 and cursor.varint() & 1
        number = expect(Number, self.type(cursor))
        if tag == 12:
            return t.Pointer(number, bool(has_attribute and cursor.byte() == _MULTICAST))
        shape, strides = (
            tuple(None if n == _DYNAMIC else n for n in cursor.integers(8)) for _ in range(2)
        )
        multicast = bool(has_attribute and cursor.byte() == _MULTICAST)
        return t.TensorView(number, shape, strides, multicast)

    def _decode_view(self, cursor: Cursor, kind: str) -> t.TileView:
        padded = self.minor >= 3 and cursor.varint() & 1
        tile = cursor.integers(4)
        steps = cursor.integers(4) if kind == "strided_view" else tile
        tensor = expect(t.TensorView, self.type(cursor))
        identity = tuple(range(len(tensor.shape)))
        sparse_dim = None
        if kind == "gather_scatter_view":
            sparse_dim = pick(identity, cursor.varint(), "dimension")
            dim_map, steps = identity, (1,) * len(tile)
        else:
            dim_map = cursor.integers(4)
        if self.minor < 3:
            padded = cursor.varint()
        padding = self.enum(cursor, "padding") if padded else None
        return t.TileView(kind, tensor, tile, steps, dim_map, padding, sparse_dim)

    def _decode_debug(self, cursor: Cursor) -> None:
        self._debug_starts = cursor.integers(4, aligned=True)
        self._debug_ids = cursor.integers(8, aligned=True)
        for entry in map(Cursor, cursor.table(4)):
            tag = entry.varint()
            frames: tuple[Location, ...] = ()
            if tag == _LOCATION:
                entry.varint()
                frames = (Location(self.string(entry), entry.varint(), entry.varint()),)
            elif tag == _CALL_SITE:
                callee, caller = (pick(self._frames, entry.varint(), "debug entry") for _ in "ab")
                frames = users_frames(caller, callee)
            self._frames.append(frames)
