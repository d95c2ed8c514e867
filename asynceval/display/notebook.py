"""The terminal's views, as a notebook shows them."""

import io
import sys
from typing import Any

from rich.console import Console, RenderableType

_WIDTH = 100
_PAGE = '<pre style="white-space:pre;overflow-x:auto;line-height:1.3">{code}</pre>'


def _printed(view: RenderableType) -> Console:
    console = Console(
        file=io.StringIO(),
        record=True,
        width=_WIDTH,
        highlight=False,
        force_jupyter=False,
        color_system="truecolor",
    )
    console.print(view)
    return console


def as_html(view: RenderableType) -> str:
    """All text in it is escaped."""
    return _printed(view).export_html(inline_styles=True, code_format=_PAGE)


def as_text(view: RenderableType) -> str:
    return _printed(view).export_text().rstrip()


def in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel")


class LiveOutput:
    """A place in the cell's output that is redrawn. It needs no widgets, and is emptied at the end."""

    def __init__(self) -> None:
        self._handle: Any = None

    def update(self, view: RenderableType) -> None:
        self._draw(as_html(view))

    def close(self) -> None:
        if self._handle:
            self._draw("")

    def _draw(self, html: str) -> None:
        bundle = {"text/html": html, "text/plain": ""}
        if self._handle:
            self._handle.update(bundle, raw=True)
        else:
            self._handle = sys.modules["IPython"].display.display(bundle, raw=True, display_id=True)
