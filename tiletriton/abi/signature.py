"""A kernel's signature: all that its code assumes of its arguments, as one record.

The same record keys the front end's bytecode and the compiler's job, checks and flattens the
arguments of a launch, tells the inline cache what may change, and is stored with an export.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from tiletriton.abi import aliasing
from tiletriton.abi.arguments import Call, Flat, Group, Leaf, Node, Seed
from tiletriton.abi.facts import SMALL
from tiletriton.abi.interface import Interface
from tiletriton.abi.kernel import Fact, Specialization
from tiletriton.abi.parameters import (
    ArrayParameter,
    Binding,
    LeafParameter,
    Parameter,
    PointerParameter,
    ScalarParameter,
    TupleParameter,
)
from tiletriton.base.errors import ArgumentError


class Bound(NamedTuple):
    """Arguments that a signature has admitted."""

    bindings: list[Binding]
    values: list[Flat]


@dataclass(frozen=True)
class Signature:
    #: Those of a closure's captured values come first.
    parameters: tuple[Parameter, ...]
    #: A random 32-bit number comes last.
    seed: bool = False
    #: Every array spans less than 2³¹ bytes, so offsets fit 32 bits.
    small_arrays: bool = False

    def specialization(self) -> Specialization:
        """What the compiler may rely on, for each flat argument."""
        facts = [fact for each in _leaves(self.parameters) for fact in each.facts()]
        return Specialization((*facts, *[Fact()] * self.seed), self.small_arrays)

    def refined(self, call: Call, interface: Interface) -> Signature:
        """Add what the kernel's code would gain from knowing of these arguments."""
        formals, count = interface.formals, len(self.specialization().facts)
        if count != len(formals):
            raise ArgumentError(
                f"it takes {len(formals)} flat arguments ({', '.join(map(str, formals))}), "
                f"but got {count}"
            )
        leaves = {each.position: each.leaf for each in self.pair(call) if each.parameter.facts()}

        def refine(parameter: LeafParameter, position: int) -> LeafParameter:
            own = formals[position : position + len(parameter.facts())]
            return parameter.refined(leaves[position], own) if own else parameter

        return replace(self._map(refine), small_arrays=_are_small(call))

    def aliased(self, groups: Mapping[int, int]) -> Signature:
        """With these alias groups, by flat position."""
        return self._map(
            lambda parameter, position: (
                replace(parameter, alias_group=groups.get(position))
                if isinstance(parameter, PointerParameter)
                else parameter
            )
        )

    def with_twins(self, twins: Mapping[int, int]) -> Signature:
        """By flat position, too."""
        return self._map(
            lambda parameter, position: (
                replace(parameter, twin=twins.get(position))
                if isinstance(parameter, ArrayParameter)
                else parameter
            )
        )

    def allowing_empty_arrays(self) -> Signature:
        def relax(parameter: LeafParameter, position: int) -> LeafParameter:
            if isinstance(parameter, ScalarParameter):
                return replace(parameter, fact=parameter.fact._replace(positive=False))
            if not isinstance(parameter, ArrayParameter):
                return parameter
            shape, strides = (
                tuple(fact._replace(positive=False) for fact in sizes)
                for sizes in (parameter.shape, parameter.strides)
            )
            return replace(parameter, shape=shape, strides=strides)

        return self._map(relax)

    def pair(self, call: Call) -> list[Binding]:
        """Give each parameter its argument. Only their nesting is checked."""
        bindings, position = [], 0
        for parameter, leaf in _pairs(self.parameters, call.nodes):
            bindings.append(Binding(parameter, leaf, position))
            position += len(parameter.facts())
        return bindings

    def bind(self, call: Call, *, convert: bool = False) -> Bound:
        """Flatten the arguments, or say why the code would be wrong for them.

        With `convert`, a Python number may stand for one of another type that has the same value.
        """
        bindings = self.pair(call)
        values = [x for each in bindings for x in each.parameter.bind(each.leaf, convert=convert)]
        if self.small_arrays and not _are_small(call):
            raise ArgumentError("it was compiled for arrays that span less than 2 GiB")
        for first, second in aliasing.conflicts(bindings):
            groups = {each.parameter.facts()[0].alias_group for each in (first, second)}
            if len(groups) > 1 or None in groups:
                raise ArgumentError(
                    f"{first.leaf.label} and {second.leaf.label} overlap, "
                    "and it was compiled for separate arrays"
                )
        for parameter, leaf, position in bindings:
            if isinstance(parameter, ArrayParameter) and (twin := parameter.twin) is not None:
                keys = aliasing.identities(bindings)
                if twin not in keys or keys[twin] != keys.get(position):
                    raise ArgumentError(f"it was compiled for a {leaf.label} that is passed twice")
        return Bound(bindings, [*values, *[Seed()] * self.seed])

    def _map(self, change: Callable[[LeafParameter, int], LeafParameter]) -> Signature:
        """`change` also gets the parameter's flat position."""
        position = 0

        def visit(parameter: Parameter) -> Parameter:
            nonlocal position
            if isinstance(parameter, TupleParameter):
                return replace(parameter, items=tuple(map(visit, parameter.items)))
            changed = change(parameter, position)
            position += len(parameter.facts())
            return changed

        return replace(self, parameters=tuple(map(visit, self.parameters)))


def _are_small(call: Call) -> bool:
    return all(max((array.span, *array.shape)) < SMALL for array in call.arrays)


def _leaves(parameters: Sequence[Parameter]) -> Iterator[LeafParameter]:
    for parameter in parameters:
        if isinstance(parameter, TupleParameter):
            yield from _leaves(parameter.items)
        else:
            yield parameter


def _pairs(
    parameters: Sequence[Parameter], nodes: Sequence[Node]
) -> Iterator[tuple[LeafParameter, Leaf]]:
    for parameter, node in zip(parameters, nodes, strict=True):
        if isinstance(parameter, TupleParameter):
            yield from _pairs(parameter.items, _items_for(parameter, node))
        elif isinstance(node, Group):
            raise ArgumentError(f"{node.label} has parts, and was compiled as one {parameter.tag}")
        else:
            yield parameter, node


def _items_for(parameter: TupleParameter, node: Node) -> Sequence[Node]:
    """Fields go by name. A plain tuple may stand for a dataclass, in the order of its fields."""
    wanted, count = parameter.fields, len(parameter.items)
    if isinstance(node, Group) and wanted and set(wanted) == set(node.fields):
        return [node.items[node.fields.index(name)] for name in wanted]
    if isinstance(node, Group) and len(node.items) == count:
        is_tuple = isinstance(node.kind, type) and issubclass(node.kind, tuple)
        if wanted is None or not node.fields or (is_tuple and not wanted):
            return node.items
    fields = f", or have the fields {', '.join(wanted)}" if wanted else ""
    raise ArgumentError(f"{node.label} must be a tuple of length {count}{fields}")
