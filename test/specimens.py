"""Small modules that hold, between them, every op, type and attribute of a bytecode version."""

from dataclasses import dataclass

import numpy as np
from assembler import module
from cuda.tile import _bytecode as bc
from cuda.tile._bytecode.attribute import AssumePredicate

F, I = "4xf32", "4xi32"  # noqa: E741
HINTS = {"sm_90": {"latency": 3, "allow_tma": False}, "sm_100": {"latency": 7}}
FAMILIES = {}


def specimen(family, minor):
    """The bytecode of a kernel whose arguments are `arguments()`."""
    hints = {"sm_90": {"occupancy": 2}, "sm_100": {"num_cta_in_cga": 2}}
    with module("*f32", "*i32", "i32", minor=minor, hints=hints) as k:
        floats, ints, n = k.parameters
        FAMILIES[family](k, minor, k.load(floats, 4, "f32"), k.load(ints, 4, "i32"), n)
    return k.bytecode


def arguments():
    return np.ones(256, np.float32), np.ones(256, np.int32), 8


def family(function):
    FAMILIES[function.__name__] = function
    return function


def keep(k, minor, *values):
    """Use values, so that they are not dead code."""
    k.PrintTko("token" if minor >= 2 else None, values, None, 'é"\n' + " %f" * len(values))


@dataclass
class SameElements(AssumePredicate):
    """cuTile Python has no encoder for this one."""

    groups: tuple

    def encode_tagged(self, strings, buffer):
        buffer += bytes([9, len(self.groups)]) + np.array(self.groups, "<i8").tobytes()


@family
def floats(k, minor, x, i, n):
    y = k.constant(F, [1.5, -0.0, np.inf, 1e-40])
    for name in [
        "AbsF",
        "Ceil",
        "Floor",
        "NegF",
        "Cos",
        "CosH",
        "Sin",
        "SinH",
        "Tan",
        "Log",
        "Log2",
        "Exp2",
        "Rsqrt",
        "Sqrt",
    ]:
        y = getattr(k, name)(F, y if name != "AbsF" else k.AddF(F, x, y))
    for name in ["SubF", "MulF", "DivF", "RemF", "FPowF", "MaxF", "MinF"] + ["Atan2"] * (
        minor >= 2
    ):
        y = getattr(k, name)(F, x, y)
    for mode in ("ZERO", "NEGATIVE_INF", "POSITIVE_INF"):
        y = k.Fma(F, x, k.AddF(F, y, x, mode), y, mode, flush_to_zero=True)
    y = k.Sqrt(F, k.DivF(F, k.MulF(F, x, k.SubF(F, x, y, "ZERO"), "ZERO"), x, "APPROX"), "APPROX")
    y = k.Rsqrt(F, k.Exp2(F, k.MinF(F, x, k.MaxF(F, x, y, True), False, True), True), True)
    y = k.TanH(
        F, k.Exp(F, y, "APPROX" if minor >= 3 else "FULL"), "APPROX" if minor >= 2 else "FULL"
    )
    y = k.FPowI(F, y, i) if minor >= 4 else y
    for predicate in bc.ComparisonPredicate:
        ordering = "ORDERED" if "LESS" in predicate.name else "UNORDERED"
        y = k.Select(F, k.CmpF("4xi1", x, y, predicate.name, ordering), x, y)
    k.store(k.parameters[0], 4, "f32", y)


@family
def integers(k, minor, x, i, n):
    j = k.AbsI(I, k.NegI(I, i, "NSW" if minor >= 2 else "NONE"))
    for name in ("AndI", "OrI", "XOrI", "MulhiI"):
        j = getattr(k, name)(I, i, j)
    for name, overflow in zip(("AddI", "SubI", "MulI", "ShLI"), bc.IntegerOverflow, strict=True):
        j = getattr(k, name)(I, j, i, overflow.name)
    for sign in ("Signed", "Unsigned"):
        for name in ("RemI", "MaxI", "MinI", "ShRI"):
            j = getattr(k, name)(I, j, i, sign)
        j = k.DivI(I, k.DivI(I, j, i, sign, "ZERO"), i, sign, "POSITIVE_INF")
        j = k.ExtI(I, k.CmpI("4xi1", j, k.constant(I, [-1, 0, 1, 2]), "LESS_THAN", sign), sign)
    for predicate in (
        bc.Bounded(-5, None),
        bc.Bounded(-9, 9),
        bc.DivBy(1, 2, 0),
        SameElements((1,)),
    ):
        j = k.Assume(I, j, predicate)
    n = k.Assume("i32", k.AddI("i32", n, n), bc.DivBy(2))
    k.Assert(k.CmpI("i1", n, k.constant("i32", -7), "NOT_EQUAL", "Signed"), 'a "message" \\ é')
    k.store(k.parameters[1], 4, "i32", j)


@family
def conversions(k, minor, x, i, n):
    names = ["f16", "bf16", "tf32", "f64", "f8e4m3fn", "f8e5m2"]
    for name in names + ["f4e2m1fn"] * (minor >= 3) + ["f8e5m3fnu"] * (minor >= 4):
        x = k.FToF(F, k.FToF(f"4x{name}", x))
    if minor >= 2:
        x = k.FToF(F, k.FToF("4xf8e8m0fnu", x, "ZERO"))
    j = k.FToI("4xi64", x, "Signed", "NEAREST_INT_TO_ZERO", minor >= 4)
    j = k.TruncI("4xi16", j, "NSW")
    x = k.IToF(F, j, "Unsigned")
    j = k.Bitcast(I, x)
    if minor >= 3:
        j = k.Unpack(I, k.Pack("16xi8", k.Unpack("32xi4", k.Pack("16xi8", j))))
    address = k.IntToPtr("*f16", k.PtrToInt("i64", k.parameters[0]))
    k.store(k.PtrToPtr("*i32", address), 4, "i32", j)


@family
def shapes(k, minor, x, i, n):
    zero, one = k.constant("i32", 0), k.constant("i32", 1)
    cube = k.Broadcast("2x8x2xf32", k.Reshape("2x1x2xf32", x))
    cube = k.Cat("8x4x2xf32", *[k.Permute("8x2x2xf32", cube, [1, 2, 0])] * 2, 1)
    piece = k.Extract("2x1x2xf32", cube, [one, one, zero])
    if minor >= 4:
        cube = k.Insert("8x4x2xf32", piece, cube, [zero, one, zero])
    mask = k.Constant("16xi1", bytes([0b10010110, 0b1]))
    others = [k.constant(f"2x{name}", [-2, 3]) for name in ("f16", "bf16", "f64", "i8", "i64")]
    keep(k, minor, cube, piece, mask, k.Constant("4xi1", b"\xff"), *others)


@family
def products(k, minor, x, i, n):
    def filled(shape, element, source):
        ones = "1x" * shape.count("x")
        return k.Broadcast(shape + element, k.Reshape(ones + element, source))

    real = k.IToF("f32", n, "Signed")
    total, half = filled("16x16x", "f32", real), filled("16x16x", "f16", k.FToF("f16", real))
    total = k.MmaF("16x16xf32", half, half, total)
    a, b = (filled(x, "f8e4m3fn", k.FToF("f8e4m3fn", real)) for x in ("16x32x", "32x16x"))
    total = k.MmaF("16x16xf32", a, b, total, minor >= 3)
    if minor >= 3:
        scale = k.FToF("f8e8m0fnu", real, "ZERO")
        scales = (filled(shape, "f8e8m0fnu", scale) for shape in ("16x1x", "1x16x"))
        total = k.MmaFScaled("16x16xf32", a, b, total, *scales)
    small = filled("2x4x4x", "i8", k.TruncI("i8", n))
    whole = k.MmaI(
        "2x4x4xi32", small, small, filled("2x4x4x", "i32", n), "Signed", "Unsigned", "SATURATE"
    )
    keep(k, minor, total, whole)


@family
def control(k, minor, x, i, n):
    me = k.GetTileBlockId("i32", "i32", "i32")[1]
    step = k.GetNumTileBlocks("i32", "i32", "i32")[2]
    counted = k.For([F], me, n, step, [x], minor >= 2)
    with k.block(counted, "i32", F) as (index, y):
        branch = k.If([F], k.CmpI("i1", index, step, "EQUAL", "Signed"))
        with k.block(branch):
            k.Continue([x])
        with k.block(branch):
            k.Yield([k.AddF(F, y, x)])
        k.Continue(branch.done())
    loop = k.Loop([F, "i32"], [*counted.done(), me])
    with k.block(loop, F, "i32") as (y, index):
        branch = k.If([], k.CmpI("i1", index, n, "GREATER_THAN", "Signed"))
        with k.block(branch):
            k.Break([y, index])
        with k.block(branch):
            k.Yield()
        branch.done()
        k.Continue([k.NegF(F, y), k.AddI("i32", index, step)])
    y, _ = loop.done()
    least = bc.Float(0xFF800000, bc.SimpleType.F32, k.types)
    reduction = k.Reduce(["f32", "i32"], [y, i], 0, [least, bc.Integer.create_i32(-1)])
    with k.block(reduction, "f32", "f32", "i32", "i32") as (a, b, c, d):
        k.Yield([k.MaxF("f32", a, b), k.AndI("i32", c, d)])
    results = reduction.done()
    scan = k.Scan([I], [i], 0, True, [bc.Integer.create_i32(0)])
    with k.block(scan, "i32", "i32") as pair:
        k.Yield([k.AddI("i32", *pair)])
    keep(k, minor, *results, *scan.done())


@family
def pointers(k, minor, x, i, n):
    reals, wholes = k.pointers(k.parameters[0], 4, "f32"), k.pointers(k.parameters[1], 4, "i32")
    mask, token = k.CmpF("4xi1", x, x, "EQUAL", "ORDERED"), k.MakeToken("token")
    y, first = k.LoadPtrTko(F, "token", reals, mask, x, token, "ACQUIRE", "SYS", HINTS)
    second = k.StorePtrTko("token", reals, y, mask, first, "RELEASE", "TL_BLK", HINTS)
    token = k.JoinTokens("token", [first, second])
    for mode in bc.AtomicRMWMode:
        kind, target, value = (F, reals, x) if mode.name == "ADDF" else (I, wholes, i)
        _, token = k.AtomicRMWTko(
            kind, "token", target, value, None, token, "RELAXED", "SYS", mode.name
        )
    i, token = k.AtomicRMWTko(I, "token", wholes, i, mask, token, "ACQ_REL", "DEVICE", "XCHG")
    i, token = k.AtomicCASTko(I, "token", wholes, i, i, mask, token, "ACQUIRE", "DEVICE")
    k.writer.global_section.define_global(
        "table", k.type(I), np.arange(4, dtype="<i4").tobytes(), 16
    )
    k.store(k.GetGlobal("*i32", "table"), 4, "i32", i)
    if minor >= 3:
        k.store(k.Alloca("*i32", 4, 16, True), 4, "i32", i)
    if minor >= 4:
        token = k.GdcWaitTko("token", k.GdcLaunchDependentsTko("token", token))
        k.MemoryFenceAliasTko("token", token)


@family
def views(k, minor, x, i, n):
    zero, paddings = k.constant("i32", 0), list(bc.PaddingValue)
    kind = k.tensor("f32", (None, 16), (None, 1))
    tensor = k.MakeTensorView(kind, k.parameters[0], [n], [k.AddI("i32", n, n)])
    token, at, inside = k.MakeToken("token"), [zero, zero], [minor >= 4, False]
    for padding in paddings:
        view = k.MakePartitionView(k.types.partition_view((4, 2), kind, (1, 0), padding), tensor)
        y, token = k.LoadViewTko("4x2xf32", "token", view, at, token, "WEAK", None, HINTS, inside)
        token = k.StoreViewTko("token", y, view, at, token, "RELAXED", "DEVICE", None, inside)
    keep(k, minor, *k.GetTensorShape(["i32"] * 2, tensor), *k.GetIndexSpaceShape(["i64"] * 2, view))
    if minor < 3:
        return
    strided = k.types.strided_view((4, 2), (3, 1), kind, (0, 1), paddings[0])
    view = k.MakeStridedView(strided, tensor)
    y, token = k.LoadViewTko("4x2xf32", "token", view, at, token, "ACQUIRE", "SYS", None, inside)
    token = k.AtomicRedViewTko(
        "token", view, at, y, token, "RELAXED", "DEVICE", "ADDF", [minor >= 5, False]
    )
    view = k.MakeGatherScatterView(
        k.types.gather_scatter_view((4, 2), kind, 0, paddings[1]), tensor
    )
    k.StoreViewTko("token", y, view, [k.Iota(I), zero], token, inbounds=[False] * 2)


@family
def multimem(k, minor, x, i, n):
    if minor < 5:
        return
    i32, multicast = k.types.I32, bc.PtrAttr.Multicast
    pointer = k.types.tile(k.types.pointer(i32, multicast), ())
    kind = k.types.tensor_view(i32, (16,), (1,), multicast)
    tensor = k.MakeTensorView(kind, k.IntToPtr(pointer, k.PtrToInt("i64", k.parameters[0])))
    partition = k.types.partition_view((4,), kind, (0,), bc.PaddingValue.Missing)
    view = k.MakePartitionView(partition, tensor)
    y, token = k.MultimemLoadReduceViewTko(
        I, "token", view, [n], None, "ACQUIRE", "SYS", "MAX", [True]
    )
    token = k.MultimemReduceViewTko("token", view, y, [n], token, "RELEASE", "SYS", "UMIN", [False])
    k.MultimemStoreViewTko("token", view, y, [n], token, "RELAXED", "SYS", [True])
