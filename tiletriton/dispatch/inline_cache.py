"""Remembers launches, so that a call like an earlier one needs no signature and no front end.

There are two levels. A call with the very same addresses and scalars finds its launch packed. One
that differs only in those finds a template, into which they are patched.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

from tiletriton.abi.aliasing import is_written
from tiletriton.abi.arguments import Array, ArrayList, Word, arrays_in, disowned, word_of
from tiletriton.abi.grid import Grid, parse_grid
from tiletriton.abi.interface import Pairs
from tiletriton.abi.parameters import ScalarParameter
from tiletriton.abi.signature import Bound
from tiletriton.dispatch.guard import Guard, Layout, Plan, make_guard
from tiletriton.runtime.device import Device, Loaded, Packer, Run
from tiletriton.runtime.streams import Submit, submitter

T = TypeVar("T")
_MAX_REMEMBERED = 1024
#: Launches that never repeat would pay to be remembered, and again to be forgotten. So a full
#: cache lets this many pass before it starts afresh.
_PATIENCE = 16 * _MAX_REMEMBERED
#: Grids for one template, and ways of sharing memory for one layout.
_MAX_FORMS = 16
#: A named tuple's own constructor takes three times as long.
_new = tuple.__new__
#: Whether a kernel's schedule was chosen for grids like this one.
Suits = Callable[[Grid], bool]


class Ready(NamedTuple):
    """A launch that needs only its stream."""

    run: Run
    submit: Submit
    words: Sequence[Word]
    template: Template
    #: The arrays that a DLPack exporter handed over, which last only as long as this does.
    owners: object = None


class Template:
    """The code and the flat arguments of one launch. It keeps no array alive."""

    def __init__(self, device: Device, loaded: Loaded, bound: Bound, suits: Suits) -> None:
        self.device, self.loaded, self._suits = device, loaded, suits
        self._values = list(map(disowned, bound.values))
        self.words = list(map(word_of, self._values))
        self.outputs = [(b.position, b.leaf.label) for b in bound.bindings if is_written(b)]
        self._submit = submitter([a for each in self._values for a in arrays_in(each)], device)
        self._packers: dict[Hashable, Packer] = {}

    def ready(self, words: Sequence[Word], dispatch: Any) -> Ready | None:
        """`dispatch` is the grid, and `dependent`. None if that grid may call for other code."""
        if (pack := self._packers.get(dispatch)) is None:
            if not self._suits(grid := parse_grid(dispatch[0])):
                return None
            pack = self.loaded.packer(self._values, grid, dependent=bool(dispatch[1]))
            _remember(self._packers, dispatch, pack, _MAX_FORMS)
        return _new(Ready, (pack(words), self._submit, words, self, None))


class _Patcher:
    """The templates for one layout and one class of each word, by how the arrays overlap."""

    def __init__(self, plan: Plan, bound: Bound, template: Template, alike: Pairs) -> None:
        by_step = {each.leaf.step: each for each in bound.bindings}
        self._words = template.words
        patched = [by_step[step] for step in plan.words()]
        self._positions = list(enumerate(each.position for each in patched))
        self._encoders = [
            (each.position, each.parameter.encode)
            for each in patched
            if isinstance(each.parameter, ScalarParameter)
        ]
        spans = {
            each.position: each.leaf.value.span
            for each in bound.bindings
            if isinstance(each.leaf.value, Array)
        }
        self._spans = list(enumerate(spans[by_step[step].position] for step in plan.tensors()))
        written = {position for position, _ in template.outputs}
        #: Two positions, and the distances of their addresses between which they might overlap.
        self._pairs = [
            (first, second, -spans[second], spans[first])
            for first in spans
            for second in spans
            if first < second and not written.isdisjoint((first, second))
        ]
        self._pairs += [(a, b, -1, 1) for a, b in alike if a in spans and b in spans]
        self.templates: dict[Hashable, list[Template]] = {}

    def patch(self, dispatch: Hashable, given: Sequence[Any], rooms: Sequence[int]) -> Ready | None:
        """None if the arrays overlap in a new way, or a tensor's storage has become too small."""
        words = self._words.copy()
        for number, position in self._positions:
            words[position] = given[number]
        for position, encode in self._encoders:
            words[position] = encode(words[position])
        for number, span in self._spans:
            if rooms[number] < span:
                return None
        for template in self.templates.get(self.overlaps(words), ()):
            if ready := template.ready(words, dispatch):
                return ready
        return None

    def overlaps(self, words: Sequence[Any]) -> Hashable:
        found: tuple[int, ...] = ()
        for first, second, low, high in self._pairs:
            if low < (distance := words[second] - words[first]) < high:
                found += first, second, distance
        return found


class InlineCache:
    """The launches of one kernel with one nesting of argument types."""

    def __init__(self, plan: Plan, revision: Callable[[], Hashable] | None) -> None:
        self._plan, self._revision = plan, revision
        self._packed: dict[Hashable, Ready] = {}
        self._layouts: dict[Hashable, Layout] = {}
        self._patchers: dict[Hashable, _Patcher] = {}
        self._passed_over = 0

    def make_guard(self) -> Guard[Ready]:
        """It is not kept here, where it would make a cycle that delays the unloading of modules."""
        return make_guard(
            self._plan, self._layouts.__getitem__, self._packed, self._patch, self._revision
        )

    def _patch(
        self,
        key: Hashable,
        kind: Hashable,
        dispatch: Hashable,
        given: Sequence[Any],
        rooms: Sequence[int],
    ) -> Ready | None:
        patcher = self._patchers.get(kind)
        if patcher is None or (ready := patcher.patch(dispatch, given, rooms)) is None:
            return None
        if len(self._packed) < _MAX_REMEMBERED or self._passed_over >= _PATIENCE:
            self._passed_over = 0
            _remember(self._packed, key, ready, _MAX_REMEMBERED)
        else:
            self._passed_over += 1
        return ready

    def learn(
        self,
        grid: object,
        args: Sequence[object],
        dependent: bool,
        bound: Bound,
        ready: Ready,
        alike: Pairs,
        *,
        can_patch: bool,
    ) -> None:
        """The guard itself makes the keys, so they are those that it will look for."""

        def record(key: Hashable, kind: Hashable, *rest: object) -> None:
            _remember(self._packed, key, ready, _MAX_REMEMBERED)
            # A list has too many addresses to compare with all others at each launch.
            if can_patch and not any(isinstance(word, ArrayList) for word in ready.words):
                if (patcher := self._patchers.get(kind)) is None:
                    patcher = _Patcher(self._plan, bound, ready.template, alike)
                    _remember(self._patchers, kind, patcher, _MAX_REMEMBERED)
                overlaps = patcher.overlaps(ready.words)
                templates = [ready.template, *patcher.templates.get(overlaps, ())][:_MAX_FORMS]
                _remember(patcher.templates, overlaps, templates, _MAX_FORMS)

        make_guard(self._plan, self._layout_of, {}, record, self._revision)(grid, args, dependent)

    def _layout_of(self, parts: Hashable) -> Layout:
        if (layout := self._layouts.get(parts)) is None:
            _remember(self._layouts, parts, layout := Layout(parts), _MAX_REMEMBERED)
        return layout


def _remember(memo: dict[Hashable, T], key: Hashable, value: T, most: int) -> None:
    """A plain dictionary is the quickest to read, so a full one starts afresh."""
    if len(memo) >= most:
        memo.clear()
    memo[key] = value
