"""Makes a port fit to run in Triton's interpreter. Only the port's own module is changed.

The interpreter has no math library and no assembly, computes with the bits of bf16, counts loops
in Python's integers, and gives a comparison of scalars the type of its operands.
"""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Callable, Iterator
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from tiletriton.base.dtypes import NUMPY

#: What makes Triton interpret. It must be set before Triton is imported.
ENVIRONMENT = {"TRITON_INTERPRET": "1"}
_LIBRARY: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("cosh", "exp", "fmod", "sinh", "tan", "tanh")},
    "atan2": np.arctan2,
    "pow": np.power,
}
#: A block that repeats atomics so often, and stores nothing, waits for one that has not run.
_MOST_POLLS = 20_000


class Waits(Exception):
    pass


def why_not() -> str | None:
    import triton

    if triton.knobs.runtime.interpret:
        return None
    return "its arrays are on the host; with --cpu, Triton's interpreter checks it"


def why_inexact(text: str) -> str | None:
    if re.search(r"libdevice\.\w+_r[zdu]\(", text):
        return "Triton's interpreter has no directed rounding, so it needs a GPU"
    found = next((each for each in ("bfloat16", "float8") if each in text), None)
    return found and f"Triton's interpreter can't compute in {found}, so it needs a GPU"


def adapted(text: str) -> str:
    """The module's source, in which registers hold bf16 as f32."""
    module = ast.parse(text)
    for node in module.body:
        if isinstance(node, ast.FunctionDef) and node.decorator_list:
            node.body = list(map(_Adapter().visit, node.body))
    return ast.unparse(module)


def _through(function: str, value: ast.expr) -> ast.expr:
    return ast.Call(ast.Attribute(ast.Name("_interpreter"), function), [value], [])


class _Adapter(ast.NodeTransformer):
    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        return _through("retyped", node)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        is_narrowed = "tl.bfloat16" in map(ast.unparse, node.args)
        self.generic_visit(node)
        name = getattr(node.func, "attr", "")
        if name.startswith("atomic_") or name in ("program_id", "store"):
            return _through("polled" if name.startswith("atomic_") else "moved_on", node)
        return (
            _through("as_bf16" if is_narrowed else "loaded", node)
            if is_narrowed or name == "load"
            else node
        )

    def visit_For(self, node: ast.For) -> ast.For:
        self.generic_visit(node)
        bounds = ast.List(getattr(node.iter, "args", []))
        node.iter = _through("counted", bounds)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        node.attr = "float32" if node.attr == "bfloat16" else node.attr
        return self.generic_visit(node)


def _with_data(tensor: Any, data: Any) -> Any:
    from triton.runtime.interpreter import TensorHandle

    return type(tensor)(TensorHandle(data, tensor.dtype), tensor.type)


def _by_numpy(function: Callable[..., Any]) -> Callable[..., Any]:
    import triton.language as tl

    def call(*operands: Any) -> Any:
        tensors = [tl.to_tensor(each) for each in operands]
        first = functools.reduce(lambda a, b: tl.broadcast(a, b)[0], tensors)
        data = function(*(each.handle.data for each in tensors))
        return _with_data(first, data.astype(first.handle.data.dtype))

    return call


def _round_to_tf32(x: Any) -> Any:
    bits = x.view(np.uint32)
    return np.where(np.isnan(x), x, ((bits + 0xFFF + (bits >> 13 & 1)) >> 13 << 13).view(x.dtype))


class _Hooks:
    """What `_Adapter` calls."""

    def __init__(self) -> None:
        self._polls = 0
        self.as_bf16 = _by_numpy(lambda x: x.astype(NUMPY["bf16"]))

    def retyped(self, test: Any) -> Any:
        return _with_data(test, test.handle.data) if hasattr(test, "handle") else test

    def counted(self, bounds: list[Any]) -> Iterator[Any]:
        import triton.language as tl

        tensors = [tl.to_tensor(each) for each in bounds]
        kind = tl.int64 if any(each.dtype == tl.int64 for each in tensors) else tl.int32
        return (tl.full((), n, kind) for n in range(*(x.handle.data.item() for x in tensors)))

    def loaded(self, tile: Any) -> Any:
        return tile.to(type(tile.dtype)("fp32")) if tile.dtype.is_bf16() else tile

    def polled(self, old: Any) -> Any:
        self._polls += 1
        if self._polls > _MOST_POLLS:
            raise Waits("its blocks wait for each other, and the interpreter runs one at a time")
        return self.loaded(old)

    def moved_on(self, result: Any) -> Any:
        self._polls = 0
        return result


def equip(module: ModuleType) -> None:
    names = vars(module)
    assembly: dict[str, Callable[..., Any]] = {
        "exp2_ftz": np.exp2,
        "tanh_approx": np.tanh,
        "cvt_tf32": _round_to_tf32,
    }
    names.update({name: _by_numpy(each) for name, each in assembly.items() if name in names})
    names["libdevice"] = SimpleNamespace(**{name: _by_numpy(f) for name, f in _LIBRARY.items()})
    names["_interpreter"] = _Hooks()
