"""Control flow, diagnostics and launches that Triton can't take as they are."""

import re

import cuda.tile as ct
import numpy as np
import processes
import pytest
from assembler import module

import tiletriton


def count_to_twelve(out, rows, columns):
    count = 0
    for _ in range(rows):
        for _ in range(columns):
            count += 1
            if count == 12:
                ct.store(out, 0, count)


@ct.kernel
def nested_count(out):
    count_to_twelve(out, 3, 4)


def test_a_branch_in_nested_loops_is_reached(device):
    out = np.zeros(1, np.int32)
    device.launch(nested_count, 1, out)
    assert out[0] == 12


def test_amd_range_analysis_keeps_a_reachable_branch_not_run():
    args = (np.zeros(1, np.int32),)
    code = tiletriton.code_triton(nested_count, args, stage="amdgcn", target="gfx942")
    assert re.search(r"(global|buffer)_store_dword", code)


def test_return_inside_a_branch(device):
    @ct.kernel
    def kernel(out):
        me = ct.bid(0)
        if me % 2 == 0:
            ct.store(out, (me, 0), 1)
            if me == 2:
                return
        elif me == 3:
            return
        ct.store(out, (me, 1), 2)

    out = np.zeros((4, 2), np.int32)
    device.launch(kernel, 4, out)
    assert out.tolist() == [[1, 2], [0, 2], [1, 0], [0, 0]]


def wander(n):
    """Plain Python, and also a tile function."""
    total, i = 0, 0
    while True:
        i += 1
        if i % 3 == 0:
            continue
        j = 0
        while j < i:
            j += 1
            if (i + j + n) % 5 == 0:
                break
            if j % 2 == 0:
                if n % 2 == 1:
                    continue
                total += 100
            elif total > n + 50:
                return -total
            total += j
        for k in range(i):
            if k == n % 4:
                continue
            total += k
        if i > n % 7:
            break
    return total


@pytest.mark.parametrize("options", [{}, {"persistent": True}], ids=str)
def test_nested_break_continue_and_return(device, options):
    @ct.kernel
    def kernel(out):
        ct.store(out, ct.bid(0), wander(ct.bid(0)))

    out, wanted = np.zeros(200, np.int32), [wander(n) for n in range(200)]
    device.launch(kernel, 200, out, **options)
    assert out.tolist() == wanted
    assert min(wanted) < 0 < max(wanted)


def test_return_from_a_loop_ends_the_kernel(device):
    """Block n returns in iteration n, unless the loop has ended by then."""
    with module("*i32") as k:
        me, one = k.GetTileBlockId("i32", "i32", "i32")[0], k.constant("i32", 1)
        cell = k.Offset("*i32", k.parameters[0], me)

        def when(a, b, leave):
            branch = k.If([], k.CmpI("i1", a, b, "EQUAL", "Signed"))
            for end in (leave, k.Yield):
                with k.block(branch):
                    end()
            branch.done()

        loop = k.Loop(["i32"], [k.constant("i32", 0)])
        with k.block(loop, "i32") as (i,):
            when(i, me, k.Return)
            when(i, k.constant("i32", 2), lambda: k.Break([i]))
            k.Continue([k.AddI("i32", i, one)])
        k.StorePtrTko("token", cell, *loop.done())
    out = np.full(5, -1, np.int32)
    device.launch(k.bytecode, 5, out)
    assert out.tolist() == [-1, -1, -1, 2, 2]


def test_print_takes_a_format_and_prints_once(device, capfd):
    @ct.kernel
    def kernel(x):
        ct.printf('100%% "x" = %.1f, block %d\n', ct.load(x, (0, 0), (2, 2)), ct.bid(0))

    device.launch(kernel, 1, np.arange(4, dtype=np.float32).reshape(2, 2), num_warps=4)
    assert capfd.readouterr().out == '100% "x" = [[0.0, 1.0], [2.0, 3.0]], block 0\n'


@ct.kernel
def all_positive(x):
    ct.assert_(ct.load(x, ct.bid(0), 1024) > 0, "x must be positive")


def test_assertion_shows_its_text_when_every_thread_fails(device):
    device.launch(all_positive, 64, np.ones(65536, np.float32))
    if not device.is_gpu:
        with pytest.raises(tiletriton.KernelError, match=r"control.py:\d+: .*x must be positive"):
            device.launch(all_positive, 64, np.zeros(65536, np.float32))
        return
    # A failed assertion leaves the process's GPU context unusable.
    script = (
        "import devices, numpy, test_traps_control as t;"
        "devices.Gpu().launch(t.all_positive, 64, numpy.zeros(65536, 'f'))"
    )
    child = processes.start(script)
    output = "".join(child.communicate())
    assert child.returncode
    assert re.search(r"(?=.*control.py:\d+).*x must be positive", output)


@ct.kernel
def count_blocks(counter):
    ct.atomic_add(counter, ct.arange(512, dtype=ct.int32), 1)


@pytest.mark.parametrize("grid", [0, (1, 0), (1, 1, 0)], ids=str)
def test_a_zero_grid_dimension_does_not_become_one(device, grid):
    counter = np.zeros(512, np.int32)
    with pytest.raises(tiletriton.ArgumentError, match="grid"):
        device.launch(count_blocks, grid, counter)
    assert not counter.any()


@pytest.mark.parametrize("warps", [1, 8])
def test_a_block_has_as_many_threads_as_its_code_expects(device, warps):
    counter = np.zeros(512, np.int32)
    device.launch(count_blocks, (3, 2, 2), counter, num_warps=warps)
    assert (counter == 12).all()


@pytest.mark.parametrize(("chip", "lanes"), [("gfx942", 64), ("gfx1100", 32)])
def test_amd_block_size_follows_the_wavefront_not_run(chip, lanes):
    args = (np.zeros(512, np.int32),)
    code = tiletriton.code_triton(count_blocks, args, stage="amdgcn", target=chip, num_warps=4)
    assert re.search(rf"\.max_flat_workgroup_size: {4 * lanes}\b", code)


def test_two_scratch_pointers_follow_the_declared_arguments():
    """The launcher relies on this order. One argument is left here, the array's address."""
    with module("*i32") as k:
        k.StorePtrTko("token", k.parameters[0], k.constant("i32", 1))
    args = (np.zeros(1, np.int32),)
    ptx = tiletriton.code_triton(k.bytecode, args, stage="ptx", target="sm_90")
    amdgcn = tiletriton.code_triton(k.bytecode, args, stage="amdgcn", target="gfx942")
    assert len(re.findall(r"^\s*\.param \.u64", ptx, re.MULTILINE)) == 3
    assert amdgcn.count("global_buffer") == 3
