"""Runs a command on a machine whose GPUs are emulated.

From the test folder: python -m emulator gfx942 pytest -m gpu
"""

import argparse
import os
import sys

from emulator import build
from emulator.machine import CHIPS
from emulator.plugging import environment

parser = argparse.ArgumentParser(
    description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
)
parser.add_argument("chip", type=str.lower, choices=CHIPS)
parser.add_argument("program")
parser.add_argument("arguments", nargs=argparse.REMAINDER)
given = parser.parse_args()
if cause := build.why_not():
    sys.exit(f"the emulator can't run: {cause}")
os.execvpe(given.program, [given.program, *given.arguments], os.environ | environment(given.chip))
