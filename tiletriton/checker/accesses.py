"""The ops that look at the memory of an access, just before it happens."""

from __future__ import annotations

import numpy as np

from tiletriton.checker.races import Touch
from tiletriton.checker.sinks import inspection_of, use_of
from tiletriton.executor import poison
from tiletriton.executor.accesses import Site
from tiletriton.executor.batch import Batch
from tiletriton.executor.effects import site_of
from tiletriton.executor.syntax import Node
from tiletriton.executor.table import EFFECTFUL, Data, Function, implements


def _site(node: Node) -> Site:
    pointers = node.operands[0].type
    return site_of(pointers.of(pointers.pointee))


@implements(EFFECTFUL, "check.access")
def _access(node: Node) -> Function:
    site, number = _site(node), node.integer("site")

    def check(batch: Batch, pointers: Data, mask: Data, *operands: Data) -> None:
        use = use_of(batch, node)
        for part in site.locate(batch, pointers, mask, use.access):
            values, expected, *_ = *(part.pick(site.flat(batch, x)) for x in operands), None, None
            elements, blocks = part.buffer.view(site.dtype), batch.numbers[site.rows(part)]
            values = None if use.reads else values
            inspection_of(batch).races.add(
                Touch(number, part.buffer, elements, part.indices, blocks, values, expected)
            )

    return check


@implements(EFFECTFUL, "check.fresh")
def _fresh(node: Node) -> Function:
    site = _site(node)

    def check(batch: Batch, pointers: Data, mask: Data) -> Data:
        is_fresh = np.zeros(len(batch) * node.type.count, bool)
        for buffer, indices, lanes in site.locate(
            batch, pointers, mask, use_of(batch, node).access
        ):
            found = poison.is_at(buffer.view(site.dtype), indices)
            is_fresh[slice(None) if lanes is None else lanes] = found
        return is_fresh.reshape(len(batch), *site.shape)

    return check


@implements(EFFECTFUL, "check.end")
def _end(node: Node) -> Function:
    return lambda batch: inspection_of(batch).races.end(int(batch.numbers[0]))
