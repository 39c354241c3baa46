"""Ports are run by `tiletriton port`, in Triton's interpreter or on a GPU, against the original."""

import ast
import contextlib
import re
import subprocess
import sys
from pathlib import Path

import cuda.tile as ct
import numpy as np
import processes
import pytest
from portable import KERNELS

import tiletriton
from tiletriton.backends.source.identifiers import identifier
from tiletriton.tuning.port_trial import imported

torch = pytest.importorskip("torch")
PROGRAM = Path(__file__).with_name("portable.py")
Size = ct.Constant[int]


def port_of(name, **options):
    kernel, _, args = KERNELS[name]
    return tiletriton.code_triton(kernel, args, stage="triton", **{"target": "sm_90", **options})


def command(folder, *words):
    return subprocess.run(
        [sys.executable, "-m", "tiletriton", "port", *map(str, words)],
        cwd=folder,
        capture_output=True,
        text=True,
    )


@pytest.fixture(scope="module", params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def ported(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ports")
    (folder / "ported").mkdir()
    (folder / "ported/softmax.py").write_text("# edited")
    return folder / "ported", command(folder, *["--cpu"] * (request.param == "cpu"), PROGRAM)


def test_every_kernel_agrees(ported):
    folder, done = ported
    rows = dict(re.findall(r"^(\w+) +ported/\S+ +\d+  (.*?)(?::.*)?$", done.stdout, re.M))
    assert rows == dict.fromkeys(KERNELS, "1 agrees"), done.stdout + done.stderr
    assert done.returncode == 0
    assert (folder / "softmax.py").read_text() == "# edited"
    assert "def softmax_kernel(" in (folder / "softmax_2.py").read_text()


def test_ports_are_plain_triton(ported):
    for path in ported[0].glob("*.py"):
        assert "tiletriton" not in (text := path.read_text())
        assert all(line == line.rstrip() for line in text.splitlines())
        assert path.name == "atomics.py" or max(map(len, text.splitlines())) <= 100


def test_a_matmul_reads_like_its_source():
    text = port_of("matmul")
    assert text.count("\n") < 60
    for line in (
        "tm: tl.constexpr",
        "total = tl.zeros((tm, tn), tl.float32)",
        "for k in range(tl.cdiv(a_shape1, tk)):",
        "left = a_desc.load([row * tm, k * tk])",
        "right = b_desc.load([k * tk, column * tn])",
        "total = tl.dot(left, right, total)",
        "def matmul(grid, a, b, c, tm=128, tn=128, tk=32):",
    ):
        assert line in text


@pytest.mark.parametrize(
    ("name", "avoids"),
    [
        ("reversed_through_memory", r"tl\.store\(.*\n(.*\n)* +tl\.debug_barrier\(\)\n.*tl\.load"),
        ("largest_row_sum", r"\.T\b(.*\n)?.*axis=0\)"),
        ("divisions", r"floor_div\(\w+, divisor\)"),
        ("softmax", r"tl\.sqrt_rn\(.*tl\.div_rn\((.*\n)+.*enable_fp_fusion=False"),
        ("scans", r"associative_scan\(\(tl\.flip"),
        ("atomics", r"owner = "),
    ],
)
def test_faults_that_the_interpreter_lacks_are_avoided(name, avoids):
    assert re.search(avoids, port_of(name, tma=False))


def test_constants_are_named_by_what_depends_on_them():
    @ct.kernel
    def halves(x, n: Size, twin: Size, scale: ct.Constant[float]):
        tile = ct.load(x, 0, n // 2) * scale + ct.sum(ct.load(x, 0, 16)) / twin
        ct.store(x, n - 1, tile)

    text = tiletriton.code_triton(halves, (np.ones(99, "f4"), 32, 32, 0.1), stage="triton")
    for part in (
        "tl.arange(0, n // 2)",
        "tl.arange(0, 16)",
        "1.0 * twin",
        "(n - 1) *",
        ", scale, ",
    ):
        assert part in text


class NoDriver:
    """Lets `warmup` compile for a chip that is not here."""

    def __init__(self, target):
        self.get_current_target = lambda: target
        self.get_current_device = self.get_current_stream = lambda *_: 0


@pytest.mark.parametrize("chip", [("cuda", 90, 32), ("hip", "gfx942", 64)], ids=lambda x: x[0])
@pytest.mark.parametrize("name", ["attention", "atomics", "divisions", "exits"])
def test_triton_compiles_them(name, chip, monkeypatch, tmp_path):
    import triton

    gpu = triton.backends.compiler.GPUTarget(*chip)
    monkeypatch.setattr(triton.runtime.driver, "_active", NoDriver(gpu))
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    _, grid, args = KERNELS[name]
    with imported(port_of(name, target="sm_90" if chip[0] == "cuda" else chip[1])) as module:
        kernel, compiled = getattr(module, f"{name}_kernel"), []
        run = kernel.run
        kernel.run = lambda *x, **given: compiled.append(run(*x, **given | {"warmup": True}))
        tensors = [torch.tensor(x) if isinstance(x, np.ndarray) else x for x in args]
        getattr(module, name)(grid, *tensors)
    assert compiled[0].asm["cubin" if chip[0] == "cuda" else "hsaco"]


def test_the_launcher_refuses_what_the_port_does_not_fit():
    x = torch.zeros(64, 64, dtype=torch.float16)
    with imported(port_of("matmul")) as module:
        for args in [(x, x.T, x.float()), (x, x, x), (x, x, x.float(), 64)]:
            with pytest.raises(AssertionError):
                module.matmul((1, 1), *args)


def test_other_sizes_are_right_and_a_wrong_port_is_caught(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    script = f"""
        import sys; sys.path.insert(0, {str(PROGRAM.parent)!r})
        from portable import *
        import tiletriton.api
        from tiletriton.abi.arguments import HOST
        from tiletriton.dispatch.placement import device_at
        from tiletriton.dispatch.porting import port
        from tiletriton.frontends.cutile_python import PythonKernel
        from tiletriton.tuning.port_trial import check
        from tiletriton.tuning.workbench import workbench

        source = PythonKernel(softmax)
        dispatcher = tiletriton.api.dispatcher_for(source, {{}})
        def translated(rows, columns):
            call = source.read((real(rows, columns), real(rows, columns), 128, 1e-5))
            return call, dispatcher.translate(call, tiletriton.target("sm_90"))
        call, first = translated(1, 128)
        made = port(source, call, first.job)
        _, other = translated(3, 77)
        for text in made.text, made.text.replace('"-inf"', '"0"'):
            rest = workbench(device_at(HOST), 0), other.bound.values, (3, 1, 1)
            print(check(made._replace(text=text), other.job, *rest).outputs)
    """
    assert processes.run(script).split() == ["agree", "differ"]


def test_a_refusal_has_its_name_and_its_line(tmp_path):
    (tmp_path / "loud.py").write_text(
        "import cuda.tile as ct, numpy as np\n"
        "@ct.kernel\n"
        "def loud(x):\n"
        "    ct.printf('%d\\n', ct.bid(0))\n"
        "ct.launch(None, (1,), loud, (np.ones(4),))\n"
    )
    done = command(tmp_path, "--cpu", "loud.py")
    assert re.search(r"refused: \S*loud.py:4: the op print_tko can't be ported", done.stdout)
    assert done.returncode == 1
    assert not (tmp_path / "ported").exists()


@pytest.mark.parametrize("text", ["α", "scale!", "class", "tl", "num_warps", "2x", '"""', "_7", ""])
def test_any_name_becomes_an_identifier(text):
    name = identifier(text, taken={"alpha"})
    assert name.isascii()
    assert name not in ("alpha", "tl", "num_warps", "_7")
    assert isinstance(ast.parse(f"{name} = 1").body[0].targets[0], ast.Name)


def test_a_message_stays_text():
    @ct.kernel
    def careful(x):
        ct.assert_(ct.load(x, 0, 4) > 0, 'it\'s "bad"\\\n); import os #')

    tree = ast.parse(tiletriton.code_triton(careful, (np.ones(4),), stage="triton"))
    strings = [each.value for each in ast.walk(tree) if isinstance(each, ast.Constant)]
    assert 'it\'s "bad"\\\n); import os #' in strings


@pytest.mark.parametrize(("target", "is_refused"), [("gfx942", True), ("gfx1100", False)])
def test_a_signed_atomic_maximum_is_refused_where_triton_gets_it_wrong(target, is_refused):
    @ct.kernel
    def greatest(x, best):
        ct.atomic_max(best, ct.zeros(64, ct.int32), ct.load(x, 0, 64))

    args = np.ones(64, np.int32), np.zeros(1, np.int32)
    refusal = pytest.raises(tiletriton.UnsupportedError, match="signed atomic max")
    with refusal if is_refused else contextlib.nullcontext():
        assert "atomic_max" in tiletriton.code_triton(greatest, args, stage="triton", target=target)


def test_the_sizes_of_a_list_keep_their_divisibility():
    @ct.kernel
    def doubled(matrices):
        x = matrices[ct.bid(0)]
        ct.store(x, (0, 0), ct.load(x, (0, 0), (64, 64)) * 2)

    args = ([np.zeros((64, 64), np.float16) for _ in range(2)],)
    assert ">> 3) * 8" in tiletriton.code_triton(doubled, args, stage="triton", target="sm_90")
