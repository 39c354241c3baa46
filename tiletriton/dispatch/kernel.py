"""The kernel object that users hold."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tiletriton.abi.kernel import Binary, Program
from tiletriton.base.listing import Listing
from tiletriton.dispatch.dispatcher import Dispatcher
from tiletriton.runtime.operators import eagerly, is_compiling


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

    def __str__(self) -> str:
        title = f"{self.name} for {self.target}{', tuned' if self.tuned else ''}"
        options = ", ".join(f"{name}={value}" for name, value in self.options.items())
        resources = (
            f"{self.registers} registers, {self.spilled_bytes} bytes spilled, "
            f"{self.shared_memory} bytes of shared memory"
        )
        return "\n  ".join(filter(None, [title, options, resources, self.route, *self.remarks]))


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
    )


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
        """The resources and the configuration of the variant for the example arguments."""
        program, binary, tuned = self._dispatcher.compiled()
        return report_of(program, binary, tuned=tuned)
