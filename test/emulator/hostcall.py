"""The host's side of ROCm's hostcall protocol, through which a failed assertion prints."""

import sys

import numpy as np

_PACKETS, _PRINTF = 16, 2
_HEADER = np.dtype([("next", "u8"), ("lanes", "u8"), ("service", "u4"), ("control", "u4")])
_BUFFER = np.dtype(
    [
        *(
            (name, "u8")
            for name in ("headers_at", "payloads_at", "doorbell_at", "free", "ready", "mask")
        ),
        ("doorbell", "u8", 8),
        ("headers", _HEADER, _PACKETS),
        ("payloads", "u8", (_PACKETS, 64, 8)),
    ]
)
#: A packet's first word says whether it begins or ends a message, its length, and which message.
_BEGINS, _ENDS, _LENGTH, _NUMBER = 1, 2, 5, 8


class Hostcalls:
    def __init__(self):
        self.memory, self._messages = np.zeros((), _BUFFER), []
        for name in ("headers", "payloads", "doorbell"):
            self.memory[f"{name}_at"] = self.memory[name].ctypes.data
        # Both stacks are linked lists, which end at packet 0.
        self.memory["headers"]["next"][1:] = range(_PACKETS - 1)
        self.memory["free"] = self.memory["mask"] = _PACKETS - 1

    def serve(self):
        link, self.memory["ready"] = int(self.memory["ready"]), 0
        while link:
            header = self.memory["headers"][link % _PACKETS]
            assert header["service"] == _PRINTF
            for lane in range(64):
                if int(header["lanes"]) >> lane & 1:
                    self._append(self.memory["payloads"][link % _PACKETS, lane])
            link, header["control"] = int(header["next"]), 0

    def _append(self, words):
        first = int(words[0])
        number = len(self._messages) if first & _BEGINS else first >> _NUMBER
        if first & _BEGINS:
            self._messages.append(b"")
        self._messages[number] += words[1:][: first >> _LENGTH & 7].tobytes()
        words[0] = number << _NUMBER
        if first & _ENDS:
            # One word names the stream, and the format follows. Triton's have no arguments.
            print(self._messages[number][8:].partition(b"\0")[0].decode(), end="", file=sys.stderr)
