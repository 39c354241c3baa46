"""A bounded memo for threads. Unlike `functools.lru_cache`, it makes each value only once."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class _Slot(Generic[T]):
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.value: T | None = None


class Recent(Generic[T]):
    """Keeps the values of the keys that were asked for last."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._slots: OrderedDict[Hashable, _Slot[T]] = OrderedDict()
        self._lock = threading.RLock()
        self.has_evicted = False

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        """Threads that want the same value wait for the first. A failure is not remembered."""
        with self._lock:
            if (slot := self._slots.get(key)) is None:
                slot = self._slots[key] = _Slot()
                if len(self._slots) > self._capacity:
                    self._slots.popitem(last=False)
                    self.has_evicted = True
            else:
                self._slots.move_to_end(key)
        if slot.value is None:
            with slot.lock:
                if slot.value is None:
                    slot.value = make()
        return slot.value

    def clear(self) -> None:
        with self._lock:
            self._slots.clear()
