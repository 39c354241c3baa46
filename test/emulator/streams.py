"""Streams and events. Work runs only when something waits for it, so a missing wait shows."""

from collections import deque
from typing import NamedTuple


class Stream:
    def __init__(self, device, flags=0):
        self.device, self.flags = device, flags
        #: The graph that takes the work in its place.
        self.capture = None
        self._queue, self._started = deque(), 0

    def add(self, work):
        (self._queue if self.capture is None else self.capture).append(work)

    def mark(self):
        return Mark(self, self._started + len(self._queue))

    def run_until(self, count):
        while self._started < count:
            self._started += 1
            self._queue.popleft()()


class Mark(NamedTuple):
    """The work that a stream had been given at some time."""

    stream: Stream
    count: int

    def is_reached(self):
        return self.stream._started >= self.count

    def wait(self):
        self.stream.run_until(self.count)


class Event:
    mark, time = None, 0.0
