"""Modules that would need our runtime, and a launcher that knows only `tileiras`' convention."""

import ctypes
import io

import cuda.tile as ct
import numpy as np
from assembler import Assembler, module
from cuda.tile import _bytecode as bc

import tiletriton
from tiletriton.frontends.cutile_python import PythonKernel
from tiletriton.standin.build import build
from tiletriton.standin.request import Request

HOPPER = tiletriton.target("sm_90")


def cubin_of(bytecode, target=HOPPER):
    return build(Request(bytecode, target)).image


def bytecode_of(kernel, *args):
    return PythonKernel(kernel).bytecode_for(args, HOPPER)


def elf(cubin):
    from elftools.elf.elffile import ELFFile

    return ELFFile(io.BytesIO(cubin))


def symbols(cubin):
    """The kernels and variables that a host can ask for."""
    found = elf(cubin).get_section_by_name(".symtab").iter_symbols()
    return {
        each.name: each["st_size"]
        for each in found
        if each["st_info"]["bind"] == "STB_GLOBAL" and each["st_shndx"] != "SHN_UNDEF"
    }


class Loaded:
    def __init__(self, bytecode):
        import cupy

        self.cupy, self.module = cupy, cupy.cuda.function.Module()
        cupy.zeros(1)
        self.module.load(cubin_of(bytecode, tiletriton.runtime.devices.default_target()))

    def launch(self, grid, *args, name="kernel"):
        self.module.get_function(name)(grid, (1, 1, 1), args)
        self.cupy.cuda.runtime.deviceSynchronize()
        ctypes.CDLL(None).fflush(None)


def flat(*arrays):
    sizes = ((x, *x.shape, *(n // x.itemsize for n in x.strides)) for x in arrays)
    return [np.int32(x) if isinstance(x, int) else x for each in sizes for x in each]


def two_entries():
    """`bump` adds a table to the global `total`, and `fetch` copies it. Both call libdevice."""
    data = bytearray()
    with bc.write_bytecode(2, data, bc.BytecodeVersion.V_13_5) as writer:
        for name in ("bump", "_Z5fetchPd"):
            pointer = writer.type_table.pointer(
                writer.type_table.simple(bc.SimpleType.F64), bc.PtrAttr.Missing
            )
            types = [writer.type_table.tile(pointer, [])]
            with writer.function(name, types, [], True, {}, bc.MISSING_DEBUG_ATTR_ID) as function:
                k = Assembler(writer, function)
                if name == "bump":
                    for each in ("total", "not.a symbol"):
                        ones = np.ones(4).tobytes()
                        writer.global_section.define_global(each, k.type("4xf64"), ones, 8)
                total, out = k.GetGlobal("*f64", "total"), k.parameters[0]
                angle = k.load(k.GetGlobal("*f64", "not.a symbol"), 4, "f64")
                table = k.constant("4xf64", [1, 2, 3, 4] if name == "bump" else [0, 0, 0, 8])
                value = k.AddF("4xf64", k.load(total, 4, "f64"), table)
                value = k.AddF("4xf64", value, k.Floor("4xf64", k.Sin("4xf64", angle)))
                k.store(total if name == "bump" else out, 4, "f64", value)
                k.Return()
    return bytes(data)


def reversal():
    """Each block reverses its row of 256 by way of an allocation."""
    t = "256xi32"
    with module("*i32") as k:
        start = k.MulI("i32", k.GetTileBlockId(*["i32"] * 3)[0], k.constant("i32", 256))
        row, spare = k.Offset("*i32", k.parameters[0], start), k.Alloca("*i32", 256, 16, False)
        cells = k.pointers(spare, 256, "i32")
        token = k.StorePtrTko("token", cells, k.load(row, 256, "i32"))
        mirrored = k.Offset("256x*i32", cells, k.constant(t, 255 - 2 * np.arange(256)))
        k.store(row, 256, "i32", k.LoadPtrTko(t, "token", mirrored, token=token)[0])
    return k.bytecode


def c_printf():
    with module("i32") as k:
        k.writer.global_section.define_global("$str", k.type("4xi8"), b"abc\0", 1)
        letter, minus = k.constant("i8", 65), k.constant("i8", -1)
        values = [k.GetGlobal("*i8", "$str"), letter, letter, minus, minus, k.parameters[0]]
        k.PrintTko("token", values, None, "%s %c%c %d %u %04x 100%% $1 {é}\n\0")
    return k.bytecode


@ct.kernel
def show(x):
    ct.printf("%d: %.1f|\n", ct.bid(0), ct.load(x, (ct.bid(0), 0), (2, 64)))


@ct.kernel
def show_too_much(x):
    ct.print(ct.load(x, 0, 1 << 17))


@ct.kernel
def check(x):
    ct.assert_(ct.load(x, (ct.bid(0), 0), (16, 64)) > 0, "100% positive")


@ct.kernel
def matmul(a, b, c, m: ct.Constant[int], n: ct.Constant[int]):
    total = ct.zeros((m, n), ct.float32)
    for k in range(ct.num_tiles(a, 1, (m, 64))):
        left, right = ct.load(a, (ct.bid(0), k), (m, 64)), ct.load(b, (k, ct.bid(1)), (64, n))
        total = ct.mma(left, right, total)
    ct.store(c, (ct.bid(0), ct.bid(1)), total.astype(c.dtype))


def matmul_bytecode(m=128, n=128, **hints):
    arrays = (np.ones((512, 512), np.float16) for _ in range(3))
    return bytecode_of(matmul.replace_hints(**hints), *arrays, m, n)
