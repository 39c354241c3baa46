"""Times several contenders in turn, so that drifts in clock and temperature hit them alike."""

import statistics
from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple, TypeVar

import cupy

Key = TypeVar("Key", bound=Hashable)
Run = Callable[[], object]

SAMPLE_MICROSECONDS = 1000
MOST_REPEATS = 20


class Timing(NamedTuple):
    """The median, and the relative gap between the medians of the odd and the even samples."""

    microseconds: float
    noise: float


class Timer:
    def __init__(self) -> None:
        self._filler = cupy.empty(1 << 30, "u1")
        self._start, self._end = cupy.cuda.Event(), cupy.cuda.Event()

    def sample(self, run: Run, repeats: int) -> float:
        """Microseconds for each of `repeats` launches in a row, on the default stream."""
        # The host queues all launches while the GPU is busy with this, so it adds no gaps.
        self._filler.fill(1)
        run()
        self._start.record()
        for _ in range(repeats):
            run()
        self._end.record()
        self._end.synchronize()
        return cupy.cuda.get_elapsed_time(self._start, self._end) * 1000 / repeats

    def compare(self, runs: Mapping[Key, Run], rounds: int) -> dict[Key, Timing]:
        repeats = {
            key: min(max(round(SAMPLE_MICROSECONDS / self.sample(run, 1)), 1), MOST_REPEATS)
            for key, run in runs.items()
        }
        samples: dict[Key, list[float]] = {key: [] for key in runs}
        for _ in range(rounds):
            for key, run in runs.items():
                samples[key].append(self.sample(run, repeats[key]))
        return {key: _summary(values) for key, values in samples.items()}

    def bandwidth(self) -> float:
        """Bytes read and written in a microsecond, by a copy of 1 GiB."""
        copy = cupy.empty_like(self._filler)
        timing = self.compare({"copy": lambda: cupy.copyto(copy, self._filler)}, 11)["copy"]
        return 2 * copy.nbytes / timing.microseconds


def _summary(samples: list[float]) -> Timing:
    median = statistics.median(samples)
    return Timing(
        median, abs(statistics.median(samples[::2]) - statistics.median(samples[1::2])) / median
    )
