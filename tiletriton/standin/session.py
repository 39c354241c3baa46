"""Runs a command with the stand-in as the `tileiras` of every front end."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from tiletriton.base.errors import FileError
from tiletriton.standin import server, toolkit

#: A terminal sends these to the command too. The others reach only us.
_SHARED, _FORWARDED = (signal.SIGINT, signal.SIGQUIT), (signal.SIGTERM, signal.SIGHUP)


def run_command(words: Sequence[str]) -> int:
    """Its exit status, as a shell would give it."""
    program, *rest = words
    is_nvcc = Path(program).name == "nvcc"
    original = toolkit.own_toolkit(shutil.which(program if is_nvcc else "nvcc"))
    if not original and not is_nvcc and (home := os.environ.get("CUDA_HOME")):
        original = toolkit.own_toolkit(os.path.join(home, "bin", "nvcc"))
    with toolkit.toolkit(original) as folder, server.serving() as address:
        command = [str(folder / "bin/nvcc") if is_nvcc and original else program, *rest]
        status = _wait_for(command, toolkit.environment(folder, original, address))
    return status if status >= 0 else 128 - status


def _wait_for(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """It stays in charge of signals, so that the server lasts as long as it does."""
    process: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def pass_on(number: int, frame: object) -> None:
        if process is None:
            early.append(number)
        elif number in _FORWARDED:
            process.send_signal(number)

    # What is ignored, as under `nohup`, stays so for the command.
    caught = [n for n in (*_SHARED, *_FORWARDED) if signal.getsignal(n) != signal.SIG_IGN]
    before = {number: signal.signal(number, pass_on) for number in caught}
    try:
        process = subprocess.Popen(command, env=environment, close_fds=False)
        for number in early:
            process.send_signal(number)
        return process.wait()
    except OSError as error:
        raise FileError(f"can't run {command[0]}: {error.strerror}") from error
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
