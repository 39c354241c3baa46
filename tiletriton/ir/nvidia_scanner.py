"""The strings, numbers and places in the source, as `tileirdisasm` prints them."""

from __future__ import annotations

import math
import re
from typing import Any

from tiletriton.base.elements import I1, Number
from tiletriton.base.errors import Location
from tiletriton.ir import types as t
from tiletriton.ir.core import expect
from tiletriton.ir.hints import Hints, checked_hints
from tiletriton.ir.limits import MAX_NESTING
from tiletriton.ir.scanner import STRING, Scanner
from tiletriton.ir.tables import check_type, users_frames

#: Theirs and ours, wherever they stand outside a string.
_SPELLINGS = {
    "#cuda_tile.ptr_attr<multicast>": "multicast",
    "<multicast>": "multicast",
    "fnv8E5M3FNU": "f8E5M3FNU",
    "!cuda_tile.": "",
    "#cuda_tile.": "",
    "cuda_tile.": "",
}
_RESPELLED = re.compile("|".join([STRING, *map(re.escape, _SPELLINGS)]))
_ALIAS = re.compile(r"^[ \t]*(#[\w.]+) = (.*)", re.MULTILINE)
_PLACE = re.compile(rf"({STRING}):(\d+):(\d+)|#loc\w*")
_ESCAPES = {b"n": b"\n", b"t": b"\t"}
#: The bits of the exponent and of the fraction.
_FLOATS = {
    "f64": (11, 52),
    "f32": (8, 23),
    "tf32": (8, 10),
    "bf16": (8, 7),
    "f16": (5, 10),
    "f8E5M3FNU": (5, 3),
    "f8E5M2": (5, 2),
    "f8E4M3FN": (4, 3),
    "f8E8M0FNU": (8, 0),
    "f4E2M1FN": (2, 1),
}


def _unquoted(literal: str) -> str:
    def byte(found: re.Match[bytes]) -> bytes:
        code = found[1]
        return bytes([int(code, 16)]) if len(code) == 2 else _ESCAPES.get(code, code)

    data = re.sub(rb"\\([0-9A-Fa-f]{2}|.)", byte, literal[1:-1].encode())
    return data.decode(errors="replace")


def _pattern(text: str, number: Number) -> int:
    """A decimal has only as many digits as tell it from its neighbours, so it is rounded."""
    if text.startswith("0x"):
        return int(text, 16)
    if not number.is_float:
        return int({"true": "1", "false": "0"}.get(text, text)) % (1 << number.bits)
    (width, fraction), size = _FLOATS[number.name], abs(float(text))
    bias = (1 << width - 1) - 1
    if not fraction:
        return round(math.log2(size)) + bias
    power = max(math.frexp(size)[1] - 1 if size else -bias, 1 - bias)
    bits = (power + bias - 1 << fraction) + round(math.ldexp(size, fraction - power))
    if bits >> width + fraction:
        raise OverflowError
    return bits | text.startswith("-") << width + fraction


class NvidiaScanner(Scanner):
    def __init__(self, text: str, source: str) -> None:
        text = _RESPELLED.sub(lambda found: _SPELLINGS.get(found[0], found[0]), text)
        self._aliases = dict(_ALIAS.findall(text))
        self._chains: dict[str, tuple[Location, ...]] = {}
        self._line, self._counted = 1, 0
        super().__init__(_ALIAS.sub("", text), source)

    def string(self) -> str:
        return _unquoted(self.need(STRING, "a string")[0])

    def symbol(self) -> str:
        """After its `@`."""
        return found[0] if (found := self.take(r"[\w$.]+")) else self.string()

    def type(self) -> t.Type:
        check_type(kind := super().type())
        return kind

    def types(self) -> list[t.Type]:
        if self.take(r"\("):
            return self.items(self.type, ")")
        found = [self.type()]
        while self.take(","):
            found.append(self.type())
        return found

    def hints(self) -> Hints | None:
        self.need("<")
        return checked_hints(dict(self.items(self._entry, ">")))

    def dense(self) -> tuple[int, ...]:
        """After its `<`. Where all elements are equal, one stands for all."""
        number = expect(Number, self.type())
        self.need(":")
        if found := self.take(r'"0x((?:[0-9A-Fa-f]{2})*)"'):
            patterns = _from_bytes(bytes.fromhex(found[1]), number)
        else:
            words = re.findall(r"[-+.\w]+", self.need(r"[-+.\w\s,\[\]]+", "numbers")[0])
            patterns = [self._literal(word, number) for word in words]
        self.need(">")
        return tuple(patterns[:1] if len(set(patterns)) == 1 else patterns)

    def typed_number(self) -> int:
        word = self.need(r"[-+.\w]+", "a number")[0]
        return self._literal(word, expect(Number, self.type()) if self.take(":") else I1)

    def _literal(self, word: str, number: Number) -> int:
        try:
            return _pattern(word, number)
        except (ValueError, OverflowError):
            self.fail(f"{word:.40} is no {number}")

    def here(self) -> Location:
        """The line of the text itself."""
        self._line += self._text.count("\n", self._counted, self._position)
        self._counted = self._position
        return Location(self._source, self._line)

    def location(self, default: Location) -> Any:
        """What a `loc(…)` names. Text without any has the `default`."""
        if not (found := self.take(rf"loc\((?:{STRING}|[^\n\"])*\)")):
            return default
        return next(iter(self._chain(found[0], 0)), None)

    def _chain(self, text: str, depth: int) -> tuple[Location, ...]:
        """A call site names its callee, and then its caller."""
        if depth > 2 * MAX_NESTING:
            self.fail("the locations nest too deep")
        if text not in self._chains:
            frames: tuple[Location, ...] = ()
            for found in _PLACE.finditer(text):
                if found[1]:
                    caller = (Location(_unquoted(found[1]), int(found[2]), int(found[3])),)
                    frames = users_frames(caller, frames)
                else:
                    alias = self._aliases.get(found[0], "")
                    frames = users_frames(self._chain(alias, depth + 1), frames)
            self._chains[text] = frames
        return self._chains[text]


def _from_bytes(data: bytes, number: Number) -> list[int]:
    if number == I1:
        return [int(byte > 0) for byte in data]
    size = (number.bits + 7) // 8
    return [int.from_bytes(data[at : at + size], "little") for at in range(0, len(data), size)]
