"""Runs the compiler in child processes, so that a crash or a hang in Triton costs one kernel.

A worker is a new interpreter. A fork would inherit the GPU's context, and `multiprocessing` would
run the user's main script again.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, TypeVar

from tiletriton.backends.triton.switches import code_switches
from tiletriton.base import settings
from tiletriton.base.errors import CompileError, TileTritonError

T = TypeVar("T")

#: A worker holds some hundred MB, so it leaves when it has had no work for this many seconds.
_PATIENCE = 60
#: Covers the start of a worker, and any disagreement about when its patience ends.
_GRACE = 30
_START = "from tiletriton.driver.workers import serve; serve({})"


class Ended(CompileError):
    """A worker has died in the middle of a call."""

    def __init__(self, status: int, last_words: str) -> None:
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        message = ": ".join(filter(None, [f"the compiler crashed ({cause})", last_words]))
        if status == -signal.SIGALRM:
            limit = settings.compile_timeout()
            message = (
                f"the compiler took more than {limit} s; TILETRITON_COMPILE_TIMEOUT sets the limit"
            )
        super().__init__(message)
        self.status, self.last_words = status, last_words


def _interpreter() -> str:
    """Where Python is embedded, `sys.executable` may name the host program."""
    if Path(sys.executable or "").name.startswith("python"):
        return sys.executable
    return str(Path(sys.exec_prefix, "bin", f"python3.{sys.version_info.minor}"))


def _environment() -> dict[str, str]:
    """The worker imports what this process has imported, and starts no thread pools."""
    ours, paths = str(Path(__file__).parents[2]), [str(each) for each in sys.path if each]
    search = os.pathsep.join(paths if ours in paths else [ours, *paths])
    return {**os.environ, "PYTHONPATH": search, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class _Worker:
    def __init__(self) -> None:
        self.switches, self.last_used = code_switches(), time.monotonic()
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115  (`stop` closes it)
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [_interpreter(), "-P", "-c", _START.format(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                env=_environment(),
                # Its own process group, so that ptxas dies with it.
                start_new_session=True,
            )

    def is_usable(self) -> bool:
        return (
            self._process.poll() is None
            and time.monotonic() - self.last_used < _PATIENCE - _GRACE
            and self.switches == code_switches()
        )

    def call(self, function: Callable[..., Any], args: tuple[object, ...]) -> Any:
        """The function's result, or the error that it raised."""
        limit = settings.compile_timeout()
        self._log.truncate(0)
        try:
            self._connection.send((limit, function, args))
            if self._connection.poll(limit + _GRACE):
                result = self._connection.recv()
                self.last_used = time.monotonic()
                return result
            status = -signal.SIGALRM.value
        except (EOFError, OSError):
            status = self._process.wait()
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        raise Ended(status, "".join(lines[-1:]))

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def stop(self) -> None:
        if self._process.returncode is None:
            self.kill()
        self._process.wait()
        self._connection.close()
        self._log.close()


_idle: list[_Worker] = []
_busy: dict[threading.Thread, _Worker] = {}
os.register_at_fork(after_in_child=_idle.clear)
os.register_at_fork(after_in_child=_busy.clear)


def _take() -> _Worker:
    with contextlib.suppress(IndexError):
        while not (worker := _idle.pop()).is_usable():
            worker.stop()
        return worker
    try:
        return _Worker()
    except OSError as error:
        raise CompileError(f"can't start a process for the compiler: {error}") from error


def run(function: Callable[..., T], *args: object) -> T:
    """Call a module's function in a worker. Each calling thread gets a worker to itself."""
    thread = threading.current_thread()
    worker = _busy[thread] = _take()
    try:
        result: T | TileTritonError = worker.call(function, args)
    except BaseException:
        worker.stop()
        raise
    finally:
        del _busy[thread]
    _idle.append(worker)
    if isinstance(result, TileTritonError):
        raise result
    return result


def interrupt(thread: threading.Thread) -> None:
    """End the call that a thread is waiting for, if there is one."""
    if worker := _busy.get(thread):
        worker.kill()


def stop_last() -> None:
    """The worker that was the last to finish a call."""
    with contextlib.suppress(IndexError):
        _idle.pop().stop()


@atexit.register
def stop_idle() -> None:
    with contextlib.suppress(IndexError):
        while True:
            _idle.pop().stop()


def serve(descriptor: int) -> None:
    """A worker's life. It times itself, so that it can't hang on after its parent has gone."""
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    os.set_inheritable(descriptor, False)
    with Connection(descriptor) as connection, contextlib.suppress(EOFError, ConnectionError):
        while connection.poll(_PATIENCE):
            limit, function, args = connection.recv()
            signal.alarm(limit)
            try:
                result = function(*args)
            except TileTritonError as error:
                result = error
            signal.alarm(0)
            connection.send(result)
