"""Compiles programs into a cubin that needs no runtime of ours."""

from __future__ import annotations

from collections.abc import Sequence

from tiletriton.abi.kernel import Program
from tiletriton.backends.triton import assembler, ptx
from tiletriton.backends.triton.compilation import Compilation
from tiletriton.backends.triton.library import triton
from tiletriton.backends.triton.lowering.storage import lay_out_globals
from tiletriton.base.errors import UnsupportedError
from tiletriton.base.targets import Target
from tiletriton.ir.core import Global


def variables_of(module_globals: Sequence[Global]) -> list[ptx.Variable]:
    return [ptx.Variable(each.name, lay_out_globals([each])[0]) for each in module_globals]


def assemble(
    entries: Sequence[ptx.Entry], variables: Sequence[ptx.Variable], target: Target
) -> assembler.Assembled:
    chip = triton.backends.nvidia.compiler.sm_arch_from_capability(target.capability)
    return assembler.choose(target).assemble(ptx.link(entries, variables, chip), target)


class FreestandingCompilation(Compilation):
    """Its binary is a whole cubin, with this one kernel."""

    def __init__(
        self, program: Program, target: Target, name: str, variables: Sequence[ptx.Variable]
    ) -> None:
        super().__init__(program, target)
        self._name = name
        self._generator["binary"] = lambda _: assemble([self.entry()], variables, target)

    def entry(self) -> ptx.Entry:
        program, shared = self.program, self.allocated("shared")
        if program.descriptors or self.allocated("global_scratch_size"):
            message = "the kernel needs tensor maps or scratch memory from tiletriton's runtime"
            raise UnsupportedError(message, program.location)
        memory = shared, program.state, program.scratch_size
        return ptx.Entry(self._name, self.text("ptx"), *memory, program.parts)
