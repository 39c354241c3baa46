"""The steps from bytecode to `@triton.jit` source."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from tiletriton.abi.kernel import Fact
from tiletriton.abi.parameters import Binding, ConstantParameter
from tiletriton.backends.source.arguments import Argument, arguments_of
from tiletriton.backends.source.constants import Probe, is_alike, name_constants
from tiletriton.backends.source.module import Port, write_module
from tiletriton.backends.triton import wgmma
from tiletriton.base.cards import occupancy
from tiletriton.base.errors import TileTritonError
from tiletriton.base.forking import COMPILING
from tiletriton.driver import cache, pipeline
from tiletriton.driver.job import Job
from tiletriton.ir.core import Bounded, Op, Value
from tiletriton.ir.reader import read
from tiletriton.ir.traits import Trait
from tiletriton.passes.canonical.unroll import trips_to_unroll
from tiletriton.passes.emit import rebuilding
from tiletriton.passes.manager import PassManager
from tiletriton.passes.order import Pass
from tiletriton.passes.scheduled import persistent
from tiletriton.passes.unit import Unit

#: Gives the bytecode for another value of the constant that has this number among the bindings.
Retranslate = Callable[[int, int | float], bytes]


def port(job: Job, bindings: Sequence[Binding], retranslate: Retranslate) -> Port:
    """`bindings` pair the arguments with the parameters as the front end declared them."""
    # Triton's language has no words for an explicit schedule.
    job = replace(job, options=replace(job.options, explicit=False))
    if job.target.matrix_instruction == "wgmma" and _refills_an_operand(job):
        job = replace(job, options=replace(job.options, num_stages=1))
    program, binary = cache.build(job)
    arguments, measured = arguments_of(bindings), job.specialization.facts
    with COMPILING:
        unit = pipeline.read_unit(replace(job, options=program.options))
        name_constants(unit.function, list(_probes(unit, job, arguments, retranslate)))
        facts = tuple(slot.fact for each in arguments for slot in each.slots)
        unit.function.facts = facts + (Fact(),) * (len(measured) - len(facts))
        pipeline.run_passes(unit, manager := _Passes())
        resident = occupancy(
            job.target, binary.threads, binary.registers, binary.shared_memory
        ).blocks
        return write_module(unit, arguments, measured, manager.unrolled, resident)


def _refills_an_operand(job: Job) -> bool:
    """We mend that in the PTX, which a port can't. So it does without the pipeline."""
    has_dots = cache.lower(job).dots > 0
    return has_dots and wgmma.refills_an_operand(cache.render(job, "ttgir", None, ()))


def _probes(
    unit: Unit, job: Job, arguments: Sequence[Argument], retranslate: Retranslate
) -> Iterator[Probe]:
    for number, (name, parameter, value, *_) in enumerate(arguments):
        if not isinstance(parameter, ConstantParameter) or isinstance(value, bool):
            continue
        if not isinstance(value, int | float):
            continue
        for other in dict.fromkeys((value * 2 or value + 1, type(value)(value / 2) or value * 4)):
            try:
                function = read(retranslate(number, other)).entry(job.name)
            except TileTritonError:
                continue
            if is_alike(unit.function, function):
                yield Probe(name, value, other, function)
                break


class _Passes(PassManager):
    """Leaves to Triton's language what it has words for: loops then stay as they were written."""

    def __init__(self) -> None:
        super().__init__()
        self.unrolled: dict[Op, int] = {}

    def run(self, passes: Mapping[str, Pass], unit: Unit) -> None:
        own: dict[str, Pass] = {
            "unroll": self._ask_to_unroll,
            "persistent": _make_persistent,
        }
        # The rules share values and order the blocks by themselves, and a sum stays `tl.sum`.
        kept = (name for name in passes if name not in ("cse", "block-order", "fuse-reductions"))
        super().run({name: own.get(name, passes[name]) for name in kept}, unit)

    def _ask_to_unroll(self, unit: Unit) -> bool:
        for loop in unit.function.body.find(Trait.COUNTED) if unit.options.unroll else ():
            if len(trips := trips_to_unroll(unit.analyses, loop) or ()) > 1:
                self.unrolled[loop] = len(trips)
        return False


def _make_persistent(unit: Unit) -> bool:
    """Assumptions keep the lines that name the block ids, and spare the grid's sizes a sign."""
    if not unit.schedule.persistent:
        return False
    _assume_results(unit, "get_tile_block_id", 0)
    persistent.run(unit)
    _assume_results(unit, "implicit", 1)
    return True


def _assume_results(unit: Unit, name: str, least: int) -> None:
    for op, emit in rebuilding(unit.function.body):
        emit.ops.append(op)
        for place, value in enumerate(op.results if op.name == name else ()):
            op.results[place], bounds = Value(value.type, op), {"predicate": Bounded(least, None)}
            emit.op("assume", [value.type], bounds, source=op.results[place]).adopt([value])
    unit.analyses.clear()
