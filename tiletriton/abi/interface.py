"""What a kernel's bytecode says of its parameters."""

from __future__ import annotations

from dataclasses import dataclass

from tiletriton.base.elements import Number
from tiletriton.base.errors import Location

#: Of flat positions.
Pairs = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Formal:
    """One parameter of the Tile IR function."""

    #: Its type, or the type that it points to.
    element: Number
    is_pointer: bool
    used: bool
    #: It is an extent or a stride of a tensor view.
    is_size: bool
    #: Divisors worth testing the argument for: tile sizes along it, and what it is assumed to have.
    divisors: frozenset[int]
    #: The kernel may write through it.
    written: bool
    #: The kernel may write through an address that it loads from there, as from a list's table.
    written_indirectly: bool
    #: It goes into the number of some loop's iterations.
    bounds_a_loop: bool

    def __str__(self) -> str:
        return f"ptr<{self.element}>" if self.is_pointer else str(self.element)


@dataclass(frozen=True)
class Interface:
    """A kernel as its caller sees it."""

    name: str
    location: Location | None
    formals: tuple[Formal, ...]
    #: So does a block's place in the grid, or the grid's size.
    loops_over_grid: bool
    #: The elements of the largest result of a dot.
    largest_dot: int
    #: Pairs of pointers for which one load would serve two dots, if they were one array.
    alike: Pairs
