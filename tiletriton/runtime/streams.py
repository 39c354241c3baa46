"""Turns any library's stream object into the driver's handle."""

from __future__ import annotations

from typing import Any

from tiletriton.errors import ArgumentError


def stream_handle(stream: Any) -> int:
    """Takes torch, CuPy and Numba streams, those with `__cuda_stream__`, and raw handles."""
    if type(stream) is int:
        if stream >> 64:
            raise ArgumentError(f"{stream} is not a stream's handle")
        return stream
    handle: int | None = getattr(stream, "cuda_stream", None)
    if handle is not None or (handle := getattr(stream, "ptr", None)) is not None:
        return handle if type(handle) is int else int(handle)
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    if hasattr(stream, "handle"):
        return int(getattr(stream.handle, "value", stream.handle) or 0)
    raise ArgumentError(f"a {type(stream).__name__} is not a stream")
