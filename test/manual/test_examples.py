"""The Python examples: their results, and the machine code that they become."""

import inspect
import re

import numpy as np
import pytest

import tiletriton
from examples import matmul, softmax, vadd
from tiletriton import ArraySpec

MATRIX = ArraySpec((4096, 4096), "float16")
VECTOR = ArraySpec((1 << 27,), "float32")


@pytest.mark.parametrize("example", [vadd, softmax, matmul], ids=lambda module: module.__name__)
@pytest.mark.parametrize("library", ["numpy", pytest.param("cupy", marks=pytest.mark.gpu)])
def test_example_runs(example, library, capsys):
    example.main(pytest.importorskip(library))
    assert "matches NumPy" in capsys.readouterr().out


@pytest.mark.parametrize("size", [1, 1000, 2048, 2049])
def test_vadd_stops_at_the_end(device, rng, size):
    a, b = rng.standard_normal((2, size), np.float32)
    c = np.full(size + 8, 7, np.float32)
    device.launch(vadd.vadd, -(-size // 1024), a, b, c[:size], 1024)
    np.testing.assert_array_equal(c, [*(a + b), *[7] * 8])


@pytest.mark.parametrize("columns", [1, 77, 128])
def test_softmax(device, rng, columns):
    x, y = rng.standard_normal((5, columns), np.float32), np.zeros((5, columns), np.float32)
    device.launch(softmax.softmax, 5, x, y, 128)
    np.testing.assert_allclose(y, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)


@pytest.mark.parametrize("orders", ["CCC", "FFF", "CFC", "FCF"])
@pytest.mark.parametrize(("m", "n", "k"), [(200, 136, 72), (65, 131, 63)])
def test_matmul(device, rng, orders, m, n, k):
    shapes = (m, k), (k, n), (m, n)
    a, b, c = (
        rng.standard_normal(shape).astype(np.float16, order=order)
        for shape, order in zip(shapes, orders, strict=True)
    )
    device.launch(matmul.matmul, (-(-m // 64), -(-n // 64)), a, b, c, 64, 64, 32)
    np.testing.assert_allclose(c, a.astype(np.float32) @ b, rtol=1e-3, atol=1e-3)


def matmul_code(stage, target):
    args = (MATRIX, MATRIX, MATRIX, 128, 128, 64)
    return tiletriton.code_triton(matmul.matmul, args, stage=stage, target=target)


def test_matmul_uses_tensor_cores_and_host_descriptors_on_hopper():
    ptx = matmul_code("ptx", "sm_90")
    assert "wgmma.mma_async" in ptx
    assert "cp.async.bulk.tensor.2d.shared" in ptx
    assert len(re.findall(r"\.param \.align 64 \.b8 \w+\[128\]", ptx)) == 3
    assert "tensormap.replace" not in ptx
    assert "HGMMA" in matmul_code("sass", "sm_90")


def test_matmul_uses_matrix_cores_on_amd():
    assert "v_mfma" in matmul_code("amdgcn", "gfx942")


def test_vadd_uses_128_bit_accesses():
    sass = tiletriton.code_triton(vadd.vadd, (VECTOR,) * 3 + (1024,), stage="sass", target="sm_90")
    assert set(re.findall(r"(?:LDG|STG)\S*", sass)) == {"LDG.E.128", "STG.E.128"}


@pytest.mark.parametrize(("stage", "target"), [("ptx", "sm_90"), ("amdgcn", "gfx942")])
def test_source_lines_reach_the_line_table(stage, target):
    lines = inspect.getsource(matmul).splitlines()
    line = next(number for number, text in enumerate(lines, 1) if "ct.mma(" in text)
    code = matmul_code(stage, target)
    file = re.search(r'\.file\s+(\d+) .*matmul\.py"', code)[1]
    assert re.search(rf"\.loc\s+{file} {line} ", code)
