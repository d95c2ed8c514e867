"""Tables as Markdown or LaTeX, in which every cell stays text."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from asynceval.core.errors import UsageError
from asynceval.core.text import printable

Style = Literal["markdown", "latex"]
STYLES: dict[str, Style] = {".md": "markdown", ".tex": "latex"}
_MARKDOWN_SPECIAL = re.compile(r"[\\`*_\[\]<>|~&$#!@]|:(?=\S)|(?<=www)\.", re.IGNORECASE)
_LATEX_SPECIAL = str.maketrans(
    {char: "\\" + char for char in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        # After the \\ that ends a row, LaTeX would read these as its arguments.
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
    }
)


class Bold(str):
    """A cell to set in bold."""

    __slots__ = ()


@dataclass(frozen=True)
class TextTable:
    caption: str
    header: list[str]
    measured: list[list[str]]
    published: list[list[str]]
    notes: list[str]


def render(tables: Iterable[TextTable], style: Style) -> str:
    one = {"markdown": _markdown, "latex": _latex}.get(style)
    if one is None:
        raise UsageError(f"There is no table format '{style}'. Use markdown or latex.")
    preamble = ["% Needs \\usepackage{booktabs} and \\usepackage{graphicx}."] if style == "latex" else []
    return "\n\n".join([*preamble, *map(one, tables)]) + "\n"


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f}"


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())


def _markdown(table: TextTable) -> str:
    def escaped(text: str) -> str:
        plain = _MARKDOWN_SPECIAL.sub(r"\\\g<0>", _one_line(text))
        return f"**{plain}**" if isinstance(text, Bold) else plain

    rows = [[escaped(cell) for cell in row] for row in (table.header, *table.measured, *table.published)]
    first, *widths = (max(3, *map(len, column)) for column in zip(*rows, strict=True))
    rows.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in widths)])
    lines = [
        f"| {' | '.join([name.ljust(first), *map(str.rjust, cells, widths)])} |" for name, *cells in rows
    ]
    notes = "\n".join(f"- {escaped(note)}" for note in table.notes)
    return "\n\n".join(filter(None, [f"### {escaped(table.caption)}", "\n".join(lines), notes]))


def _latex(table: TextTable) -> str:
    def escaped(text: str) -> str:
        plain = re.sub(r"-(?=-)", "-{}", _one_line(text).translate(_LATEX_SPECIAL))
        return rf"\textbf{{{plain}}}" if isinstance(text, Bold) else plain

    def lines(rows: list[list[str]]) -> list[str]:
        return [" & ".join(map(escaped, row)) + r" \\" for row in rows]

    return "\n".join(
        [
            r"\begin{table}[ht]",
            r"\centering",
            rf"\caption{{{escaped(table.caption)}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
            r"\toprule",
            *lines([table.header]),
            r"\midrule",
            *lines(table.measured),
            *([r"\midrule", *lines(table.published)] if table.published else []),
            r"\bottomrule",
            r"\end{tabular}}",
            *(rf"\par\smallskip{{\footnotesize {escaped(note)}\par}}" for note in table.notes),
            r"\end{table}",
        ]
    )
