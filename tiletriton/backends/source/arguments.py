"""The arguments of a port, and how little it assumes of them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tiletriton.abi.arguments import Array
from tiletriton.abi.kernel import Fact
from tiletriton.abi.parameters import (
    AddressParameter,
    ArrayParameter,
    Binding,
    LeafParameter,
    ListParameter,
)
from tiletriton.backends.source.identifiers import identifier
from tiletriton.base.options import plain


class Slot(NamedTuple):
    """One parameter of the Tile IR function."""

    name: str
    #: How the launcher gets it.
    source: str
    #: What the launcher checks, and so what the kernel's code may rely on.
    fact: Fact = Fact()


class Argument(NamedTuple):
    """An array, a list, a scalar or a constant. A tuple's items are arguments of their own."""

    name: str
    #: As the front end has declared it: with no more facts than its bytecode rests on.
    parameter: LeafParameter
    value: object
    position: int
    slots: tuple[Slot, ...]

    @property
    def is_array(self) -> bool:
        return isinstance(self.parameter, ArrayParameter | AddressParameter)


def arguments_of(bindings: Sequence[Binding]) -> list[Argument]:
    taken: list[str] = []

    def claim(text: str) -> str:
        taken.append(identifier(text, taken))
        return taken[-1]

    names = [claim(_name_in(each.leaf.label)) for each in bindings]
    return [
        Argument(
            name,
            parameter,
            plain(leaf.value),
            position,
            tuple(
                each._replace(name=claim(each.name)) if each.name != name else each
                for each in _slots(name, parameter, leaf.value)
            ),
        )
        for name, (parameter, leaf, position) in zip(names, bindings, strict=True)
    ]


def _name_in(label: str) -> str:
    """ "item 1 of argument `pair` of add" gives `pair_1`."""
    steps = re.findall(r"(?:item|field) `?([^` ]+)`? of|argument (?:`([^`]+)`|(\d+))", label)
    parts = [inner or outer or f"argument{number}" for inner, outer, number in reversed(steps)]
    return "_".join(parts) or "captured"


def _slots(name: str, parameter: LeafParameter, value: object) -> Iterator[Slot]:
    if not parameter.facts():
        return
    yield Slot(name, name, Fact(alias_group=parameter.facts()[0].alias_group))
    if isinstance(parameter, ListParameter):
        yield Slot(f"{name}_length", f"len({name})")
    if isinstance(parameter, ArrayParameter) and isinstance(value, Array):
        for axis, fact in enumerate(parameter.shape):
            yield Slot(f"{name}_shape{axis}", f"{name}.shape[{axis}]", Fact(fact.value))
        for axis, fact in enumerate(parameter.strides):
            known = 1 if value.strides[axis] == 1 else fact.value
            yield Slot(f"{name}_stride{axis}", f"{name}.stride({axis})", Fact(known))
