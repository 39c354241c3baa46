"""The one import of Triton: runs its stages in process, on a program's TTIR."""

from __future__ import annotations

import contextlib
import importlib
import os
import re
import subprocess
import sys
import tempfile
import threading
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tiletriton.errors import CompileError, Location
from tiletriton.plan import Binary, Program, TensorMapLayout
from tiletriton.targets import Target

PINNED_VERSION = "3.8.0"


def _import_triton() -> Any:
    install = f"pip install --force-reinstall triton=={PINNED_VERSION}"
    try:
        module = importlib.import_module("triton")
    except ImportError as error:
        raise CompileError(f"Triton is missing: run `{install}`") from error
    if module.__version__ != PINNED_VERSION:
        # ROCm's PyTorch brings a Triton of its own, under the same import name.
        raise CompileError(
            f"tiletriton needs Triton {PINNED_VERSION}, but {module.__version__} is installed: "
            f"run `pip uninstall -y pytorch-triton-rocm triton-rocm`, then `{install}`"
        )
    return module


triton = _import_triton()
ir, passes = triton._C.libtriton.ir, triton._C.libtriton.passes

#: LLVM's options are global, and diagnostics go to the process's standard error.
_LOCK = threading.RLock()
_DIAGNOSTIC = re.compile(r'^(?:loc\(")?(.*?)"?:(\d+):\d+\)?: error: (.*)', re.MULTILINE)


class _Overlay:
    """An object with some attributes replaced, which leaves the original as it is."""

    def __init__(self, original: object, **replacements: object) -> None:
        self._original = original
        vars(self).update(replacements)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)


def _amd_make_ttgir(original: Any, *, buffer_ops: bool) -> Callable[..., Any]:
    """AMD's `make_ttgir` with our settings. Triton's knobs are process-wide, so it gets a copy.

    Buffer atomics can't compile an exchange, buffer accesses reach only 2 GiB, and the pass that
    folds comparisons trusts a range analysis that is wrong for nested loops.
    """
    names = original.__globals__
    knobs, amd = names["knobs"], names["amd"]
    settings = _Overlay(knobs.amd, use_buffer_ops=buffer_ops, use_buffer_atomics=False)
    ttgpuir = _Overlay(amd.passes.ttgpuir, add_fold_true_cmpi=lambda manager: None)
    private = {
        "knobs": _Overlay(knobs, amd=settings),
        "amd": _Overlay(amd, passes=_Overlay(amd.passes, ttgpuir=ttgpuir)),
    }
    return types.FunctionType(original.__code__, names | private)


def _make_ttir(module: Any, metadata: dict[str, Any]) -> Any:
    """Triton's first stage without its `combine` pass, which reassociates arithmetic."""
    manager = ir.pass_manager(module.context)
    passes.common.add_canonicalizer(manager)
    passes.ttir.add_reorder_broadcast(manager)
    passes.common.add_cse(manager)
    passes.ttir.add_triton_licm(manager)
    manager.run(module, "make_ttir")
    return module


def _without_negations(ptx: str) -> str:
    """ptxas forgets an operand's `neg` when it fuses two minima or maxima into one instruction."""
    if not re.search(r"\b(min|max)\.s(16|32)\b", ptx):
        return ptx
    negation = r"\bneg\.s(16|32)\s+(%\w+), (%\w+);"
    return re.sub(negation, r"not.b\1 \2, \3; add.s\1 \2, \2, 1;", ptx)


def _triton_options(program: Program, target: Target) -> dict[str, Any]:
    options = program.options
    assert options.num_warps is not None
    chosen: dict[str, Any] = {
        "arch": target.name.replace("_", ""),
        "num_warps": options.num_warps,
        "num_stages": options.num_stages,
        "num_ctas": options.num_ctas,
        # Tile IR says where to fuse and where to flush, op by op.
        "enable_fp_fusion": False,
        "enable_reflect_ftz": False,
        "maxnreg": options.max_registers,
        "kpack": options.kpack if target.packs_k else None,
        "matrix_instr_nonkdim": options.matrix_instr_nonkdim,
    }
    if options.occupancy:
        # A compute unit has four execution units.
        chosen["waves_per_eu"] = min(max(options.occupancy * options.num_warps // 4, 1), 8)
    return chosen


class Compilation:
    """One program on its way through Triton. Stages run when they are first asked for."""

    def __init__(self, program: Program, target: Target) -> None:
        self._program, self._target = program, target
        gpu = triton.backends.compiler.GPUTarget(
            target.vendor.runtime, target.capability or target.name, target.warp_size
        )
        self._backend = backend = triton.compiler.make_backend(gpu)
        options = backend.parse_options(_triton_options(program, target))
        self._metadata: dict[str, Any] = {"target": gpu, **vars(options)}
        self._stages: dict[str, Callable[..., Any]] = {}
        backend.add_stages(self._stages, options, triton.backends.compiler.Language.TRITON)
        self._stages["ttir"] = _make_ttir
        if target.vendor.buffer_ops:
            make_ttgir = _amd_make_ttgir(backend.make_ttgir, buffer_ops=program.small_arrays)
            self._stages["ttgir"] = lambda module, metadata: make_ttgir(module, metadata, options)
        else:
            make_ptx = self._stages["ptx"]
            self._stages["ptx"] = lambda *source: _without_negations(make_ptx(*source))
            self._stages["cubin"] = self._assemble_ptx
        self._outputs: dict[str, Any] = {}

    def text(self, stage: str) -> str:
        """A stage's text. Later stages change the MLIR module in place, so ask in order."""
        if stage == "sass":
            return _run_tool(
                triton.knobs.nvidia.nvdisasm.path, self._run("cubin"), "-c", "-g"
            ).stdout
        return str(self._run(stage))

    def shared_memory(self) -> int:
        self._run("llir")
        return int(self._metadata["shared"])

    def shares_memory_across_blocks(self) -> bool:
        return "mapa" in self._run("llir")

    def binary(self) -> Binary:
        image, metadata = self._run(self._backend.binary_ext), self._metadata
        if assembly := self._outputs.get("amdgcn"):
            metadata["registers"] = _number(r"\.vgpr_count:\s*(\d+)", assembly)
            metadata["spilled"] = _number(r"\.private_segment_fixed_size:\s*(\d+)", assembly)
        return Binary(
            image=bytes(image),
            threads=metadata["num_warps"] * self._target.warp_size,
            shared_memory=metadata["shared"],
            registers=metadata["registers"],
            spilled_bytes=metadata["spilled"],
            global_scratch=metadata["global_scratch_size"] or 0,
            tensor_maps=tuple(
                TensorMapLayout(tuple(each["block_size"]), each["swizzle"])
                for each in metadata["tensordesc_meta"] or ()
            ),
        )

    def _run(self, last: str) -> Any:
        with _LOCK:
            current = None
            for stage, run in self._stages.items():
                if stage not in self._outputs:
                    with self._reporting(stage):
                        source = self._parse() if current is None else current
                        self._outputs[stage] = run(source, self._metadata)
                current = self._outputs[stage]
                if stage == last:
                    return current
        raise KeyError(last)

    def _parse(self) -> Any:
        context = ir.context()
        ir.load_dialects(context)
        self._backend.load_dialects(context)
        with tempfile.NamedTemporaryFile("w", suffix=".ttir", encoding="utf-8") as file:
            file.write(self._program.ttir)
            file.flush()
            module = ir.parse_mlir_module(file.name, context)
        module.context = context
        return module

    @contextlib.contextmanager
    def _reporting(self, stage: str) -> Iterator[None]:
        """Turn a failed stage into one error, with MLIR's first diagnostic and its source line.

        Only the verifying stage is silenced: were a later one to abort, its words would be lost.
        """
        with _captured_stderr() if stage == "ttir" else contextlib.nullcontext(str) as captured:
            try:
                yield
            except (RuntimeError, ValueError) as error:
                found = _DIAGNOSTIC.search(captured())
                where = Location(found[1], int(found[2])) if found else self._program.location
                cause = found[3] if found else str(error).partition("\n")[0]
                raise CompileError(
                    f"Triton failed at {stage} for {self._target.name}: {cause}", where
                ) from error

    def _assemble_ptx(self, ptx: str, metadata: dict[str, Any]) -> bytes:
        """Triton's own step keeps ptxas's report of registers and spills to itself."""
        from triton.backends.nvidia.compiler import get_ptxas, sm_arch_from_capability

        capability = self._target.capability
        # ptxas takes only ASCII, even in comments, and no escaped quote in a file's name.
        plain = re.sub(r"\\.", lambda escape: "?" if escape[0] == '\\"' else escape[0], ptx)
        source = plain.encode("ascii", "replace")
        with tempfile.TemporaryDirectory() as folder:
            cubin = Path(folder, "kernel.cubin")
            flags = ["-v", "-lineinfo", "--fmad=false", "--regAllocOptLevel=2", "-o", str(cubin)]
            flags.append(f"--gpu-name={sm_arch_from_capability(capability)}")
            report = _run_tool(get_ptxas(capability).path, source, *flags).stderr
            metadata["registers"] = _number(r"Used (\d+) registers", report)
            metadata["spilled"] = _number(r"(\d+) bytes spill stores", report)
            return cubin.read_bytes()


def _number(pattern: str, text: str) -> int:
    return max(map(int, re.findall(pattern, text)), default=0)


def _run_tool(path: str, data: bytes, *flags: str) -> subprocess.CompletedProcess[str]:
    with tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        done = subprocess.run(
            [path, *flags, file.name], capture_output=True, text=True, errors="replace", check=False
        )
    if done.returncode:
        raise RuntimeError(
            f"{Path(path).name} exited with {done.returncode}: {done.stderr.strip()}"
        )
    return done


@contextlib.contextmanager
def _captured_stderr() -> Iterator[Callable[[], str]]:
    """Hold back what native code writes to standard error. What is not read is passed on."""
    sys.stderr.flush()
    with tempfile.TemporaryFile() as file:
        saved = os.dup(2)
        os.dup2(file.fileno(), 2)

        def take() -> str:
            file.seek(0)
            text = file.read().decode(errors="replace")
            file.truncate(0)
            return text

        try:
            yield take
        finally:
            os.dup2(saved, 2)
            os.close(saved)
            if rest := take():
                sys.stderr.write(rest)
