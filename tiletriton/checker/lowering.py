"""Lowers a kernel as it was written, with `check` ops where Tile IR says more than TTIR does.

A marker gives its first operand back, and `shadows.py` gives that value a new shadow.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import cached_property

from tiletriton.abi.kernel import Program
from tiletriton.analysis.effects import Origins
from tiletriton.backends.triton.builder import i32, string
from tiletriton.backends.triton.lowering import driver
from tiletriton.backends.triton.lowering.context import Context, squeeze, squeezed_axis
from tiletriton.backends.triton.lowering.memory import to_stored
from tiletriton.backends.triton.lowering.shape import interleave
from tiletriton.backends.triton.lowering.views import locate_tile, packed_axis
from tiletriton.backends.triton.values import Value
from tiletriton.checker.findings import Kind
from tiletriton.checker.shadows import UNDEFINED
from tiletriton.checker.sites import Origin, Sites, Use
from tiletriton.driver.job import Job
from tiletriton.driver.pipeline import read_unit
from tiletriton.executor.memory import Access
from tiletriton.ir.core import Op
from tiletriton.ir.traits import Trait
from tiletriton.ir.types import with_axis
from tiletriton.passes.manager import PassManager
from tiletriton.passes.order import CANONICAL

#: The lowering needs these. The others would merge or move the lines that a finding names.
_PASSES = ("early-exits", "specialize", "order-aliases", "dce", "barriers")
_WRAPPING = frozenset(("addi", "subi", "muli", "shli", "trunci"))
#: Hashes wrap on purpose, and then pass through one of these on their way to an address.
_MODULAR = frozenset(("andi", "xori", "remi", "shri", "mulhii", "itof", "ftoi", "cmpf"))


def lower(job: Job, kinds: Collection[Kind]) -> tuple[Program, Sites]:
    class Checked(_Context):
        sites, wanted = Sites(), kinds

    unit = read_unit(job)
    PassManager().run({name: CANONICAL[name] for name in _PASSES}, unit)
    return driver.lower(unit, Checked), Checked.sites


class _Context(Context):
    sites: Sites
    wanted: Collection[Kind]

    def _lower_op(self, op: Op) -> None:
        self.b.locate(op.location)
        if op.is_access and "multimem" not in op.name:
            finish = self._access(op)
            super()._lower_op(op)
            finish()
            return
        if op.name in ("extract", "insert") and not self.in_combiner:
            self._check_slice(op)
        super()._lower_op(op)
        if op.has(Trait.ELEMENTWISE) or op.has(Trait.DOT):
            for result in op.results:
                if not result.is_address and self.get(result).constant is None:
                    self._mark_arithmetic(op)

    def _mark(
        self, op: Op, name: str, kind: Kind | None, /, *operands: Value, **attributes: str
    ) -> None:
        if kind is not None:
            if kind not in self.wanted:
                return
            number = self.sites.number(Origin(kind, op.location, self._arrays(op)))
            is_defined = kind in (Kind.OVERFLOW, Kind.NAN)
            attributes["shadow"] = i32(number if is_defined else number | UNDEFINED)
        value = self.get(op.result)
        marked = self.b.effect(f"check.{name}", [value, *operands], [value.type], attributes)
        self.values[op.result] = marked[0]

    def _mark_arithmetic(self, op: Op) -> None:
        inputs, result = self.inputs(op), self.get(op.result)
        is_unsigned = op.name == "exti" and op.attributes["signedness"] == "unsigned"
        if op.name in ("divi", "remi") and not inputs[1].constant:
            self._mark(op, "division", Kind.DIVISION, inputs[1])
        if op.name in _WRAPPING and op.result.number.bits >= 8:
            self._mark(op, "overflow", Kind.OVERFLOW, *inputs, op=string(op.name))
        elif is_unsigned or (op.name in _MODULAR and inputs[0].element != "i1"):
            self._mark(op, "forget", None)
        elif result.type.is_float:
            sources = [] if op.has(Trait.DOT) else [x for x in inputs if x.type.is_float]
            self._mark(op, "finite", Kind.NAN, *sources)

    def _check_slice(self, op: Op) -> None:
        whole, part = op.operand("source").tile.shape, op.result.tile.shape
        whole, part = (whole, part) if op.name == "extract" else (part, whole)
        for axis, index in enumerate(op.operands["index"]):
            limits = {"axis": i32(axis), "count": i32(whole[axis] // part[axis])}
            self.b.effect("check.slice", [self.get(index)], [], {"op": string(op.name), **limits})

    def _access(self, op: Op) -> Callable[[], None]:
        """Emit what comes before an access. The result emits what comes after."""
        b, use = self.b, self._use(op)
        site = {"site": i32(self.sites.number(use))}
        pointers, mask, is_packed = self._lanes(op)
        for index in op.operands.get("index", ()):
            b.effect("check.index", [self.get(index)], [], site)
        if not use.is_view:
            b.effect("check.pointers", [pointers, mask], [], site)
        values = [
            to_stored(self.get(x)) for x in (op.optional("value"), op.optional("expected")) if x
        ]
        if values:
            b.effect("check.stored", [values[0], mask, *values[1:]], [], site)
        if use.is_shared:
            # Two lanes of a 4-bit type share an address, and their values say nothing of its byte.
            b.effect("check.access", [pointers, mask, *values * (not is_packed)], [], site)
        is_fresh = None
        if use.reads and Kind.UNINITIALIZED in self.wanted:
            [is_fresh] = b.effect("check.fresh", [pointers, mask], [mask.type], site)
        if use.access is Access.ATOMIC and is_fresh and not use.is_observed:
            origin = self.sites.number(Origin(Kind.UNINITIALIZED, op.location, use.arrays))
            if op.attributes.get("mode") != "xchg":
                b.effect("check.update", [is_fresh], [], {"origin": i32(origin), **site})
        return lambda: self._mark_loaded(op, mask, is_fresh) if use.is_observed else None

    def _mark_loaded(self, op: Op, mask: Value, is_fresh: Value | None) -> None:
        view = op.optional("view")
        is_padded = view.view.padding if view else op.optional("padding") or op.optional("expected")
        if mask.constant != 1 and not is_padded:
            self._mark(op, "lanes", Kind.PADDING, ~mask)
        if op.optional("mask"):
            self._mark(op, "depend", None, mask)
        if is_fresh:
            self._mark(op, "lanes", Kind.UNINITIALIZED, is_fresh)

    def _lanes(self, op: Op) -> tuple[Value, Value, bool]:
        """An access's pointers and mask in the shape of its tile, and whether they are pairs."""
        axis = None
        if view := op.optional("view"):
            (pointers, mask), axis = locate_tile(self, op), packed_axis(self, op)
        else:
            pointers, mask = self.get(op.operand("pointer")), self.optional(op, "mask")
        mask = mask or self.b.constant(1, pointers.type.of("i1"))
        if view is None or axis is None:
            return pointers, mask, False
        shape, place = squeeze(view.view.tile), squeezed_axis(view.view.tile, axis)
        half = with_axis(shape, place, shape[place] // 2)
        pointers, mask = (
            interleave([self.b.reshape(x, half)] * 2, place) for x in (pointers, mask)
        )
        return pointers, mask, True

    def _use(self, op: Op) -> Use:
        access = Access.LOAD if op.is_load else Access.STORE if op.is_store else Access.ATOMIC
        arrays, order = self._arrays(op), op.attributes["order"]
        return Use(
            access,
            op.location,
            arrays,
            order,
            is_atomic=not op.is_weak and op.attributes.get("scope") != "tl_blk",
            is_view="view" in op.operands,
            is_observed=not op.result.is_token and bool(self.users[op.result]),
            is_shared=not (op.is_load and arrays and self._changing.isdisjoint(arrays)),
        )

    def _arrays(self, op: Op) -> tuple[int, ...]:
        return tuple(sorted(self.analyses[Origins].of_access(op))) if op.is_access else ()

    @cached_property
    def _changing(self) -> set[int]:
        """The arguments whose memory may be written."""
        origins, facts = self.analyses[Origins], self.analyses.function.facts
        aliased = (n for n, fact in enumerate(facts) if fact.alias_group is not None)
        return {*origins.written(), *origins.written_indirectly(), *aliased}
