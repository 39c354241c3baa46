"""Runs a port on a sandbox, as its user would: imported from a file, and given torch tensors."""

from __future__ import annotations

import contextlib
import ctypes
import importlib.util
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from ml_dtypes import finfo

from tiletriton.abi.arguments import Array, ArrayList, Flat
from tiletriton.abi.grid import Grid
from tiletriton.abi.scalars import signed
from tiletriton.backends.source.arguments import Argument
from tiletriton.backends.source.module import Port
from tiletriton.base.dtypes import NUMPY
from tiletriton.base.elements import I1
from tiletriton.driver import cache
from tiletriton.driver.job import Job
from tiletriton.runtime.device import Run
from tiletriton.tuning import interpreter, tolerance
from tiletriton.tuning.accesses import accesses
from tiletriton.tuning.sandbox import Sandbox
from tiletriton.tuning.timing import Effort, race
from tiletriton.tuning.trial import Trial
from tiletriton.tuning.workbench import Workbench

_PLACES = 8
EFFORT = Effort(5, 30, 0.1)


class Verdict(NamedTuple):
    #: "agree", "differ", "vary" where the original does not repeat its own, "fails" or "unchecked".
    outputs: str
    detail: str = ""
    #: On a GPU: the port's time, and the original's.
    microseconds: tuple[float, float] | None = None


@contextlib.contextmanager
def imported(text: str) -> Iterator[ModuleType]:
    """Triton reads a kernel's source from its file."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "port.py")
        path.write_text(text, "utf-8")
        spec = importlib.util.spec_from_file_location("port", path)
        assert spec is not None and spec.loader is not None
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        yield module


def check(port: Port, job: Job, bench: Workbench, values: Sequence[Flat], grid: Grid) -> Verdict:
    """Compare the port's outputs with the original's, on copies of the arguments."""
    is_gpu = bench.device.target is not None
    if not importlib.util.find_spec("torch"):
        return Verdict("unchecked", "a port takes torch tensors, and torch is not installed")
    if reason := not is_gpu and interpreter.why_not():
        return Verdict("unchecked", reason)
    if (used := accesses(job, values)) is None:
        return Verdict("unchecked", "it makes addresses from integers, so it can't run on a copy")
    sandbox = Sandbox(bench, values, used)
    original = Trial(cache.kernel_for(job, needs_binary=is_gpu), sandbox, grid)
    expected = original.output()
    with imported(port.text if is_gpu else interpreter.adapted(port.text)) as module:
        run = _runner(port, module, sandbox, grid)
        sandbox.poison()
        sandbox.restore()
        try:
            run(bench.stream)
        except Exception as error:
            return _failure(error, None if is_gpu else interpreter.why_inexact(port.text))
        if sandbox.holds(expected, _agree):
            return Verdict("agree", "", _race(run, original, sandbox) if is_gpu else None)
    deviation = f"by {sandbox.deviation(expected):.1g}"
    if reason := not is_gpu and interpreter.why_inexact(port.text):
        return Verdict("unchecked", reason)
    return Verdict("differ" if original.gives(expected) else "vary", deviation)


def _agree(found: np.ndarray[Any, Any], expected: np.ndarray[Any, Any]) -> bool:
    """Sums that round to 16 bits at each step, in another order, move by several last places."""
    if tolerance.agree(found, expected):
        return True
    if expected.itemsize != 2 or expected.dtype.kind in "iu":
        return False
    return tolerance.deviation(found, expected) <= _PLACES * float(finfo(expected.dtype).eps)


def _failure(error: BaseException, excuse: str | None) -> Verdict:
    while error.__cause__:
        error = error.__cause__
    if excuse or isinstance(error, interpreter.Waits):
        return Verdict("unchecked", excuse or str(error))
    lines = str(error).strip().splitlines() or [""]
    return Verdict("fails", f"{type(error).__name__}: {lines[-1]}")


def _runner(port: Port, module: ModuleType, sandbox: Sandbox, grid: Grid) -> Run:
    import torch

    is_host = sandbox.bench.device.target is None
    arguments = [passed(each, port, sandbox.values, is_host) for each in port.arguments]
    seed = {"seed": sandbox.values[-1]} if port.takes_seed else {}
    if is_host:
        interpreter.equip(module)

    def run(stream: int) -> None:
        with contextlib.ExitStack() as stack:
            if is_host:
                stack.enter_context(np.errstate(all="ignore"))
            else:
                stack.enter_context(sandbox.bench.device.active())  # type: ignore[attr-defined]
                own = torch.cuda.ExternalStream(stream) if stream else torch.cuda.default_stream()
                stack.enter_context(torch.cuda.stream(own))
            getattr(module, port.name)(tuple(grid), *arguments, **seed)

    return run


def _race(run: Run, original: Trial, sandbox: Sandbox) -> tuple[float, float]:
    """Triton's launch takes the host long, so a flush of the cache goes ahead that lasts longer."""
    device, stream = sandbox.bench.device, sandbox.bench.stream

    def time() -> float:
        sandbox.restore()
        _keep_busy(sandbox.bench)
        return device.time(run, stream, flush_cache=True)

    ours, theirs = race({"port": time, "original": original.time}, EFFORT).values()
    return ours.microseconds, theirs.microseconds


def _keep_busy(bench: Workbench) -> None:
    import torch

    own = torch.cuda.ExternalStream(bench.stream) if bench.stream else torch.cuda.default_stream()
    with torch.cuda.stream(own):
        torch.cuda._sleep(1_000_000)


def passed(argument: Argument, port: Port, values: Sequence[Flat], is_host: bool) -> object:
    if not argument.slots:
        return argument.value
    value = values[argument.position]
    if isinstance(value, Array):
        return _tensor(value, is_host)
    if isinstance(value, ArrayList):
        return [_tensor(each, is_host) for each in value.arrays]
    number = port.numbers[argument.position]
    assert isinstance(value, int)
    if number.is_float:
        return float(np.frombuffer(value.to_bytes(number.size, "little"), NUMPY[number.name])[0])
    is_unsigned = str(getattr(argument.parameter, "dtype", "")).startswith("uint")
    return bool(value) if number == I1 else value if is_unsigned else signed(value, number)


def _tensor(array: Array, is_host: bool) -> Any:
    """A view of the array's memory."""
    import torch

    dtype = getattr(torch, array.dtype.removeprefix("t"))
    if not array.span:
        device = "cpu" if is_host else "cuda"
        return torch.empty_strided(array.shape, array.strides, dtype=dtype, device=device)
    if is_host:
        memory = (ctypes.c_char * array.span).from_address(array.pointer)
        data = torch.frombuffer(memory, dtype=torch.uint8)
    else:
        layout = {"shape": (array.span,), "typestr": "|u1", "data": (array.pointer, False)}
        data = torch.as_tensor(SimpleNamespace(__cuda_array_interface__={**layout, "version": 2}))
    return data.view(dtype).as_strided(array.shape, array.strides)
