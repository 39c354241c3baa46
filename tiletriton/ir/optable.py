"""Every op: those of Tile IR 13.1 to 13.5 as the bytecode lays them out, and our own.

A row is `opcode name[@since] field... | trait...`, with the fields in the order of their bytes:

    T  T*        a result type; a counted list of result types
    flags(a,b)   a bit set: a name says that the field of that name is present, or is itself a
                 boolean attribute
    name:kind    an attribute, which `=x` gives a default
    %name        an operand
    %name*       a counted list of operands
    #            the number of operands that follow; `%name...` takes those that remain
    {n}          n regions

`@4` marks an op or field that exists from 13.4 on, and `@ours` one that only our passes write.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tiletriton.ir.traits import CONTROL, EFFECTS, Trait

MAJOR_VERSION = 13
MINOR_VERSIONS = range(1, 6)
#: Later than any version.
OURS = 1000

ENUMS = {
    "atomic": ("and", "or", "xor", "add", "addf", "max", "min", "umax", "umin", "xchg"),
    "multimem": ("add", "min", "max", "and", "or", "xor", "umin", "umax"),
    "order": ("weak", "relaxed", "acquire", "release", "acq_rel"),
    "ordering": ("unordered", "ordered"),
    "overflow": ("none", "nsw", "nuw", "nw"),
    "padding": ("zero", "neg_zero", "nan", "pos_inf", "neg_inf"),
    "predicate": ("eq", "ne", "lt", "le", "gt", "ge"),
    "rounding": (
        "nearest_even",
        "zero",
        "negative_inf",
        "positive_inf",
        "approx",
        "full",
        "nearest_int_to_zero",
        "nearest_away",
    ),
    "scope": ("tl_blk", "device", "sys"),
    "signedness": ("unsigned", "signed"),
}

_NEAREST = "rounding:rounding=nearest_even"
_ROUNDED = f"T flags(flush_to_zero) {_NEAREST}"
_WRAPPING = "T overflow:overflow=none"
_SIGN = "signedness:signedness"
_EXTREME = "T flags(propagate_nan,flush_to_zero) %lhs %rhs"
_MEMORY = "order:order=weak scope:scope"

_TABLE = f"""
0    absf       T %source                                           | elementwise
1    absi       T %source                                           | elementwise
2    addf       {_ROUNDED} %lhs %rhs                                | elementwise commutative
3    addi       {_WRAPPING} %lhs %rhs                               | elementwise commutative
4    andi       T %lhs %rhs                                         | elementwise commutative
5    assert     message:string %condition                           | elementwise signals
6    assume     T predicate:tagged %source                          | partial
7    atomic_cas_tko  T T flags(mask,token) {_MEMORY}
                %pointer %expected %value %mask %token              | elementwise reads writes
8    atomic_rmw_tko  T T flags(mask,token) {_MEMORY} mode:atomic
                %pointer %value %mask %token                        | elementwise reads writes
9    bitcast    T %source                                           | elementwise conversion
10   break      T* %values*                                         | terminator
11   broadcast  T %source                                           | rearranges cheap
12   cat        T dim:int %lhs %rhs                                 | rearranges
13   ceil       T %source                                           | elementwise
14   cmpf       T predicate:predicate ordering:ordering %lhs %rhs   | elementwise
15   cmpi       T predicate:predicate {_SIGN} %lhs %rhs             | elementwise
16   constant   T value:dense                                       | cheap
17   continue   T* %values*                                         | terminator
18   cos        T %source                                           | elementwise
19   cosh       T %source                                           | elementwise
20   divf       {_ROUNDED} %lhs %rhs                                | elementwise
21   divi       T {_SIGN} rounding:rounding=zero %lhs %rhs          | elementwise partial
23   exp        T rounding:rounding@3=full %source                  | elementwise
24   exp2       T flags(flush_to_zero) %source                      | elementwise
37   exti       T {_SIGN} %source                                   | elementwise conversion
38   extract    T* # %source %index...                              | rearranges
39   floor      T %source                                           | elementwise
40   fma        {_ROUNDED} %lhs %rhs %acc                           | elementwise
41   for        T* flags(unsigned)@2 flags(flatten)@ours stages:int@ours
                # %lower %upper %step %values... {{1}}              | loop counted
42   ftof       T {_NEAREST} %source                                | elementwise conversion
43   ftoi       T flags(saturating)@4 {_SIGN}
                rounding:rounding=nearest_int_to_zero %source       | elementwise conversion
44   get_global  T name:string
45   get_index_space_shape  T* %view
46   get_num_tile_blocks  T T T
47   get_tensor_shape  T* %tensor
48   get_tile_block_id  T T T
50   if         T* %condition {{2}}                                 | branch
51   int_to_ptr  T %source                                          | elementwise conversion
58   iota       T                                                   | cheap
59   itof       T {_SIGN} {_NEAREST} %source                        | elementwise conversion
60   join_tokens  T* %token*
61   load_ptr_tko  T T flags(scope,hints,mask,padding,token) {_MEMORY} hints:hints
                %pointer %mask %padding %token                      | elementwise reads
62   load_view_tko  T* flags(scope,hints,token) {_MEMORY} hints:hints inbounds:bools@4
                ahead:int@ours
                %view %index* %token                                | reads
63   log        T %source                                           | elementwise
64   log2       T %source                                           | elementwise
65   loop       T* %values* {{1}}                                   | loop
66   make_partition_view  T %tensor
67   make_tensor_view  T* %pointer %shape* %strides*
68   make_token  T
69   maxf       {_EXTREME}                                          | elementwise commutative
70   maxi       T {_SIGN} %lhs %rhs                                 | elementwise commutative
71   minf       {_EXTREME}                                          | elementwise commutative
72   mini       T {_SIGN} %lhs %rhs                                 | elementwise commutative
73   mmaf       T flags(fast_acc)@3 flags(fnuz)@ours %lhs %rhs %acc | dot
74   mmai       T lhs_{_SIGN} rhs_{_SIGN} %lhs %rhs %acc            | dot
76   mulf       {_ROUNDED} %lhs %rhs                                | elementwise commutative
77   mulhii     T %lhs %rhs                                         | elementwise commutative
78   muli       {_WRAPPING} %lhs %rhs                               | elementwise commutative
79   negf       T %source                                           | elementwise
80   negi       T overflow:overflow@2=none %source                  | elementwise
81   offset     T %pointer %offset                                  | elementwise
82   ori        T %lhs %rhs                                         | elementwise commutative
83   permute    T permutation:ints %source                          | rearranges
84   fpowf      T %lhs %rhs                                         | elementwise
85   print_tko  T* flags(token)@2 format:string %values* %token     | signals
86   ptr_to_int  T %source                                          | elementwise conversion
87   ptr_to_ptr  T %source                                          | elementwise conversion
88   reduce     T* dim:int identities:array %values* {{1}}          | combiner
89   remf       T %lhs %rhs                                         | elementwise
90   remi       T {_SIGN} %lhs %rhs                                 | elementwise partial
91   reshape    T %source                                           | rearranges
92   return     T* %values*                                         | terminator
93   rsqrt      T flags(flush_to_zero) %source                      | elementwise
94   scan       T* dim:int reverse:bool identities:array %values* {{1}}  | combiner
95   select     T %condition %lhs %rhs                              | elementwise
96   shli       {_WRAPPING} %lhs %rhs                               | elementwise
97   shri       T {_SIGN} %lhs %rhs                                 | elementwise
98   sin        T %source                                           | elementwise
99   sinh       T %source                                           | elementwise
100  sqrt       {_ROUNDED} %source                                  | elementwise
101  store_ptr_tko  T flags(scope,hints,mask,token) {_MEMORY} hints:hints
                %pointer %value %mask %token                        | elementwise writes
102  store_view_tko  T* flags(scope,hints,token) {_MEMORY} hints:hints inbounds:bools@4
                %value %view %index* %token                         | writes
103  subf       {_ROUNDED} %lhs %rhs                                | elementwise
104  subi       {_WRAPPING} %lhs %rhs                               | elementwise
105  tan        T %source                                           | elementwise
106  tanh       T rounding:rounding@2=full %source                  | elementwise
107  trunci     {_WRAPPING} %source                                 | elementwise conversion
108  xori       T %lhs %rhs                                         | elementwise commutative
109  yield      T* %values*                                         | terminator
110  atan2@2    T %lhs %rhs                                         | elementwise
111  pack@3     T %source                                           | rearranges
112  unpack@3   T %source                                           | rearranges
113  alloca@3   T flags(global) count:int alignment:int             | allocates
114  mmaf_scaled@3  T %lhs %rhs %acc %lhs_scale %rhs_scale          | dot
115  make_gather_scatter_view@3  T %tensor
116  make_strided_view@3  T %tensor
117  atomic_red_view_tko@3  T* flags(token) {_MEMORY} mode:atomic inbounds:bools@5
                %view %index* %value %token                         | reads writes
118  insert@4   T* # %source %destination %index...                 | rearranges
119  gdc_launch_dependents_tko@4  T flags(token) %token             | signals
120  gdc_wait_tko@4  T flags(token) %token                          | fence
121  fpowi@4    T %lhs %rhs                                         | elementwise
122  memory_fence_alias_tko@4  T %token                             | fence
123  multimem_load_reduce_view_tko@5  T* flags(scope,token) {_MEMORY} mode:multimem
                inbounds:bools %view %index* %token                 | reads
124  multimem_reduce_view_tko@5  T* flags(token) {_MEMORY} mode:multimem inbounds:bools
                %view %value %index* %token                         | reads writes
125  multimem_store_view_tko@5  T* flags(scope,token) {_MEMORY} inbounds:bools
                %view %value %index* %token                         | writes
1000 while@ours  T* %values* {{1}}                                  | loop
1001 condition@ours  %condition %values*                            | terminator
1002 undef@ours  T                                                  | cheap
1003 barrier@ours  flags(passable)                                  | fence
1004 implicit@ours  T name:string
1015 get_part@ours  T count:int
1005 mbarrier_wait@ours  barriers:int %index %phase                 | signals
1006 mbarrier_arrive@ours  barriers:int %index                      | signals
1007 ring_fill@ours  ring:int transposed:bool %index %source        | signals
1008 ring_slot@ours  T ring:int transposed:bool %index
1009 shared_slice@ours  T axis:int start:int %source
1010 shared_load@ours  T %source                                    | elementwise
1011 shared_store@ours  T transposed:bool %source                   | elementwise
1012 dot_wait@ours  T* pending:int %values*                         | signals
1013 store_wait@ours  written:bool                                  | signals
1014 proxy_fence@ours                                               | signals
1016 opaque@ours  T %source                                         | signals
"""
# `while` runs its region until the `condition` at its end is false, and its results are the values
# that this passes on. `barrier` waits for all threads of the block, and the loads of its loop may
# cross a passable one. Where some loads of a loop say by how many iterations they run `ahead`, the
# others do not. `implicit` is an argument that the runtime supplies, and `get_part` says which of
# the blocks that share a tile block this is. The ops after it are only in the roles that
# `passes/explicit/` derives. `opaque` gives its operand, in a way that LLVM can't see through.

_MARKS = {"T": "result", "T*": "results", "#": "operand_count"}
_OPERAND_KINDS = {"": "operand", "*": "operands", "...": "remaining_operands"}
_NOT_ATTRIBUTES = {*_MARKS.values(), *_OPERAND_KINDS.values(), "flags", "regions"}
_USUAL_DEFAULTS = {"bool": False, "bools": ()}


@dataclass(frozen=True)
class Field:
    """One run of bytes in an op."""

    kind: str
    name: str = ""
    since: int = 1
    default: Any = None
    #: For a bit set, what each bit stands for.
    bits: tuple[str, ...] = ()


@dataclass(frozen=True)
class OpSpec:
    opcode: int
    name: str
    since: int
    fields: tuple[Field, ...]
    traits: frozenset[Trait]

    @cached_property
    def operands(self) -> dict[str, Field]:
        return {each.name: each for each in self.fields if each.kind in _OPERAND_KINDS.values()}

    @cached_property
    def attributes(self) -> dict[str, Field]:
        return {each.name: each for each in self._attributes()}

    @cached_property
    def defaults(self) -> dict[str, Any]:
        return {name: each.default for name, each in self.attributes.items()}

    @cached_property
    def optional(self) -> frozenset[str]:
        """The operands and attributes that may be absent."""
        ours = (each.name for each in self.fields if each.since == OURS)
        return frozenset(name for each in self.fields for name in each.bits).union(ours)

    @cached_property
    def regions(self) -> int:
        return sum(int(each.name) for each in self.fields if each.kind == "regions")

    @cached_property
    def is_pure(self) -> bool:
        return self.traits.isdisjoint(EFFECTS | CONTROL)

    @cached_property
    def is_load(self) -> bool:
        return Trait.READS in self.traits and Trait.WRITES not in self.traits

    @cached_property
    def is_store(self) -> bool:
        return Trait.WRITES in self.traits and Trait.READS not in self.traits

    def _attributes(self) -> Iterator[Field]:
        named = {each.name for each in self.fields}
        for each in self.fields:
            if each.kind not in _NOT_ATTRIBUTES:
                yield each
            for name in each.bits:
                if name not in named:
                    yield Field("bool", name, each.since, default=False)


def _dated(word: str) -> tuple[str, int]:
    word, _, version = word.partition("@")
    return word, OURS if version == "ours" else int(version or 1)


def _field(word: str) -> Field:
    word, _, default = word.partition("=")
    word, since = _dated(word)
    if word in _MARKS:
        return Field(_MARKS[word])
    if word.startswith("{"):
        return Field("regions", word[1:-1])
    if word.startswith("flags("):
        return Field("flags", since=since, bits=tuple(word[6:-1].split(",")))
    if word.startswith("%"):
        name = word[1:].rstrip("*.")
        return Field(_OPERAND_KINDS[word[1 + len(name) :]], name)
    name, kind = word.split(":")
    return Field(kind, name, since, default or _USUAL_DEFAULTS.get(kind))


def _spec(row: str) -> OpSpec:
    layout, _, traits = row.partition("|")
    opcode, title, *words = layout.split()
    fields = tuple(map(_field, words))
    return OpSpec(int(opcode), *_dated(title), fields, frozenset(map(Trait, traits.split())))


OPS = {spec.name: spec for spec in map(_spec, re.split(r"\n(?=\d)", _TABLE.strip()))}
#: The ops that bytecode can hold.
TILE_IR_OPS = {name: spec for name, spec in OPS.items() if spec.since != OURS}
OPCODES = {spec.opcode: spec for spec in TILE_IR_OPS.values()}
# cuTile.jl 1.0.0 writes fpowi under a number of its own.
OPCODES[130] = OPS["fpowi"]
