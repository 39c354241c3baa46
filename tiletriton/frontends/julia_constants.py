"""A kernel that Julia has launched, with its constants as arguments again.

To Julia they are part of the arguments' types, so a launch brings only the numbers of those types.
"""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence

import numpy as np

from tiletriton.abi.arguments import Call, Group, Leaf, Node, leaves
from tiletriton.abi.constants import spell
from tiletriton.abi.parameters import ConstantParameter, Parameter, TupleParameter
from tiletriton.abi.signature import Signature
from tiletriton.base.targets import Target
from tiletriton.frontends import julia_process
from tiletriton.frontends.julia_arguments import declare_unpacked, has_aliases
from tiletriton.frontends.source import Source
from tiletriton.runtime.calls import labels


def with_constants(types: Sequence[int], call: Call) -> tuple[Source, Call]:
    """The first type is the function's own. A closure's constants stay folded."""
    function, values = julia_process.call("function", types[0]), leaves(call.nodes)
    names = () if function is None else julia_process.call("parameters", function)
    nodes: list[Node] = []
    for number, label in zip(types, ["", *labels(names, len(types) - 1)], strict=True):
        count, constant = julia_process.call("contents", number)
        if constant and function is not None:
            nodes.append(Leaf(np.dtype(constant[0]).type(constant[1]), label))
        else:
            nodes.append(Group(tuple(itertools.islice(values, count)), label, ("julia", number)))
    return _Kernel(function), call._replace(nodes=tuple(nodes))


class _Kernel(Source):
    def __init__(self, function: object) -> None:
        self._function = function

    def declare(self, call: Call) -> Signature:
        return Signature(tuple(map(_declare, call.nodes)), seed=True)

    def bytecode(self, signature: Signature, target: Target) -> bytes:
        origins = tuple(getattr(each, "origin", None) for each in signature.parameters[1:])
        arguments = self._function, origins, target.capability, has_aliases(signature)
        return bytes(julia_process.call("bytecode", *arguments))


def _declare(node: Node) -> Parameter:
    """The origin is the description of a type, which frontend.jl reads."""
    if isinstance(node, Group):
        return TupleParameter(tuple(map(declare_unpacked, node.items)), (), node.kind)
    value = node.value
    assert isinstance(value, np.generic)
    origin: Hashable = "constant", ("number", value.dtype.name, value.tobytes())
    return ConstantParameter(spell(value), origin)
