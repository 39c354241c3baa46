"""Mends three races and a lost operand round Hopper's asynchronous MMA, in the PTX.

A `wgmma` reads its operands until a `wgmma.wait_group` retires it. That wait leaves a given number
of the latest groups in flight, and holds back only its own four warps.
"""

from __future__ import annotations

import re

#: The accumulator is the first list of registers. A second one is the left operand.
_REGISTER_OPERAND = re.compile(r"wgmma\.mma_async\S*\s+\{[^}]*\},\s*\{([^}]*)\}")
#: An instruction's name, what it writes, and what it reads.
_INSTRUCTION = re.compile(r"^\s*(?:@\S+\s+)?([a-z]\S*)\s+(\{[^}]*\}|%\w+)(.*)")
_REGISTER = re.compile(r"%\w+")
_PARTIAL_WAIT = re.compile(r"(wgmma\.wait_group\S*\s+)[1-9]\d*")
_WAIT = re.compile(r"wgmma\.wait_group")
_BARRIER = re.compile(r"^\s*(bar|barrier(\.cta)?)\.sync\S*\s+0;")
_SHARED_WRITE = re.compile(
    r"\b(stmatrix|(st|atom|red)\.\S*shared|mbarrier\.init|cp\.async\.\S*shared\S*\.global)"
)
_BRANCH = re.compile(r"^\s*(@\S+\s+)?bra\S*\s+(\S+);")
_LABEL = re.compile(r"^\s*([\w$]+):")
_COMMIT = re.compile(r"wgmma\.commit_group\S*;")
#: A line of TTGIR: its result, its op, and the rest.
_OP = re.compile(r"^\s*(?:(%\w+)\S* = )?(\w+\.\w+)(.*)", re.MULTILINE)
_SLOTS = re.compile(r"memdesc<(\d+)x")


def has_register_operand(ptx: str) -> bool:
    return bool(_REGISTER_OPERAND.search(ptx))


def with_fresh_operands(ptx: str) -> str:
    """Give each MMA a copy of an operand that may be the same in every iteration of a loop.

    Before CUDA 13.3, ptxas may hand those registers to other values after the first iteration. All
    lanes are active, so the `and` changes nothing, but ptxas can neither drop nor hoist it.
    """
    lines = ptx.split("\n")
    #: What this basic block has computed from memory or from an MMA.
    fresh: set[str] = set()
    for number, line in enumerate(lines):
        if line.startswith("$L__BB"):
            fresh.clear()
        operand = _REGISTER_OPERAND.search(line)
        if operand and not fresh.issuperset(registers := _REGISTER.findall(operand[1])):
            copies = [f"copy{n}" for n in range(len(registers))]
            before = "".join(
                f"and.b32 {x}, {y}, lanes; " for x, y in zip(copies, registers, strict=True)
            )
            lines[number] = (
                f"{{ .reg .b32 lanes, {', '.join(copies)}; activemask.b32 lanes; {before}"
                f"wgmma.fence.sync.aligned; "
                f"{line[: operand.start(1)]}{', '.join(copies)}{line[operand.end(1) :]} }}"
            )
        if found := _INSTRUCTION.match(line):
            is_source = found[1].startswith(("ld.shared", "ld.global", "ldmatrix", "wgmma"))
            if is_source or not fresh.isdisjoint(_REGISTER.findall(found[3])):
                fresh.update(_REGISTER.findall(found[2]))
    return "\n".join(lines)


def with_full_waits(ptx: str) -> str:
    """Before CUDA 13.3, ptxas may reuse too early the operand of an MMA that outlasts a wait
    (9433, 11781)."""
    return _PARTIAL_WAIT.sub(r"\g<1>0", ptx)


def refills_an_operand(ttgir: str) -> bool:
    """Whether a pipelined loop loads into the slot that an MMA in flight may be reading.

    Triton gives a ring its spare slot only if the MMA is the loaded tile's one use.
    """
    rings: dict[str, str] = {}
    spare: dict[str, int] = {}
    being_read: set[str] = set()
    for result, name, rest in _OP.findall(ttgir):
        operands = _REGISTER.findall(rest)
        used = {rings[each] for each in operands if each in rings}
        rings.pop(result, None)
        if name == "ttg.local_alloc" and (slots := _SLOTS.search(rest)):
            rings[result], spare[result] = result, int(slots[1])
        elif name.startswith("ttg.memdesc_") and used:
            rings[result] = rings[operands[0]]
        elif name == "ttng.warp_group_dot" and "isAsync = true" in rest:
            being_read |= used
        elif name == "ttng.warp_group_dot_wait" and "pendings = 0" in rest:
            being_read.clear()
        elif name.endswith("copy_global_to_local"):
            # The copies ahead of the loop fill a slot each, and its own needs one more.
            spare |= {ring: spare[ring] - 1 for ring in used}
            if any(spare[ring] < 0 for ring in used & being_read):
                return True
    return False


def with_synchronous_dots(ptx: str) -> str:
    return _COMMIT.sub(r"\g<0>\n\twgmma.wait_group.sync.aligned 0;", ptx)


def with_barriers_after_waits(ptx: str) -> str:
    """Keep one warp group from overwriting shared memory that another's MMA still reads (11047)."""
    lines = ptx.split("\n")
    labels = {found[1]: n for n, line in enumerate(lines) if (found := _LABEL.match(line))}
    return "\n".join(
        f"{line}\n\tbar.sync 0;"
        if _WAIT.search(line) and _reaches_a_write(lines, labels, n + 1)
        else line
        for n, line in enumerate(lines)
    )


def _reaches_a_write(lines: list[str], labels: dict[str, int], start: int) -> bool:
    """Whether some path writes shared memory before it meets a barrier, or the next wait."""
    work, seen = [start], set()
    while work:
        n = work.pop()
        if n in seen or n == len(lines) or _BARRIER.match(lines[n]) or _WAIT.search(lines[n]):
            continue
        seen.add(n)
        if _SHARED_WRITE.search(lines[n]):
            return True
        branch = _BRANCH.match(lines[n])
        # A label of inline assembly is local to its braces, so its name need not be unique.
        if branch and branch[2].startswith("$"):
            work.append(labels[branch[2]])
            if not branch[1]:
                continue
        work.append(n + 1)
    return False
