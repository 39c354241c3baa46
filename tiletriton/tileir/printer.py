"""Prints Tile IR as text, for people: the `structured` stage."""

from __future__ import annotations

import json
import struct
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from tiletriton.tileir import types as t
from tiletriton.tileir.ir import Block, Function, Module, Op, Value

_DEFAULTS = (None, "none", "weak", "nearest_even")
_FLOAT_FORMATS = {t.F16: "<e", t.F32: "<f", t.F64: "<d"}
_TEXT_ATTRIBUTES = ("message", "format", "name")


def print_module(module: Module) -> str:
    lines = [f"// Tile IR {module.version[0]}.{module.version[1]}"]
    for variable in module.globals:
        values = _constant(variable.values, variable.type)
        lines.append(f"global @{variable.name} = {values} : {variable.type}")
    for function in module.functions:
        lines += _Printer().function(function)
    return "\n".join(lines) + "\n"


def _constant(patterns: Sequence[int], tile: t.Tile) -> str:
    def show(bits: int) -> str:
        number = tile.element
        assert isinstance(number, t.Number)
        if number == t.I1:
            return "true" if bits else "false"
        if not number.is_float:
            return str(bits - (bits >> (number.bits - 1) << number.bits))
        if number in _FLOAT_FORMATS:
            data = bits.to_bytes(number.size, "little")
            return repr(struct.unpack(_FLOAT_FORMATS[number], data)[0])
        return hex(bits)

    return show(patterns[0]) if len(patterns) == 1 else f"[{', '.join(map(show, patterns))}]"


class _Printer:
    def __init__(self) -> None:
        self.names: dict[Value, str] = {}

    def name(self, value: Value) -> str:
        return self.names.setdefault(value, f"%{len(self.names)}")

    def arguments(self, block: Block) -> str:
        return ", ".join(f"{self.name(each)}: {each.type}" for each in block.arguments)

    def function(self, function: Function) -> Iterator[str]:
        hints = {chip: group for chip, group in function.hints.items() if group}
        keyword = "entry" if function.is_entry else "func"
        suffix = f" hints={hints}" if hints else ""
        yield f"{keyword} @{function.name}({self.arguments(function.body)}){suffix} {{"
        yield from self.block(function.body, "  ")
        yield "}"

    def block(self, block: Block, indent: str) -> Iterator[str]:
        for op in block.ops:
            where = op.location
            comment = f"  // {PurePath(where.file).name}:{where.line}" if where else ""
            yield f"{indent}{self.header(op)}{' {' if op.regions else ''}{comment}"
            for position, region in enumerate(op.regions):
                if position:
                    yield f"{indent}}} else {{"
                if region.arguments:
                    yield f"{indent}^({self.arguments(region)}):"
                yield from self.block(region, indent + "  ")
            if op.regions:
                yield f"{indent}}}"

    def header(self, op: Op) -> str:
        words = [f"{', '.join(map(self.name, op.results))} ="] if op.results else []
        words.append(op.name)
        operands = []
        for group, values in op.operands.items():
            names = ", ".join(map(self.name, values))
            if group in ("index", "shape", "strides", "mask", "padding", "token"):
                operands.append(f"{group}=[{names}]")
            elif values:
                operands.append(names)
        words += [", ".join(operands), *self.attributes(op)]
        if op.results:
            words.append(f": {', '.join(str(each.type) for each in op.results)}")
        return " ".join(filter(None, words))

    def attributes(self, op: Op) -> Iterator[str]:
        for name, value in op.attributes.items():
            if name == "value":
                yield _constant(value, op.result.tile)
            elif name in _TEXT_ATTRIBUTES:
                yield json.dumps(value, ensure_ascii=False)
            elif isinstance(value, bool):
                yield name if value else ""
            elif value not in _DEFAULTS and (name != "inbounds" or any(value)):
                yield f"{name}={value}"
