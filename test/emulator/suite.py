"""A pytest plugin that runs a suite's launches on the emulated card, on the host's tensors.

    pytest -p emulator.suite -p tiletriton.pytest_plugin --tiletriton-cpu gfx942

It is for a process that `python -m emulator` has started, and takes the CPU executor's place.
"""

import importlib
import json
import os
import sys
import threading
from unittest import mock

from emulator import hip
from emulator.memory import Allocation
from tiletriton.abi.arguments import arrays_in, word_of
from tiletriton.base import settings
from tiletriton.dispatch.observers import Observer
from tiletriton.driver import cache
from tiletriton.runtime.hip import Hip


def _real_cupy():
    """tiletriton's plugin puts its own in that place, in a child process before this is loaded."""
    names = [name for name in sys.modules if name.partition(".")[0] in ("cupy", "cupyx")]
    stand_ins = {name: sys.modules.pop(name) for name in names}
    sys.meta_path[:] = [x for x in sys.meta_path if type(x).__module__ != "sitecustomize"]
    cupy = importlib.import_module("cupy")
    # It links its driver at the first call, and looks itself up for that.
    cupy.cuda.driver.moduleUnload(0)
    sys.modules.update(stand_ins)
    return cupy


cupy = _real_cupy()


def _allocations(values):
    """The stretches of memory that the arrays span, with those that overlap merged."""
    merged = []
    for start, end in sorted((x.pointer, x.pointer + x.span) for v in values for x in arrays_in(v)):
        if merged and start < merged[-1][1]:
            start, end = merged[-1][0], max(merged.pop()[1], end)
        merged.append((start, end))
    return {start: Allocation(start, end - start, 0) for start, end in merged}


class OnCard(Observer):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.card, self.loaded = Hip(cupy, 0), {}
        self.lock = threading.Lock()

    def observe(self, launch, proceed):
        if (job := launch.variant.job) not in self.loaded:
            self.loaded[job] = self.card.load(cache.kernel_for(job, needs_binary=True))
        pack = self.loaded[job].packer(launch.values, launch.grid, dependent=False)
        with self.lock, mock.patch.dict(hip.machine.allocations, _allocations(launch.values)):
            pack([*map(word_of, launch.values)])(0)
            with self.card.active():
                self.card.runtime.deviceSynchronize()


def pytest_configure():
    # Observers that come later run first, and this one lets no launch go on.
    others = json.loads(os.environ[settings.OBSERVERS])
    os.environ[settings.OBSERVERS] = json.dumps([OnCard.entry(None, os.devnull), *others])
