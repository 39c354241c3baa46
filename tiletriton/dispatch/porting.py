"""From a call to its kernel's port."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from tiletriton.abi.arguments import Array, ArrayList, Call, Group, Leaf, Node, disowned
from tiletriton.abi.signature import Signature
from tiletriton.base.forking import COMPILING
from tiletriton.driver.job import Job
from tiletriton.frontends.source import Source

if TYPE_CHECKING:
    from tiletriton.backends.source.module import Port


def _mapped(nodes: Sequence[Node], change: Callable[[Leaf], object]) -> tuple[Node, ...]:
    return tuple(
        each._replace(items=_mapped(each.items, change))
        if isinstance(each, Group)
        else each._replace(value=change(each))
        for each in nodes
    )


def outline(call: Call) -> Call:
    """The call, with nothing that keeps an array alive."""

    def described(leaf: Leaf) -> object:
        return disowned(leaf.value) if isinstance(leaf.value, Array | ArrayList) else leaf.value

    return Call(_mapped(call.nodes, described), (), None)


def port(source: Source, call: Call, job: Job) -> Port:
    with COMPILING:
        from tiletriton.driver import porting

    source, call = source.as_written(call)
    facts = job.specialization.facts
    groups = {n: fact.alias_group for n, fact in enumerate(facts) if fact.alias_group is not None}

    def declared(call: Call) -> Signature:
        return source.declare(call).aliased(groups)

    bindings = declared(call).pair(call)

    def retranslate(number: int, value: int | float) -> bytes:
        def changed(leaf: Leaf) -> object:
            return type(leaf.value)(value) if leaf is bindings[number].leaf else leaf.value  # type: ignore[call-arg]

        other = call._replace(nodes=_mapped(call.nodes, changed))
        return source.bytecode(declared(other), job.target)

    return porting.port(job, bindings, retranslate)
