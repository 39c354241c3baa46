"""Makes one argument of an array that was passed twice, as for an update in place.

The addresses of its accesses can then be compared, so that a loop over its tiles is pipelined.
"""

from __future__ import annotations

from tiletriton.passes.unit import Unit


def run(unit: Unit) -> bool:
    body, facts = unit.function.body, unit.function.facts
    twins = {
        value: body.arguments[fact.same_as]
        for value, fact in zip(body.arguments, facts, strict=True)
        if fact.same_as is not None
    }
    body.substitute(twins)
    return bool(twins)
