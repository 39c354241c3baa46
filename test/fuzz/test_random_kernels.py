"""A few random kernels against NumPy. `fuzz.campaign` runs thousands."""

import collections
import functools

import pytest

from fuzz import generator
from fuzz.features import Feature
from tiletriton.ir.optable import TILE_IR_OPS as OPS
from tiletriton.ir.reader import read

SEEDS = (*range(24), 113, 137, 146, 203, 259, 372)
#: Ops that the generator does not reach. Most have no spelling in cuTile Python.
NOT_GENERATED = {
    *("alloca", "get_global", "get_tensor_shape", "mulhii", "fpowi", "mmaf_scaled", "print_tko"),
    *("int_to_ptr", "ptr_to_int", "ptr_to_ptr", "memory_fence_alias_tko"),
    *(name for name in OPS if name.startswith(("gdc_", "multimem_"))),
}


seeded = functools.cache(generator.seeded)


def check(device, case):
    assert not case.check(device), case


@pytest.mark.parametrize("seed", SEEDS)
def test_seeded_kernel(device, seed):
    check(device, seeded(seed))


@pytest.mark.parametrize("seed", [69, 103, 134, 151, 214, 1061, 1252, 1460, 1561, 2975])
def test_a_kernel_that_triton_or_llvm_gets_wrong_unaided(device, seed):
    check(device, seeded(seed))


def test_every_feature_is_reached():
    reached = set().union(*(generator.seeded(seed).features for seed in range(600)))
    assert reached == set(Feature)


def test_op_coverage(capsys):
    bodies = (read(seeded(seed).bytecode()).entry().body for seed in SEEDS)
    counts = collections.Counter(op.name for body in bodies for op in body.walk())
    with capsys.disabled():
        print(f"\nrandom kernels hold {counts.total()} ops, of {len(counts)} of {len(OPS)} kinds")
    assert OPS.keys() - counts.keys() == NOT_GENERATED


def test_a_wrong_element_and_a_stray_byte_are_noticed():
    case = seeded(0)
    wanted = case.expected()
    found = wanted.copy()
    found[-1] ^= 1
    assert case.differences(found, wanted) == ["bytes outside every array"]
    assert case.differences(case.memory(), wanted)
