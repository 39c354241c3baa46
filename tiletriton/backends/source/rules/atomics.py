"""Atomics. They also stand for ordered loads and stores, which Triton's language lacks."""

from __future__ import annotations

from collections.abc import Callable

from tiletriton.backends.source.context import Context, Held, refuse, rule
from tiletriton.backends.source.language import bitcast, bits_type, cast, keywords, listed
from tiletriton.backends.source.rules.shapes import arange, from_bits, full, long_sizes, to_bits
from tiletriton.backends.source.rules.views import locate
from tiletriton.base.elements import I64
from tiletriton.ir.core import Op
from tiletriton.ir.types import Tile

_SCOPES = {"tl_blk": "cta", "device": "gpu", "sys": "sys"}
_NAMES = {"addf": "add", "umax": "max", "umin": "min"}


def _ordering(op: Op) -> str:
    order, scope = op.attributes["order"], _SCOPES[op.attributes["scope"] or "device"]
    return keywords(sem=f'"{order}"', scope=f'"{scope}"' * (scope != "gpu"))


def _once(
    cx: Context, tile: Tile, pointers: str, mask: str | None, run: Callable[[str, str | None], str]
) -> str:
    """Threads that share an element would get different old values. So a tile that is smaller
    than the block is repeated, with all copies but the first masked off."""
    copies = cx.unit.schedule.warps * cx.target.warp_size // tile.count
    if tile.count == 1 or copies <= 1:
        return run(pointers, mask)
    shape = (copies, *long_sizes(tile.shape))
    owner = Held(cx.let(f"{arange(cx, copies)} == 0", "owner"), (0,)).along(range(len(shape)))
    repeated = cx.let(
        f"tl.broadcast_to(tl.expand_dims({pointers}, 0), {listed(shape)})", "pointers"
    )
    old = run(repeated, cx.let(f"{owner} & {mask}" if mask else owner, "mask"))
    return cx.let(from_bits(f"tl.sum(tl.where({owner}, {to_bits(old, tile)}, 0), axis=0)", tile))


def atomic(cx: Context, op: Op, mode: str, pointers: str, mask: str | None, value: str) -> str:
    """Returns the old value, if the kernel reads it."""
    number = op.payload.number
    if number.size < 4 and mode != "addf":
        raise refuse(f"an atomic or ordered access of {number}")
    if mode == "xchg" and cx.target.vendor.buffer_ops:
        raise refuse(f"an atomic exchange or ordered store for {cx.target.name}")
    if (
        mode in ("max", "min")
        and op.payload.tile.shape
        and cx.target.matrix_instruction == "v_mfma"
    ):
        raise refuse(f"a signed atomic {mode} of a tile for {cx.target.name}")
    is_cast = mode in ("umax", "umin") or (number.is_float and mode != "addf")
    if is_cast:
        kind = f"tl.uint{8 * number.size}"
        pointers, value = cast(pointers, f"tl.pointer_type({kind})"), bitcast(value, kind)

    def call(pointers: str, mask: str | None) -> str:
        operands = f"{pointers}, {value}{keywords(mask=mask)}{_ordering(op)}"
        return f"tl.atomic_{_NAMES.get(mode, mode)}({operands})"

    def run(pointers: str, mask: str | None) -> str:
        old = cx.run(call(pointers, mask), "old")
        return cx.let(bitcast(old, number)) if is_cast else old

    if not op.result.is_token and cx.graph.users[op.result]:
        return _once(cx, op.payload.tile, pointers, mask, run)
    cx.write(call(pointers, mask))
    return ""


def ordered_load(cx: Context, op: Op, pointers: str, mask: str | None) -> str:
    zeros = cx.filled(cx.constant(op.result, 0), op.result.tile)
    return atomic(cx, op, "or", pointers, mask, zeros) or zeros


@rule("atomic_rmw_tko", "atomic_red_view_tko")
def _read_modify_write(cx: Context, op: Op) -> Held | None:
    old = atomic(cx, op, op.attributes["mode"], *locate(cx, op), cx.whole(op.operand("value")))
    return full(old, op.result) if old else None


@rule("atomic_cas_tko")
def _compare_and_swap(cx: Context, op: Op) -> Held:
    """Compares bit patterns. `tl.atomic_cas` has no mask, so a masked lane goes where a live one
    does, and swaps what it expects for the same."""
    (pointers, mask), tile, number = locate(cx, op), op.result.tile, op.result.number
    bits = [cx.let(to_bits(cx.whole(op.operand(x)), tile)) for x in ("expected", "value")]
    kind = f"tl.pointer_type({bits_type(number)})"

    def run(pointers: str, mask: str | None) -> str:
        (expected, value), runs = bits, mask
        if mask and tile.count > 1:
            addresses = cx.let(f"tl.where({mask}, {cast(pointers, I64)}, 0)", "addresses")
            live = cx.let(f"tl.max({addresses})", "live")
            pointers, runs = cast(f"tl.where({mask}, {addresses}, {live})", kind), f"{live} != 0"
            expected = cx.let(f"tl.broadcast({expected}, {addresses})[0]", "expected")
            value = cx.let(f"tl.where({mask}, {value}, {expected})")
        elif number.is_float:
            pointers = cast(pointers, kind)
        call = f"tl.atomic_cas({pointers}, {expected}, {value}{_ordering(op)})"
        if not mask:
            return cx.let(from_bits(cx.run(call, "old"), tile))
        old = cx.variable("old", is_pure=False)
        cx.write(f"{old} = {expected}")
        with cx.indented(f"if {runs}"):
            cx.write(
                f"{old} = {f'tl.where({mask}, {call}, {expected})' if tile.count > 1 else call}"
            )
        return cx.let(from_bits(old, tile))

    return full(_once(cx, tile, pointers, mask, run), op.result)
