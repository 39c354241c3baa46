"""What the chip reports."""

import numpy as np
import pytest

from emulator import chip as loader
from emulator.checks.compiling import compiled, run
from emulator.chip import Fault
from emulator.machine import CHIPS

pytestmark = pytest.mark.emulator
on_each_chip = pytest.mark.parametrize("chip", CHIPS)


def assembled(chip, *lines):
    """%0 is the thread's result, %1 its offset, and %2 the array. v10, v11 and s30 are free."""
    text = "\\n".join(lines)
    source = f"""KERNEL(GLOBAL int *x) {{
      SHARED volatile int staged[64];
      staged[THREAD] = 0;
      asm volatile("{text}" : "=&v"(x[THREAD]) : "v"(4 * THREAD), "s"(x)
                   : "v10", "v11", "s30", "memory");
    }}"""
    return compiled(chip, source)


@on_each_chip
def test_an_access_outside_its_allocation(chip):
    kernel = compiled(chip, "KERNEL(GLOBAL int *x) { x[THREAD + 64 * BLOCK] = 1; }")
    run(kernel, np.zeros(128, np.int32), blocks=2)
    with pytest.raises(
        Fault, match=r"outside every allocation.* 508 bytes.*global_store.*block \(1, 0"
    ):
        run(kernel, np.zeros(127, np.int32), blocks=2)


def test_an_access_outside_shared_memory():
    with pytest.raises(Fault, match="outside the 256 of shared memory"):
        run(assembled("gfx942", "ds_read_b32 %0, %1 offset:4"), np.zeros(64, np.int32))


GLOBAL = "global_load_dword v10, %1, %2", "global_load_dword v11, %1, %2"
SHARED = "ds_read_b32 v10, %1", "ds_read_b32 v11, %1"
SCALAR = "s_load_dword s30, %2, 0", "ds_read_b32 v11, %1"
RDNA = "global_load_b32 v10, %1, %2", "global_load_b32 v11, %1, %2"


@pytest.mark.parametrize(
    ("chip", "loads", "use", "enough", "too_little"),
    [
        ("gfx942", GLOBAL, "%0, v10", "s_waitcnt vmcnt(1)", "s_waitcnt lgkmcnt(0)"),
        ("gfx942", GLOBAL, "%0, v11", "s_waitcnt vmcnt(0)", "s_waitcnt vmcnt(1)"),
        ("gfx942", GLOBAL, "v11, 0", "s_waitcnt vmcnt(0)", "s_waitcnt vmcnt(1)"),
        ("gfx90a", SHARED, "%0, v10", "s_waitcnt lgkmcnt(1)", "s_waitcnt lgkmcnt(2)"),
        ("gfx950", SCALAR, "%0, s30", "s_waitcnt lgkmcnt(0)", "s_waitcnt lgkmcnt(1)"),
        ("gfx1100", RDNA, "%0, v10", "s_waitcnt vmcnt(1)", "s_waitcnt_vscnt null, 0"),
        ("gfx1201", RDNA, "%0, v11", "s_wait_loadcnt 0", "s_wait_loadcnt 1"),
        ("gfx1201", SCALAR, "%0, s30", "s_wait_kmcnt 0", "s_wait_dscnt 0"),
    ],
)
def test_a_register_is_used_before_its_wait(chip, loads, use, enough, too_little):
    x = np.zeros(64, np.int32)
    run(assembled(chip, *loads, enough, f"v_mov_b32 {use}"), x)
    with pytest.raises(Fault, match=r"[vs]\d+ is (read|written) before the wait.*v_mov_b32"):
        run(assembled(chip, *loads, too_little, f"v_mov_b32 {use}"), x)


@pytest.mark.parametrize("wait", ["s_waitcnt vmcnt(0)", "s_nop 0"])
def test_a_copy_into_shared_memory_arrives_with_its_wait(wait):
    copy = "s_mov_b32 m0, 0", "global_load_lds_dword %1, %2"
    kernel = assembled("gfx950", *copy, wait, "ds_read_b32 %0, %1", "s_waitcnt lgkmcnt(0)")
    run(kernel, x := np.arange(64, dtype=np.int32))
    assert (x.tolist() == [*range(64)]) == ("vmcnt" in wait)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("v_cubeid_f32 %0, %1, %1, %1", "unknown instruction: v_cubeid_f32"),
        ("v_add_f32 %0, %1, %1 mul:2", "unknown modifier mul: v_add_f32"),
        ("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 2), 1", "unknown instruction: s_setreg"),
    ],
)
def test_what_is_not_emulated_does_not_load(line, cause):
    with pytest.raises(Fault, match=cause):
        assembled("gfx942", line)


def test_a_kernel_that_never_ends(monkeypatch):
    monkeypatch.setattr(loader, "_MOST_INSTRUCTIONS", 100_000)
    with pytest.raises(Fault, match="too large to emulate"):
        run(
            compiled("gfx942", "KERNEL(GLOBAL volatile int *x) { while (!*x) {} }"),
            np.zeros(1, "i4"),
        )
