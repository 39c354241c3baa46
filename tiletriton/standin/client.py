"""The program that front ends find as `tileiras`. It is run as a script, with no `site`, and
imports nothing of ours, so that it starts in milliseconds."""

import contextlib
import json
import os
import socket
import sys

SERVER = "_TILETRITON_SERVER"


def main(search_path: str, words: list[str]) -> int:
    answer = b""
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as server:
        server.connect(os.environ.get(SERVER, ""))
        server.sendall(json.dumps([words, os.getcwd(), dict(os.environ)]).encode() + b"\n")
        answer = server.makefile("rb").read()
    if not answer:
        # The caller may be another Python, whose modules are not ours.
        environment = {**os.environ, "PYTHONPATH": search_path}
        environment.pop("PYTHONHOME", None)
        command = [sys.executable, "-P", "-m", "tiletriton", "tileiras", *words]
        os.execve(sys.executable, command, environment)
    status, output, errors = json.loads(answer)
    sys.stdout.write(output)
    sys.stderr.write(errors)
    return int(status)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
