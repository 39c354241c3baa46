"""The launch path, which kernels that compile on demand and exported ones share."""

from __future__ import annotations

import enum
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from tiletriton.abi.arguments import HOST, ArrayList, Call
from tiletriton.abi.grid import Grid, parse_grid
from tiletriton.abi.interface import Pairs
from tiletriton.abi.kernel import Binary, Program
from tiletriton.abi.signature import Bound
from tiletriton.base.errors import ArgumentError, Location, TileTritonError
from tiletriton.dispatch.guard import Guard, Plan
from tiletriton.dispatch.inline_cache import InlineCache, Ready, Suits, Template
from tiletriton.dispatch.placement import device_at
from tiletriton.runtime import operators
from tiletriton.runtime.device import Device, Loaded
from tiletriton.runtime.devices import default_place, stand_in

_MAX_GUARDS = 32
_current_operator = operators.current.get


class Validity(enum.Enum):
    """Which later launches may use a selection."""

    #: None, since they might get better code.
    NONE = enum.auto()
    SAME_ARGUMENTS = enum.auto()
    SAME_CLASSES = enum.auto()


class Selection(NamedTuple):
    """The code for one launch, and its arguments."""

    call: Call
    bound: Bound
    device: Device
    loaded: Loaded
    validity: Validity
    #: The flat arguments for which other code is chosen, once they are equal or no longer are.
    alike: Pairs
    suits: Suits = lambda grid: True


class Dispatcher(ABC):
    """Finds the variant of one kernel for each call."""

    name: str | None
    location: Location | None
    #: For a kernel that can be redefined, a fast call whose result changes when it may have been.
    revision: Callable[[], Hashable] | None = None

    def __init__(self) -> None:
        self.forget_launches()

    @abstractmethod
    def select(self, args: Sequence[object], grid: Grid, stream: object) -> Selection: ...

    @abstractmethod
    def code(self, stage: str, after: str | None) -> str:
        """A stage of the variant for the example arguments, or its Tile IR after a pass."""

    @abstractmethod
    def compiled(self) -> tuple[Program, Binary, bool]:
        """The variant for the example arguments, and whether tuning chose it."""

    def launch(self, grid: object, args: Sequence[object], stream: object, dependent: bool) -> None:
        ready = self._guard(grid, args, dependent)
        if ready is None or _current_operator():
            ready = self.find(grid, args, stream, dependent)
            if ready is None:
                return
        try:
            ready[1](ready[0], stream)
        except TileTritonError as error:
            error.location = error.location or self.location
            raise

    def find(
        self, grid: object, args: Sequence[object], stream: object, dependent: bool
    ) -> Ready | None:
        """None while PyTorch only learns an operator's shapes, from tensors that have no memory."""
        operator = _current_operator()
        if operator and operator.is_tracing:
            return None
        try:
            ready = self._recognize(grid, args, dependent) or self._select(
                grid, args, stream, dependent
            )
            if operator:
                _check_writes(ready, operator)
        except TileTritonError as error:
            error.location = error.location or self.location
            raise
        return ready

    def forget_launches(self) -> None:
        self._caches: dict[Plan, tuple[InlineCache, Guard[Ready]]] = {}
        #: The one that knew the last call.
        self._guard: Guard[Ready] = lambda grid, args, dependent: None

    def _recognize(self, grid: object, args: Sequence[object], dependent: bool) -> Ready | None:
        for _, guard in list(self._caches.values()):
            if ready := guard(grid, args, dependent):
                self._guard = guard
                return ready
        return None

    def _select(
        self, grid: object, args: Sequence[object], stream: object, dependent: bool
    ) -> Ready:
        sizes = parse_grid(grid)
        call, bound, device, loaded, validity, alike, suits = self.select(args, sizes, stream)
        if stream is not None and call.place == HOST and stand_in():
            label = call.arrays[0].label
            raise ArgumentError(f"the launch names a GPU's stream, and {label} is on the host")
        template = Template(device, loaded, bound, suits)
        ready = template.ready(template.words, (sizes, bool(dependent)))
        assert ready is not None
        # With no array to decide it, the device is the thread's current one, which may change.
        if call.steps is not None and call.arrays and validity is not Validity.NONE:
            cache, self._guard = self._cache_for(Plan.of(call.steps, bound.bindings))
            can_patch = validity is Validity.SAME_CLASSES
            cache.learn(grid, args, dependent, bound, ready, alike, can_patch=can_patch)
        return ready._replace(owners=call.arrays)

    def _cache_for(self, plan: Plan) -> tuple[InlineCache, Guard[Ready]]:
        if (known := self._caches.get(plan)) is None:
            if len(self._caches) >= _MAX_GUARDS:
                self.forget_launches()
            cache = InlineCache(plan, self.revision)
            known = self._caches[plan] = cache, cache.make_guard()
        return known


def _check_writes(ready: Ready, operator: operators.Operator) -> None:
    for position, label in ready.template.outputs:
        if isinstance(word := ready.words[position], ArrayList):
            operator.check_write([each.pointer for each in word.arrays], label)
        elif isinstance(word, int):
            operator.check_write([word], label)


def device_for(call: Call) -> Device:
    if described := next((array for array in call.arrays if array.place is None), None):
        raise ArgumentError(f"a launch needs real arrays, and {described.label} only describes one")
    return device_at(call.place or default_place())
