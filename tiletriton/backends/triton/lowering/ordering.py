"""Barriers, fences, and accesses that other blocks may observe while they happen."""

from __future__ import annotations

from collections.abc import Callable

from tiletriton.backends.triton.builder import i32, string
from tiletriton.backends.triton.lowering.context import Context, rule
from tiletriton.backends.triton.lowering.intrinsics import assembly
from tiletriton.backends.triton.values import Value
from tiletriton.ir.core import Op
from tiletriton.ir.optable import ENUMS
from tiletriton.ttir.types import Type, pointer_to

#: Triton's numbers for orderings, scopes and atomic operations.
_SEMANTICS = {"weak": 1, "relaxed": 1, "acquire": 2, "release": 3, "acq_rel": 4}
_SCOPES = {"device": 1, "tl_blk": 2, "sys": 3}
_OPERATIONS = {name: number for number, name in enumerate(ENUMS["atomic"], 1)}
#: `ttg.barrier`'s bit set of every address space, and LLVM's acquire-release ordering.
_ALL_MEMORY, _LLVM_ACQ_REL = i32(31), "6 : i64"

BACKOFF_NANOSECONDS = 200

_DEPENDENCY_CONTROL = {"gdc_wait_tko": "wait", "gdc_launch_dependents_tko": "launch_dependents"}


def semantics(order: str, scope: str) -> dict[str, str]:
    """The attributes that every Triton atomic takes."""
    return {"sem": i32(_SEMANTICS[order]), "scope": i32(_SCOPES[scope])}


def _scope(op: Op) -> str:
    return str(op.attributes.get("scope") or "device")


def fence(cx: Context, op: Op) -> None:
    """An acquire-release fence at the scope of `op`, in every thread."""
    name = cx.target.vendor.sync_scopes[ENUMS["scope"].index(_scope(op))]
    scope = {"syncscope": string(name)} if name else {}
    cx.b.effect("llvm.fence", attributes={"ordering": _LLVM_ACQ_REL, **scope})


def fill_block(cx: Context, mask: Value, *operands: Value) -> list[Value]:
    """Repeat a tile with fewer elements than the block has threads, and mask off the copies.

    Triton gives each element of such a tile to several threads. After this, each has one.
    """
    b, copies = cx.b, cx.threads // mask.type.count
    if copies <= 1:
        return [mask, *operands]
    shape = (copies, *mask.shape)
    mask, *rest = (b.broadcast(each, (1, *each.shape), shape) for each in (mask, *operands))
    return [mask & b.along(b.arange(copies).compare("eq", 0), 0, shape), *rest]


def once(cx: Context, access: Callable[..., Value], mask: Value | None, *operands: Value) -> Value:
    """Run `access(mask, *operands)` so that all threads agree on each element of its result."""
    b, kind = cx.b, operands[0].type
    if kind.count >= cx.threads:
        return access(mask, *operands)
    owners, *repeated = fill_block(cx, mask or b.constant(1, kind.of("i1")), *operands)
    result = access(owners, *repeated)
    return b.bitcast(b.reduce("ori", b.select(owners, b.bits(result), 0), 0), result.element)


def atomic(
    mode: str, pointers: Value, value: Value, mask: Value | None, order: str, scope: str
) -> Value:
    b = pointers.builder
    operand = value if mode == "addf" else b.bits(value)
    operands = [b.bitcast(pointers, pointer_to(operand.element)), operand, *filter(None, [mask])]
    attributes = {"atomic_rmw_op": i32(_OPERATIONS[mode]), **semantics(order, scope)}
    [old] = b.effect("tt.atomic_rmw", operands, [operand.type], attributes)
    return b.bitcast(old, value.element)


def read_modify_write(
    cx: Context, op: Op, mode: str, pointers: Value, value: Value, mask: Value | None
) -> Value:
    """An atomic with the ordering and scope of `op`."""

    def access(mask: Value | None, pointers: Value, value: Value) -> Value:
        old = atomic(mode, pointers, value, mask, op.attributes["order"], _scope(op))
        if mode in ("max", "min") and old.shape and cx.target.matrix_instruction == "v_mfma":
            # If nothing reads it, Triton first combines the lanes of one address, as unsigned.
            reader = assembly("s_nop 0", "=v,0", pure=False)
            cx.b.effect("tt.elementwise_inline_asm", [old], [old.type], reader)
        return old

    # Triton shares a scalar's old value among the threads by itself.
    if pointers.shape and not op.result.is_token and cx.users[op.result]:
        return once(cx, access, mask, pointers, value)
    return access(mask, pointers, value)


@rule("make_token", "join_tokens")
def _token(cx: Context, op: Op) -> None:
    """Tokens have done their work: a pass has turned them into barriers."""


@rule("barrier")
def _barrier(cx: Context, op: Op) -> None:
    """Triton pipelines no loop in which it sees one."""
    if op.attributes.get("passable") and cx.target.vendor.inline_ptx:
        text = {"asm_string": string("bar.sync 0;"), "constraints": string("~{memory}")}
        cx.b.effect("llvm.inline_asm", attributes={**text, "has_side_effects": "unit"})
    else:
        cx.b.effect("ttg.barrier", attributes={"addrSpace": _ALL_MEMORY})


def _instruction(cx: Context, text: str) -> None:
    """Inline assembly must have a result, so the instruction names one in a comment."""
    attributes = assembly(f"{text}; // $0", "=r,~{memory}", pure=False)
    cx.b.effect("tt.elementwise_inline_asm", [], [Type("i32")], attributes)


def back_off(cx: Context) -> None:
    """Blocks that spin without a pause take the L2's bandwidth from the one that they wait for."""
    if cx.target.vendor.inline_ptx:
        _instruction(cx, f"nanosleep.u32 {BACKOFF_NANOSECONDS}")


@rule("memory_fence_alias_tko")
def _alias_fence(cx: Context, op: Op) -> None:
    """Orders accesses to one location through two virtual addresses."""
    _barrier(cx, op)
    if cx.target.vendor.inline_ptx:
        _instruction(cx, "fence.proxy.alias")
    else:
        fence(cx, op)
    _barrier(cx, op)


@rule(*_DEPENDENCY_CONTROL)
def _dependency_control(cx: Context, op: Op) -> None:
    """Where a kernel can't start early, its predecessor has always ended."""
    if cx.target.dependent_launch:
        _instruction(cx, f"griddepcontrol.{_DEPENDENCY_CONTROL[op.name]}")
