"""The chip computes what the host does, from the same C."""

import ctypes
import re
from pathlib import Path

import numpy as np
import pytest

from emulator import build
from emulator.checks.compiling import compiled, run
from emulator.machine import CHIPS

pytestmark = pytest.mark.emulator

SOURCE = Path(__file__).with_name("arithmetic.c")
FLAGS = "-fwrapv", "-ffp-contract=off", "-fno-math-errno"
ROWS = 8192


def cases():
    """The type of each case's result, and its text."""
    text = SOURCE.read_text().replace("#define CASE(", "#define UNUSED(")
    expanded = build.output("gcc", "-E", "-P", "-xc", "-", input=text)
    body = expanded[expanded.index("CASE(") :].partition("\n}")[0]
    return [(each.partition(",")[0], each) for each in body.split("CASE(")[1:]]


def operands(rng):
    """Random bits, small integers, and each float type's ordinary and extreme values."""
    pools = [rng.integers(0, 1 << 64, 64, np.uint64), rng.integers(-99, 99, 64).view(np.uint64)]
    pools += [np.array([(1 << n) - less for n in range(64) for less in (0, 1)], np.uint64)]
    for dtype in map(np.dtype, ("f2", "f4", "f8")):
        limits = np.finfo(dtype)
        edges = [0, 0.5, 1, 2.5, 3, np.inf, np.nan, limits.max, limits.max / 3, limits.tiny]
        edges += [limits.smallest_subnormal * n for n in (1, 3, 1000)] + [*rng.normal(0, 9, 13)]
        values = np.array(edges, dtype)
        pools.append(np.concatenate([values, -values]).view(f"u{dtype.itemsize}").astype(np.uint64))
    each = ROWS // 16
    rows = [rng.choice(pool, (each, 3)) for pool in [*pools, *pools[3:], np.concatenate(pools)]]
    return np.concatenate([*rows, rng.integers(0, 1 << 64, (ROWS - 10 * each, 3), np.uint64)])


@pytest.fixture(scope="module")
def known(tmp_path_factory):
    library = tmp_path_factory.mktemp("host") / "arithmetic.so"
    build.output("gcc", "-shared", "-fPIC", "-w", *FLAGS, SOURCE, "-lm", "-o", library)
    inputs, names = operands(np.random.default_rng(0)), cases()
    results = np.zeros((ROWS, len(names)), np.uint64)
    ctypes.CDLL(library).check(inputs.ctypes, results.ctypes, len(names), ROWS)
    return inputs, results, names


def agree(kind, found, wanted):
    """All NaNs are alike."""
    if not (match := re.fullmatch(r"f(\d+)(?:x(2))?", kind)):
        return found == wanted
    bits, count = int(match[1]), int(match[2] or 1)
    x, y = (
        each.copy().view(f"f{bits // 8}").reshape(len(each), -1)[:, :count]
        for each in (found, wanted)
    )
    return ((x == y) & (np.signbit(x) == np.signbit(y)) | np.isnan(x) & np.isnan(y)).all(1)


@pytest.mark.parametrize("is_uniform", [False, True], ids=["vector", "scalar"])
@pytest.mark.parametrize("chip", CHIPS)
def test_the_chip_agrees_with_the_host(known, chip, is_uniform):
    inputs, wanted, names = known
    kernel = compiled(chip, SOURCE.read_text(), *FLAGS, f"-DIS_UNIFORM={is_uniform:d}")
    found, threads = np.zeros_like(wanted), 1 if is_uniform else 64
    run(kernel, inputs, found, len(names), blocks=ROWS // threads, threads=threads)
    faults = [
        f"{text}: {found[row, at]:#x} for {wanted[row, at]:#x} from {list(map(hex, inputs[row]))}"
        for at, (kind, text) in enumerate(names)
        for row in np.flatnonzero(~agree(kind, found[:, at], wanted[:, at]))[:1]
    ]
    assert len(names) > 250
    assert not faults, "\n".join(faults)
