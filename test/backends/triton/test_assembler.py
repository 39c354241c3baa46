"""Code is assembled by a `ptxas` whose cubins the driver can load."""

import inspect
import re
from unittest import mock

import pytest
from launch_kernels import copy, matmul

import tiletriton
from tiletriton import ArraySpec, CompileError
from tiletriton.backends.triton import assembler
from tiletriton.backends.triton.library import triton
from tiletriton.base.cards import CARDS
from tiletriton.base.targets import TARGETS
from tiletriton.runtime.cuda import Cuda


def target_under(driver, name):
    """The target of a card, as the runtime finds it."""
    cupy, (major, minor) = mock.MagicMock(), divmod(TARGETS[name].capability, 10)
    cupy.cuda.runtime.getDeviceProperties.return_value = {
        "major": major,
        "minor": minor,
        "multiProcessorCount": CARDS[name].multiprocessors,
    }
    cupy.cuda.runtime.driverGetVersion.return_value = driver
    with mock.patch("ctypes.CDLL"):
        return Cuda(cupy, 0).target


@pytest.mark.parametrize(
    ("name", "driver", "cuda"),
    [("sm_90", 12040, 12), ("sm_100", 12080, 12), ("sm_120", 12090, 12), ("sm_100", 13000, 13)],
)
def test_the_cubin_is_no_newer_than_the_driver(name, driver, cuda):
    args = (ArraySpec((256, 256), "float16"),) * 3
    kernel = tiletriton.triton_kernel(matmul, args, target=target_under(driver, name))
    image = kernel._dispatcher.compiled()[1].image
    assert (b"Cuda compilation tools, release 13" in image) == (cuda == 13)
    assert re.search(r"\b(HGMMA|UTCHMMA|HMMA)\b", kernel.code("sass"))


@pytest.mark.parametrize(
    ("name", "driver"), [("sm_80", 12000), ("sm_90", 13010), ("sm_100", 14000)]
)
def test_a_card_shares_the_code_that_was_compiled_for_its_name(name, driver):
    assert target_under(driver, name) is TARGETS[name]


def test_an_assembler_that_the_user_names(monkeypatch):
    newer = assembler.choose(TARGETS["sm_100"])
    assert assembler.choose(TARGETS["sm_90"]) != newer
    monkeypatch.setenv("TRITON_PTXAS_PATH", newer.path)
    assert assembler.choose(TARGETS["sm_90"]) == newer


def test_a_missing_assembler(monkeypatch):
    class Tools:
        @property
        def ptxas(self):
            raise RuntimeError("Cannot find ptxas")

    monkeypatch.setattr(triton.knobs, "nvidia", Tools())
    with pytest.raises(CompileError, match="no ptxas for sm_80: Cannot find"):
        tiletriton.triton_kernel(copy, (ArraySpec((64,), "int8"),) * 2, target="sm_80", name="none")


def test_a_load_keeps_its_line_in_the_machine_code():
    sass = tiletriton.code_triton(
        copy, (ArraySpec((100,), "int8"),) * 2, stage="sass", target="sm_90"
    )
    source, first = inspect.getsourcelines(copy._pyfunc)
    [line] = [number for number, text in enumerate(source, first) if "ct.load" in text]
    assert re.findall(r", line (\d+)", sass[: sass.index("LDG")])[-1] == str(line)
