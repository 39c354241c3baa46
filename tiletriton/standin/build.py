"""From a module's bytecode to one cubin with all its kernels and variables."""

from __future__ import annotations

from collections.abc import Sequence

from tiletriton.abi.kernel import Program
from tiletriton.backends.triton import cubin
from tiletriton.backends.triton.cubin import FreestandingCompilation
from tiletriton.backends.triton.limits import Resource, first_excess
from tiletriton.backends.triton.ptx import Variable
from tiletriton.base.errors import CompileError, TileTritonError
from tiletriton.base.options import Options
from tiletriton.base.targets import Target
from tiletriton.driver import pipeline
from tiletriton.driver.job import Job
from tiletriton.driver.stated import stated
from tiletriton.ir.core import Function
from tiletriton.ir.reader import read
from tiletriton.standin.request import Cubin, Remarks, Request

#: Triton-to-Tile-IR's autotuner skips a configuration only if it finds these words.
_EXCESSES = {
    Resource.SHARED_MEMORY: "it uses too much shared data ({:#x} bytes, {:#x} max)",
    Resource.TENSOR_MEMORY: "allocated tmem out of resource: {} vs {}",
}


def build(request: Request) -> Cubin:
    module, target = read(request.bytecode), request.target.freestanding()
    variables = cubin.variables_of(module.globals)
    entries = [function for function in module.functions if function.is_entry]
    kernels = [_compile(request.bytecode, each, variables, target) for each in entries]
    remarks = tuple(
        Remarks(function.name, kernel.program.remarks)
        for function, kernel in zip(entries, kernels, strict=True)
    )
    if len(kernels) == 1:
        return Cubin(kernels[0].binary().image, remarks)
    try:
        linked = cubin.assemble([each.entry() for each in kernels], variables, target)
    except RuntimeError as error:
        raise CompileError(f"can't link the module: {error}") from error
    return Cubin(linked.image, remarks)


def _compile(
    bytecode: bytes, function: Function, variables: Sequence[Variable], target: Target
) -> FreestandingCompilation:
    attempts: list[FreestandingCompilation] = []

    def attempt(program: Program, target: Target) -> FreestandingCompilation:
        attempts[:] = [FreestandingCompilation(program, target, function.name, variables)]
        return attempts[0]

    # The front end chooses the grid, and passes no tensor maps.
    options = Options(persistent=False, tma=False)
    try:
        pipeline.build(Job(bytecode, function.name, stated(function), target, options), attempt)
    except TileTritonError as error:
        error.location = error.location or function.location
        # Without a cause, it did not fit.
        if attempts and isinstance(error, CompileError) and error.__cause__ is None:
            excess = first_excess(attempts[0])
            if excess and (words := _EXCESSES.get(excess.resource)):
                error.message += f": {words.format(excess.needed, excess.available)}"
        raise type(error)(error.message, error.location) from None
    return attempts[0]
