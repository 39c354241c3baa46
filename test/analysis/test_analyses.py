"""Each analysis, on the cases in the `.tile` file of its name.

The output has a line `%name: fact` for each value with a name, or for the op that defines it.
"""

from pathlib import Path

import pytest
from text_cases import cases_in

import tiletriton
from tiletriton import analysis
from tiletriton.analysis import lookahead, loops, overlap, pipelining
from tiletriton.analysis.affine import Affine
from tiletriton.analysis.axes import operand_axes
from tiletriton.analysis.bounds import Bounds
from tiletriton.analysis.commutativity import is_commutative
from tiletriton.analysis.conditions import Conditions
from tiletriton.analysis.contiguity import Contiguity
from tiletriton.analysis.descriptors import route_accesses
from tiletriton.analysis.divisibility import Divisibility
from tiletriton.analysis.effects import Origins
from tiletriton.analysis.estimates import Estimates
from tiletriton.analysis.feeds import Feeds
from tiletriton.analysis.footprints import Spans
from tiletriton.analysis.graph import FlowGraph
from tiletriton.analysis.inequalities import Inequalities
from tiletriton.analysis.liveness import Liveness
from tiletriton.analysis.manager import Analyses
from tiletriton.analysis.memory_order import MemoryOrder
from tiletriton.analysis.offsets import offsets_of, runs
from tiletriton.analysis.parameters import interface
from tiletriton.analysis.ranges import Ranges
from tiletriton.analysis.register_pressure import RegisterPressure
from tiletriton.analysis.repeats import repeats
from tiletriton.analysis.rows import divide_rows
from tiletriton.analysis.sharing import sharing_order
from tiletriton.analysis.streams import Streams
from tiletriton.analysis.trends import Trends
from tiletriton.analysis.uniformity import Uniformity
from tiletriton.analysis.width import access_width
from tiletriton.analysis.work import Work
from tiletriton.ir.parser import parse_module
from tiletriton.ir.traits import Trait

CASES = list(cases_in(Path(__file__).parent))
#: What the others are built from.
FRAMEWORK = {"__init__", "dataflow", "graph", "manager", "marks", "views"}


def name(value):
    return f"%{value.name}"


def of_ops(wanted, describe):
    return lambda a, value: describe(a, value.op) if value.op and wanted(value.op) else None


def is_access(op):
    return op.is_access


def is_loop(op):
    return op.has(Trait.LOOP)


def condition(a, value):
    (test, truth), order = a[Conditions][value], a[Conditions].order(value)
    stated = order and f"{name(order.low)} {'<' if order.gap else '<='} {name(order.high)}"
    return stated or f"{'' if truth else 'not '}{name(test)}"


def comparison(a, op):
    low, high = map(a[Affine].exact, op.inputs)
    is_strict = op.attributes["predicate"] == "lt"
    return "proved" if a[Inequalities].is_at_most(low + int(is_strict), high) else "open"


def feed(a, value):
    found = a[Feeds][value]
    return found and f"{name(found.load.result)} along {found.contiguous_axis}"


def awaited(a, op):
    order, accesses = a[MemoryOrder], filter(is_access, a.function.body.walk())
    return [name(x.result) for x in accesses if order.awaited_by(op) & order.set_of(x)]


def checks(a, op):
    pairs = enumerate(a[Bounds].checks(op))
    return ["inside" if a[Bounds].is_inside(op, axis) else check.value for axis, check in pairs]


def routing_of(a):
    return route_accesses(a, tiletriton.target("sm_90"), loads=True, stores=True)


def route(a, op):
    routing = routing_of(a)
    return routing.refusals.get(op) or f"TMA of {routing.routes[op].descriptor.block}"


def kind_of_loop(a, op):
    if not op.has(Trait.COUNTED):
        return f"waits={loops.only_waits(op)}"
    strides, axis = loops.strides_over_grid(a, op), loops.uneven_axis(a)
    return f"uniform={loops.is_uniform(a, op)} strides={strides} uneven={axis}"


def rearranging(a, op):
    ordered, shared = not lookahead.can_stage(a, op), pipelining.shares_an_accumulator(a, op)
    return f"ordered={ordered} shared={shared} flattens={pipelining.can_flatten(a)}"


def formal(a, value):
    position = a[FlowGraph].parameters.get(value)
    found = position is not None and interface(a).formals[position]
    flags = [each for each in ("used", "is_size", "written") if found and getattr(found, each)]
    return f"{flags} {sorted(found.divisors)}" if found else None


def pressure(a, value):
    found = a[RegisterPressure]
    return f"{found.words(value)} of {found.live_words} words, stage of {found.stage_bytes} bytes"


def slices(a, op):
    return [operand_axes(op, axis, 2) for axis in range(len(op.result.tile.shape))]


def span(a, value):
    found = a[Spans][value]
    return found and f"{found.start.spelled(name)} + {found.lanes}"


def terms(a, op):
    found = offsets_of(a, op)
    products = ([x.coefficient, *(name(each.value) for each in x.factors)] for x in found.terms)
    return f"{' + '.join('*'.join(map(str, each)) for each in products)} runs={runs(a, found)}"


def early(a, op):
    loads = [name(each.result) for each in lookahead.early_ops(a, op).loads]
    return f"{loads} stages={lookahead.can_stage(a, op)}"


def phase(a, op):
    [found] = [each for each in a[Work].phases if each.loop is op]
    return f"{found.repeats} times {[[name(x.result) for x in each] for each in found.rounds]}"


def streams(a, dot):
    found = Streams(a, routing_of(a))
    direct = sorted(side for op, side in found.direct if op is dot)
    return f"loads={[name(op.result) for op in found.loads]} direct={direct}"


def overlapping(a, op):
    tail = overlap.tail_of(a, op)
    late = tail and [name(x.result) for x in tail.ops if not x.has(Trait.CHEAP)]
    return f"accumulates={overlap.only_accumulates(a, op)} tail={late}"


def rows(a, store):
    division = divide_rows(a, 2, Streams(a, routing_of(a)).loads)
    return f"along {division.axes[store]}" if division else "undivided"


FACTS = {
    "overlap": of_ops(is_loop, overlapping),
    "rows": of_ops(lambda op: op.is_store, rows),
    "streams": of_ops(lambda op: op.has(Trait.DOT), streams),
    "axes": of_ops(lambda op: not op.result.is_token, slices),
    "estimates": lambda a, value: a[Estimates][value],
    "footprints": span,
    "lookahead": of_ops(is_loop, early),
    "offsets": of_ops(is_access, terms),
    "work": of_ops(is_loop, phase),
    "affine": lambda a, value: a[Affine].exact(value).spelled(name),
    "bounds": of_ops(is_access, checks),
    "commutativity": of_ops(lambda op: op.regions, lambda a, op: is_commutative(op.regions[0])),
    "conditions": condition,
    "contiguity": lambda a, value: a[Contiguity][value],
    "descriptors": of_ops(is_access, route),
    "divisibility": lambda a, value: a[Divisibility].of(value),
    "effects": of_ops(is_access, lambda a, op: sorted(a[Origins].of_access(op))),
    "feeds": feed,
    "inequalities": of_ops(lambda op: op.name == "cmpi", comparison),
    "liveness": lambda a, value: "live" if a[Liveness][value] else "dead",
    "loops": of_ops(is_loop, kind_of_loop),
    "memory_order": of_ops(is_access, awaited),
    "parameters": formal,
    "pipelining": of_ops(is_loop, rearranging),
    "ranges": lambda a, value: a[Ranges][value],
    "register_pressure": pressure,
    "repeats": of_ops(is_access, lambda a, op: [name(x.result) for x, y in repeats(a) if y is op]),
    "sharing": lambda a, value: sharing_order(a),
    "trends": lambda a, value: sorted(a[Trends][value]),
    "uniformity": lambda a, value: a[Uniformity][value].name,
    "width": of_ops(is_access, lambda a, op: access_width(a, op, 128)),
}


@pytest.mark.parametrize("case", CASES)
def test_analysis(case, tmp_path):
    """Facts must not depend on which value is asked about first."""
    function, outputs = parse_module(case.text).entry(), []
    for direction in (1, -1):
        analyses = Analyses(function)
        values = [value for value in analyses[FlowGraph].order if value.name][::direction]
        lines = [f"{name(value)}: {FACTS[case.subject](analyses, value)}\n" for value in values]
        outputs.append("".join(lines[::direction]))
    assert outputs[0] == outputs[1]
    case.check(outputs[0], tmp_path)


def test_every_analysis_has_cases():
    files = {path.stem for path in Path(analysis.__file__).parent.glob("*.py")}
    assert {case.values[0].subject for case in CASES} == files - FRAMEWORK
