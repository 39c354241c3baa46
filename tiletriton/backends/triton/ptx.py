"""Links Triton's PTX into a module that is launched as one of `tileiras` would be.

That is with the flat parameters alone, a block of (1, 1, 1) and no dynamic shared memory. The
driver takes the block's size from `.reqntid`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tiletriton.base.errors import UnsupportedError

#: What the lowering calls a kernel's own memory: an array, and a register that holds an address.
STATE, SCRATCH = "tiletriton_state", "%scratch"

_IDENTIFIER = re.compile(r"[a-zA-Z][\w$]*|[_$][\w$]+", re.ASCII)
_RESERVED = re.compile(r"WARP_SZ|function_name|inlined_at|vprintf|tiletriton_.*")
#: The first that has `.blocksareclusters`.
_LEAST_VERSION = (9, 0)
_VPRINTF = ".extern .func (.param .b32 r) vprintf(.param .b64 format, .param .b64 values);"
_LOCAL_SYMBOL = re.compile(
    r"^(?:\.(?:weak|visible) )?(?:\.func\s+(?:\(.*?\)\s*)?"
    r"|\.(?:global|const|shared) (?:[.\d]\w* )+)([\w$]+)",
    re.MULTILINE,
)
#: A pool of scratch memory has a slot for every block that a chip can hold, if they are small.
_MOST_SLOTS, _FEWEST_SLOTS, _POOL_BYTES = 8192, 256, 64 << 20
MAX_SCRATCH = 4 << 20


class Variable(NamedTuple):
    name: str
    data: bytes


class Entry(NamedTuple):
    """One kernel as Triton wrote it, and the memory that it expects to be given."""

    name: str
    ptx: str
    shared_memory: int
    state: bytes
    scratch_size: int
    #: The blocks that each block of the launch must become.
    parts: int


def is_symbol(name: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(name)) and not _RESERVED.fullmatch(name)


def global_symbol(name: str) -> str:
    """A variable keeps its name where PTX allows that, so that the host can find it."""
    return name if is_symbol(name) else f"tiletriton_global_{name.encode().hex()}"


def link(entries: Sequence[Entry], variables: Sequence[Variable], chip: str) -> str:
    stated = (re.findall(r"^\.version (\d+)\.(\d+)", x.ptx, re.MULTILINE)[0] for x in entries)
    major, minor = max([_LEAST_VERSION, *((int(a), int(b)) for a, b in stated)])
    files: dict[str, int] = {}
    bodies = [_private(_freestanding(each), n, each.name, files) for n, each in enumerate(entries)]
    return "\n".join(
        [
            f".version {major}.{minor}\n.target {chip}\n.address_size 64",
            *[_VPRINTF] * any("vprintf" in each.ptx for each in entries),
            *(f".visible {_array(global_symbol(name), data)}" for name, data in variables),
            *bodies,
            *(f".file {number} {path}" for path, number in files.items()),
            "",
        ]
    )


def _array(symbol: str, data: bytes) -> str:
    start = data.rstrip(b"\0")
    values = f" = {{{','.join(map(str, start))}}}" if start else ""
    return f".global .align 256 .b8 {symbol}[{len(data)}]{values};"


def _freestanding(entry: Entry) -> str:
    if not is_symbol(entry.name):
        raise UnsupportedError(f"a cubin can't have a kernel called {entry.name!r}")
    found = re.search(r"^\.visible \.entry \w+\((.*?)\)(.*?)^\{", entry.ptx, re.M | re.S)
    assert found is not None
    before, body = entry.ptx[: found.start()], entry.ptx[found.end() :]
    # Triton's two scratch pointers come last.
    parameters, directives = found[1].split(",")[:-2], found[2]
    if entry.parts > 1:
        directives += f".reqnctapercluster {entry.parts}, 1, 1\n.blocksareclusters\n"
    before = re.sub(r"^\.(version|target|address_size|extern \.shared) .*", "", before, flags=re.M)
    if entry.scratch_size:
        body = _with_scratch(body, entry.scratch_size)
    header = f".visible .entry\0({','.join(parameters)}){directives}{{"
    return "\n".join([before, *_own_memory(entry), header, body])


def _own_memory(entry: Entry) -> Iterator[str]:
    if "global_smem" in entry.ptx:
        # Swizzled layouts count on the alignment that dynamic shared memory has.
        yield f".shared .align 1024 .b8 global_smem[{max(entry.shared_memory, 1)}];"
    if entry.state:
        yield _array(STATE, entry.state)
    if entry.scratch_size:
        slots = _slots(entry.scratch_size)
        yield f".global .align 256 .b8 tiletriton_pool[{slots * entry.scratch_size}];"
        yield f".global .align 4 .b32 tiletriton_users[{slots}];"
        yield ".shared .align 4 .b32 tiletriton_slot;"


def _slots(size: int) -> int:
    return min(max(_POOL_BYTES // size, _FEWEST_SLOTS), _MOST_SLOTS)


def _with_scratch(body: str, size: int) -> str:
    """No grid is known, so a block borrows a free slot. It is free when its last thread ends."""
    claim = f"""
    .reg .b64 {SCRATCH}, %users;
    {{
    .reg .pred %stop; .reg .b32 %slot, %word;
    mov.u32 %word, %tid.x; setp.ne.u32 %stop, %word, 0; @%stop bra $claimed;
    mov.u32 %slot, %ctaid.z; mov.u32 %word, %ctaid.y; mad.lo.u32 %slot, %slot, 61, %word;
    mov.u32 %word, %ctaid.x; mad.lo.u32 %slot, %slot, 1021, %word;
    $probe:
    add.u32 %slot, %slot, 1; rem.u32 %slot, %slot, {_slots(size)};
    mov.u64 %users, tiletriton_users; mad.wide.u32 %users, %slot, 4, %users;
    mov.u32 %word, %ntid.x; atom.acquire.gpu.global.cas.b32 %word, [%users], 0, %word;
    setp.ne.u32 %stop, %word, 0; @%stop bra $probe;
    st.shared.b32 [tiletriton_slot], %slot;
    $claimed:
    barrier.sync 0;
    ld.shared.b32 %slot, [tiletriton_slot];
    mov.u64 %users, tiletriton_users; mad.wide.u32 %users, %slot, 4, %users;
    mov.u64 {SCRATCH}, tiletriton_pool; mad.wide.u32 {SCRATCH}, %slot, {size}, {SCRATCH};
    }}"""
    kernel, end, rest = body.partition("// -- End function")
    release = r"\1 red.release.gpu.global.add.s32 [%users], -1; \g<0>"
    return claim + re.sub(r"^(\s*(?:@\S+\s+)?)ret;", release, kernel, flags=re.M) + end + rest


def _private(ptx: str, number: int, name: str, files: dict[str, int]) -> str:
    """Give an entry's own symbols names that no other's have, and its files their numbers."""
    file = r'^\s*\.file\s+(\d+)\s+(".*")'
    numbers = {n: files.setdefault(x, len(files) + 1) for n, x in re.findall(file, ptx, re.M)}
    # `-lineinfo` needs only `.file` and `.loc`.
    ptx = re.split(r"^\s*\.(?:file|section)\s", ptx, maxsplit=1, flags=re.M)[0]
    ptx = re.sub(
        r"^\s*\.loc\s+(\d+)( \d+ \d+).*", lambda x: f".loc {numbers[x[1]]}{x[2]}", ptx, flags=re.M
    )
    if symbols := set(_LOCAL_SYMBOL.findall(ptx)):
        pattern = rf"(?<![\w$%.])({'|'.join(map(re.escape, symbols))})(?![\w$])"
        ptx = re.sub(pattern, rf"tiletriton_{number}_\1", ptx)
    return ptx.replace("\0", f" {name}")
