"""The stand-in's cubins: what they declare, and what they do under a plain launch."""

import re
import struct
import subprocess

import freestanding as f
import numpy as np
import processes
import pytest
from assembler import module
from cuda.tile._bytecode import DivBy, PaddingValue
from specimens import FAMILIES, specimen

import tiletriton
from tiletriton.backends.triton.assembler import disassemble
from tiletriton.base.options import Options
from tiletriton.driver import stages
from tiletriton.driver.job import Job
from tiletriton.driver.stated import stated
from tiletriton.ir.parser import parse_module
from tiletriton.ir.reader import read
from tiletriton.tuning import tileiras

PARAMETER, THREADS, BLOCKS_ARE_CLUSTERS = 0x17, 0x10, 0x5B


def attributes(cubin, name="kernel"):
    """The records of the kernel's `.nv.info` section."""
    data, found = f.elf(cubin).get_section_by_name(f".nv.info.{name}").data(), []
    while data:
        form, kind, size = struct.unpack_from("<BBH", data)
        size = size if form == 4 else 0
        found.append((kind, data[4 : 4 + size]))
        data = data[4 + size :]
    return found


def parameters(cubin):
    records = (struct.unpack("<IHHI", x) for kind, x in attributes(cubin) if kind == PARAMETER)
    return sorted((number, offset, flags >> 18) for _, number, offset, flags in records)


def shared_memory(cubin):
    return f.elf(cubin).get_section_by_name(".nv.shared.kernel")["sh_size"]


def test_parameters_lie_as_in_the_cubin_of_tileiras_even_if_unused():
    with module("i1", "*f32", "i8", "f16", "i64", "f32", "*i8", "bf16", "f64", "i16") as k:
        k.store(k.parameters[1], 4, "f32", k.constant("4xf32", 1))
    ours = f.cubin_of(k.bytecode)
    assert len(parameters(ours)) == 10
    assert parameters(ours) == parameters(tileiras.assemble(k.bytecode, f.HOPPER))
    assert THREADS in dict(attributes(ours))


@pytest.mark.parametrize(("chip", "least", "most"), [("sm_80", 16, 48), ("sm_90", 64, 228)])
def test_shared_memory_is_static(chip, least, most):
    cubin = f.cubin_of(f.matmul_bytecode(), tiletriton.target(chip))
    assert least << 10 <= shared_memory(cubin) <= most << 10


def test_a_tile_is_no_parameter():
    with module("4xf32") as k:
        pass
    with pytest.raises(tiletriton.BytecodeError, match="can't take a tile<4xf32>"):
        f.cubin_of(k.bytecode)


def test_the_grid_counts_clusters():
    assert BLOCKS_ARE_CLUSTERS in dict(attributes(f.cubin_of(f.matmul_bytecode(256, 256))))


def test_entries_and_globals_keep_their_names():
    found = f.symbols(f.cubin_of(f.two_entries()))
    assert {"bump", "_Z5fetchPd"} < found.keys()
    assert found["total"] == 32


@pytest.mark.parametrize("family", FAMILIES)
def test_every_op_compiles_or_is_refused_as_under_our_runtime(family):
    bytecode = specimen(family, 5)
    try:
        cubin = f.cubin_of(bytecode)
    except tiletriton.UnsupportedError as error:
        assert "multicast" in error.message
    else:
        assert "kernel" in f.symbols(cubin)


def test_a_format_is_cut_into_calls_that_vprintf_takes():
    image = f.cubin_of(f.bytecode_of(f.show, np.ones((4, 64), np.float32)))
    formats = re.findall(rb"[^\0]*%\.1f[^\0]*", image)
    assert max(each.count(b"%") for each in formats) <= 32
    assert b"".join(formats).count(b"%.1f") == 128


def test_only_stated_alignment_widens_a_load():
    def has_wide_loads(alignment):
        with module("*f32", "*f32") as k:
            source = k.Assume("*f32", k.parameters[0], DivBy(alignment))
            k.store(k.parameters[1], 1024, "f32", k.load(source, 1024, "f32"))
        return "LDG.E.128" in disassemble(f.cubin_of(k.bytecode))

    assert has_wide_loads(16)
    assert not has_wide_loads(4)


@pytest.mark.parametrize(("columns", "mask"), [(None, "[false, true]"), (48, "[false, false]")])
def test_a_claim_to_be_inside_is_checked_where_that_is_cheap(columns, mask):
    with module("*f32", "i32") as k:
        pointer, n = k.parameters
        kind = k.tensor("f32", (None, columns), (64, 1))
        tensor = k.MakeTensorView(kind, pointer, [n] * (1 if columns else 2))
        tiles = k.types.partition_view((8, 32), kind, (0, 1), PaddingValue.Missing)
        view, zeros = k.MakePartitionView(tiles, tensor), k.constant("8x32xf32", 0)
        k.StoreViewTko("token", zeros, view, [n, n], inbounds=[True, True])
    facts = stated(read(k.bytecode).entry())
    job = Job(k.bytecode, None, facts, f.HOPPER.freestanding(), Options())
    assert f"inbounds={mask}" in stages.render(job, "structured", "prove-bounds")


def test_an_assumption_counts_only_if_every_use_leads_to_it():
    function = parse_module("""
    entry @k(%early: tile<ptr<i32>>, %late: tile<ptr<i32>>, %nested: tile<i32>, %c: tile<i1>) {
      if %c {
        %n = assume %nested div_by<16> : tile<i32>
        %done = store_ptr_tko %early, %n : token
        return
      } else {
        yield
      }
      %a = assume %early div_by<16> : tile<ptr<i32>>
      %b = assume %late div_by<48> : tile<ptr<i32>>
      return
    }""").entry()
    assert [fact.divisor for fact in stated(function).facts] == [1, 16, 1, 1]
    assert not stated(function).small_arrays


@pytest.mark.gpu
def test_globals_outlive_a_launch_and_are_shared_by_entries():
    loaded = f.Loaded(f.two_entries())
    out = loaded.cupy.zeros(4)
    for name in ("bump", "bump", "_Z5fetchPd"):
        loaded.launch((1,), out, name=name)
    assert out.tolist() == [3, 5, 7, 17]
    assert loaded.module.get_global_var("total")


@pytest.mark.gpu
def test_more_blocks_than_slots_each_have_their_own_allocation():
    loaded = f.Loaded(f.reversal())
    rows = loaded.cupy.arange(50_000 * 256, dtype="i4").reshape(-1, 256)
    wanted = rows.copy()
    for _ in range(3):
        loaded.launch((len(rows),), rows)
    assert (rows == wanted[:, ::-1]).all()


@pytest.mark.gpu
@pytest.mark.parametrize(("m", "n"), [(128, 128), (256, 256)], ids=["one block", "a cluster"])
def test_a_matmul_with_much_shared_memory(m, n):
    loaded = f.Loaded(f.matmul_bytecode(m, n))
    a, b, c = loaded.cupy.random.randint(-2, 3, (3, 512, 512)).astype("f2")
    loaded.launch((512 // m, 512 // n), *f.flat(a, b, c))
    assert (c.get() == a.get().astype("f4") @ b.get().astype("f4")).all()


@pytest.mark.gpu
def test_the_prints_of_blocks_do_not_mix(capfd):
    x = np.arange(128 * 64, dtype=np.float32).reshape(-1, 64)
    loaded = f.Loaded(f.bytecode_of(f.show, x))
    loaded.launch((64,), *f.flat(loaded.cupy.asarray(x)))
    wanted = [f"{n}: {tile.tolist()}|" for n, tile in enumerate(x.reshape(64, 2, 64))]
    assert sorted(capfd.readouterr().out.splitlines()) == sorted(wanted)


@pytest.mark.gpu
def test_the_formats_of_c(capfd):
    f.Loaded(f.c_printf()).launch((1,), np.int32(255))
    assert capfd.readouterr().out == "abc AA -1 255 00ff 100% $1 {é}\n"


@pytest.mark.gpu
def test_a_failed_assertion_says_where_and_ends_the_kernel():
    process = processes.start("""
        import freestanding as f, numpy as np
        x = np.ones((64, 64), np.float32)
        loaded = f.Loaded(f.bytecode_of(f.check, x))
        loaded.launch((4,), *f.flat(loaded.cupy.asarray(x)))
        x[35, 7:] = 0
        loaded.launch((4,), *f.flat(loaded.cupy.asarray(x)))
    """)
    try:
        output, _ = process.communicate(timeout=60)
    except subprocess.TimeoutExpired:
        process.kill()
        raise
    assert process.returncode
    place = r".*freestanding.py:\d+: tile block: \[2, 0, 0\], position: \[3, 7\]"
    assert re.fullmatch(place + ": 100% positive\n", output)
