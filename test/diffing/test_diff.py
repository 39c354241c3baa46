"""`tiletriton diff` names what differs between two kernels, and nothing else."""

import json
import random
import runpy
import textwrap
from pathlib import Path

import numpy as np
import pytest
from julia_examples import ROOT, example, fixture_path
from specimens import FAMILIES, specimen

import tiletriton
from tiletriton.cli import main
from tiletriton.diffing.comparison import Kernel, compare
from tiletriton.diffing.mirror import mirror
from tiletriton.frontends.cutile_python import PythonKernel
from tiletriton.ir.parser import parse_module
from tiletriton.ir.reader import read
from tiletriton.ir.traits import Trait

SOURCE = """import cuda.tile as ct
@ct.kernel(occupancy=2)
def kernel(a, b, c, bias, count):
    row, total, top = ct.bid(0), ct.zeros((64, 32), ct.float32), ct.zeros((64, 32), ct.float32)
    for k in range(ct.num_tiles(a, 1, (64, 16))):
        left = ct.load(a, (row, k), (64, 16), padding_mode=ct.PaddingMode.ZERO)
        right = ct.load(b, (k, 0), (16, 32), latency=3)
        total = ct.mma(left, right, total)
        top = ct.maximum(top, total)
    powers = ct.exp2(total - top, flush_to_zero=True)
    shares = ct.truediv(powers, ct.sum(powers, 1, keepdims=True))
    narrow = (shares * 0.5).astype(ct.float16).astype(ct.float32)
    ct.store(c, (row, 0), narrow)
    ct.atomic_add(count, 0, 1, memory_order=ct.MemoryOrder.RELEASE)
"""
#: What is replaced by what, and then the kind, both values and the line.
PLANTED = {
    "a load": (
        "narrow)",
        "narrow + ct.load(c, (row, 1), (64, 32)))",
        None,
    ),
    "a tile": ("(64, 16))):", "(64, 8))):", ("tile shape", "64x16", "64x8", 5)),
    "a type": ("ct.float16", "ct.bfloat16", ("type", "f16", "bf16", 12)),
    "rounding": (
        "keepdims=True))",
        "keepdims=True), rounding_mode=ct.RoundingMode.APPROX)",
        ("rounding", "nearest_even", "approx", 11),
    ),
    "flushing": (", flush_to_zero=True", "", ("flush to zero", "true", "false", 10)),
    "padding": ("Mode.ZERO", "Mode.NAN", ("padding", "zero", "nan", 6)),
    "an order": ("RELEASE", "RELAXED", "memory order"),
    "a scope": (
        "RELEASE",
        "RELEASE, memory_scope=ct.MemoryScope.SYS",
        ("memory order", "device", "sys", 14),
    ),
    "a kernel's hint": ("occupancy=2", "occupancy=4", ("hint", "2", "4", 4)),
    "a load's hint": ("latency=3", "latency=7", ("hint", "3", "7", 7)),
    "a constant": ("0.5", "0.25", ("constant", "0.5", "0.25", 12)),
    "an op": ("ct.maximum", "ct.minimum", ("op", "maxf", "minf", 9)),
    "an index": ("(k, 0)", "(0, k)", "operands"),
    "operands": ("total - top", "top - total", "operands"),
}


def bytecode(folder, source, width=32):
    (path := folder / f"k{len(list(folder.iterdir()))}.py").write_text(source)
    a, b, c = np.ones((64, 64), "f2"), np.ones((64, 32), "f2"), np.ones((64, 32), "f4")
    args = a, b, c[:, :width], np.ones(32, "f4"), np.zeros(1, "i4")
    kernel = runpy.run_path(str(path))["kernel"]
    return PythonKernel(kernel).bytecode_for(args, tiletriton.target("sm_90"))


def kernel_of(data):
    module = parse_module(data) if isinstance(data, str) else read(data)
    return Kernel(module, module.entry())


def findings(a, b):
    return compare(kernel_of(a), kernel_of(b)).findings


def summary(a, b):
    return [(x.kind, x.subject, x.a.value, x.b.value) for x in findings(a, b)]


def planted(folder, old, new):
    assert SOURCE.count(old) == 1
    return bytecode(folder, SOURCE), bytecode(folder, SOURCE.replace(old, new))


@pytest.mark.parametrize("name", [name for name, row in PLANTED.items() if row[2]])
def test_a_planted_difference_is_the_only_one(name, tmp_path):
    old, new, wanted = PLANTED[name]
    found = findings(*planted(tmp_path, old, new))
    if isinstance(wanted, str):
        assert {(each.kind, each.a.lines[0].line) for each in found} == {
            (wanted, SOURCE[: SOURCE.index(old)].count("\n") + 1)
        }
    else:
        [(kind, _, _, a, b)] = found
        assert (kind, a.value, b.value, a.lines[0].line) == wanted
        assert b.lines[0].line == a.lines[0].line and b.lines[0].file != a.lines[0].file


def test_one_more_load_changes_few_lines(tmp_path):
    a, b = planted(tmp_path, *PLANTED["a load"][:2])
    assert summary(a, b) == [
        ("op count", "load_view_tko", "2", "3"),
        ("op count", "addf", "1", "2"),
    ]
    marks = [line.mark for line in compare(kernel_of(a), kernel_of(b)).listing]
    assert (marks.count("-"), marks.count("+")) == (1, 3)


def test_a_planted_assumption(tmp_path):
    [found] = summary(bytecode(tmp_path, SOURCE), bytecode(tmp_path, SOURCE, width=31))
    assert found == ("assumption", "parameter 12", "16", "none")


def test_names_and_the_order_of_independent_statements_do_not_count(tmp_path):
    lines = SOURCE.replace("total", "z_sum").replace("maximum(top, z_sum)", "maximum(z_sum, top)")
    lines = lines.splitlines()
    lines[5:7] = lines[6], "", lines[5]
    assert not findings(bytecode(tmp_path, SOURCE), bytecode(tmp_path, "\n".join(lines)))


def shuffled(data, seed):
    """The ops of each block in another order that their operands and early exits allow."""
    kernel, rng = kernel_of(data), random.Random(seed)
    for block in kernel.function.body.blocks():
        ops = block.ops
        for n in (rng.randrange(len(ops)) for _ in range(20 * len(ops))):
            first, second = ops[n - 1], ops[n]
            is_fixed = any(op.regions or op.has(Trait.TERMINATOR) for op in (first, second))
            if not is_fixed and set(first.results).isdisjoint(second.inputs):
                ops[n - 1], ops[n] = second, first
    return kernel


@pytest.mark.parametrize("family", FAMILIES)
def test_every_op_equals_itself_in_any_order(family):
    data = specimen(family, 5)
    comparison = compare(kernel_of(data), shuffled(data, 0))
    assert not comparison.findings
    assert {line.mark for line in comparison.listing} == {" "}


def entry(body):
    return f"""
    entry @k(%p: tile<ptr<i32>>, %q: tile<ptr<i32>>, %c: tile<i1>) {{
      %one = constant 1 : tile<i32>
      {textwrap.dedent(body)}
      return
    }}"""


STORE, LEAVE = "%s = store_ptr_tko %p, %one : token\n", "if %c {\nreturn\n} else {\nyield\n}\n"
LOAD = "%x, %l = load_ptr_tko %q{} : tile<i32>, token\n"


def test_a_missing_token_is_a_difference_of_memory_order():
    a, b = (entry(STORE + LOAD.format(token)) for token in (", token=[%s]", ""))
    assert summary(a, b) == [("memory order", "load_ptr_tko", "store_ptr_tko", "none")]
    joined = "%t = make_token : token\n%j = join_tokens token=[%t, %s] : token\n"
    assert not findings(a, entry(STORE + joined + LOAD.format(", token=[%j]")))


def test_a_store_does_not_pass_an_early_exit_or_enter_a_branch():
    assert [x.kind for x in findings(entry(STORE + LEAVE), entry(LEAVE + STORE))] == [
        "control flow"
    ]
    taken = entry(f"if %c {{\n{STORE}yield\n}} else {{\nyield\n}}")
    other = entry(f"if %c {{\nyield\n}} else {{\n{STORE}yield\n}}")
    assert findings(taken, other)


def test_unit_axes_count_only_where_they_choose_the_axis_of_a_broadcast():
    def spread(*shapes):
        steps = (f"%v{n + 1} = reshape %v{n} : tile<{x}xi32>" for n, x in enumerate(shapes))
        last = f"%all = broadcast %v{len(shapes)} : tile<4x4xi32>"
        return entry("\n".join(["%v0 = iota : tile<4xi32>", *steps, last, 'print_tko %all "%d"']))

    assert not findings(spread("4x1"), spread("2x2", "1x4", "4x1"))
    assert summary(spread("4x1"), spread("1x4")) == [("attribute", "broadcast", "[0]", "[1]")]


def test_arguments_that_change_places():
    body = LOAD.format("") + "%s = store_ptr_tko %p, %x : token"
    swapped = entry(body.replace("%p", "%r").replace("%q", "%p").replace("%r", "%q"))
    assert {each.kind for each in findings(entry(body), swapped)} == {"operands"}


def test_reversed_axes_are_one_difference(tmp_path):
    data = bytecode(tmp_path, SOURCE)
    mirror((reversed_axes := kernel_of(data)).function)
    assert [each.kind for each in compare(kernel_of(data), reversed_axes).findings] == [
        "axis order"
    ]


def python_twin(name, order):
    args = [getattr(each, "value", each) for each in example(name, order).args]
    kernel = runpy.run_path(str(ROOT / "examples" / f"{name}.py"))[name]
    return PythonKernel(kernel).bytecode_for(args, tiletriton.target("sm_90"))


def test_the_julia_twins_differ_in_a_seed_their_axes_and_their_indices():
    seed = ("parameters", "kernel", "9", "10")
    assert summary(python_twin("vadd", "C"), fixture_path("vadd", "C").read_bytes()) == [seed]
    found = summary(python_twin("softmax", "F"), fixture_path("softmax", "F").read_bytes())
    assert [each[1] for each in found] == ["all arrays and tiles", "addi", "exti", "subi", "kernel"]


@pytest.fixture
def files(tmp_path):
    paths = [str(tmp_path / name) for name in ("a.tilebc", "b.tilebc")]
    for path, data in zip(paths, planted(tmp_path, *PLANTED["padding"][:2]), strict=True):
        Path(path).write_bytes(data)
    return paths


def test_the_statuses_and_the_text(files, capsys):
    a, b = files
    assert main(["diff", a, a]) == 0
    assert capsys.readouterr().out.endswith("\nThe kernels are the same.\n")
    assert main(["diff", a, b]) == 1
    output = capsys.readouterr().out
    assert "\npadding: make_partition_view\n  A  zero  k0.py:6\n  B  nan   k1.py:6\n" in output
    assert output.count(" - ") == output.count(" + ") == 1 and "equal lines" in output
    for words in ([a, "missing"], [__file__, a], [a, b, "--target", "sm_1"]):
        assert main(["diff", *words]) == 2
        assert capsys.readouterr().err.startswith("tiletriton: ")


@pytest.mark.parametrize(("chip", "matrix"), [("sm_90", "wgmma"), ("gfx942", "v_mfma")])
def test_json_with_what_each_compiles_to(files, chip, matrix, capsys):
    assert main(["diff", *files, "--json", "--target", chip]) == 1
    result = json.loads(capsys.readouterr().out)
    [difference] = result["differences"]
    assert (result["same"], difference["kind"], difference["b"]["value"]) == (
        False,
        "padding",
        "nan",
    )
    assert difference["a"]["lines"][0].endswith("k0.py:6")
    for figures in result["compiled"].values():
        assert figures["registers"] > 16 and figures["spilled_bytes"] == 0
        assert figures["loads"] and "16 bytes" in figures["stores"]
        assert all(name.startswith(matrix) for name in figures["matrix_instructions"] or [""])
