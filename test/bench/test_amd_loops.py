"""Our inner loops for gfx942 keep up with hand-written Triton's."""

import pytest

from bench import amd

LISTING = """
.LBB0_1:                                ; =>This Loop Header: Depth=1
\tbuffer_load_dword v0, v1, s[0:3], 0 offen
.LBB0_2:                                ;   Parent Loop BB0_1 Depth=1
                                        ; =>  This Inner Loop Header: Depth=2
\tbuffer_load_dwordx4 v[0:3], v1, s[0:3], 0 offen
\ts_waitcnt vmcnt(0)
; %bb.3:                                ;   in Loop: Header=BB0_2 Depth=2
\tds_write2st64_b64 v4, v[0:1], v[2:3]
\ts_cbranch_scc1 .LBB0_2
; %bb.4:                                ;   in Loop: Header=BB0_1 Depth=1
\ts_barrier
    .max_flat_workgroup_size: 256
    .vgpr_count:     130
"""


def test_the_figures_of_a_listing():
    assert amd.figures(LISTING, 0) == (4, 1, 1, 3)


@pytest.mark.parametrize("name", ["matmul f16 128x128", "matmul f16 128x256", "causal attention"])
def test_dots(name):
    ours, theirs = amd.compare(name)
    assert ours.instructions <= 1.1 * theirs.instructions
    assert ours.lds_kib <= theirs.lds_kib
    assert ours.waves >= theirs.waves
