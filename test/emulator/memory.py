"""The cards' memory. An address on a card is the same on the host."""

import ctypes
import mmap
from typing import NamedTuple

import numpy as np

#: Fresh memory is not zero, unless it is too large to touch.
_GARBAGE, _MOST_FILLED = 0xA5, 64 << 20
#: Lies before and after each allocation, so that a near miss finds no other.
_GAP = 1 << 16
#: An array may outlive its machine. Until it is freed, no other may get its address.
_pages = {}


def release(address):
    _pages.pop(address, None)


class Allocation(NamedTuple):
    address: int
    size: int
    #: None for pinned memory of the host.
    device: int | None

    @classmethod
    def new(cls, size, device):
        pages = mmap.mmap(-1, size + 2 * _GAP, mmap.MAP_PRIVATE)
        address = np.frombuffer(pages, np.uint8).ctypes.data + _GAP
        if size <= _MOST_FILLED:
            ctypes.memset(address, _GARBAGE, size)
        _pages[address] = pages
        return cls(address, size, device)

    def holds(self, address, size=1):
        return self.address <= address <= self.address + self.size - size
