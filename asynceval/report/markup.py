"""Tables as Markdown or LaTeX, in which every cell stays text."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self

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


class Stacked(str):
    """A cell with details: in brackets after it, or in small lines below it where a page must hold it."""

    lead: str
    details: list[str]
    marks: str
    bold: bool

    def __new__(cls, lead: str, details: list[str], marks: str = "", *, bold: bool = False) -> Self:
        words = filter(None, [lead, marks, details and f"({', '.join(details)})"])
        cell = super().__new__(cls, " ".join(map(str, words)))
        cell.lead, cell.details, cell.marks, cell.bold = lead, details, marks, bold
        return cell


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
    text = "\n\n".join(map(one, tables)) + "\n"
    if style != "latex":
        return text
    needs = r"% Needs \usepackage{booktabs} and \usepackage{graphicx}."
    if not text.isascii():
        needs += "\n% Letters other than Latin ones need XeLaTeX or LuaLaTeX, and a font that has them."
    return f"{needs}\n\n{text}"


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f}"


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())


def _markdown(table: TextTable) -> str:
    def escaped(text: str) -> str:
        plain = _MARKDOWN_SPECIAL.sub(r"\\\g<0>", _one_line(text))
        return f"**{plain}**" if isinstance(text, Stacked) and text.bold else plain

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
        return re.sub(r"-(?=-)", "-{}", _one_line(text).translate(_LATEX_SPECIAL))

    def cell(text: str) -> str:
        if not isinstance(text, Stacked) or not text.details:
            return escaped(text)
        lead = rf"\textbf{{{escaped(text.lead)}}}" if text.bold else escaped(text.lead)
        lead += rf"\textsuperscript{{{escaped(text.marks)}}}" if text.marks else ""
        below = "".join(rf"\\[-3pt]{{\scriptsize {escaped(detail)}}}" for detail in text.details)
        return rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{lead}{below}\end{{tabular}}"

    def lines(rows: list[list[str]]) -> list[str]:
        return [" & ".join(map(cell, row)) + r" \\" for row in rows]

    notes = "\n".join(map(escaped, table.notes))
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
            *([rf"\par\smallskip\parbox{{\linewidth}}{{\scriptsize {notes}\par}}"] if notes else []),
            r"\end{table}",
        ]
    )
