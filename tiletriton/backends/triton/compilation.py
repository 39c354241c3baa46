"""Runs Triton's stages on a program, in process: our pass lists, then its code generator."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Callable
from typing import Any

from tiletriton.abi.kernel import Binary, Program, TensorMapLayout
from tiletriton.backends.triton import (
    amd_llvm,
    amd_passes,
    assembler,
    nvidia_llvm,
    nvidia_passes,
    passes,
    wgmma,
)
from tiletriton.backends.triton.diagnostics import reporting
from tiletriton.backends.triton.explicit.passes import GLUON
from tiletriton.backends.triton.library import RELEASE, native, pass_binding, triton
from tiletriton.base.forking import COMPILING
from tiletriton.base.targets import NVIDIA, Target

Stages = dict[str, Callable[[Any], Any]]
_WARP_GROUP = 4


def _options(backend: Any, program: Program, **more: object) -> Any:
    """What Triton's code generator reads."""
    return backend.parse_options(
        {
            "arch": program.target.replace("_", ""),
            "num_warps": program.options.num_warps,
            "num_ctas": program.cluster,
            # Tile IR says where to fuse and where to flush, op by op.
            "enable_fp_fusion": False,
            "enable_reflect_ftz": False,
            **more,
        }
    )


def _with_true_lines(ptx: str) -> str:
    """LLVM counts the lines of inline assembly, such as a load's, on from the source's line."""
    block, mark = r"(?s)// begin inline asm.*?// end inline asm", r"\n\s*\.loc\s.*"
    return re.sub(block, lambda found: re.sub(mark, "", found[0]), ptx)


def _nvidia_stages(
    backend: Any, program: Program, target: Target, metadata: dict[str, Any]
) -> Stages:
    version = assembler.choose(target).ptx_version
    options = _options(backend, program, ptx_version=version)
    subject = passes.Subject(program, target, RELEASE)

    def make_llir(module: Any) -> str:
        _apply("llir", nvidia_llvm.lowering(subject, version), subject, module)
        metadata.update(nvidia_llvm.notes(module))
        return nvidia_llvm.optimized(module, subject, options)

    def make_ptx(llir: str) -> str:
        ptx = _with_true_lines(backend.make_ptx(llir, metadata, options, target.capability))
        if metadata["refills_an_operand"]:
            ptx = wgmma.with_barriers_after_waits(wgmma.with_synchronous_dots(ptx))
        # An explicit schedule orders its own writes, and its groups share no barrier.
        elif RELEASE.warp_groups_race and metadata["num_warps"] > _WARP_GROUP and not program.gluon:
            ptx = wgmma.with_barriers_after_waits(ptx)
        if metadata["num_warps"] == 1:
            # This orders a warp's accesses too, and takes no turn at the barrier unit.
            ptx = re.sub(r"\bbar\.sync\s+0;", "bar.warp.sync -1;", ptx)
        return assembler.assemblable(ptx, target)

    return {
        "llir": make_llir,
        "ptx": make_ptx,
        "binary": lambda ptx: assembler.choose(target, ptx).assemble(ptx, target),
    }


def _amd_stages(backend: Any, program: Program, target: Target, metadata: dict[str, Any]) -> Stages:
    blocks, warps = program.options.occupancy, program.options.num_warps
    # A compute unit has four execution units.
    waves = min(max(blocks * warps // 4, 1), 8) if blocks and warps else None
    rest = metadata, _options(backend, program, waves_per_eu=waves)
    return {
        "llir": lambda module: amd_llvm.with_hidden_zeros(backend.make_llir(module, *rest)),
        "amdgcn": lambda llir: backend.make_amdgcn(llir, *rest),
        "binary": lambda text: assembler.Assembled(
            backend.make_hsaco(text, *rest),
            assembler.largest(r"\.vgpr_count:\s*(\d+)", text),
            assembler.largest(r"\.private_segment_fixed_size:\s*(\d+)", text),
        ),
    }


class Compilation:
    """One program on its way through Triton. Stages run when they are first asked for."""

    def __init__(self, program: Program, target: Target) -> None:
        self.program, self.target = program, target
        gpu = triton.backends.compiler.GPUTarget(
            target.vendor.runtime, target.capability or target.name, target.warp_size
        )
        self._backend = triton.compiler.make_backend(gpu)
        #: Triton's stages note what they find here.
        self._metadata: dict[str, Any] = program.options.chosen() | {"num_ctas": program.cluster}
        self._outputs: dict[str, Any] = {}
        # Not from `add_stages`, which would apply the hooks that users set for their own kernels.
        generator = _nvidia_stages if target.vendor == NVIDIA else _amd_stages
        self._generator = generator(self._backend, program, target, self._metadata)

    def text(self, stage: str) -> str:
        """A stage's text. Later stages change the MLIR module in place, so ask in order."""
        if stage == "sass":
            cubin = self.binary().image
            with reporting(stage, self.program):
                return assembler.disassemble(cubin)
        return str(self._run(stage))

    def allocated(self, memory: str) -> int:
        """How much the kernel takes of a memory, which goes by Triton's name for it."""
        self._run("llir")
        return int(self._metadata.get(memory) or 0)

    def binary(self) -> Binary:
        assembled, metadata = self._run("binary"), self._metadata
        return Binary(
            image=bytes(assembled.image),
            threads=metadata["num_warps"] * self.target.warp_size,
            shared_memory=self.allocated("shared"),
            registers=assembled.registers,
            spilled_bytes=assembled.spilled_bytes,
            global_scratch=self.allocated("global_scratch_size"),
            tensor_maps=tuple(
                TensorMapLayout(tuple(each["block_size"]), each["swizzle"])
                for each in metadata["tensordesc_meta"] or ()
            ),
        )

    def _run(self, last: str) -> Any:
        with COMPILING:
            current = self.program.gluon or self.program.ttir
            stages = {"ttir": self._make_ttir, "ttgir": self._make_ttgir, **self._generator}
            for stage, run in stages.items():
                if stage not in self._outputs:
                    with reporting(stage, self.program):
                        self._outputs[stage] = run(current)
                current = self._outputs[stage]
                if stage == last:
                    return current
        raise KeyError(last)

    def _make_ttir(self, text: str) -> Any:
        context = native.ir.context()
        native.ir.load_dialects(context)
        self._backend.load_dialects(context)
        with tempfile.NamedTemporaryFile("w", suffix=".ttir", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            module = native.ir.parse_mlir_module(file.name, context)
        module.context = context
        self._apply_passes("ttir", module)
        return module

    def _make_ttgir(self, module: Any) -> Any:
        if self.target.vendor == NVIDIA and (most := self.program.options.max_registers):
            module.set_attr("ttg.maxnreg", native.ir.builder(module.context).get_int32_attr(most))
        self._apply_passes("ttgir", module)
        self._metadata["tensordesc_meta"] = module.get_tensordesc_metadata()
        is_hopper = self.target.matrix_instruction == "wgmma"
        may_refill = is_hopper and self.program.dots > 0 and not self.program.gluon
        self._metadata["refills_an_operand"] = may_refill and wgmma.refills_an_operand(str(module))
        return module

    def _apply_passes(self, stage: str, module: Any) -> None:
        subject = passes.Subject(self.program, self.target, RELEASE)
        _apply(stage, pass_list(stage, subject), subject, module)


def _apply(stage: str, entries: list[passes.Pass], subject: passes.Subject, module: Any) -> None:
    manager = native.ir.pass_manager(module.context)
    manager.enable_debug()
    for entry in passes.chosen(entries, subject):
        pass_binding(entry.binding)(manager, *entry.arguments)
    manager.run(module, f"make_{stage}")


def pass_list(stage: str, subject: passes.Subject) -> list[passes.Pass]:
    """Every entry for the stage "ttir" or "ttgir", whether it runs or not."""
    if subject.program.gluon:
        return GLUON if stage == "ttgir" else []
    if subject.target.vendor == NVIDIA:
        return (nvidia_passes.ttir if stage == "ttir" else nvidia_passes.ttgir)(subject)
    return (amd_passes.ttir if stage == "ttir" else amd_passes.ttgir)(subject)
