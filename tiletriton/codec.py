"""Plain data to JSON and back, by its type annotations, and a checked envelope for files.

Fields are stored by name, and left out where they have their default. So a record can gain a field
with a default and still read its old files, and an old reader refuses only the files that use it.
"""

from __future__ import annotations

import base64
import dataclasses
import functools
import hashlib
import inspect
import json
import re
import types
import typing
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
_SIMPLE = (bool, int, float, str, type(None))
_LONGEST_HEADER = 200


class FormatError(Exception):
    """Stored data that can't be read. Whoever asked for it knows what that means to the user."""


class Field(NamedTuple):
    kind: Any
    #: `inspect.Parameter.empty` if there is none.
    default: object


def is_record(kind: Any) -> bool:
    return dataclasses.is_dataclass(kind) or hasattr(kind, "_fields")


@functools.cache
def fields(record: Any) -> dict[str, Field]:
    hints = typing.get_type_hints(record)
    parameters = inspect.signature(record).parameters
    return {name: Field(hints[name], each.default) for name, each in parameters.items()}


def _alternatives(kind: Any) -> list[Any]:
    """The members of a union, apart from None. Empty for any other type."""
    is_union = typing.get_origin(kind) in (types.UnionType, typing.Union)
    return [each for each in typing.get_args(kind) if is_union and each is not type(None)]


def _item_kinds(kind: Any, count: int) -> list[Any]:
    items = list(typing.get_args(kind))
    return items[:1] * count if items[-1] is ... else items


def encode(value: Any, kind: Any) -> Any:
    """Members of a union of several records are told apart by their class's name."""
    if value is None or kind in _SIMPLE:
        return value
    if kind is bytes:
        return base64.b64encode(value).decode()
    if alternatives := _alternatives(kind):
        if len(alternatives) == 1:
            return encode(value, alternatives[0])
        return {type(value).__name__: encode(value, type(value))}
    if typing.get_origin(kind) is tuple:
        return [encode(*pair) for pair in zip(value, _item_kinds(kind, len(value)), strict=True)]
    if not is_record(kind):
        raise TypeError(f"{kind} has no stored form")
    return {
        name: encode(item, field.kind)
        for name, field in fields(kind).items()
        if (item := getattr(value, name)) != field.default
    }


def decode(data: Any, kind: Any) -> Any:
    if kind in _SIMPLE and (type(data) is kind or (type(data), kind) == (int, float)):
        return data
    if kind is bytes and isinstance(data, str):
        return base64.b64decode(data, validate=True)
    if alternatives := _alternatives(kind):
        if data is None and type(None) in typing.get_args(kind):
            return None
        if len(alternatives) == 1:
            return decode(data, alternatives[0])
        for each in alternatives:
            if isinstance(data, dict) and data.keys() == {each.__name__}:
                return decode(data[each.__name__], each)
    elif typing.get_origin(kind) is tuple and isinstance(data, list):
        return tuple(decode(*pair) for pair in zip(data, _item_kinds(kind, len(data)), strict=True))
    elif is_record(kind) and isinstance(data, dict):
        known = fields(kind)
        if unknown := data.keys() - known.keys():
            raise FormatError(f"it needs a newer tiletriton, for {kind.__name__}.{min(unknown)}")
        return kind(**{name: decode(item, known[name].kind) for name, item in data.items()})
    raise ValueError(f"expected {kind}, found {type(data).__name__}")


def digest(*parts: object) -> str:
    """A name for records and JSON values."""
    plain = [encode(each, type(each)) if is_record(type(each)) else each for each in parts]
    return hashlib.sha256(json.dumps(plain).encode()).hexdigest()


class Format(typing.Generic[T]):
    """A kind of file: the line `tiletriton NAME VERSION SHA256`, then one record as JSON."""

    def __init__(self, name: str, version: int, record: type[T]) -> None:
        self.name, self.version, self.record = name, version, record

    def dumps(self, value: T) -> bytes:
        body = json.dumps(encode(value, self.record), separators=(",", ":")).encode() + b"\n"
        checksum = hashlib.sha256(body).hexdigest()
        return f"tiletriton {self.name} {self.version} {checksum}\n".encode() + body

    def read(self, path: Path) -> T:
        with path.open("rb") as file:
            checksum = self._checksum(file.readline(_LONGEST_HEADER))
            body = file.read()
        if hashlib.sha256(body).hexdigest().encode() != checksum:
            raise FormatError("it is cut short or corrupted")
        try:
            value: T = decode(json.loads(body), self.record)
        except (ValueError, TypeError, RecursionError) as error:
            raise FormatError(f"it is malformed ({error})") from error
        return value

    def _checksum(self, line: bytes) -> bytes:
        header = re.fullmatch(rb"tiletriton (\w+) (\d+) (\w*)\n?", line)
        if not header or header[1] != self.name.encode():
            raise FormatError(f"it is not a tiletriton {self.name} file")
        if int(header[2]) != self.version:
            raise FormatError(
                f"it has format version {int(header[2])}, and this tiletriton reads {self.version}"
            )
        return header[3]
