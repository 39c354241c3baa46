"""Devices, and the marks for tests that need a GPU, the emulated card or Julia.

Such a test skips with the reason. `TILETRITON_TEST_REQUIRE=gpu,emulator,julia` makes it fail.
"""

import contextlib
import os

import numpy as np
import pytest
from devices import Executor, Gpu
from emulator import build

from tiletriton.runtime.devices import why_no_gpu


def _why_no_julia():
    from tiletriton.frontends.cutile_julia import why_not_installed

    return why_not_installed()


_REQUIREMENTS = {"gpu": why_no_gpu, "emulator": build.why_not, "julia": _why_no_julia}
#: The emulated cards that `device` stands for.
_EMULATED = os.environ.get("TILETRITON_TEST_CHIPS", "gfx942").lower().replace(",", " ").split()


def pytest_itemcollected(item):
    if "plug_in" in getattr(item, "fixturenames", ()):
        item.add_marker("emulator")


def pytest_runtest_setup(item):
    required = os.environ.get("TILETRITON_TEST_REQUIRE", "").split(",")
    for mark, why_not in _REQUIREMENTS.items():
        if item.get_closest_marker(mark) and (reason := why_not()):
            (pytest.fail if mark in required else pytest.skip)(f"needs {mark}: {reason}")


@pytest.fixture(scope="session", autouse=True)
def _private_cache_and_verified_passes(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TILETRITON_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("TILETRITON_VERIFY", "1")
        yield


@pytest.fixture
def plug_in():
    """Puts two emulated cards into this machine. Takes a chip's name, or a `Card`."""
    from emulator.plugging import plugged_in

    with contextlib.ExitStack() as stack:
        yield lambda card: stack.enter_context(plugged_in(card))


@pytest.fixture
def rocm(plug_in):
    return plug_in("gfx942")


@pytest.fixture(
    params=[
        "sm_90",
        "gfx942",
        *(pytest.param(f"emulated-{chip}", marks=pytest.mark.emulator) for chip in _EMULATED),
        pytest.param("gpu", marks=pytest.mark.gpu),
    ]
)
def device(request):
    kind, _, chip = request.param.partition("-")
    if chip:
        request.getfixturevalue("plug_in")(chip)
    return Gpu() if kind in ("gpu", "emulated") else Executor(kind)


@pytest.fixture
def rng():
    return np.random.default_rng(0)
