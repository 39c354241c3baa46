"""Plugs the emulated cards into this process, and into those that it starts."""

import contextlib
import ctypes
import functools
import os
import weakref
from unittest import mock

from emulator import build, hip
from emulator.machine import CHIPS, Machine
from tiletriton.dispatch import jit
from tiletriton.dispatch.dispatcher import Dispatcher
from tiletriton.runtime import arrays, devices


def environment(chip):
    build.libraries()
    paths = {"LD_LIBRARY_PATH": build.LIBRARIES, "PYTHONPATH": build.HERE.parent}
    return {hip.VARIABLE: chip} | {
        name: os.pathsep.join(filter(None, [str(path), os.environ.get(name)]))
        for name, path in paths.items()
    }


@functools.cache
def _cupy():
    # The loader takes a library that it has already, if the name is the one that CuPy asks for.
    for path in build.libraries():
        ctypes.CDLL(path)
    import cupy

    return cupy


def _forget_devices():
    for cached in (devices.gpu_at, devices.why_no_gpu, devices.cupy_stream, arrays._torch_stream):
        cached.cache_clear()
    jit.unload()


@contextlib.contextmanager
def _forgetting_launches():
    """A kernel remembers its launches by address, and the next card may hand out the same."""
    used, find = weakref.WeakSet(), Dispatcher.find
    with mock.patch.object(Dispatcher, "find", lambda *args: used.add(args[0]) or find(*args)):
        yield
    for dispatcher in used:
        dispatcher.forget_launches()


@contextlib.contextmanager
def plugged_in(card):
    """Yields the `Machine`, with CuPy as its attribute `cupy`."""
    machine = Machine(CHIPS.get(card, card))
    with contextlib.ExitStack() as stack:
        stack.callback(_forget_devices)
        stack.enter_context(_forgetting_launches())
        stack.enter_context(mock.patch.dict(os.environ, environment(machine.card.chip)))
        stack.enter_context(mock.patch.object(hip, "machine", machine))
        cupy = machine.cupy = _cupy()
        # Its pools would outlive the card, and hide where an array ends.
        stack.enter_context(cupy.cuda.using_allocator(cupy.cuda.memory._malloc))
        stack.callback(
            cupy.cuda.set_pinned_memory_allocator, cupy.get_default_pinned_memory_pool().malloc
        )
        cupy.cuda.set_pinned_memory_allocator(None)
        stack.enter_context(cupy.cuda.Stream.null)
        _forget_devices()
        yield machine
