"""A pytest plugin under which each launch runs the kernel's port, so that any test tests ports.

On a GPU: `PYTHONPATH=test pytest -p through_ports -m gpu test/backends/triton/traps`. With none,
set `TRITON_INTERPRET=1` and choose `-k sm_90`. A refusal skips the test.
"""

import numpy as np
import pytest

import tiletriton
from tiletriton.abi.arguments import Seed
from tiletriton.abi.grid import parse_grid
from tiletriton.api import dispatcher_for
from tiletriton.dispatch.dispatcher import device_for
from tiletriton.dispatch.porting import port
from tiletriton.tuning import interpreter, port_trial


def launch(kernel, grid, *args, dependent=False, **options):
    dispatcher = dispatcher_for(kernel, options)
    call = dispatcher._source.read(args)
    chip = device_for(call).target
    job, _, bound, _ = dispatcher.translate(call, chip or options["target"])
    try:
        made = port(dispatcher._source, call, job)
    except tiletriton.UnsupportedError as error:
        pytest.skip(error.message)
    assert not any(isinstance(each, Seed) for each in bound.values)
    tensors = [port_trial.passed(each, made, bound.values, not chip) for each in made.arguments]
    print(made.text)
    with port_trial.imported(made.text if chip else interpreter.adapted(made.text)) as module:
        if not chip:
            interpreter.equip(module)
        with np.errstate(all="ignore"):
            getattr(module, made.name)(parse_grid(grid), *tensors)


@pytest.fixture(autouse=True)
def _launch_ports(monkeypatch):
    monkeypatch.setattr(tiletriton, "launch", launch)
