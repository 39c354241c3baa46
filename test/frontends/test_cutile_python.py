"""cuTile Python's kinds of arguments, its versions, and the shim."""

import dataclasses
import importlib.util
import sys
import types
from typing import Annotated, NamedTuple

import cuda.tile as ct
import numpy as np
import pytest
from cuda.tile.tune import exhaustive_search

import tiletriton
from tiletriton.frontends import cutile_python


@ct.kernel
def add_one(x, size: ct.Constant[int]):
    ct.store(x, ct.bid(0), ct.load(x, ct.bid(0), size) + 1)


@pytest.fixture
def shim():
    tiletriton.install_shim()
    yield
    tiletriton.uninstall_shim()


def test_nested_tuples_of_arrays_scalars_and_constants(device):
    @ct.kernel
    def kernel(operands, shape: ct.Constant[tuple[int, int]], out):
        x, (factor, y), negate = operands
        result = ct.load(x, (0, 0), shape) * factor + ct.load(y, (0, 0), shape)
        ct.store(out, (0, 0), -result if negate else result)

    x, out = np.arange(8, dtype=np.float32).reshape(2, 4), np.zeros((2, 4), np.float32)
    device.launch(kernel, 1, (x, (0.5, x.astype(np.int8)), True), (2, 4), out)
    np.testing.assert_array_equal(out, x * -1.5)


@dataclasses.dataclass(frozen=True)
class Shift:
    array: np.ndarray
    by: int


@pytest.mark.skipif(not ct.__version__.startswith("1.9"), reason="dataclass arguments need 1.9")
def test_dataclass(device):
    @ct.kernel
    def kernel(shift):
        ct.store(shift.array, 0, ct.load(shift.array, 0, 4) + shift.by)

    x = np.arange(4, dtype=np.int32)
    device.launch(kernel, 1, Shift(x, 10))
    assert x.tolist() == [10, 11, 12, 13]


def test_slices_0d_tiles_static_shapes_and_64_bit_indices(device):
    @ct.kernel
    def kernel(
        x: ct.IndexedWithInt64,
        out: Annotated[ct.Array, ct.ArrayAnnotation(static_shape_dims=(0,))],
        big: ct.ScalarInt64,
    ):
        part = ct.load(x.slice(0, 3, 6), 0, out.shape[0], padding_mode=ct.PaddingMode.ZERO)
        ct.store(out, 0, part + ct.load(x, 9, ()) * big)

    out = np.zeros(4, np.int64)
    device.launch(kernel, 1, np.arange(10), out, 2**40)
    np.testing.assert_array_equal(out - 9 * 2**40, [3, 4, 5, 0])


def test_constants_that_python_takes_for_equal_are_apart():
    @ct.kernel
    def kernel(out, value: ct.Constant[float]):
        ct.store(out, 0, ct.full((1,), value, ct.float32))

    out = np.ones(1, np.float32)
    for value in (0.0, -0.0):
        tiletriton.launch(kernel, 1, out, value)
        assert out.tobytes() == np.float32(value).tobytes()


def test_a_named_tuple_is_refused():
    pair = NamedTuple("Pair", [("a", int), ("b", int)])(1, 2)
    with pytest.raises(tiletriton.ArgumentError, match="a Pair is not a plain tuple"):
        tiletriton.launch(add_one, 1, pair, 4)


@pytest.mark.parametrize("version", ["1.4.0", "1.10.0", "2.0.0rc1"])
def test_a_version_out_of_range_names_the_range(monkeypatch, version):
    monkeypatch.setattr(ct, "__version__", version)
    cutile_python.cutile.cache_clear()
    message = f"tiletriton drives cuda-tile 1.5 to 1.9, but {version} is installed"
    with pytest.raises(tiletriton.FrontEndError, match=message):
        tiletriton.code_triton(add_one, (np.zeros(4), 4))
    with pytest.raises(tiletriton.FrontEndError, match=message):
        tiletriton.install_shim()


@pytest.mark.parametrize("imported", ["before", "after"])
def test_the_shim_reaches_and_leaves_modules_that_import_launch_by_name(monkeypatch, imported):
    library, native = types.ModuleType("library"), ct.launch
    monkeypatch.setitem(sys.modules, "library", library)
    x, library.run = np.zeros(4), ct.launch if imported == "before" else None
    tiletriton.install_shim()
    try:
        library.run = library.run or ct.launch
        library.run(None, (1,), add_one, (x, 4))
    finally:
        tiletriton.uninstall_shim()
    assert (x == 1).all()
    assert library.run is ct.launch is native


def test_the_shim_leaves_lazy_modules_unloaded(monkeypatch, tmp_path):
    touched = []

    class Proxy:
        @property
        def __class__(self):
            touched.append("proxy")
            return types.ModuleType

    class OnDemand(types.ModuleType):
        @property
        def __dict__(self):
            touched.append("on demand")
            return {}

    (tmp_path / "optional.py").write_text("raise ImportError('this part is not installed')")
    spec = importlib.util.spec_from_file_location("optional", tmp_path / "optional.py")
    spec.loader = importlib.util.LazyLoader(spec.loader)
    lazy = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(lazy)
    for name, module in [("optional", lazy), ("proxy", Proxy()), ("on_demand", OnDemand("a"))]:
        monkeypatch.setitem(sys.modules, name, module)
    tiletriton.install_shim()
    tiletriton.uninstall_shim()
    assert not touched
    with pytest.raises(ImportError, match="not installed"):
        vars(lazy)


def test_the_shim_raises_cutiles_own_errors(shim):
    with pytest.raises(ct.TileTypeError, match="power of two"):
        ct.launch(None, (1,), add_one, (np.zeros(4), 3))


def test_cutiles_tuner_runs_through_the_shim(shim):
    def search(**named):
        grid, args = (lambda size: (64 // size,)), (lambda size: (np.zeros(64), size))
        return exhaustive_search([3, 16, 32], None, grid, add_one, args, quiet=True, **named)

    result = search()
    assert {each.config for each in result.successes} == {16, 32}
    assert [failure[0] for failure in result.failures] == [3]


@ct.kernel
def count_up(x):
    while ct.load(x, 0, ()) != 0:
        ct.atomic_add(x, 1, 1)


def test_cutiles_tuner_ends_a_launch_at_its_timeout(shim):
    grid, args = (lambda flag: (1,)), (lambda flag: (np.array([flag, 0], np.int32),))
    result = exhaustive_search([1, 0], None, grid, count_up, args, single_run_timeout_sec=1.5)
    assert [each.config for each in result.successes] == [0]
    [(config, _, message)] = result.failures
    assert (config, message) == (1, "CUDA kernel launch exceeded timeout 1.5 sec")
