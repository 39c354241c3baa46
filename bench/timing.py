"""Times whole workloads with the timer that tuning and `compare` use."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import TypeVar

import cupy

from tiletriton.runtime.devices import default_place, gpu_at
from tiletriton.tuning.timing import Effort, Timing, race

Key = TypeVar("Key", bound=Hashable)
Run = Callable[[], object]


class Timer:
    def __init__(self) -> None:
        self._device, self._filler = gpu_at(default_place()), cupy.empty(1 << 30, "u1")

    def sample(self, run: Run) -> float:
        """Microseconds on the default stream, after a flush of L2."""
        # The host queues all of a workload's launches while the GPU is busy with this.
        self._filler.fill(1)
        return self._device.time(lambda _: run(), 0, flush_cache=True)

    def compare(self, runs: Mapping[Key, Run], rounds: int) -> dict[Key, Timing]:
        for run in runs.values():
            run()
        samplers = {key: partial(self.sample, run) for key, run in runs.items()}
        return race(samplers, Effort(rounds, rounds))

    def bandwidth(self) -> float:
        """Bytes read and written in a microsecond, by a copy of 1 GiB."""
        copy = cupy.empty_like(self._filler)
        timing = self.compare({"copy": lambda: cupy.copyto(copy, self._filler)}, 11)["copy"]
        return 2 * copy.nbytes / timing.microseconds
