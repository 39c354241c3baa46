"""The ops that report a lane with a shadow, and those that check an index."""

from __future__ import annotations

from typing import cast

import numpy as np

from tiletriton.base.errors import Location
from tiletriton.checker.findings import Kind, Note
from tiletriton.checker.inspection import Inspection
from tiletriton.checker.propagation import undefined
from tiletriton.checker.shadows import UNDEFINED
from tiletriton.checker.sites import Use
from tiletriton.executor.batch import Batch
from tiletriton.executor.memory import Access
from tiletriton.executor.syntax import Node
from tiletriton.executor.table import EFFECTFUL, Data, Function, implements

#: What to call a lane, and what to say at the line that it comes from.
_WORDS = {
    Kind.PADDING: (
        "undetermined padding",
        "it comes from the lanes outside {} here; give them a padding, or a mask",
    ),
    Kind.DIVISION: ("the result of an integer division by zero", "the divisor is zero here"),
    Kind.OVERFLOW: ("an index that overflowed", "it wraps round here; compute it in 64 bits"),
    Kind.UNINITIALIZED: ("memory that was never written", "it is read from {} here"),
    Kind.NAN: ("a NaN or an infinity", "it first appears here"),
}


def inspection_of(batch: Batch) -> Inspection:
    return cast("Inspection", batch.launch)


def use_of(batch: Batch, node: Node) -> Use:
    return inspection_of(batch).sites.uses[node.integer("site")]


def _first_block(batch: Batch, lanes: Data) -> str:
    row = lanes.reshape(len(lanes), -1).any(1).argmax()
    return inspection_of(batch).block(batch.numbers[row])


def _report(
    batch: Batch, where: Location | None, shadow: Data, sink: str, also: Kind | None = None
) -> None:
    """Report the origins of undefined lanes, and those of the kind `also`."""
    launch = inspection_of(batch)
    for mark in np.unique(shadow[shadow != 0]).tolist():
        origin = launch.sites.origins[mark & ~UNDEFINED]
        if mark & UNDEFINED or origin.kind is also:
            what, cause = _WORDS[origin.kind]
            fault = Note(where, f"{what} reaches {sink}, in {_first_block(batch, shadow == mark)}")
            source = Note(origin.location, cause.format(launch.names(origin.arrays)))
            launch.report(origin.kind, fault, source)


def _describe(batch: Batch, use: Use) -> str:
    words = {Access.LOAD: "a load from", Access.STORE: "a store to", Access.ATOMIC: "an atomic on"}
    return f"{words[use.access]} {inspection_of(batch).names(use.arrays)}"


@implements(EFFECTFUL, "check.branch")
def _branch(node: Node) -> Function:
    def check(batch: Batch, shadow: Data) -> None:
        if shadow.any():
            _report(batch, node.location, shadow, node.string("what"))

    return check


@implements(EFFECTFUL, "check.index")
def _index(node: Node) -> Function:
    def check(batch: Batch, index: Data, shadow: Data) -> None:
        if shadow.any():
            sink = f"the index of {_describe(batch, use_of(batch, node))}"
            _report(batch, node.location, shadow, sink, Kind.OVERFLOW)

    return check


@implements(EFFECTFUL, "check.pointers")
def _pointers(node: Node) -> Function:
    """A lane that is masked off only because its index went wrong counts too."""

    def check(batch: Batch, pointers: Data, mask: Data, shadow: Data, doubt: Data) -> None:
        if shadow.any():
            sink = f"the address of {_describe(batch, use_of(batch, node))}"
            _report(batch, node.location, shadow * (mask | (doubt != 0)), sink, Kind.OVERFLOW)

    return check


@implements(EFFECTFUL, "check.stored")
def _stored(node: Node) -> Function:
    count, is_float = len(node.operands) // 2, node.operands[0].type.is_float

    def check(batch: Batch, value: Data, mask: Data, *rest: Data) -> None:
        shadow, doubt, *compared = rest[count - 2 :]
        launch, use = inspection_of(batch), use_of(batch, node)
        for each in filter(np.any, (shadow, *compared)):
            _report(batch, node.location, each * mask, _describe(batch, use), Kind.NAN)
        if doubt.any() and not use.is_view:
            _report(batch, node.location, undefined(doubt), f"the mask of {_describe(batch, use)}")
        if use.is_view and not (inside := mask.reshape(len(mask), -1).any(1)).all():
            text = f"{_first_block(batch, ~inside)} stores a tile that lies wholly outside"
            launch.report(Kind.OUTSIDE, Note(node.location, f"{text} {launch.names(use.arrays)}"))
        if is_float and Kind.NAN in launch.wanted:
            _check_finite(batch, node, mask & (shadow == 0) & ~np.isfinite(value))

    return check


def _check_finite(batch: Batch, node: Node, lanes: Data) -> None:
    if lanes.any():
        sink = f"{_describe(batch, use_of(batch, node))}, in {_first_block(batch, lanes)}"
        text = f"a NaN or an infinity from an input or a constant reaches {sink}"
        inspection_of(batch).report(Kind.NAN, Note(node.location, text))


@implements(EFFECTFUL, "check.update")
def _update(node: Node) -> Function:
    def check(batch: Batch, is_fresh: Data) -> None:
        shadow = is_fresh * (node.integer("origin") | UNDEFINED)
        _report(batch, node.location, shadow, _describe(batch, use_of(batch, node)))

    return check


@implements(EFFECTFUL, "check.slice")
def _slice(node: Node) -> Function:
    count = node.integer("count")

    def check(batch: Batch, index: Data) -> None:
        if (is_wrong := (index < 0) | (index >= count)).any():
            base = inspection_of(batch).base
            number, axis = index[is_wrong][0] + base, node.integer("axis") + base
            text = (
                f"{_first_block(batch, is_wrong)} asks `{node.string('op')}` for slice {number} "
                f"along axis {axis}, which has {count}; the index counts slices, and not elements"
            )
            inspection_of(batch).report(Kind.EXTRACT, Note(node.location, text))

    return check
