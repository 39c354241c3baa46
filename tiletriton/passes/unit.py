"""What a pass works on."""

from __future__ import annotations

from dataclasses import dataclass, field

from tiletriton.analysis.manager import Analyses
from tiletriton.base.options import Options
from tiletriton.base.targets import Target
from tiletriton.ir.core import Function, Module
from tiletriton.schedule.schedule import Schedule


@dataclass
class Unit:
    """One kernel on its way through the compiler."""

    module: Module
    function: Function
    target: Target
    #: As the user gave them.
    options: Options = field(default_factory=Options)
    #: How the canonical passes have cut the tiles, and then the rest of the model's choice.
    schedule: Schedule = field(default_factory=Schedule)

    def __post_init__(self) -> None:
        self.analyses = Analyses(self.function)
