"""Kernels under the explicit schedule, on the executor and on a GPU."""

import pytest

from explicit.kernels import attention_case, product_case


@pytest.mark.parametrize("make", [product_case, attention_case])
def test_the_option_changes_no_result(device, rng, make):
    case = make(rng, [0, 1, 2, 5], tile=(128, 32, 32))
    device.launch(case.kernel, case.grid, *case.args, explicit=True)
    case.check()
