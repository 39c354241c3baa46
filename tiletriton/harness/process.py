"""Prepares one process of a program: its first, or one that it starts."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

from tiletriton import shim
from tiletriton.base import settings
from tiletriton.base.targets import Target
from tiletriton.executor import poison
from tiletriton.frontends import cutile_python
from tiletriton.harness.startup.tiletriton_imports import after_import
from tiletriton.runtime.devices import default_target, import_cupy, stand_in, why_no_gpu

#: Tells startup/sitecustomize.py to call `activate`.
_IS_ON = "_TILETRITON_HARNESS"
_NO_POOL = "_TILETRITON_NO_POOL"
#: Gives each array its own allocation. In a pool, an overrun lands in memory that is valid.
UNPOOLED = {_NO_POOL: "1", "PYTORCH_NO_CUDA_MEMORY_CACHING": "1", "JULIA_CUDA_MEMORY_POOL": "none"}
_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/kfd")
_active: list[ExitStack] = []


def chip_to_stand_in_for(wanted: Target | None, *, always: bool) -> Target | None:
    """None if kernels are to run on this machine's GPU."""
    chip = wanted or default_target()
    if always or stand_in():
        return chip
    if not why_no_gpu():
        return None if chip.name == default_target().name else chip
    # A GPU that only lacks CuPy is an error at the first launch, and no reason for CPU speed.
    lacks_cupy = any(map(os.path.exists, _GPU_DRIVERS)) and not importlib.util.find_spec("cupy")
    return None if lacks_cupy and not wanted else chip


def environment(chip: Target | None, *, reaches_children: bool = True) -> dict[str, str]:
    """The variables to add for `activate`, here and in the Python processes that this starts."""
    added = {settings.STAND_IN: chip.name, "CUDA_VISIBLE_DEVICES": ""} if chip else {}
    if reaches_children:
        folders = [str(Path(__file__).with_name("startup")), os.environ.get("PYTHONPATH", "")]
        added |= {_IS_ON: "1", "PYTHONPATH": os.pathsep.join(filter(None, folders))}
    return added


def activate() -> ExitStack:
    """Install the shim and the stand-ins, in place of any earlier. The result takes them away."""
    while _active:
        _active.pop().close()
    _active.append(stack := ExitStack())
    if chip := stand_in():
        stack.enter_context(_torch_on_host(chip))
        stack.enter_context(_cupy_on_host())
    elif _NO_POOL in os.environ:
        stack.callback(after_import(["cupy"], lambda: import_cupy().cuda.set_allocator(None)))
    if poison.is_wanted():
        stack.enter_context(poison.in_numpy())
    shim.install_shim()
    stack.callback(shim.uninstall_shim)
    for each in cutile_python.stand_ins(chip):
        stack.enter_context(each)
    return stack


@contextlib.contextmanager
def _torch_on_host(chip: Target) -> Iterator[None]:
    """Importing torch takes seconds, so this waits for the program to do it."""
    start = threading.Thread.start

    def install() -> None:
        from tiletriton.harness.torch_on_host import cuda_on_host

        stack.enter_context(cuda_on_host(chip))

    def start_after_torch(thread: threading.Thread) -> None:
        """A thread that is already running can't be given the stand-in."""
        if "torch" not in sys.modules and importlib.util.find_spec("torch"):
            importlib.import_module("torch")
            return thread.start()
        return start(thread)

    with ExitStack() as stack:
        stack.enter_context(patch.object(threading.Thread, "start", start_after_torch))
        stack.callback(after_import(["torch"], install))
        yield


@contextlib.contextmanager
def _cupy_on_host() -> Iterator[None]:
    from tiletriton.harness.cupy_on_host import modules

    hidden = {name: sys.modules.get(name) for name in modules()}
    sys.modules.update(modules())
    try:
        yield
    finally:
        for name, module in hidden.items():
            sys.modules.pop(name, None)
            sys.modules.update({name: module} if module else {})
