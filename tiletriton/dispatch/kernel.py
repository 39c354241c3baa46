"""The kernel object that users hold."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from tiletriton.abi.kernel import Binary, Estimate, Program
from tiletriton.base.errors import CompileError
from tiletriton.base.forking import COMPILING
from tiletriton.base.listing import Listing
from tiletriton.dispatch.dispatcher import Dispatcher
from tiletriton.runtime.operators import eagerly, is_compiling

if TYPE_CHECKING:
    from tiletriton.dispatch.jit import Example
    from tiletriton.profiling.causes import Cause


@dataclass(frozen=True)
class Report:
    """What the compiler made of a kernel. It prints as a few lines."""

    name: str
    target: str
    #: The whole configuration, as keyword arguments that reproduce it.
    options: dict[str, Any]
    #: Tuning chose the configuration.
    tuned: bool
    registers: int
    spilled_bytes: int
    shared_memory: int
    #: For each load and store of a view, how it was lowered and why.
    remarks: tuple[str, ...]
    #: For loops of dots on Hopper, whether they have an explicit schedule, and why not.
    route: str = ""
    #: What the cost model expects of a launch.
    estimate: Estimate | None = None
    _find_causes: Callable[[], Sequence[Cause]] = field(default=tuple, compare=False, repr=False)

    @functools.cached_property
    def causes(self) -> tuple[Cause, ...]:
        """What keeps it from the card's peak, the heaviest first. This needs the compiler."""
        return tuple(self._find_causes())

    def __str__(self) -> str:
        title = f"{self.name} for {self.target}{', tuned' if self.tuned else ''}"
        options = ", ".join(f"{name}={value}" for name, value in self.options.items())
        resources = (
            f"{self.registers} registers, {self.spilled_bytes} bytes spilled, "
            f"{self.shared_memory} bytes of shared memory"
        )
        causes = []
        # A process may have a warm cache and no compiler.
        with contextlib.suppress(CompileError):
            causes = [f"{n}. {x}".replace("\n", "\n     ") for n, x in enumerate(self.causes, 1)]
        lines = [
            title,
            options,
            resources,
            str(self.estimate or ""),
            self.route,
            *self.remarks,
            *causes,
        ]
        return "\n  ".join(filter(None, lines))


def report_of(program: Program, binary: Binary, *, tuned: bool) -> Report:
    return Report(
        program.name,
        program.target,
        program.options.chosen(),
        tuned,
        binary.registers,
        binary.spilled_bytes,
        binary.shared_memory,
        program.remarks,
        program.route,
        program.estimate,
    )


def _causes(example: Example) -> list[Cause]:
    with COMPILING:
        from tiletriton.profiling.diagnosis import diagnose_example

    values = example.signature.bind(example.call).values
    return diagnose_example(example.best()[0], values, example.names)


def _launch_bound(
    dispatcher: Dispatcher,
    grid: object,
    args: Sequence[object],
    dependent: bool,
    first: object,
    stream: object = None,
) -> None:
    """`first` keeps its variant loaded. `torch.compile` only heeds a frame that holds tensors, so
    `args` must be a parameter."""
    if is_compiling():
        eagerly(dispatcher.launch, grid, args, stream, dependent)
        return
    dispatcher.launch(grid, args, stream, dependent)


class Kernel:
    """A kernel, as `triton_kernel` and `load_kernel` return it. Threads may share one.

    Arguments with another alignment or other strides than the example's get their own variant,
    compiled on first use. An exported kernel refuses arguments that it has no variant for.
    """

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher

    def __repr__(self) -> str:
        return f"<tiletriton.Kernel {self._dispatcher.name or 'from bytecode'}>"

    def launch(
        self,
        grid: int | Sequence[int],
        *args: object,
        stream: object = None,
        dependent: bool = False,
    ) -> None:
        """Run the kernel on the device of its arrays.

        `stream` defaults to the current stream of the arrays' library. With `dependent`, the kernel
        may start before its predecessor on the stream ends (programmatic dependent launch).
        """
        if is_compiling():
            eagerly(self.launch, grid, *args, stream=stream, dependent=dependent)
            return
        self._dispatcher.launch(grid, args, stream, dependent)

    def bind(
        self, grid: int | Sequence[int], *args: object, dependent: bool = False
    ) -> Callable[..., None]:
        """Check, tune and pack a launch ahead. The result keeps `args`, and takes a `stream`.

        It looks at them again at each call, as a tensor can be given other memory in between.
        """
        first = self._dispatcher.find(grid, args, None, dependent)
        return functools.partial(_launch_bound, self._dispatcher, grid, args, dependent, first)

    def code(self, stage: str = "ttir", *, after: str | None = None) -> str:
        """One stage of the variant for the example arguments. See `code_triton`."""
        return Listing(self._dispatcher.code(stage, after), stage)

    def report(self) -> Report:
        """The variant for the example arguments: its configuration, and what slows it."""
        program, binary, tuned = self._dispatcher.compiled()
        report = report_of(program, binary, tuned=tuned)
        # An exported kernel has no example, and no Tile IR to find causes in.
        example = getattr(self._dispatcher, "example", None)
        return (
            replace(report, _find_causes=functools.partial(_causes, example)) if example else report
        )
