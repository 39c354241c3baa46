"""The types that each op takes and gives, for the ops without regions.

A signature has a letter for each operand group of the op table, tokens aside, and after `>` one for
each result. Equal letters stand for equal element types, and a digit sets two apart.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

from tiletriton.base.elements import BF16, F16, F32, F64, I1, I4, I8, I16, I32, I64, TF32, Number
from tiletriton.base.errors import BytecodeError
from tiletriton.ir import types as t
from tiletriton.ir.core import Bounded, DivBy, Op, SameElements, Value, expect
from tiletriton.ir.optable import OPS
from tiletriton.ir.traits import Trait

_INTEGERS = {I1, I8, I16, I32, I64}
_FLOATS = {F16, BF16, F32, F64}

_CLASSES: dict[str, tuple[str, Callable[[object], bool]]] = {
    "a": ("any element", lambda x: True),
    "b": ("i1", lambda x: x == I1),
    "c": ("i8", lambda x: x == I8),
    "w": ("i32", lambda x: x == I32),
    "l": ("i64", lambda x: x == I64),
    "i": ("integers", lambda x: x in _INTEGERS),
    "I": ("integers", lambda x: x in _INTEGERS or x == I4),
    "f": ("f16, bf16, f32 or f64", lambda x: x in _FLOATS),
    "F": ("floats", lambda x: isinstance(x, Number) and x.is_float),
    "n": ("numbers", lambda x: isinstance(x, Number)),
    "p": ("pointers", lambda x: isinstance(x, t.Pointer)),
}
_NOT_TILES = {"t": t.Token, "T": t.TensorView, "V": t.TileView}

#: `*` repeats a result, and `_` leaves a value to the op's own check.
_OPS_BY_SIGNATURE = {
    "f > f": "ceil cos cosh exp exp2 floor log log2 rsqrt sin sinh sqrt tan tanh absf negf",
    "f f > f": "addf atan2 divf fpowf maxf minf mulf remf subf",
    "f f f > f": "fma",
    "f i > f": "fpowi",
    "F F > b": "cmpf",
    "i > i": "absi negi",
    "i i > i": "addi andi divi maxi mini mulhii muli ori remi shli shri subi xori",
    "i i > b": "cmpi",
    "b a a > a": "select",
    "b >": "assert",
    "n > n2": "bitcast",
    "I > I2": "exti trunci",
    "F > F2": "ftof",
    "F > I": "ftoi",
    "I > F": "itof",
    "l > p": "int_to_ptr",
    "p > l": "ptr_to_int",
    "p > p2": "ptr_to_ptr",
    "p i > p": "offset",
    "p b n > n t": "load_ptr_tko",
    "p n b > t": "store_ptr_tko",
    "p n b > n t": "atomic_rmw_tko",
    "p n n b > n t": "atomic_cas_tko",
    "> t": "make_token join_tokens gdc_launch_dependents_tko gdc_wait_tko memory_fence_alias_tko",
    "> n": "constant",
    "> i": "iota",
    "> p": "alloca get_global",
    "> w": "implicit get_part",
    "> _": "undef",
    ">": "barrier proxy_fence store_wait",
    "w > w": "opaque",
    "w >": "mbarrier_arrive",
    "w w >": "mbarrier_wait",
    "w n >": "ring_fill",
    "w > n": "ring_slot",
    "n > n": "shared_load shared_slice shared_store",
    "f > f*": "dot_wait",
    "> w w w": "get_num_tile_blocks get_tile_block_id",
    "a > a": "broadcast permute reshape",
    "a a > a": "cat",
    "a _ > a": "extract",
    "a a _ > a": "insert",
    "n > c": "pack",
    "c > n": "unpack",
    "F F2 f > f": "mmaf",
    "F F2 f F3 F4 > f": "mmaf_scaled",
    "c c w > w": "mmai",
    "p _ _ > T": "make_tensor_view",
    "T > V": "make_gather_scatter_view make_partition_view make_strided_view",
    "T > i*": "get_tensor_shape",
    "V > i*": "get_index_space_shape",
    "V _ > n t": "load_view_tko multimem_load_reduce_view_tko",
    "n V _ > t": "store_view_tko",
    "V _ n > t": "atomic_red_view_tko",
    "V n _ > t": "multimem_reduce_view_tko multimem_store_view_tko",
    "_ > t*": "print_tko",
    "_ > _": "assume",
}
SIGNATURES = {
    name: signature for signature, names in _OPS_BY_SIGNATURE.items() for name in names.split()
}

_IEEE = ("nearest_even", "zero", "negative_inf", "positive_inf")
#: The values that an op's enumerations may have, where these are not all.
_CHOICES = {
    ("rounding", _IEEE): "addf fma mulf subf",
    ("rounding", (*_IEEE, "approx")): "sqrt",
    ("rounding", (*_IEEE, "approx", "full")): "divf",
    ("rounding", (*_IEEE, "nearest_away")): "ftof itof",
    ("rounding", ("approx", "full")): "exp tanh",
    ("rounding", _IEEE[1:]): "divi",
    ("order", ("weak", "relaxed", "acquire")): "load_ptr_tko load_view_tko",
    ("order", ("weak", "relaxed", "release")): "store_ptr_tko store_view_tko",
}

_Check = TypeVar("_Check", bound=Callable[[Op], None])
_CHECKS: dict[str, list[Callable[[Op], None]]] = {name: [] for name in SIGNATURES}


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise BytecodeError(otherwise)


def check_op(op: Op) -> None:
    _match(op)
    for check in _CHECKS[op.name]:
        check(op)


def _match(op: Op) -> None:
    signature = SIGNATURES[op.name]
    takes, gives = (side.split() for side in signature.split(">"))
    if signature.endswith("*"):
        gives *= len(op.results)
    require(len(gives) == len(op.results), f"it has {len(gives)} results")
    groups = zip([*takes, "t"], op.operands.values(), strict=False)
    pairs = [(letter, value) for letter, group in groups for value in group]
    elements: dict[str, object] = {}
    shapes = set()
    for letter, value in (*pairs, *zip(gives, op.results, strict=True)):
        if letter[0] in _NOT_TILES:
            expect(_NOT_TILES[letter[0]], value.type)
        elif letter != "_":
            (wording, admits), element = _CLASSES[letter[0]], value.tile.element
            require(admits(element), f"it takes {wording} where it has {element}")
            require(elements.setdefault(letter, element) == element, "element types differ")
            shapes.add(value.tile.shape)
    require(not op.has(Trait.ELEMENTWISE) or len(shapes) <= 1, "shapes differ")


def _checks(names: str) -> Callable[[_Check], _Check]:
    def register(check: _Check) -> _Check:
        for name in names.split():
            _CHECKS[name].append(check)
        return check

    return register


def _choice(attribute: str, allowed: Sequence[str]) -> Callable[[Op], None]:
    return lambda op: require(
        op.attributes[attribute] in allowed, f"its {attribute} can't be {op.attributes[attribute]}"
    )


for _key, _names in _CHOICES.items():
    _checks(_names)(_choice(*_key))


def require_indices(values: Sequence[Value], count: int) -> None:
    require(len(values) == count, f"it takes {count} indices")
    for value in values:
        require(value.tile.element in _INTEGERS and not value.tile.shape, "indices are scalars")


def _shapes(op: Op) -> tuple[tuple[int, ...], tuple[int, ...]]:
    return op.operand("source").tile.shape, op.result.tile.shape


def _fits_in(piece: Sequence[int], whole: Sequence[int]) -> bool:
    return len(piece) == len(whole) and all(a <= b for a, b in zip(piece, whole, strict=True))


@_checks("bitcast exti trunci")
def _widths(op: Op) -> None:
    change = op.result.number.bits - op.operand("source").number.bits
    if op.name == "bitcast":
        source, result = op.operand("source").number, op.result.number
        # tf32 lies in 32 bits.
        change *= TF32 not in (source, result) or source.size != result.size
    sign = {"bitcast": 0, "exti": 1, "trunci": -1}[op.name]
    require((change > 0) - (change < 0) == sign, "the widths don't suit it")


@_checks("reshape")
def _reshape(op: Op) -> None:
    require(len(set(map(math.prod, _shapes(op)))) == 1, "the number of elements changes")


@_checks("broadcast")
def _broadcast(op: Op) -> None:
    source, result = _shapes(op)
    require(len(source) == len(result), "the rank changes")
    require(all(a in (1, b) for a, b in zip(source, result, strict=True)), "only a 1 can grow")


@_checks("permute")
def _permute(op: Op) -> None:
    (source, result), order = _shapes(op), op.attributes["permutation"]
    require(sorted(order) == list(range(len(source))), "its order is no permutation of the axes")
    require(result == tuple(source[axis] for axis in order), "the result has another shape")


@_checks("cat")
def _cat(op: Op) -> None:
    (lhs, rhs), dim = (value.tile.shape for value in op.inputs), op.attributes["dim"]
    require(lhs == rhs and dim < len(lhs), f"they can't be joined along axis {dim}")
    joined = (*lhs[:dim], 2 * lhs[dim], *lhs[dim + 1 :])
    require(op.result.tile.shape == joined, "the result has another shape")


@_checks("extract insert")
def _slice(op: Op) -> None:
    source, result = _shapes(op)
    require_indices(op.operands["index"], len(source))
    if op.name == "insert":
        require(op.operand("destination").type == op.result.type, "the result has another shape")
    piece, whole = (source, result) if op.name == "insert" else (result, source)
    require(_fits_in(piece, whole), "the slice does not fit the tile")


@_checks("constant")
def _constant(op: Op) -> None:
    require(len(op.attributes["value"]) in (1, op.result.tile.count), "its values don't fill it")


@_checks("iota")
def _iota(op: Op) -> None:
    require(len(op.result.tile.shape) == 1, "the result has one axis")


@_checks("pack unpack")
def _pack(op: Op) -> None:
    sizes = {
        value.tile.count * (32 if value.number == TF32 else value.number.bits)
        for value in (op.operand("source"), op.result)
    }
    require(len(sizes) == 1, "the number of bits changes")
    require(all(len(shape) == 1 for shape in _shapes(op)), "its tiles have one axis")


@_checks("mmaf mmaf_scaled mmai")
def _dot(op: Op) -> None:
    lhs, rhs, acc, *scales = shapes = [value.tile.shape for value in op.inputs]
    require(
        len(acc) in (2, 3)
        and all(len(shape) == len(acc) and shape[:-2] == acc[:-2] for shape in shapes)
        and (lhs[-2], lhs[-1], rhs[-1]) == (acc[-2], rhs[-2], acc[-1])
        and op.result.tile.shape == acc,
        "the shapes don't make a matrix product",
    )
    a, b, total = (value.number for value in op.inputs[:3])
    require(a == b or a.bits == b.bits <= 8, "the factors' element types differ")
    if scales:
        (m, groups), k = scales[0][-2:], lhs[-1]
        require((m, scales[1][-2:]) == (acc[-2], (groups, acc[-1])), "the scales' shapes are wrong")
        require(groups <= k and a.bits <= 8 and total == F32, "these can't be scaled")
        require(all(value.number.bits == 8 for value in op.inputs[3:]), "a scale has 8 bits")
    elif a.is_float:
        is_short = a == F16 or a.bits <= 8
        allowed = (F64,) if a == F64 else (F16, F32) if is_short else (F32,)
        require(total in allowed, f"products of {a} can't be summed in {total}")


@_checks("alloca implicit get_part get_global get_num_tile_blocks get_tile_block_id")
def _scalar_results(op: Op) -> None:
    require(not any(value.tile.shape for value in op.results), "its results are scalars")


@_checks("assume")
def _assume(op: Op) -> None:
    predicate = op.attributes["predicate"]
    require(op.operand("source").type == op.result.type, "the type changes")
    require(isinstance(predicate, DivBy | Bounded | SameElements), "it needs a predicate")
    if isinstance(predicate, DivBy):
        require(0 < predicate.divisor < 1 << 63, "the divisor is out of range")
    if not isinstance(op.result.type, t.TensorView):
        element = op.result.tile.element
        require(isinstance(element, t.Pointer) or not element.is_float, "floats have no predicates")


@_checks("print_tko")
def _print(op: Op) -> None:
    for value in op.operands["values"]:
        expect(t.Tile, value.type)


@_checks("make_tensor_view")
def _tensor(op: Op) -> None:
    tensor, base = expect(t.TensorView, op.result.type), op.operand("pointer").tile
    require(not base.shape, "the base is a scalar")
    require(expect(t.Pointer, base.element).pointee == tensor.element, "element types differ")
    require_indices(op.operands["shape"], tensor.shape.count(None))
    require_indices(op.operands["strides"], tensor.strides.count(None))


@_checks("make_gather_scatter_view make_partition_view make_strided_view")
def _view(op: Op) -> None:
    view = op.result.view
    require(op.name == f"make_{view.kind}", "the result is another kind of view")
    require(view.tensor == op.operand("tensor").type, "the result views another type")


@_checks("get_index_space_shape get_tensor_shape")
def _extents(op: Op) -> None:
    kind = op.inputs[0].type
    tensor = kind.tensor if isinstance(kind, t.TileView) else expect(t.TensorView, kind)
    require_indices(op.results, len(tensor.shape))


@_checks("load_ptr_tko store_ptr_tko atomic_cas_tko atomic_rmw_tko")
def _pointer_access(op: Op) -> None:
    pointee = expect(t.Pointer, op.operand("pointer").tile.element).pointee
    require(op.payload.number == pointee, "element types differ")


@_checks(" ".join(name for name in SIGNATURES if "inbounds" in OPS[name].attributes))
def _view_access(op: Op) -> None:
    view, index = op.operand("view").view, list(op.operands["index"])
    tile = op.payload.tile
    require(tile == t.Tile(view.tensor.element, view.tile), "the view has other tiles")
    flags = op.attributes["inbounds"]
    require(not flags or len(flags) == len(view.tile), "it needs one inbounds flag for each axis")
    require(len(index) == len(view.tile), f"it takes {len(view.tile)} indices")
    if view.sparse_dim is not None:
        rows = index.pop(view.sparse_dim).tile
        is_list = rows.element in _INTEGERS and rows.shape == (view.tile[view.sparse_dim],)
        require(is_list, "the sparse index must list the tile's rows")
    require_indices(index, len(index))


@_checks("atomic_cas_tko atomic_red_view_tko atomic_rmw_tko")
def _atomic(op: Op) -> None:
    number, mode = op.operand("value").number, op.attributes.get("mode", "cas")
    words = {I32, I64}
    allowed = _FLOATS if mode == "addf" else words
    if mode in ("cas", "xchg"):
        allowed = words | {F32, F64}
    require(number in allowed, f"there is no atomic {mode} of {number}")
