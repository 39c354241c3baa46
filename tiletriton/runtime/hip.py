"""AMD GPUs, through CuPy's ROCm build."""

from __future__ import annotations

from collections.abc import Callable

from tiletriton.errors import ArgumentError
from tiletriton.plan import Binary, Program
from tiletriton.runtime.arguments import Grid
from tiletriton.runtime.gpu import Gpu, Launcher


class Hip(Gpu):
    def chip_name(self) -> str:
        name = self.properties["gcnArchName"]
        return str(name.decode() if isinstance(name, bytes) else name)

    def current_query(self) -> Callable[[], int]:
        query: Callable[[], int] = self.runtime.getDevice
        return query

    def configure(self, function: int, program: Program, binary: Binary) -> None:
        """HIP needs no opt-in for shared memory, and fails the call that asks for one."""

    def launcher(self, grid: Grid, threads: int, *, dependent: bool) -> Launcher:
        if grid[0] * threads >= 1 << 32:
            raise ArgumentError(
                f"{grid[0]} blocks of {threads} threads exceed HIP's 2^32 work-items"
            )
        launch: Launcher = self.driver.launchKernel
        return launch
