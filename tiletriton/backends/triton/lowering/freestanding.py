"""The rules that differ where no runtime of ours supplies memory or formats a log.

Memory is named in the PTX, and `ptx.link` defines it. The driver's `vprintf` prints.
"""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator, Sequence

from tiletriton.backends.triton import ptx
from tiletriton.backends.triton.lowering import ordering
from tiletriton.backends.triton.lowering.context import BUFFER_ALIGNMENT, RULES, Context, Rule
from tiletriton.backends.triton.lowering.conversion import widen
from tiletriton.backends.triton.lowering.intrinsics import assembly
from tiletriton.backends.triton.lowering.memory import plain_store
from tiletriton.backends.triton.values import Value
from tiletriton.base.elements import I1, Number
from tiletriton.base.errors import UnsupportedError
from tiletriton.ir import core as ir
from tiletriton.ir.types import Pointer
from tiletriton.ttir.types import Type, pointer_to

_WORD = 8
#: `vprintf` takes 32 arguments, and a character counts as two.
_WORDS_IN_A_CALL = 16
MAX_PRINTED = 1 << 16
_CONVERSION = re.compile(r"%%|%(?:([-+ #0]*[\d*]*(?:\.[\d*]*)?)[hlzjt]{0,2}([diuoxXeEfFgGaApcs]))?")
_FLOAT_LETTERS, _NO_POSITION = "eEfFgGaA", (1 << 31) - 1


class FreestandingContext(Context):
    def rule_for(self, op: ir.Op) -> Rule | None:
        return _OWN_RULES.get(op.name) or RULES.get(op.name)

    def implicit_argument(self, name: str, kind: Type) -> Value:
        if name != "state":
            raise UnsupportedError(f"the kernel needs its {name} from tiletriton's runtime")
        return _address(self, ptx.STATE, "i8")


def _address(cx: Context, symbol: str, element: str) -> Value:
    attributes = assembly(f"mov.u64 $0, {symbol.replace('$', '$$')};", "=l", pure=True)
    address = cx.b.pure("tt.elementwise_inline_asm", [], Type("i64"), attributes)
    pointer = cx.b.bitcast(address, pointer_to(element))
    cx.b.annotate(pointer, "tt.divisibility", f"dense<{BUFFER_ALIGNMENT}> : tensor<1xi32>")
    return pointer


def _pointee(cx: Context, op: ir.Op) -> str:
    return cx.stored(ir.expect(Pointer, op.result.tile.element).pointee)


def _global(cx: Context, op: ir.Op) -> Value:
    return _address(cx, ptx.global_symbol(op.attributes["name"]), _pointee(cx, op))


def _allocate(cx: Context, op: ir.Op) -> Value:
    start, number = cx.scratch_size, ir.expect(Pointer, op.result.tile.element).pointee
    size = max(op.attributes["count"] * number.size, 1)
    cx.scratch_size += size + -size % BUFFER_ALIGNMENT
    if op.attributes["alignment"] > BUFFER_ALIGNMENT or cx.scratch_size > ptx.MAX_SCRATCH:
        raise UnsupportedError(
            f"in a cubin, alloca is limited to {ptx.MAX_SCRATCH >> 20} MiB, "
            f"aligned to {BUFFER_ALIGNMENT} bytes"
        )
    pointer = cx.b.offset(_address(cx, ptx.SCRATCH, "i8"), start)
    return cx.b.bitcast(pointer, pointer_to(_pointee(cx, op)))


def _run(cx: Context, text: str, *operands: Value) -> None:
    """Statements on scalars, which they call $1 and up. All threads run them."""
    values = [cx.b.bits(each) for each in operands]
    letters = ("l" if each.type.bits == 64 else "r" for each in values)
    registers = ".reg .pred p; .reg .b32 n; .reg .b64 text, words;"
    body = f"{{ {registers} {' '.join(text.split())} done: }} // $0"
    attributes = assembly(body, ",".join(["=r", *letters, "~{memory}"]), pure=False)
    cx.b.effect("tt.elementwise_inline_asm", values, [Type("i32")], attributes)


_OTHER_THREADS_LEAVE = "mov.u32 n, %tid.x; setp.ne.u32 p, n, 0; @p bra done;"
_CALL = """
    { .param .b64 a; .param .b64 b; .param .b32 r;
    st.param.b64 [a], text; st.param.b64 [b], words; call (r), vprintf, (a, b); }"""


def _assert(cx: Context, op: ir.Op) -> None:
    """The first thread to fail reports and traps. The others wait for that."""
    b, condition = cx.b, op.operand("condition")
    holds, shape = cx.get(condition), condition.tile.shape
    if holds.constant:
        return
    position = b.select(holds, _NO_POSITION, b.reshape(b.arange(holds.type.count), holds.shape))
    while position.shape:
        position = b.reduce("minui", position, len(position.shape) - 1)
    message = op.attributes["message"].partition("\0")[0]
    where, message = (str(x).replace("%", "%%") for x in (op.location or "unknown line", message))
    line = f"{where}: tile block: [%d, %d, %d], position: [{', '.join(['%d'] * len(shape))}]"
    text = f"{line}: {message}\n\0".encode(errors="replace")
    numbers = [f"mov.u32 n, %ctaid.{axis};" for axis in "xyz"] + [
        f"div.u32 n, $1, {math.prod(shape[axis + 1 :])}; rem.u32 n, n, {size};"
        for axis, size in enumerate(shape)
    ]
    stores = (f"{code} st.global.b32 [$4+{4 * k}], n;" for k, code in enumerate(numbers))
    _run(
        cx,
        f"""setp.eq.u32 p, $1, {_NO_POSITION}; @p bra done;
        atom.global.exch.b32 n, [$2], 1; setp.ne.u32 p, n, 0; @p bra wait;
        {" ".join(stores)} cvta.global.u64 text, $3; cvta.global.u64 words, $4; {_CALL} trap;
        wait: nanosleep.u32 1000000; ld.volatile.global.b32 n, [$2];
        setp.ne.u32 p, n, 0; @p bra wait;""",
        position,
        cx.static("failures", bytes(4), "i32"),
        cx.static(text, text, "i8"),
        cx.static(op, bytes(4 * len(numbers)), "i32"),
    )


def _print(cx: Context, op: ir.Op) -> None:
    """A block takes a lock and lays out the values, 8 bytes each. One thread then prints them."""
    b, operands = cx.b, op.operands["values"]
    if cx.in_combiner:
        raise UnsupportedError("a print inside a reduction or scan is not supported in a cubin")
    if sum(each.tile.count for each in operands) > MAX_PRINTED:
        raise UnsupportedError(f"in a cubin, one print is limited to {MAX_PRINTED} elements")
    pieces, letters = _expand(op.attributes["format"].partition("\0")[0], operands)
    formats = [text.encode(errors="replace") for text in _calls(pieces)]
    pitch = max(map(len, formats)) + 1
    table = b"".join(each.ljust(pitch, b"\0") for each in formats)
    values = [_argument(cx, *pair) for pair in zip(operands, letters, strict=False)]
    lock, texts = cx.static("printing", bytes(4), "i32"), cx.static(table, table, "i8")
    words = cx.static(op, bytes(_WORD * (1 + sum(each.type.count for each in values))), "i64")
    _run(
        cx,
        f"""{_OTHER_THREADS_LEAVE}
        wait: atom.acquire.gpu.global.cas.b32 n, [$1], 0, 1; setp.ne.u32 p, n, 0;
        @p nanosleep.u32 {ordering.BACKOFF_NANOSECONDS}; @p bra wait;""",
        lock,
    )
    RULES["barrier"](cx, op)
    starts = itertools.accumulate((each.type.count for each in values), initial=0)
    for start, value in zip(starts, values, strict=False):
        lanes = b.reshape(b.arange(value.type.count), value.shape)
        plain_store(b.offset(words, lanes + start), value, None)
    RULES["barrier"](cx, op)
    _run(
        cx,
        f"""{_OTHER_THREADS_LEAVE} cvta.global.u64 text, $2; cvta.global.u64 words, $3;
        next: {_CALL} add.u64 text, text, {pitch}; add.u64 words, words, {_WORD * _WORDS_IN_A_CALL};
        add.u32 n, n, 1; setp.lt.u32 p, n, {len(formats)}; @p bra next;
        st.release.gpu.global.b32 [$1], 0;""",
        lock,
        texts,
        words,
    )


def _is_float(value: ir.Value) -> bool:
    return isinstance(element := value.tile.element, Number) and element.is_float


def _argument(cx: Context, operand: ir.Value, letter: str) -> Value:
    b, value = cx.b, cx.get(operand)
    if _is_float(operand):
        value = widen(value, operand.number)
        return b.bits(value if value.element == "f64" else b.cast("arith.extf", value, "f64"))
    value = b.bits(value) & 0xFF if letter == "c" and operand.tile.element != I1 else b.bits(value)
    return b.resize(value, "i64", signed=letter in "di" and operand.tile.element != I1)


def _expand(template: str, operands: Sequence[ir.Value]) -> tuple[list[str], list[str]]:
    """A format for each element, with the text before it, and then the rest. Also the letter
    with which each operand is printed."""
    pieces, letters, end = [""], list[str](), 0
    for found in _CONVERSION.finditer(template):
        pieces[-1] += template[end : found.start()]
        end = found.end()
        if found[0] == "%%" or len(letters) == len(operands):
            pieces[-1] += "%%" + found[0][1:].strip("%")
            continue
        operand, flags, letter = operands[len(letters)], found[1] or "", found[2] or ""
        if "*" in flags:
            raise UnsupportedError(f"the print format {found[0]} is not supported")
        is_misused = letter == "s" and not operand.is_address
        if not letter or is_misused or _is_float(operand) != (letter in _FLOAT_LETTERS):
            flags, letter = "", "f" if _is_float(operand) else "d"
        letters.append(letter)
        # A character takes 4 bytes, and `%.0d` prints nothing for the zeros in the other 4.
        spec = f"%{flags}{'ll' * (letter in 'diuoxX')}{letter}{'%.0d' * (letter == 'c')}"
        first, *rest = _nested(operand.tile.shape).split("?")
        pieces[-1] += first
        for text in rest:
            pieces[-1] += spec
            pieces.append(text)
    pieces[-1] += template[end:]
    return pieces, letters


def _nested(shape: Sequence[int]) -> str:
    return f"[{', '.join([_nested(shape[1:])] * shape[0])}]" if shape else "?"


def _calls(pieces: Sequence[str]) -> Iterator[str]:
    for start in range(0, len(pieces), _WORDS_IN_A_CALL):
        yield "".join(pieces[start : start + _WORDS_IN_A_CALL])


_OWN_RULES: dict[str, Rule] = {
    "get_global": _global,
    "alloca": _allocate,
    "assert": _assert,
    "print_tko": _print,
}
