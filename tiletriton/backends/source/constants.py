"""Gives the kernel's constant arguments their names back.

A front end folds them into the bytecode. So it translates the kernel again with one constant
changed, and the numbers that change with it are the ones that were computed from it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from tiletriton.base.elements import F32, F64, I32, I64, Number
from tiletriton.ir.core import Function, Op, Value
from tiletriton.ir.literals import pattern_of, signed
from tiletriton.ir.types import Tile, TileView


class Named(int):
    """A size or a bit pattern that prints as a formula. Passes see only the number."""

    text: str

    def __new__(cls, number: int, text: str) -> Named:
        named = super().__new__(cls, number)
        named.text = text
        return named

    def __repr__(self) -> str:
        """CSE compares attributes by this, and so keeps equal constants of other names apart."""
        return self.text

    def __format__(self, specification: str) -> str:
        return self.text


def scaled(size: int, times: int = 1, over: int = 1) -> int:
    """A multiple of a size, which keeps its name."""
    number = size * times // over
    if not isinstance(size, Named) or number == 1:
        return number
    factor = Fraction(times, over)
    return size if factor == 1 else Named(number, _product([size.text], [], factor))


class Probe(NamedTuple):
    """The kernel with another value for one constant."""

    name: str
    value: int | float
    other: int | float
    function: Function


#: The probes under which a number is different, and what it is there.
_Changes = list[tuple[Probe, int]]


def is_alike(function: Function, other: Function) -> bool:
    """Whether the two differ only in their numbers."""

    def outline(each: Function) -> list[object]:
        return [
            (op.name, op.location, [len(_sizes(value)) for value in _defined(op)])
            for op in each.body.walk()
        ]

    return outline(function) == outline(other)


def name_constants(function: Function, probes: Sequence[Probe]) -> None:
    """The function of each probe must be alike."""
    walks = (probe.function.body.walk() for probe in probes)
    for op, *others in zip(function.body.walk(), *walks, strict=True):
        for value, *twins in zip(*map(_defined, (op, *others)), strict=True):
            _resize(value, _named(_sizes(value), map(_sizes, twins), probes, _integer))
        if op.name == "constant" and len(op.attributes["value"]) == 1:
            patterns = (each.attributes["value"][:1] for each in others)
            formula = _formula_for(op.result.number)
            op.attributes["value"] = _named(op.attributes["value"], patterns, probes, formula)


def _defined(op: Op) -> list[Value]:
    return [*op.results, *(value for region in op.regions for value in region.arguments)]


def _sizes(value: Value) -> tuple[int, ...]:
    kind = value.type
    if isinstance(kind, TileView):
        return kind.tile + kind.steps
    return kind.shape if isinstance(kind, Tile) else ()


def _resize(value: Value, sizes: tuple[int, ...]) -> None:
    if isinstance(kind := value.type, TileView):
        value.type = replace(kind, tile=sizes[: len(kind.tile)], steps=sizes[len(kind.tile) :])
    elif isinstance(kind, Tile):
        value.type = replace(kind, shape=sizes)


def _named(
    numbers: Sequence[int],
    others: Iterator[Sequence[int]],
    probes: Sequence[Probe],
    formula: Callable[[int, _Changes], str | None],
) -> tuple[int, ...]:
    found = []
    for number, *column in zip(numbers, *others, strict=True):
        changes = [(probe, x) for probe, x in zip(probes, column, strict=True) if x != number]
        text = formula(number, changes) if changes else None
        found.append(Named(number, text) if text else number)
    return tuple(found)


def _formula_for(kind: Number) -> Callable[[int, _Changes], str | None]:
    def formula(pattern: int, changes: _Changes) -> str | None:
        if kind in (I32, I64):
            numbers = [(probe, signed(x, kind.bits)) for probe, x in changes]
            return _integer(signed(pattern, kind.bits), numbers)
        return _real(pattern, changes, kind) if kind in (F32, F64) else None

    return formula


def _integer(number: int, changes: _Changes) -> str | None:
    """A product of constants and their inverses, or a linear function of one."""
    if any(isinstance(probe.value, float) for probe, _ in changes):
        return None
    above = [p for p, x in changes if x * p.value == number * p.other]
    below = [p for p, x in changes if x * p.other == number * p.value]
    if number > 0 and len(above + below) == len(changes) and all(p.value > 0 for p, _ in changes):
        factor = Fraction(number)
        for probe in above + below:
            factor *= Fraction(probe.value) ** (-1 if probe in above else 1)
        return _product([p.name for p in above], [p.name for p in below], factor)
    (probe, other), *more = changes
    if more or other - number != probe.other - probe.value:
        return None
    rest = number - int(probe.value)
    return f"({probe.name} {'-' if rest < 0 else '+'} {abs(rest)})" if rest else probe.name


def _product(above: list[str], below: list[str], factor: Fraction) -> str:
    above = [str(factor.numerator)] * (factor.numerator != 1 or not above) + above
    below = below + [str(factor.denominator)] * (factor.denominator != 1)
    text = " // ".join([" * ".join(above), *below])
    return text if text.isidentifier() else f"({text})"


def _real(pattern: int, changes: _Changes, kind: Number) -> str | None:
    (probe, other), *more = changes
    plain = probe.name if isinstance(probe.value, float) else f"(1.0 * {probe.name})"
    forms: dict[str, Callable[[float], float]] = {
        plain: float,
        f"(1.0 / {probe.name})": lambda x: 1 / x if x else 0.0,
    }
    for text, form in forms.items() if not more else ():
        try:
            patterns = [pattern_of(repr(form(x)), kind) for x in (probe.value, probe.other)]
        except OverflowError:
            continue
        if patterns == [pattern, other]:
            return text
    return None
