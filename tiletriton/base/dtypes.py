"""The element types that arrays and scalars may have, under NumPy's names."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Iterator, Mapping
from typing import Any, cast

import numpy as np

from tiletriton.base.elements import (
    BF16,
    F8E4M3FN,
    F8E5M2,
    F8E8M0FNU,
    F16,
    F32,
    F64,
    I1,
    I8,
    I16,
    I32,
    I64,
    TF32,
)
from tiletriton.base.errors import ArgumentError

NUMBERS = {
    "bool": I1,
    **{f"{u}int{n.bits}": n for n in (I8, I16, I32, I64) for u in ("", "u")},
    "float16": F16,
    "bfloat16": BF16,
    "float32": F32,
    "tfloat32": TF32,
    "float64": F64,
    "float8_e4m3fn": F8E4M3FN,
    "float8_e5m2": F8E5M2,
    "float8_e8m0fnu": F8E8M0FNU,
}

_NUMPY_NAMES = {
    number.name: name.removeprefix("t") for name, number in NUMBERS.items() if name[0] != "u"
} | {"f8E4M3FNUZ": "float8_e4m3fnuz"}


@functools.cache
def _numpy_type(name: str) -> np.dtype[Any]:
    # Importing ml_dtypes takes longer than all the rest of a warm start.
    library = np if hasattr(np, name) else importlib.import_module("ml_dtypes")
    return cast("np.dtype[Any]", np.dtype(getattr(library, name)))


class _NumpyTypes(Mapping[str, np.dtype[Any]]):
    def __getitem__(self, element: str) -> np.dtype[Any]:
        return _numpy_type(_NUMPY_NAMES[element])

    def __iter__(self) -> Iterator[str]:
        return iter(_NUMPY_NAMES)

    def __len__(self) -> int:
        return len(_NUMPY_NAMES)


#: NumPy's type for each of Tile IR's and TTIR's element names. Integers are signed.
NUMPY = _NumpyTypes()


def dtype_name(dtype: object) -> str:
    """The name of a NumPy, CuPy, torch or cuTile dtype, or of a string that spells one."""
    name = str(dtype).removeprefix("torch.").removesuffix("_")
    if name not in NUMBERS:
        try:
            parsed = np.dtype(dtype)  # type: ignore[call-overload]
        except (TypeError, ValueError):
            parsed = None
        if parsed is not None and not parsed.isnative:
            raise ArgumentError(f"the dtype {parsed.str} is not in this machine's byte order")
        name = name if parsed is None else parsed.name
    if name not in NUMBERS:
        raise ArgumentError(f"the dtype {name} is not supported; these are: {', '.join(NUMBERS)}")
    return name
