"""What each release of Triton makes of an explicit schedule that has no registers to spare."""

from explicit.kernels import gradients_case

import tiletriton


def test_the_dots_of_a_crowded_loop_get_no_address_from_local_memory(rng):
    case = gradients_case(rng, 6)
    kernel = tiletriton.triton_kernel(case.kernel, case.args, target="sm_90", grid=4096)
    assert kernel.report().options["explicit"]
    sass = kernel.code("sass")
    assert "R2UR" not in sass[sass.index("HGMMA") : sass.rindex("HGMMA")]
