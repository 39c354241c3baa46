"""Answers the stand-in's calls while `tiletriton run` waits for its command.

A front end starts `tileiras` for each kernel, and importing the compiler takes longer than most
compiles. Here, workers that have imported it already do the work.
"""

from __future__ import annotations

import contextlib
import json
import os
import select
import socketserver
import tempfile
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path

from tiletriton.backends.triton.switches import CODE_SWITCHES
from tiletriton.base import settings
from tiletriton.driver import workers
from tiletriton.standin import command
from tiletriton.standin.request import Cubin, Request

_WATCH_SECONDS = 0.2
#: The caller's files are opened here, where these names would mean other files.
_PRIVATE_PATHS = ("/dev/std", "/dev/fd/", "/dev/tty", "/proc/")


class _Server(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, address: str) -> None:
        super().__init__(address, _Handler)
        self.room = threading.Semaphore(settings.workers())
        self.busy: set[threading.Thread] = set()


class _Handler(socketserver.StreamRequestHandler):
    """One line of JSON each way. With no answer, the caller compiles by itself."""

    server: _Server

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError, json.JSONDecodeError):
            words, folder, environment = json.loads(self.rfile.readline())
            is_private = any(name in word for word in words for name in _PRIVATE_PATHS)
            if _settings(environment) == _settings(os.environ) and not is_private:
                outcome = command.call(words, Path(folder), self._build)
                self.wfile.write(json.dumps(outcome).encode())

    def _build(self, request: Request) -> Cubin:
        finished, thread = threading.Event(), threading.current_thread()
        threading.Thread(target=self._watch, args=(thread, finished), daemon=True).start()
        self.server.busy.add(thread)
        try:
            with self.server.room:
                return workers.run(command.build, request)
        finally:
            self.server.busy.discard(thread)
            finished.set()

    def _watch(self, thread: threading.Thread, finished: threading.Event) -> None:
        """A front end kills a compiler that takes too long, and that must end the work."""
        hang_up = select.poll()
        hang_up.register(self.connection, select.POLLHUP)
        while not finished.wait(_WATCH_SECONDS):
            if hang_up.poll(0):
                workers.interrupt(thread)


def _settings(environment: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in environment.items()
        if name.startswith("TILETRITON_") or name in CODE_SWITCHES
    }


@contextlib.contextmanager
def serving() -> Iterator[str]:
    """Gives the socket's path, in a folder that only this user can enter. It is empty if there can
    be none, as where the path is too long."""
    with tempfile.TemporaryDirectory(prefix="tiletriton-") as folder:
        address = os.path.join(folder, "socket")
        try:
            server = _Server(address)
        except OSError:
            yield ""
            return
        with server:
            threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
            try:
                yield address
            finally:
                server.shutdown()
                for thread in list(server.busy):
                    workers.interrupt(thread)
