"""The passes from our Gluon to TTGIR. None of them may move an op across a wait or an arrival."""

from __future__ import annotations

from dataclasses import replace

from tiletriton.backends.triton import shared_passes as shared
from tiletriton.backends.triton.passes import Pass, always, dropped, optimization, required

_LAID_OUT = "Every tile has its layout already."
_CANONICALIZE = optimization("gluon.canonicalizer", when=always, why="Folds, and drops dead code.")

#: Triton's own list takes it that the author has chosen the layout of every access.
_LAYOUTS = [
    shared.CANONICALIZE,
    shared.REORDER_BROADCAST,
    shared.CSE,
    shared.COALESCE,
    shared.REMOVE_CONVERSIONS,
    required("ttgpuir.coalesce_async_copy", why="Cuts copies to what `cp.async` can do."),
    shared.REMOVE_CONVERSIONS,
    shared.HOIST,
]

GLUON: list[Pass] = [
    dropped("gluon.inliner", why="A program is one function."),
    dropped("gluon.infer_coalesced_encodings", why=_LAID_OUT),
    dropped("gluon.resolve_auto_encodings", why=_LAID_OUT),
    dropped("nvidia.ttnvgpuir.tma_lowering", why="We write the copies ourselves."),
    *(replace(each, is_added=True) for each in _LAYOUTS),
    _CANONICALIZE,
    optimization("common.sccp", when=always, why="Propagates constants through loops."),
    shared.LOOP_CSE,
    _CANONICALIZE,
]
