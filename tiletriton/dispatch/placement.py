"""Arrays decide the device: the CPU executor for the host's, else their GPU."""

from __future__ import annotations

import functools

from tiletriton.abi.arguments import HOST, Place
from tiletriton.runtime.device import Device
from tiletriton.runtime.devices import gpu_at, stand_in


def device_at(place: Place) -> Device:
    return _executor() if place == HOST or stand_in() else gpu_at(place)


@functools.cache
def _executor() -> Device:
    from tiletriton.executor.device import Cpu

    return Cpu()
