"""Races between blocks, and arguments that overlap."""

import cuda.tile as ct
import numpy as np
import pytest

from tiletriton.executor import interpreter

Order, Flag = ct.MemoryOrder, ct.Constant[bool]
RELAXED, ACQUIRE, RELEASE = Order.RELAXED, Order.ACQUIRE, Order.RELEASE
DEVICE = ct.MemoryScope.DEVICE


@pytest.fixture(autouse=True, params=[1, 1 << 18], ids=["in turn", "together"])
def batches(request, monkeypatch):
    monkeypatch.setattr(interpreter, "BATCH_ELEMENTS", request.param)


def zeros(*shape):
    return np.zeros(shape, np.int32)


@ct.kernel
def announce(flag, out, factor):
    ct.store(flag, (1, 2), 7 + ct.bid(0) * factor)
    ct.store(out, ct.bid(0), ct.load(flag, (1, 2), ()))


def test_two_writers(check):
    assert not check(announce, 4, zeros(3, 3), zeros(4), 0)
    assert check(announce, 4, zeros(3, 3), zeros(4), 1)

    @ct.kernel
    def kernel(out):
        ct.store(out, (1, 2), ct.bid(0))

    found = check(kernel, 2, zeros(3, 3))
    found.are("race", ("ct.store", "different values: block"), ("ct.store", "writes it here"))
    assert "`out`[1, 2]" in found[0].notes[0].text


@ct.kernel
def count(total, is_atomic: Flag):
    if is_atomic:
        ct.atomic_add(total, 0, 1)
    else:
        before = ct.load(total, 0, ())
        ct.store(total, 0, before + 1)


def test_an_update_without_an_atomic(check):
    assert not check(count, 9, zeros(1), True) + check(count, 1, zeros(1), False)
    found = check(count, 9, zeros(1), False)
    found.are("race", ("ct.load", "an update without an atomic"), ("ct.store", "writes it"))


@ct.kernel
def neighbours(x, y, counter, step):
    ct.store(x, ct.bid(0), ct.bid(0) + 1)
    ct.atomic_add(counter, 0, 1)
    ct.store(y, ct.bid(0), ct.gather(x, ct.bid(0) + step))


@pytest.mark.parametrize("step", [-1, 1])
def test_a_read_of_another_blocks_output(check, step):
    """The atomic acquires and releases, but no block waits for it."""
    assert not check(neighbours, 4, zeros(4), zeros(4), zeros(1), 0)
    found = check(neighbours, 4, zeros(4), zeros(4), zeros(1), step)
    found.are("race", ("ct.gather", "another block's output"), ("ct.store(x", "writes it"))


def locked(taking, leaving):
    @ct.kernel
    def kernel(lock, total):
        while ct.atomic_cas(lock, 0, 0, 1, memory_order=taking) == 1:
            pass
        before = ct.load(total, 0, 4)
        ct.store(total, 0, before + 1)
        ct.atomic_xchg(lock, 0, 0, memory_order=leaving)

    return kernel


@pytest.mark.parametrize(
    ("taking", "leaving", "flaws"),
    [
        (ACQUIRE, RELEASE, []),
        (RELAXED, RELEASE, [("atomic_cas", "is relaxed, and must acquire")]),
        (ACQUIRE, RELAXED, [("atomic_xchg", "is relaxed, and must release")]),
        (RELAXED, RELAXED, [("atomic_cas", "must acquire"), ("atomic_xchg", "must release")]),
    ],
)
def test_a_lock(check, taking, leaving, flaws):
    found = check(locked(taking, leaving), 5, zeros(1), total := zeros(4))
    assert total.tolist() == [5] * 4 and bool(found) == bool(flaws)
    if flaws:
        found.are("ordering", *flaws, ("ct.store", "block 0 writes"), ("ct.load", "block 1 reads"))


def last_block_sums(order):
    @ct.kernel
    def kernel(parts, counter, out):
        ct.store(parts, ct.bid(0), ct.bid(0) + 1)
        if ct.atomic_add(counter, 0, 1, memory_order=order) == 7:
            ct.store(out, 0, ct.sum(ct.load(parts, 0, 8)))

    return kernel


def test_the_last_block_acquires_from_all(check):
    out = zeros(1)
    assert not check(last_block_sums(Order.ACQ_REL), 8, zeros(8), zeros(1), out)
    assert out == 36
    [found] = check(last_block_sums(RELAXED), 8, zeros(8), zeros(1), out)
    assert found.kind == "ordering"


@ct.kernel
def chain(flags, sums, is_late: Flag):
    """Each block waits for the one after it."""
    me = ct.bid(0)
    while me < 3 and ct.load(flags, me + 1, (), memory_order=ACQUIRE, memory_scope=DEVICE) == 0:
        pass
    total = ct.gather(sums, me + 1) + ct.gather(sums, me + 2) + 1
    if not is_late:
        ct.store(sums, me, total)
    ct.store(flags, me, 1, memory_order=RELEASE, memory_scope=DEVICE)
    if is_late:
        ct.store(sums, me, total)


def test_a_release_covers_only_what_came_before_it(check):
    sums = zeros(4)
    assert not check(chain, 4, zeros(4), sums, False)
    assert sums.tolist() == [7, 4, 2, 1]
    assert {each.kind for each in check(chain, 4, zeros(4), zeros(4), True)} == {"race"}


def test_an_atomic_of_too_narrow_a_scope(check):
    @ct.kernel
    def kernel(total):
        ct.atomic_add(total, 0, 1, memory_scope=ct.MemoryScope.BLOCK)

    assert not check(kernel, 1, zeros(1))
    check(kernel, 2, zeros(1)).are("race", ("atomic_add", "scope"), ("atomic_add", "updates"))


@ct.kernel
def scatter(places, values, out):
    ct.scatter(out, ct.load(places, 0, 4), ct.load(values, 0, 4))


def test_a_scatter_to_one_place(check):
    places = np.array([0, 2, 1, 2], np.int32)
    assert not check(scatter, 1, places, places * 5, zeros(4))
    found = check(scatter, 1, places, np.arange(4, dtype=np.int32), zeros(4))
    found.are("scatter", ("ct.scatter", "both 1 and 3 to `out`[2]"))


@ct.kernel
def double(x, y):
    tile = ct.load(x, ct.bid(0), 4)
    ct.store(y, ct.bid(0), tile * 2)


def test_arguments_that_partly_overlap(check):
    memory = np.arange(1, 17, dtype=np.int32)
    assert not check(double, 4, memory, memory) + check(double, 2, memory[::2], memory[1::2])
    found = check(double, 1, memory[:4], memory[1:5])
    found.are(
        "overlap", ("ct.store", "`y` is written, and partly overlaps `x`"), ("ct.load", "`x`")
    )
    assert [each.kind for each in check(double, 2, memory[:8], memory[1:9])] == ["overlap", "race"]
