"""Reads the arguments that Julia has flattened. See arguments.jl for the other side."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from enum import IntEnum
from itertools import islice

from tiletriton.frontends import julia_process
from tiletriton.runtime.arguments import Bits, Call
from tiletriton.runtime.arrays import HOST, Array, Place, as_array, cupy_stream
from tiletriton.runtime.devices import place_of
from tiletriton.runtime.dtypes import dtype_name

_OWNER_SHIFT = 58


class Owner(IntEnum):
    """Whose memory an address names. Julia keeps this in the address's top bits."""

    CUDA_JL = 0
    AMDGPU_JL = 1
    CUPY = 2
    HOST = 3
    DESCRIBED = 4

    def tag(self, pointer: int) -> int:
        return pointer | self << _OWNER_SHIFT


def untag(address: int) -> tuple[Owner, int]:
    return Owner(address >> _OWNER_SHIFT), address & (1 << _OWNER_SHIFT) - 1


def place_at(address: int) -> Place | None:
    owner, pointer = untag(address)
    return None if owner is Owner.DESCRIBED else HOST if owner is Owner.HOST else place_of(pointer)


def add_words(call: Call, layout: str, data: bytes, keep: object = None) -> None:
    """Append flattened values. `keep` holds their memory."""
    words = iter(memoryview(data).cast("q"))
    for leaf in layout.split():
        if leaf == "int":
            call.values.append(next(words))
        elif leaf == "bits":
            call.values.append(Bits(next(words)))
        else:
            dtype, rank = leaf.split(":")
            # Julia has already chosen an index type that is wide enough.
            call.add_array(_array(dtype, int(rank), words, keep), 64)


def _array(dtype: str, rank: int, words: Iterator[int], keep: object) -> Array:
    address, shape, strides = next(words), tuple(islice(words, rank)), tuple(islice(words, rank))
    (owner, pointer), place, stream = untag(address), place_at(address), None
    if place and owner is Owner.CUPY:
        stream = cupy_stream(place.number)
    elif owner in (Owner.CUDA_JL, Owner.AMDGPU_JL):
        stream = functools.partial(julia_process.call, "stream", int(owner))
    array = as_array(Array(pointer, shape, strides, dtype_name(dtype), place, True, stream, keep))
    assert array is not None
    return array
