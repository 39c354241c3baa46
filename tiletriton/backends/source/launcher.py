"""Writes the function that launches a port on torch tensors, after checking what it assumes."""

from __future__ import annotations

import ast
import itertools
import math
from collections.abc import Iterator, Sequence

from tiletriton.abi.arguments import VECTOR_BYTES, Array, ArrayList
from tiletriton.abi.kernel import Descriptor, Fact, Term
from tiletriton.abi.parameters import ConstantParameter, ListParameter, ScalarParameter
from tiletriton.backends.source.arguments import Argument
from tiletriton.backends.source.kernel import ALIGN, KernelText
from tiletriton.backends.source.layout import WIDTH, bracketed, lines_of
from tiletriton.backends.source.rules.floats import library_flushes
from tiletriton.base.dtypes import NUMBERS
from tiletriton.passes.unit import Unit

SPAN = '''def span(x):
    """The elements from a tensor's first to its last."""
    return sum((size - 1) * stride for size, stride in zip(x.shape, x.stride())) + 1'''


def spelled(value: object) -> str | None:
    """A constant as code. Types and the like have none, and a port does not take them."""
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    return repr(value) if type(value) in (bool, int, float, str, type(None)) else None


def is_taken(argument: Argument) -> bool:
    return bool(argument.slots or spelled(argument.value))


class Launcher:
    def __init__(
        self,
        unit: Unit,
        kernel: KernelText,
        arguments: Sequence[Argument],
        measured: Sequence[Fact],
    ) -> None:
        self._unit, self._kernel, self._measured = unit, kernel, measured
        self._arguments = list(filter(is_taken, arguments))
        self._slots = [slot for each in arguments for slot in each.slots]
        self._constants = [x for x in self._arguments if isinstance(x.parameter, ConstantParameter)]
        self._arrays = {x.name: x.value for x in arguments if isinstance(x.value, Array)}
        bases = {self._slots[each.base].name for each in kernel.descriptors.values()}
        self._pointers = [name for name in self._arrays if name in kernel.parameters]
        self._used = [name for name in self._arrays if name in bases or name in self._pointers]
        self.takes_seed = "seed" in kernel.parameters and len(self._slots) < len(measured)

    def write(self, name: str, kernel: str, resident: int) -> str:
        """`resident` is the number of blocks that fit one multiprocessor."""
        optional = list(itertools.takewhile(self._constants.__contains__, self._arguments[::-1]))
        formals = [
            f"{x.name}={spelled(x.value)}" if x in optional else x.name for x in self._arguments
        ]
        formals += ["seed=None"] * self.takes_seed
        steps = [*self._checks(), *self._preparations(resident)]
        times = f"{self._unit.schedule.parts} * " * (self._unit.schedule.parts > 1)
        grid = f"({times}grid[0], *grid[1:])" if times else "grid"
        grid = f"({times}programs,)" if self._unit.schedule.persistent else grid
        return "\n".join(
            [
                *bracketed(f"def {name}(", ["grid", *formals], "):", 0),
                *(line for step in steps for line in _printed(step)),
                *bracketed(f"{kernel}[{grid}](", [*self._actuals(), *self._options()], ")", 1),
            ]
        )

    def _checks(self) -> Iterator[str]:
        if self._constants:
            given, wanted = zip(*((x.name, spelled(x.value)) for x in self._constants), strict=True)
            yield from _equal_in_groups(given, [str(each) for each in wanted])
        used = {name: self._arrays[name] for name in self._used}
        yield from _chains({f"{name}.dtype": f"torch.{x.dtype}" for name, x in used.items()})
        yield from _chains({f"{name}.ndim": str(len(x.shape)) for name, x in used.items()})
        known = (slot for slot in self._slots if slot.fact.value is not None)
        yield from _chains({slot.source: str(slot.fact.value) for slot in known})
        yield from (
            f"assert {source} % {n} == 0" for source, n in self._divisors().items() if n > 1
        )
        if self._unit.function.small_arrays and self._pointers:
            spans = ", ".join(f"span({name})" for name in self._pointers)
            yield f"assert {f'max({spans})' if self._pointers[1:] else spans} < 2**31"
        for each in self._arguments:
            if isinstance(each.parameter, ListParameter):
                yield from _list_checks(each.name, each.parameter, self._unit.function.small_arrays)

    def _divisors(self) -> dict[str, int]:
        """What hints rest on, and the rows that a descriptor's stores would run past."""
        found = {}
        for position in sorted(self._kernel.needs.divisible):
            slot = self._slots[position] if position < len(self._slots) else None
            is_size = slot and slot.source != slot.name
            if slot and (is_size or slot.name in self._arrays):
                source = slot.source if is_size else f"{slot.name}.data_ptr()"
                found[source] = min(self._measured[position].divisor, VECTOR_BYTES)
        for name, each in self._kernel.descriptors.items():
            if f"{name}.store(" in self._kernel.functions[-1]:
                source, divisor = self._term(each.shape[-1]), VECTOR_BYTES // each.element_size
                found[source] = max(found.get(source, 1), divisor)
        return found

    def _term(self, term: Term) -> str:
        return str(term.value) if term.position is None else self._slots[term.position].source

    def _preparations(self, resident: int) -> Iterator[str]:
        for name in self._used:
            if (kind := self._arrays[name].dtype).startswith("uint"):
                yield f"{name} = {name}.view(torch.{kind[1:]})"
        for name, each in self._kernel.descriptors.items():
            yield f"{name} = {self._descriptor(each)}"
        for name in (x.name for x in self._arguments if isinstance(x.value, ArrayList)):
            yield f"{name}_table = [[x.data_ptr(), *x.shape, *x.stride()] for x in {name}]"
        if self.takes_seed:
            yield "seed = random.randrange(-(2**31), 2**31) if seed is None else seed"
        if self._unit.schedule.persistent:
            first = next(iter(self._arrays))
            count = f"torch.cuda.get_device_properties({first}.device).multi_processor_count"
            yield "grid_x, grid_y, grid_z = (*grid, 1, 1)[:3]"
            yield f"programs = {count} if {first}.is_cuda else 1"
            wave, parts = f"{resident} * " * (resident > 1) + "programs", self._unit.schedule.parts
            wave = f"max({wave} // {parts}, 1)" if parts > 1 else wave
            yield f"programs = min({wave}, math.prod(grid))"

    def _descriptor(self, descriptor: Descriptor) -> str:
        name = self._slots[descriptor.base].name
        shape = [self._term(each) for each in descriptor.shape]
        strides = [self._term(each) for each in descriptor.strides]
        block = f"[{', '.join(map(str, descriptor.block))}]"
        more = ", round_f32_to_tf32=True" * descriptor.round_to_tf32
        axes = range(len(self._arrays[name].shape))
        own = [f"{name}.shape[{n}]" for n in axes], [f"{name}.stride({n})" for n in axes[:-1]]
        if (shape, strides) == own:
            return f"TensorDescriptor.from_tensor({name}, {block}{more})"
        sizes = f"[{', '.join(shape)}], [{', '.join([*strides, '1'])}]"
        return f"TensorDescriptor({name}, {sizes}, {block}{more})"

    def _actuals(self) -> Iterator[str]:
        sources = {slot.name: slot.source for slot in self._slots}
        for each in self._arguments:
            if isinstance(each.value, ArrayList):
                sources[each.name] = (
                    f"torch.tensor({each.name}_table, device={each.name}[0].device)"
                )
            kind = each.parameter.dtype if isinstance(each.parameter, ScalarParameter) else None
            if kind and kind.startswith("uint"):
                half = f"2**{NUMBERS[kind].bits - 1}"
                sources[each.name] = f"(int({each.name}) ^ {half}) - {half}"
        sources[ALIGN] = f"math.gcd(16, {', '.join(x.source for x in self._kernel.aligned)})"
        return (sources.get(name, name) for name in self._kernel.parameters)

    def _options(self) -> Iterator[str]:
        schedule, function = self._unit.schedule, self._unit.function
        yield from (f"num_warps={schedule.warps}", f"num_stages={schedule.stages}")
        if schedule.max_registers and self._unit.target.vendor.inline_ptx:
            yield f"maxnreg={schedule.max_registers}"
        # Tile IR says where to fuse and where to flush, op by op.
        yield "enable_fp_fusion=False"
        if self._unit.target.vendor.inline_ptx and not library_flushes(function):
            yield "enable_reflect_ftz=False"
        if self._kernel.needs.has_assertions:
            yield from ("debug=True", "sanitize_overflow=False")


def _chains(wanted: dict[str, str]) -> Iterator[str]:
    """One assertion for all that must have one value."""
    for value in dict.fromkeys(wanted.values()):
        sources = [source for source, each in wanted.items() if each == value]
        for chunk in _chunks(sources, WIDTH - 20 - len(value)):
            yield f"assert {' == '.join(chunk)} == {value}"


def _list_checks(name: str, parameter: ListParameter, small_arrays: bool) -> Iterator[str]:
    array = parameter.element
    tests = [f"x.dtype == torch.{array.dtype}", f"x.ndim == {len(array.shape)}"]
    tests += [f"x.data_ptr() % {array.alignment} == 0", *["span(x) < 2**31"] * small_arrays]
    for form, facts in (("x.shape[{}]", array.shape), ("x.stride({})", array.strides)):
        for axis, fact in enumerate(facts):
            if fact.value is not None:
                tests.append(f"{form.format(axis)} == {fact.value}")
            elif fact.divisor > 1:
                tests.append(f"{form.format(axis)} % {fact.divisor} == 0")
    for chunk in _chunks(tests, WIDTH - 36 - len(name)):
        yield f"assert all({' and '.join(chunk)} for x in {name})"


def _equal_in_groups(names: Sequence[str], values: Sequence[str]) -> Iterator[str]:
    tests = [
        f"{x} != {x}" if v == 'float("nan")' else f"{x} == {v}"
        for x, v in zip(names, values, strict=True)
    ]
    for chunk in _chunks(tests, WIDTH - 12):
        yield f"assert {' and '.join(chunk)}"


def _chunks(items: Sequence[str], width: int) -> Iterator[list[str]]:
    """As many at a time as fit a line, with a short word between them."""
    chunk: list[str] = []
    for item in items:
        if chunk and len(" and ".join([*chunk, item])) > width:
            yield chunk
            chunk = []
        chunk.append(item)
    if chunk:
        yield chunk


def _printed(statement: str) -> Iterator[str]:
    if statement.startswith("assert") or len(statement) <= WIDTH - 4:
        return iter([f"    {statement}"])
    return lines_of(ast.parse(statement).body)
