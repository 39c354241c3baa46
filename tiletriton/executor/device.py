"""The CPU executor as a device."""

from __future__ import annotations

import math
import random
import time
from collections.abc import Sequence

import numpy as np

from tiletriton.abi.arguments import Array, ArrayList, Flat, Seed, Word, with_words
from tiletriton.abi.grid import Grid
from tiletriton.abi.kernel import GRID_ARGUMENTS, LOG_CAPACITY, LOG_HEADER, CompiledKernel, Program
from tiletriton.executor.batch import Launch
from tiletriton.executor.effects import TensorMap
from tiletriton.executor.interpreter import Interpreter
from tiletriton.executor.memory import Memory
from tiletriton.executor.progress import progress
from tiletriton.executor.table import Data, from_bits
from tiletriton.runtime import printing
from tiletriton.runtime.device import Device, Loaded, Packer, Run, evaluate

#: The blocks of a persistent kernel: an odd number, so that they don't divide the usual grids.
_LEAST_WAVE, _GREATEST_WAVE = 3, 127
_seeds = random.SystemRandom()


def _wave(blocks: int) -> int:
    """Few enough that each loops."""
    return min(blocks, max(_LEAST_WAVE, (blocks // 3 + 1) | 1), _GREATEST_WAVE)


class Cpu(Device):
    target = None

    def load(self, kernel: CompiledKernel) -> Loaded:
        return CpuKernel(kernel.program)

    def order(self, earlier: int, later: int) -> None:
        """A launch has ended by the time it returns."""

    def default_stream(self) -> int:
        return 0

    def time(self, run: Run, stream: int, *, flush_cache: bool) -> float:
        start = time.perf_counter()
        run(stream)
        return (time.perf_counter() - start) * 1e6


class CpuKernel(Loaded):
    globals: Data

    def __init__(self, program: Program, interpreter: Interpreter | None = None) -> None:
        self.program = program
        self._interpreter = interpreter or Interpreter(program.ttir)
        self._state = np.frombuffer(bytearray(program.state), np.uint8)
        self.globals = np.frombuffer(bytearray(program.globals), np.uint8)

    def packer(self, values: Sequence[Flat], grid: Grid, *, dependent: bool) -> Packer:
        def pack(words: Sequence[Word]) -> Run:
            filled = with_words(values, words)
            return lambda stream: self.run(filled, grid)

        return pack

    def run(self, values: Sequence[Flat], grid: Grid) -> None:
        program, memory = self.program, Memory()
        blocks = (_wave(math.prod(grid)), 1, 1) if program.options.persistent else grid
        blocks = blocks[0] * program.parts, blocks[1], blocks[2]
        words = self._map(values, memory)
        log = np.zeros(LOG_CAPACITY if program.prints else 0, np.uint8)
        scratch = np.zeros(program.scratch_size * math.prod(blocks), np.uint8)
        supplied = dict(zip(GRID_ARGUMENTS, grid, strict=True))
        buffers = {"state": self._state, "globals": self.globals, "log": log, "scratch": scratch}
        for name, data in buffers.items():
            if name in program.implicit:
                supplied[name] = memory.add(f"the kernel's {name} memory", data)

        maps = [
            TensorMap(
                words[each.base],
                evaluate(each.shape, words),
                tuple(n * each.element_size for n in (*evaluate(each.strides, words), 1)),
                each.block,
                each.round_to_tf32,
            )
            for each in program.descriptors
        ]
        passed: list[Data] = [words[parameter.position] for parameter in program.parameters]
        passed += [*maps, *(supplied[name] for name in program.implicit)]
        formals = self._interpreter.function.body.arguments
        arguments = [
            from_bits(value, formal.type) if isinstance(value, int) else value
            for value, formal in zip(passed, formals, strict=True)
        ]
        try:
            with progress(program.name, math.prod(blocks)) as advance:
                self._execute(Launch(memory, blocks, bool(program.prints), advance), arguments)
        except BaseException:
            # Otherwise a failed assertion would count as reported for ever.
            self._state[:] = np.frombuffer(program.state, np.uint8)
            raise
        finally:
            if program.prints:
                size = printing.used_bytes(log[:LOG_HEADER].tobytes())
                printing.show(log[:size].tobytes(), program.prints)

    def _execute(self, launch: Launch, arguments: Sequence[Data]) -> None:
        self._interpreter.launch(launch, arguments)

    def _map(self, values: Sequence[Flat], memory: Memory) -> list[int]:
        """Give every array an address."""
        words: list[int] = []
        for position, value in enumerate(values):
            if isinstance(value, Array):
                writable = position in self.program.written
                words.append(memory.add_array(value.label, value, writable=writable))
            elif isinstance(value, ArrayList):
                addresses = [
                    memory.add_array(a.label, a, writable=a.writable) for a in value.arrays
                ]
                table = np.frombuffer(value.table(addresses), np.uint8)
                words.append(memory.add("the table of a list", table, 8, writable=False))
            else:
                words.append(_seeds.getrandbits(32) if isinstance(value, Seed) else value)
        return words
