"""The text of `tileirdisasm` gives the module that its bytecode does."""

import random
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from assembler import module
from julia_examples import CASES, fixture_path
from specimens import FAMILIES, specimen

import tiletriton
from tiletriton.cli import main
from tiletriton.ir.nvidia_parser import parse_disassembly
from tiletriton.ir.printer import print_module
from tiletriton.ir.reader import read
from tiletriton.tuning import tileiras


def disassembled(bytecode, folder, *flags):
    (path := folder / "module.tilebc").write_bytes(bytecode)
    tool = Path(tileiras.find()).with_name("tileirdisasm")
    return subprocess.check_output([tool, *flags, path], text=True)


def assert_same(bytecode, folder, *, locations=False):
    """The text has no version, and leaves out the terminators that pass nothing on."""
    parsed = parse_disassembly(disassembled(bytecode, folder, *["-g"] * locations))
    ours, theirs = (
        re.sub(r"^version.*|(?<=yield) loc.*", "", print_module(each, locations=locations))
        for each in (read(bytecode), parsed)
    )
    assert theirs == ours


@pytest.mark.parametrize("minor", [2, 5])
@pytest.mark.parametrize("family", FAMILIES)
def test_every_op(family, minor, tmp_path):
    assert_same(specimen(family, minor), tmp_path)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_source_lines(case, tmp_path):
    assert_same(fixture_path(*case).read_bytes(), tmp_path, locations=True)


def test_every_bit_of_a_constant(tmp_path, rng):
    """Long constants are printed as bytes, and short ones as decimals."""
    widths = {"f64": 64, "f32": 32, "tf32": 19, "f16": 16, "bf16": 16, "i64": 64}
    widths |= dict.fromkeys(["f8e4m3fn", "f8e5m2", "f8e8m0fnu", "f8e5m3fnu", "i8"], 8)
    shapes = [("4x16", 64), ("64", 64), ("256", 256), ("1", 1)]
    with module() as k:
        for element, bits in widths.items():
            for shape, count in shapes if bits % 8 == 0 else [("1", 1)] * 16:
                patterns = rng.integers(1 << bits, size=count, dtype="u8")
                data = b"".join(int(x).to_bytes((bits + 7) // 8, "little") for x in patterns)
                k.Constant(f"{shape}x{element}", data)
        for pattern in range(16):
            k.Constant("2xf4e2m1fn", bytes([pattern]))
        k.Constant("256xi1", np.packbits(rng.integers(2, size=256)).tobytes())
    assert_same(k.bytecode, tmp_path)


def test_a_padding_without_a_mask(tmp_path):
    with module("*f32") as k:
        k.LoadPtrTko("f32", "token", k.parameters[0], None, k.constant("f32", 1))
    assert_same(k.bytecode, tmp_path)


@pytest.mark.parametrize("family", ["control", "pointers", "views", "shapes"])
def test_damaged_text_is_refused_or_read(family, tmp_path):
    words = re.findall(r"\w+|\W", disassembled(specimen(family, 5), tmp_path))
    rng, refused = random.Random(0), 0
    for _ in range(150):
        damaged, at = list(words), rng.randrange(len(words))
        damaged[at : at + rng.choice([1, 1, 3, 9])] = rng.choice([[], [rng.choice(words)]])
        try:
            parse_disassembly("".join(damaged))
        except tiletriton.BytecodeError:
            refused += 1
    assert refused > 75


@pytest.mark.parametrize("wrapper", ["{}", "\ufeffcuda_tile.module @m {{\n{}}}\n"])
def test_the_commands_take_it_as_users_save_it(wrapper, tmp_path, capsys):
    bytecode, path = fixture_path("vadd", "C"), tmp_path / "vadd.mlir"
    path.write_text(wrapper.format(disassembled(bytecode.read_bytes(), tmp_path)), newline="\r\n")
    assert main(["diff", str(path), str(bytecode)]) == 0
    assert main(["code", str(path), "--stage", "report", "--target", "sm_90"]) == 0
    report = capsys.readouterr().out
    assert re.search(r"vadd for sm_90\n.*num_warps=.*\n +\d+ registers", report)
    line = int(re.search(r"vadd\.mlir:(\d+): store of", report)[1])
    assert "store_view_tko" in path.read_text().splitlines()[line - 1]


def test_an_error_names_the_line(tmp_path, capsys):
    (path := tmp_path / "k.mlir").write_text("entry @k() {\n  %0 = frob : tile<i32>\n}\n")
    assert main(["code", str(path)]) == 1
    assert "k.mlir:2: there is no op frob" in capsys.readouterr().err
