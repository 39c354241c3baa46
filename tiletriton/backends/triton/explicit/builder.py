"""A builder that gives the lowering rules' ops their layouts, so that the same rules write Gluon.

Within a role all matrices have one layout, and all vectors that of its rows. Where an op takes or
gives another, a conversion goes in between, and Triton removes those that it can compute around.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tiletriton.backends.triton.builder import Attributes, Builder, i32, i32_array, string
from tiletriton.backends.triton.explicit import layouts
from tiletriton.backends.triton.explicit.layouts import Shared
from tiletriton.backends.triton.explicit.pairs import Pairs
from tiletriton.backends.triton.values import Value
from tiletriton.base.errors import Location, UnsupportedError
from tiletriton.base.targets import Target
from tiletriton.ttir.types import Shape, Type

_Created = tuple[Any, list[Value]]
#: `ttg.barrier`'s bit for shared memory.
_SHARED_MEMORY = i32(1)
_CONTROL = ("scf.for", "scf.if", "scf.while", "scf.condition", "scf.yield")


class GluonBuilder(Builder):
    def __init__(
        self, name: str, location: Location | None, target: Target, ctas: int, warps: int
    ) -> None:
        #: The blocks of a cluster divide the columns of every matrix in registers.
        self.halves: layouts.Halves = (0, 1) if ctas > 1 else ()
        self.enter_role(warps)
        #: The values that lie in shared memory.
        self.shared: dict[Value, Shared] = {}
        #: For each descriptor that the present role stores through, where it puts the tile.
        self.staging: dict[Value, Value] = {}
        super().__init__(name, location)
        numbers = {"num-ctas": ctas, "num-warps": warps, "threads-per-warp": layouts.LANES}
        texts = {key: i32(number) for key, number in numbers.items()}
        for key, text in (texts | {"target": string(f"cuda:{target.capability}")}).items():
            self._module.operation.attributes[f"ttg.{key}"] = self._attribute(text)

    def enter_role(self, warps: int) -> None:
        self.warps = warps
        #: Of the present role's matrices.
        self.layout = self.accumulator(8, 16)

    def accumulator(self, columns: int, bits: int) -> str:
        return layouts.accumulator(columns, bits, self.warps, self.halves)

    def coalesced(self, matrix: Type, *, transposed: bool = False) -> str:
        return layouts.coalesced(matrix, self.warps, transposed=transposed)

    # Ops whose types are spelled out

    def spelled(
        self,
        name: str,
        operands: Sequence[Value] = (),
        results: Sequence[tuple[Type, object]] = (),
        attributes: Attributes | None = None,
        regions: int = 0,
    ) -> _Created:
        """An op that takes its operands as they are. Each result has a type and its spelling."""
        types = [Type(str(spelling)) for _, spelling in results]
        op, values = super().create(name, operands, types, attributes, regions)
        for value, (kind, spelling) in zip(values, results, strict=True):
            value.type = kind
            if isinstance(spelling, Shared):
                self.shared[value] = spelling
        return op, values

    def view(
        self, name: str, operands: Sequence[Value], of: Shared, attributes: Attributes | None = None
    ) -> Value:
        return self.spelled(name, operands, [(of.kind, of)], attributes)[1][0]

    def item(self, array: Value, index: Value | int) -> Value:
        index = self.constant(index, Type("i32")) if isinstance(index, int) else index
        return self.view("ttg.memdesc_index", [array, index], self.shared[array].item)

    def laid_out(self, value: Value, layout: str | None = None) -> Value:
        """The value in a layout, by default the role's own."""
        if not value.shape:
            return value
        spelling = layouts.tensor(value.type, layout) if layout else self._spelling(value.type)
        if value.handle.type == self._parse("Type", spelling):
            return value
        if (key := ("ttg.convert_layout", value, spelling)) not in self._known:
            name = "ttg.local_load" if value in self.shared else key[0]
            self._known[key] = self.spelled(name, [value], [(value.type, spelling)])[1]
        return self._known[key][0]

    @contextmanager
    def partition(self, op: Any, number: int, captures: Sequence[Value]) -> Iterator[list[Value]]:
        """Fill a region that sees nothing of the function but what it captures."""
        outer, self._known = self._known, {}
        with self.region(op, number, [Type(str(x.handle.type)) for x in captures]) as arguments:
            for argument, capture in zip(arguments, captures, strict=True):
                argument.type = capture.type
                if capture in self.shared:
                    self.shared[argument] = self.shared[capture]
            yield arguments
        self._known = outer

    # The schedule's own ops

    def synchronize(self) -> None:
        """The role's warps wait for one another."""
        self.spelled("ttg.barrier", attributes={"addrSpace": _SHARED_MEMORY})

    def proxy_fence(self) -> None:
        """Orders a thread's accesses to shared memory with those of TMA and the matrix unit."""
        self.spelled("ttng.fence_async_shared", attributes={"bCluster": "false"})

    def store_shared(self, value: Value, buffer: Value) -> None:
        """For TMA or the matrix unit to read. Another warp may still be in the last such read."""
        self.synchronize()
        self.spelled("ttg.local_store", [value, buffer])
        self.proxy_fence()
        self.synchronize()

    def await_stores(self, *, only_reads: bool) -> None:
        flag = {"read_only": "unit"} if only_reads else {}
        self.spelled("ttng.async_tma_store_wait", attributes={"pendings": i32(0), **flag})

    def await_dots(self, values: Sequence[Value], pending: int) -> list[Value]:
        results, count = [(x.type, x.handle.type) for x in values], {"pendings": i32(pending)}
        return self.spelled("ttng.warp_group_dot_wait", values, results, count)[1]

    # The rules' ops

    def pure(
        self, name: str, operands: Sequence[Value], kind: Type, attributes: Attributes | None = None
    ) -> Value:
        """Waits count the dots, so no two may become one."""
        if name == "tt.dot":
            return self._dot(*operands, attributes=attributes or {})
        return super().pure(name, operands, kind, attributes)

    def create(
        self,
        name: str,
        operands: Sequence[Value],
        types: Sequence[Type],
        attributes: Attributes | None = None,
        regions: int = 0,
    ) -> _Created:
        attributes = dict(attributes or {})
        if name == "tt.trans":
            return self._transposed(operands[0], types[0], attributes)
        if name == "tt.descriptor_store":
            return self._store(*operands)
        if name in _CONTROL:
            return self._control(name, operands, types, attributes, regions)
        if name == "arith.constant" and types[0].shape:
            attributes["value"] = attributes["value"].replace(
                str(types[0]), self._spelling(types[0])
            )
        taken = given = None
        if name in ("tt.expand_dims", "tt.reduce") and 2 in map(
            _rank, (operands[0].type, types[0])
        ):
            vector = layouts.sliced(self.layout, int(attributes["axis"].split()[0]))
            taken, given = (None, vector) if name == "tt.reduce" else (vector, None)
        results = [(x, layouts.tensor(x, given) if given else self._spelling(x)) for x in types]
        operands = [self.laid_out(x, taken) for x in operands]
        return self.spelled(name, operands, results, attributes, regions)

    def _control(
        self,
        name: str,
        operands: Sequence[Value],
        types: Sequence[Type],
        attributes: Attributes,
        regions: int,
    ) -> _Created:
        """What can be packed is so where it enters or leaves a region."""
        given = [
            pairs.pack(x) if (pairs := self._pairs(x.type)) else self.laid_out(x) for x in operands
        ]
        op, results = self.spelled(name, given, list(map(self._passed, types)), attributes, regions)
        return op, list(map(self._taken, results, types))

    @contextmanager
    def region(self, op: Any, number: int, types: Sequence[Type] = ()) -> Iterator[list[Value]]:
        with super().region(op, number, [Type(self._passed(x)[1]) for x in types]) as arguments:
            for argument, kind in zip(arguments, types, strict=True):
                argument.type = self._passed(kind)[0]
            yield list(map(self._taken, arguments, types))

    def _pairs(self, kind: Type) -> Pairs | None:
        is_narrow = kind.element in ("f16", "bf16") and not self.halves
        return Pairs(self, kind) if is_narrow and self._fills_the_threads(kind) else None

    def _passed(self, kind: Type) -> tuple[Type, str]:
        return pairs.words if (pairs := self._pairs(kind)) else (kind, self._spelling(kind))

    def _taken(self, value: Value, kind: Type) -> Value:
        return pairs.unpack(value) if (pairs := self._pairs(kind)) else value

    def _fills_the_threads(self, kind: Type) -> bool:
        """In an accumulator's layout, which the present role has."""
        is_large = _rank(kind) == 2 and kind.shape[0] >= layouts.WARP_ROWS * self.warps
        return "mma" in self.layout and is_large and kind.shape[1] >= 8

    def _dot(self, lhs: Value, rhs: Value, acc: Value, *, attributes: Attributes) -> Value:
        _, columns = layouts.per_block(acc.shape, self.halves)
        layout = self.accumulator(columns, lhs.type.bits)
        if lhs not in self.shared:
            lhs = self.laid_out(lhs, layouts.left_operand(layout, lhs.type.bits))
        adds = self.constant(acc.constant != 0, Type("i1"))
        [product] = self.spelled(
            "ttng.warp_group_dot",
            [lhs, rhs, self.laid_out(acc, layout), adds],
            [(acc.type, layouts.tensor(acc.type, layout))],
            {**attributes, "inputPrecision": i32(0), "isAsync": "true"},
        )[1]
        return product

    def _transposed(self, value: Value, kind: Type, attributes: Attributes) -> _Created:
        if value in self.shared:
            order = {"order": i32_array((1, 0))}
            result = self.view("ttg.memdesc_trans", [value], self.shared[value].turned, order)
            return result.op, [result]
        if self._fills_the_threads(value.type):
            spell = functools.partial(
                layouts.linear_accumulator, value.type, self.warps, self.halves
            )
        else:
            spell = functools.partial(self.coalesced, value.type)
        before, after = spell(transposed=False), spell(transposed=True)
        result_type = kind, layouts.tensor(kind, after)
        return self.spelled("tt.trans", [self.laid_out(value, before)], [result_type], attributes)

    def _store(self, descriptor: Value, value: Value, *coordinates: Value) -> _Created:
        buffer = self.staging[descriptor]
        if value.shape != buffer.shape:
            left, right = self._column_halves(value)
            self._store(descriptor, left, *coordinates)
            *outer, column = coordinates
            return self._store(descriptor, right, *outer, column + left.shape[1])
        self.await_stores(only_reads=True)
        self.store_shared(value, buffer)
        operands = [descriptor, *coordinates, buffer]
        return self.spelled("ttng.async_tma_copy_local_to_global", operands)

    def _column_halves(self, matrix: Value) -> list[Value]:
        """Of a matrix that fills the threads. No element leaves its register."""
        steps = layouts.accumulator_steps(matrix.type, self.warps, ())
        rows, width = matrix.shape[0], matrix.shape[1] // 2

        def typed(shape: Shape, steps: layouts.Steps) -> tuple[Type, str]:
            kind = Type(matrix.element, shape)
            return kind, layouts.tensor(kind, layouts.linear(steps))

        stacked = [[[row, *divmod(column, width)] for row, column in each] for each in steps]
        turned = [[[row, column, half] for row, half, column in each] for each in stacked]
        halved = typed((rows, width), [[x[:2] for x in each if not x[2]] for each in turned])
        whole = self.laid_out(matrix, layouts.linear(steps))
        _, values = self.spelled("tt.reshape", [whole], [typed((rows, 2, width), stacked)])
        order = {"order": i32_array((0, 2, 1))}
        _, values = self.spelled("tt.trans", values, [typed((rows, width, 2), turned)], order)
        return self.spelled("tt.split", values, [halved] * 2)[1]

    def _spelling(self, kind: Type) -> str:
        if not kind.shape:
            return kind.element
        if _rank(kind) > 2:
            raise UnsupportedError(f"the explicit schedule has no layout for {kind}")
        layout = self.layout if _rank(kind) == 2 else layouts.sliced(self.layout, 1)
        return layouts.tensor(kind, layout)

    def _type(self, kind: Type) -> Any:
        return self._parse("Type", self._spelling(kind))


def _rank(kind: Type) -> int:
    return len(kind.shape)
