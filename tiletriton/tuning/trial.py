"""One compiled kernel, loaded to run on a sandbox alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tiletriton.abi.arguments import word_of
from tiletriton.abi.grid import Grid
from tiletriton.abi.kernel import CompiledKernel
from tiletriton.runtime.device import Run
from tiletriton.tuning.sandbox import Sandbox
from tiletriton.tuning.workbench import Bytes


class Trial:
    def __init__(self, kernel: CompiledKernel, sandbox: Sandbox, grid: Grid) -> None:
        silent = tuple(replace(site, format="") for site in kernel.program.prints)
        self._kernel = kernel._replace(program=replace(kernel.program, prints=silent))
        self._sandbox, self._grid = sandbox, grid
        self._run: Run | None = None

    def prepare(self) -> Run:
        sandbox = self._sandbox
        # Loading again is what resets a kernel's globals.
        if self._run is None or sandbox.accesses.has_globals:
            loaded = sandbox.bench.device.load(self._kernel)
            pack = loaded.packer(sandbox.values, self._grid, dependent=False)
            self._run = pack([*map(word_of, sandbox.values)])
        return self._run

    def time(self) -> float:
        """The microseconds of one launch, with the L2 cache flushed."""
        run, bench = self.prepare(), self._sandbox.bench
        self._sandbox.restore()
        return bench.device.time(run, bench.stream, flush_cache=True)

    def output(self) -> list[Bytes]:
        self._sandbox.poison()
        self.time()
        return self._sandbox.contents()

    def gives(self, expected: Sequence[Bytes]) -> bool:
        self._sandbox.poison()
        self.time()
        return self._sandbox.holds(expected)
