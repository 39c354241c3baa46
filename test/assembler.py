"""Writes Tile IR that no front end would, with cuTile Python's own encoders.

`k.AddI("4xi32", a, b, overflow="NSW")` calls the encoder of that op. Types are written as text,
enumerations by name, and an attribute that is left out takes its first value.
"""

import contextlib
import enum
import inspect
import typing

import ml_dtypes
import numpy as np
from cuda.tile import _bytecode as bc
from cuda.tile._bytecode.attribute import make_load_store_hints

VERSIONS = (1, 2, 3, 4, 5)
_NUMPY = {"i": "int", "f": "float"}


class Assembler:
    def __init__(self, writer, function):
        self.writer, self.code, self.types = writer, function.code_builder, writer.type_table
        self.parameters = function.parameters

    def type(self, text):
        return _type(self.types, text)

    def __getattr__(self, name):
        encode = getattr(bc, f"encode_{name}Op")
        formals = list(inspect.signature(encode).parameters.values())[1:]

        def emit(*args, **named):
            given = dict(zip((formal.name for formal in formals), args, strict=False)) | named
            assert len(args) <= len(formals) and given.keys() <= {each.name for each in formals}
            return encode(
                self.code,
                *(self._convert(each.annotation, given.get(each.name)) for each in formals),
            )

        return emit

    def _convert(self, annotation, value):
        kind = next(iter(typing.get_args(annotation)), annotation)
        if typing.get_origin(annotation) is typing.Union and value is None:
            return None
        if typing.get_origin(annotation) not in (None, typing.Union):
            return [self._convert(kind, each) for each in value or ()]
        if kind is bc.TypeId:
            return self.type(value)
        if issubclass(kind, enum.Enum):
            return kind[value] if value else next(iter(kind))
        if kind is bc.OptimizationHints:
            return make_load_store_hints(
                {chip: bc.LoadStoreHints(**x) for chip, x in value.items()}
            )
        return bool(value) if kind is bool else value

    def constant(self, kind, values):
        element = kind.rpartition("x")[2]
        dtype = {"i1": np.int8, "bf16": ml_dtypes.bfloat16}.get(element)
        return self.Constant(
            kind, np.array(values, dtype or _NUMPY[element[0]] + element[1:]).tobytes()
        )

    def block(self, op, *types):
        """The next region of `op`, as a context that gives its arguments."""
        return op.new_block([self.type(each) for each in types])

    def tensor(self, element, shape, strides):
        """The type of a tensor view. None is a size that an operand gives."""
        shape, strides = (
            [bc.DYNAMIC_SHAPE if n is None else n for n in x] for x in (shape, strides)
        )
        return self.types.tensor_view(
            _element(self.types, element), shape, strides, bc.PtrAttr.Missing
        )

    def pointers(self, base, count, element):
        """The addresses of the first `count` elements."""
        kind = f"{count}x*{element}"
        spread = self.Broadcast(kind, self.Reshape(f"1x*{element}", base))
        return self.Offset(kind, spread, self.Iota(f"{count}xi32"))

    def load(self, base, count, element):
        return self.LoadPtrTko(f"{count}x{element}", "token", self.pointers(base, count, element))[
            0
        ]

    def store(self, base, count, element, value):
        self.StorePtrTko("token", self.pointers(base, count, element), value)


def _element(types, text):
    if text.startswith("*"):
        return types.pointer(_element(types, text[1:]), bc.PtrAttr.Missing)
    return types.simple(bc.SimpleType[text.upper()])


def _type(types, text):
    """`4x8xf32`, `i32` and `2x*f16` are tiles, the last one of pointers."""
    if not isinstance(text, str):
        return text
    if text == "token":
        return types.Token
    *shape, element = text.split("x")
    return types.tile(_element(types, element), [int(n) for n in shape])


@contextlib.contextmanager
def module(*parameters, minor=VERSIONS[-1], hints=None, returns=True):
    """Assemble one kernel. Afterwards, the assembler's `bytecode` holds the module."""
    data = bytearray()
    with bc.write_bytecode(1, data, bc.BytecodeVersion[f"V_13_{minor}"]) as writer:
        types = [_type(writer.type_table, each) for each in parameters]
        entry_hints = {chip: bc.EntryHints(**each) for chip, each in (hints or {}).items()}
        with writer.function(
            "kernel", types, [], True, entry_hints, bc.MISSING_DEBUG_ATTR_ID
        ) as function:
            assembler = Assembler(writer, function)
            yield assembler
            if returns:
                assembler.Return()
    assembler.bytecode = bytes(data)
