"""A stage's text, which shows in colour on a terminal and in a notebook."""

from __future__ import annotations

import os
from typing import Any, TextIO

#: Pygments has no lexer for MLIR or SASS; these are the nearest.
_LEXERS = {"ptx": "ptx", "sass": "nasm", "amdgcn": "amdgpu", "triton": "python"}


class Listing(str):
    """A plain string to every program. Only displays add the colour."""

    stage: str

    def __new__(cls, text: str, stage: str = "ttir") -> Listing:
        listing = super().__new__(cls, text)
        listing.stage = stage
        return listing

    def write_to(self, stream: TextIO) -> None:
        text = self._highlighted("terminal") if _takes_colour(stream) else self
        stream.write(text if text.endswith("\n") else f"{text}\n")

    def _repr_html_(self) -> str:
        return self._highlighted("html", noclasses=True, nobackground=True)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self._highlighted("terminal"))

    def _highlighted(self, formatter: str, **settings: bool) -> str:
        from pygments import format as render
        from pygments.formatters import get_formatter_by_name
        from pygments.lexers import get_lexer_by_name
        from pygments.token import Error, Text

        lexer = get_lexer_by_name(_LEXERS.get(self.stage, "llvm"), stripnl=False)
        # What a lexer does not know is no error in the listing.
        tokens = [(Text if kind is Error else kind, text) for kind, text in lexer.get_tokens(self)]
        return str(render(tokens, get_formatter_by_name(formatter, **settings)))


def _takes_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
