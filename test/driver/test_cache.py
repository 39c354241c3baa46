"""The disk cache, and what may go wrong with it."""

import errno
import os
import signal
import stat
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import processes
import pytest
from launch_kernels import copy, ramp, scale

import tiletriton
from tiletriton.base.codec import Format
from tiletriton.driver import disk, pipeline

BLOB = Format("binary", 1, bytes)


@pytest.fixture(autouse=True)
def folder(monkeypatch, tmp_path):
    yield from processes.fresh_cache(monkeypatch, tmp_path / "a cäche")


@pytest.fixture
def compiles(monkeypatch):
    """The jobs that reached the compiler."""
    jobs, lower = [], pipeline.lower
    monkeypatch.setattr(pipeline, "lower", lambda job: jobs.append(job) or lower(job))
    return jobs


def entries(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def doubles(**options):
    """Launch as a new process would."""
    processes.forget()
    x, y = ramp(), np.zeros(200, np.float32)
    tiletriton.triton_kernel(scale, (x, y, 2.0), **options).launch(4, x, y, 2.0)
    np.testing.assert_array_equal(y, 2 * x)


def test_a_warm_process_needs_no_compiler():
    script = """
        import tiletriton
        from launch_kernels import ramp, scale
        kernel = tiletriton.triton_kernel(scale, (ramp(), ramp(), 2.0), target="sm_90")
        print(kernel.report())
    """
    cold = processes.run(script)
    assert cold.startswith("scale for sm_90")
    assert processes.run(script, without=processes.COMPILERS) == cold


def test_the_key_covers_all_that_decides_the_code(compiles, monkeypatch):
    def prepare(kernel=scale, args=None, **options):
        processes.forget()
        tiletriton.triton_kernel(kernel, args or (ramp(), ramp(), 2.0), **options)
        return len(compiles)

    assert prepare() == prepare() == 1
    assert prepare(copy, (ramp(), ramp())) == 2
    assert prepare(args=(ramp(192), ramp(192), 2.0)) == 3
    assert prepare(num_warps=2) == 4
    assert prepare(name="other") == 5
    assert prepare(target="sm_80") == 6
    assert prepare(target="sm_89") == 7
    monkeypatch.setenv("TRITON_CACHE_DIR", "elsewhere")
    assert prepare() == 7
    monkeypatch.setenv("DISABLE_LLVM_OPT", "1")
    assert prepare() == 8
    monkeypatch.setattr(disk, "_COMPILER", "another")
    assert prepare() == 9


def test_any_edit_makes_a_new_compiler(tmp_path):
    (rule := tmp_path / "lowering" / "rule.py").parent.mkdir()
    rule.write_text("x = 1")
    before = disk.source_digest(tmp_path)
    rule.write_text("x = 2")
    assert disk.source_digest(tmp_path) != before
    rule.write_text("x = 1")
    assert disk.source_digest(tmp_path) == before


DAMAGE = {
    "empty": lambda data: b"",
    "cut in the header": lambda data: data[:30],
    "cut short": lambda data: data[:-10],
    "one letter": lambda data: data.replace(b"mulf", b"addf"),
    "zeros": lambda data: bytes(len(data)),
    "grown": lambda data: data + b" ",
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_rebuilt(folder, compiles, damage):
    doubles()
    [entry] = entries(folder)
    whole = entry.read_bytes()
    entry.write_bytes(DAMAGE[damage](whole))
    doubles()
    assert len(compiles) == 2
    assert entry.read_bytes() == whole


def test_a_writer_that_is_killed_leaves_the_cache_usable(folder, compiles):
    writer = processes.start("""
        import os, signal, tiletriton
        from launch_kernels import ramp, scale
        def die(partial, path):
            os.truncate(partial, 100)
            os.kill(os.getpid(), signal.SIGKILL)
        os.replace = die
        tiletriton.triton_kernel(scale, (ramp(), ramp(), 2.0))
    """)
    writer.communicate()
    assert writer.returncode == -signal.SIGKILL
    assert len(entries(folder)) == 1 and disk.usage().kernels == 0
    doubles()
    doubles()
    assert len(compiles) == 1
    assert disk.clear() == 2


@pytest.mark.parametrize("step", ["open", "replace"])
@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS, errno.EACCES])
def test_a_folder_that_takes_no_writes_costs_only_speed(folder, compiles, monkeypatch, step, code):
    """File modes don't bind root, so the system's refusal is staged."""
    doubles()
    before, original = entries(folder), getattr(os, step)

    def refuse(path, *args, **kwargs):
        if str(folder) in str(path):
            raise OSError(code, os.strerror(code))
        return original(path, *args, **kwargs)

    monkeypatch.setattr(os, step, refuse)
    monkeypatch.setattr(os, "utime", refuse)
    doubles()
    assert len(compiles) == 1
    doubles(num_warps=2)
    assert entries(folder) == before


def test_a_folder_that_cannot_exist_costs_only_speed(folder):
    folder.write_text("a file")
    doubles()
    assert disk.usage().size == disk.clear() == 0


def test_the_folder_is_private(folder):
    previous = os.umask(0)
    try:
        doubles()
    finally:
        os.umask(previous)
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.rglob("*"))]
    assert modes == [0o700, 0o700, 0o600]


def test_a_folder_that_others_can_write_is_ignored(folder, compiles):
    doubles()
    entries(folder)[0].parent.chmod(0o777)
    with pytest.warns(RuntimeWarning, match="other users can write"):
        doubles()
    assert len(compiles) == 2


def test_the_limit_evicts_what_was_used_longest_ago(folder, monkeypatch):
    monkeypatch.setenv("TILETRITON_CACHE_MB", "1")
    for number in range(100):
        disk.write(BLOB, disk.key(number), bytes(30_000))
        assert disk.read(BLOB, disk.key(0))
        assert disk.usage().size <= 1 << 20
    assert disk.read(BLOB, disk.key(99)) and not disk.read(BLOB, disk.key(1))
    assert disk.usage().size > 1 << 19


def test_a_limit_of_zero_turns_it_off(folder, monkeypatch):
    monkeypatch.setenv("TILETRITON_CACHE_MB", "0")
    doubles()
    assert not folder.exists()


def test_clearing_leaves_other_files(folder):
    doubles()
    (notes := entries(folder)[0].with_name("notes.txt")).write_text("mine")
    assert disk.usage()[:3] == (folder, 1, 0)
    assert disk.clear() == 1
    assert entries(folder) == [notes]


def test_the_default_folder_is_the_platforms(monkeypatch, tmp_path):
    monkeypatch.delenv("TILETRITON_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert disk.usage().folder == tmp_path / "tiletriton"


def test_eight_threads_compile_once_and_agree(compiles, device):
    barrier, interval = threading.Barrier(8), sys.getswitchinterval()

    def work(number):
        x, y = ramp() + number, np.zeros(200, np.float32)
        barrier.wait()
        for _ in range(3):
            device.launch(scale, 4, x, y, 3.0, name="threads")
        np.testing.assert_array_equal(y, 3 * x)

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(work, range(8)))
    finally:
        sys.setswitchinterval(interval)
    # The executor's program, and the binary.
    assert len(compiles) == (1 if device.is_gpu else 2)


def test_eight_processes_agree(folder, tmp_path):
    script = """
        import pathlib, sys, time, tiletriton
        from launch_kernels import ramp, scale
        from tiletriton.driver import pipeline
        meeting, build = pathlib.Path(sys.argv[1]), pipeline.build
        def build_together(*args):
            (meeting / sys.argv[2]).touch()
            deadline = time.monotonic() + 200
            while len(list(meeting.iterdir())) < 8 and time.monotonic() < deadline:
                time.sleep(0.05)
            return build(*args)
        pipeline.build = build_together
        print(tiletriton.triton_kernel(scale, (ramp(), ramp(), 2.0), target="sm_90").report())
    """
    (meeting := tmp_path / "meeting").mkdir()
    started = [processes.start(script, meeting, number) for number in range(8)]
    reports = set(map(processes.finish, started))
    # The program, its binary, and the assembly that the report reads.
    assert len(entries(folder)) == 3
    assert reports == {processes.run(script, meeting, 0, without=processes.COMPILERS)}


@pytest.mark.gpu
def test_a_warm_start_is_quick(tmp_path):
    script = """
        import sys, time, cupy
        x, y = cupy.zeros(256, "float32"), cupy.zeros(256, "float32")
        x.set(cupy.asnumpy(x) + 1)
        start = time.process_time()
        import tiletriton
        if sys.argv[1:]:
            tiletriton.load_kernel(sys.argv[1]).launch(4, x, y, 2.0)
        else:
            from launch_kernels import scale
            tiletriton.launch(scale, 4, x, y, 2.0)
        print(y.get().sum(), time.process_time() - start)
    """
    tiletriton.export_kernel(scale, (ramp(256), ramp(256), 2.0), path := tmp_path / "scale.ttk")
    processes.run(script)
    for args, absent in [((), ()), ((path,), ("cuda.tile", "scipy"))]:
        output = processes.run(script, *args, without=processes.COMPILERS + absent)
        total, seconds = map(float, output.split())
        print(f"warm start, {'exported' if args else 'Python'} kernel: {seconds:.2f} s")
        # Loose, since a test shares its machine.
        assert total == 512 and seconds < 3
