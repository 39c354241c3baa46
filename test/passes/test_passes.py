"""Each pass by itself, on the cases in the `.tile` file of its name."""

from dataclasses import fields
from pathlib import Path

import pytest
from text_cases import cases_in

import tiletriton
from tiletriton.base.options import Options
from tiletriton.ir.parser import parse_module
from tiletriton.ir.printer import print_module
from tiletriton.passes import order
from tiletriton.passes.manager import PassManager
from tiletriton.passes.unit import Unit
from tiletriton.schedule.schedule import Schedule

CASES = list(cases_in(Path(__file__).parent))
PASSES = order.CANONICAL | order.SCHEDULED


def unit_of(text, target="sm_90", **settings):
    module, scheduled = parse_module(text), {each.name for each in fields(Schedule)} - {"max_tile"}
    options = Options(**{name: x for name, x in settings.items() if name not in scheduled})
    schedule = Schedule(**{name: x for name, x in settings.items() if name in scheduled})
    return Unit(module, module.entry(), tiletriton.target(target), options, schedule)


@pytest.mark.parametrize("case", CASES)
def test_pass(case, tmp_path):
    name, unit = case.subject.replace("_", "-"), unit_of(case.text, **case.settings)
    before, claims = print_module(unit.module), []
    PassManager().run({name: lambda unit: claims.append(PASSES[name](unit)) or True}, unit)
    after = print_module(unit.module)
    assert claims[0] or after == before, "a pass must say that it has changed the function"
    case.check(after, tmp_path)


def test_every_pass_has_cases():
    assert {case.values[0].subject.replace("_", "-") for case in CASES} == set(order.NAMES)


EMPTY = """entry @k() {
  %zero = constant 0 : tile<i32>
  %twice = addi %zero, %zero : tile<i32>
  return
}"""


def test_a_pass_that_breaks_the_function_is_named():
    def careless(unit):
        return bool(unit.function.body.ops.pop(0))

    with pytest.raises(tiletriton.CompileError, match=r"pass careless left .*addi.* not defined"):
        PassManager().run({"careless": careless}, unit_of(EMPTY))


def test_the_manager_times_each_pass_up_to_the_last():
    manager, unit = PassManager(last="cse"), unit_of(EMPTY)
    manager.run(order.CANONICAL, unit)
    assert tuple(manager.seconds) == order.NAMES[: order.NAMES.index("cse") + 1]
    assert min(manager.seconds.values()) > 0
    assert "addi" in print_module(unit.module)
