"""From TTGIR to optimized LLVM IR for NVIDIA's chips: Triton's lowering, and then LLVM's passes."""

from __future__ import annotations

from typing import Any

from tiletriton.backends.triton import preconditions
from tiletriton.backends.triton.library import native, triton
from tiletriton.backends.triton.passes import Pass, Subject, optimization, required

_TRIPLE = "nvptx64-nvidia-cuda"
#: What the lowering notes in the module, by the names that later stages know.
_NOTES = {
    "num_warps": "ttg.total-num-warps",
    "shared": "ttg.shared",
    "tmem_size": "ttg.tensor_memory_size",
    "global_scratch_size": "ttg.global_scratch_memory_size",
}


def lowering(subject: Subject, ptx_version: int) -> list[Pass]:
    capability = subject.target.capability
    own = subject.release.nvidia_lowering(capability, ptx_version)
    tidy = "LLVM is slow on the structs that the lowering packs tiles into."
    return [
        required("ttgpuir.combine_tensor_select_and_if", why="A tile's select is a branch's."),
        required("ttgpuir.allocate_warp_groups", False, why="Numbers the warps of each role."),
        required("convert.scf_to_cf", why="Turns loops into jumps."),
        required("gluon.inliner", why="Also folds the jumps that it finds."),
        required(
            "nvidia.ttgpuir.allocate_shared_memory_nv",
            capability,
            ptx_version,
            why="Places each buffer.",
        ),
        required(
            "nvidia.ttnvgpuir.allocate_tensor_memory",
            why="Places each accumulator.",
            when=preconditions.has_tensor_memory,
        ),
        *own.after_allocation,
        required(
            "nvidia.ttnvgpuir.proxy_fence_insertion",
            capability,
            why="Orders the threads' accesses to shared memory with TMA's. An explicit schedule "
            "has its own fences.",
            when=preconditions.is_automatic,
        ),
        required(
            "nvidia.ttnvgpuir.tmem_barrier_insertion",
            why="Orders uses of tensor memory.",
            when=preconditions.has_tensor_memory,
        ),
        *own.to_llvm,
        required(
            "nvidia.ttnvgpuir.initialize_ws_cluster_barriers",
            capability,
            ptx_version,
            why="Prepares the barriers at which the roles of a cluster meet.",
            when=preconditions.is_cluster,
        ),
        required("ttgpuir.canonicalize_llvm_ir", why=tidy),
        required("common.cse", why=tidy),
        required("nvidia.ttnvgpuir.warp_specialize_to_llvm", why="Sends each warp to its role."),
        required("nvidia.ttnvgpuir.nvgpu_to_llvm", why="Writes the inline assembly."),
        required("common.canonicalizer", why=tidy),
        required("common.cse", why=tidy),
        required("common.symbol_dce", why="Drops the library functions that are not called."),
        required("convert.nvvm_to_llvm", why="Writes the rest of the inline assembly."),
        optimization(
            "llvmir.di_scope",
            when=lambda _: not triton.knobs.compilation.disable_line_info,
            why="Keeps the source's lines.",
        ),
    ]


def notes(module: Any) -> dict[str, int]:
    """Of a module that has been lowered."""
    found = {name: module.get_int_attr(attribute) for name, attribute in _NOTES.items()}
    return {name: value for name, value in found.items() if value is not None}


def optimized(module: Any, subject: Subject, options: Any) -> str:
    llvm, compiler = native.llvm, triton.backends.nvidia.compiler
    capability = subject.target.capability
    llvm.init_targets()
    context = llvm.context()
    translated = llvm.to_module(module, context)
    chip = compiler.sm_arch_from_capability(capability), compiler.get_features(options, capability)
    settings = subject.release.prepare_llvm(triton, translated, _TRIPLE, *chip)
    if native.nvidia.has_extern_deps(translated):
        llvm.link_extern_libs(translated, [path for _, path in options.extern_libs])
    is_scalar = not preconditions.can_pack_arithmetic(subject)
    llvm.optimize_module(translated, llvm.OPTIMIZE_O3, disable_slp_vectorizer=is_scalar, **settings)
    return str(translated)
