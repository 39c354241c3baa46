"""The releases of Triton that we have reviewed, and all that differs between them."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Callable
from importlib.machinery import PathFinder
from pathlib import Path
from typing import NamedTuple

from tiletriton.backends.triton import shared_passes as shared
from tiletriton.backends.triton.passes import Pass, Subject, dropped, required

_NO_CLUSTERS = "Our pass split-blocks divides tiles, among blocks that form no cluster."


class NvidiaPasses(NamedTuple):
    """The places in NVIDIA's list where the releases differ."""

    plan_clusters: tuple[Pass, ...]
    after_matmul: tuple[Pass, ...] = ()
    after_tma: tuple[Pass, ...] = ()
    after_mma: tuple[Pass, ...] = ()


class Release(NamedTuple):
    version: str
    nvidia_passes: Callable[[Subject], NvidiaPasses]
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
        after_matmul=(
            required(
                "nvidia.ttnvgpuir.check_matmul_two_cta",
                why="Tells later passes whether dots span two blocks.",
            ),
        ),
        after_tma=(launch_control,) * (capability >= 100),
        after_mma=(
            dropped("nvidia.ttnvgpuir.hoist_mbarrier_lifecycle", capability, why=_NO_CLUSTERS),
        ),
    )


RELEASES = {
    release.version: release
    for release in (
        Release("3.8.0", _passes_of_3_8, ping_pong_races=True, warp_groups_race=True),
        Release("3.9.0", _passes_of_3_9, ping_pong_races=False, warp_groups_race=False),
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
