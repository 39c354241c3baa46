"""Dead code elimination: of ops, of weak loads, and of what branches yield and loops carry."""

from __future__ import annotations

from tiletriton.analysis.liveness import Liveness
from tiletriton.ir.control import carried, drop_result
from tiletriton.ir.core import Op, Value
from tiletriton.ir.traits import Trait
from tiletriton.passes.emit import rebuilding
from tiletriton.passes.unit import Unit


def run(unit: Unit) -> bool:
    body, live = unit.function.body, unit.analyses[Liveness]
    # Last op first, so that an op's readers are settled before it.
    ops = list(body.walk())[::-1]
    dead = {op for op in ops if not live.is_needed(op)}
    unused = {op: slots for op in ops if op.regions and (slots := _unused(op, live))}
    awaited = {op for op in dead if op.is_load and live[op.results[-1]]}
    tokens: dict[Value, Value] = {}
    for op, emit in rebuilding(body) if dead or unused else ():
        if op in awaited:
            tokens[op.results[-1]] = emit.join(op.operands["token"])
        elif op not in dead:
            for position in reversed(unused.get(op, ())):
                drop_result(op, position)
            emit.ops.append(op)
    body.substitute(tokens)
    return bool(dead or unused)


def clean_up(unit: Unit) -> bool:
    """The last step of a pass that has changed the function, and may have left code dead."""
    unit.analyses.clear()
    run(unit)
    return True


def _unused(op: Op, live: Liveness) -> list[int]:
    if op.has(Trait.LOOP):
        return [n for n, x in enumerate(carried(op)) if not (live[x.argument] or live[x.result])]
    return [n for n, x in enumerate(op.results) if not live[x]] if op.has(Trait.BRANCH) else []
