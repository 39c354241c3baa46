"""The cache folder: one file an entry, named by a digest of all that decides its content.

Files appear by an atomic rename and carry a checksum, so processes need no locks. Whatever goes
wrong here costs only speed.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import stat
import warnings
from pathlib import Path
from typing import NamedTuple, TypeVar

from tiletriton.backends.triton.switches import code_switches
from tiletriton.base import settings
from tiletriton.base.codec import Format, FormatError, digest, replace_file
from tiletriton.base.errors import TileTritonError

T = TypeVar("T")

#: An entry, or what a killed writer left of one. Nothing else in the folder is ever removed.
_OURS = re.compile(r"[0-9a-f]{64}\.[a-z]+(\.[0-9a-f]+\.tmp)?")
#: The folder is measured again when a process has added this share of the limit.
_SLACK = 1 / 8
_added: dict[Path, int] = {}


class Usage(NamedTuple):
    folder: Path
    kernels: int
    tunings: int
    #: In bytes.
    size: int
    limit: int


def source_digest(package: Path) -> str:
    """Any edit counts as a new compiler."""
    total = hashlib.sha256()
    for path in sorted(map(str, package.rglob("*.py"))):
        # Editors leave dangling links with such names.
        with contextlib.suppress(OSError), open(path, "rb") as file:
            total.update(hashlib.sha256(file.read()).digest())
    return total.hexdigest()


#: Taken on import, as the files may change while the process runs.
_COMPILER = source_digest(Path(__file__).parents[1])


def key(*parts: object) -> str:
    return digest(_COMPILER, code_switches(), *parts)


def _folder() -> Path:
    """One level down, so that it is private even where the user names a shared folder."""
    return settings.cache_folder() / "entries"


def is_trusted(folder: Path) -> bool:
    """Entries are machine code, so nobody else may be able to plant one."""
    status = folder.stat()
    if status.st_uid in (0, os.geteuid()) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        return True
    message = f"tiletriton ignores its cache {folder}, since other users can write to it"
    warnings.warn(message, RuntimeWarning, stacklevel=1)
    return False


def read(form: Format[T], name: str) -> T | None:
    path = _folder() / f"{name}.{form.name}"
    with contextlib.suppress(OSError, FormatError):
        if settings.cache_limit() and is_trusted(path.parent):
            value = form.read(path)
            with contextlib.suppress(OSError):
                os.utime(path)
            return value
    return None


def write(form: Format[T], name: str, value: T) -> None:
    folder, limit, data = _folder(), settings.cache_limit(), form.dumps(value)
    if len(data) > limit:
        return
    with contextlib.suppress(OSError):
        folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(0o700, exist_ok=True)
        if not is_trusted(folder):
            return
        added = _added.get(folder, limit) + len(data)
        if added > limit * _SLACK:
            _trim(min(int(limit * (1 - _SLACK)), limit - len(data)))
            added = len(data)
        _added[folder] = added
        replace_file(folder / f"{name}.{form.name}", data, 0o600)


def _entries() -> dict[Path, os.stat_result]:
    found = {}
    with contextlib.suppress(OSError):
        for path in _folder().iterdir():
            with contextlib.suppress(OSError):
                if _OURS.fullmatch(path.name):
                    found[path] = path.stat()
    return found


def _trim(size: int) -> None:
    """Remove the entries that were used longest ago."""
    entries = _entries()
    excess = sum(status.st_size for status in entries.values()) - size
    for path in sorted(entries, key=lambda path: entries[path].st_mtime_ns):
        if excess <= 0:
            return
        path.unlink(missing_ok=True)
        excess -= entries[path].st_size


def usage() -> Usage:
    entries = _entries()
    kinds = [path.suffix for path in entries]
    kernels = sum(map(kinds.count, (".binary", ".program", ".cubin")))
    size = sum(status.st_size for status in entries.values())
    return Usage(
        settings.cache_folder(), kernels, kinds.count(".tuning"), size, settings.cache_limit()
    )


def clear() -> int:
    """Returns the number of files that were removed."""
    entries = _entries()
    try:
        for path in entries:
            path.unlink(missing_ok=True)
    except OSError as error:
        raise TileTritonError(f"can't clear the cache: {error}") from error
    return len(entries)
