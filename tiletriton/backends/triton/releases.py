"""The releases of Triton that we have reviewed, and all that differs between them."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Callable
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, NamedTuple

from tiletriton.backends.triton import preconditions
from tiletriton.backends.triton import shared_passes as shared
from tiletriton.backends.triton.passes import Pass, Subject, dropped, required

_NO_CLUSTERS = "Our pass split-blocks divides tiles, among blocks that form no cluster."
_LOWERS = "Lowers each op."
_CHECK_TWO_BLOCKS = required(
    "nvidia.ttnvgpuir.check_matmul_two_cta", why="Tells later passes whether dots span two blocks."
)


class NvidiaPasses(NamedTuple):
    """The places in NVIDIA's list where the releases differ."""

    plan_clusters: tuple[Pass, ...]
    after_matmul: tuple[Pass, ...] = ()
    after_tma: tuple[Pass, ...] = ()
    after_mma: tuple[Pass, ...] = ()


class NvidiaLowering(NamedTuple):
    """The same for the list that ends in LLVM's dialect."""

    after_allocation: tuple[Pass, ...]
    to_llvm: tuple[Pass, ...]


class Release(NamedTuple):
    version: str
    nvidia_passes: Callable[[Subject], NvidiaPasses]
    #: Takes the capability and the version of PTX.
    nvidia_lowering: Callable[..., NvidiaLowering]
    #: Takes Triton, a module of LLVM, and its triple, chip and features. Gives the module its data
    #: layout, and returns the settings of LLVM's optimizer.
    prepare_llvm: Callable[..., dict[str, object]]
    #: LLVM's SLP vectorizer reorders a sum of bf16 on Hopper (LLVM's issue 203741).
    slp_reorders_sums: bool
    #: AMD's ping-pong schedule for eight warps overwrites shared memory too early (11696).
    ping_pong_races: bool
    #: No barrier follows the wait for Hopper's MMA, though other warps may still be in it (11047).
    warp_groups_race: bool


def _passes_of_3_8(subject: Subject) -> NvidiaPasses:
    return NvidiaPasses((dropped("nvidia.ttnvgpuir.plan_cta", why=_NO_CLUSTERS),))


def _passes_of_3_9(subject: Subject) -> NvidiaPasses:
    capability = subject.target.capability
    assert capability is not None
    launch_control = dropped("nvidia.ttnvgpuir.lower_clc", why="No kernel cancels a launch.")
    return NvidiaPasses(
        plan_clusters=(
            dropped("nvidia.ttnvgpuir.assign_cga_layouts", why=_NO_CLUSTERS),
            shared.REMOVE_CONVERSIONS,
            dropped("nvidia.ttnvgpuir.optimize_cta_locality", why=_NO_CLUSTERS),
        ),
        after_matmul=(_CHECK_TWO_BLOCKS,),
        after_tma=(launch_control,) * (capability >= 100),
        after_mma=(
            dropped("nvidia.ttnvgpuir.hoist_mbarrier_lifecycle", capability, why=_NO_CLUSTERS),
        ),
    )


def _lowering_of_3_8(*chip: int) -> NvidiaLowering:
    return NvidiaLowering(
        (_CHECK_TWO_BLOCKS,), (required("nvidia.ttgpuir.to_llvmir", *chip, False, why=_LOWERS),)
    )


def _lowering_of_3_9(*chip: int) -> NvidiaLowering:
    return NvidiaLowering(
        after_allocation=(),
        to_llvm=(
            required("nvidia.ttgpuir.membar", *chip, why="Orders uses of shared memory."),
            required(
                "nvidia.ttnvgpuir.tmem_wait_insertion",
                why="Awaits uses of tensor memory.",
                when=preconditions.has_tensor_memory,
            ),
            required("nvidia.ttnvgpuir.cluster_barrier_mbar_allocator", why="Places barriers."),
            required("ttgpuir.allocate_global_scratch_memory", why="Places scratch memory."),
            required("nvidia.ttgpuir.to_llvmir", *chip, why=_LOWERS),
        ),
    )


def _llvm_of_3_8(triton: Any, module: Any, *machine: str) -> dict[str, object]:
    triton._C.libtriton.nvidia.set_short_ptr()
    triton._C.libtriton.llvm.attach_datalayout(module, *machine)
    return {}


def _llvm_of_3_9(triton: Any, module: Any, *machine: str) -> dict[str, object]:
    flags = triton.backends.nvidia.compiler.get_llvm_flags()
    triton._C.libtriton.llvm.attach_datalayout(module, *machine, flags)
    return {"flags": flags, "expand_masked_div_rem": True}


RELEASES = {
    release.version: release
    for release in (
        Release(
            "3.8.0",
            _passes_of_3_8,
            _lowering_of_3_8,
            _llvm_of_3_8,
            slp_reorders_sums=True,
            ping_pong_races=True,
            warp_groups_race=True,
        ),
        Release(
            "3.9.0",
            _passes_of_3_9,
            _lowering_of_3_9,
            _llvm_of_3_9,
            slp_reorders_sums=False,
            ping_pong_races=False,
            warp_groups_race=False,
        ),
    )
}


def installed_version() -> str | None:
    """The version of the Triton that a compile would use, found without importing it."""
    return getattr(sys.modules.get("triton"), "__version__", None) or _version_on_disk()


@functools.cache
def _version_on_disk() -> str | None:
    """Not from the package's metadata: several distributions install a `triton`."""
    spec = PathFinder.find_spec("triton")
    if spec is None or spec.origin is None:
        return None
    found = re.search(r"__version__ = ['\"](.+)['\"]", Path(spec.origin).read_text("utf-8"))
    return found[1] if found else None
