"""Scores in the shape of the papers' tables, as Markdown or LaTeX: a row for each model."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from asynceval.core.errors import UsageError
from asynceval.core.layout import Published
from asynceval.core.text import counted, printable
from asynceval.scoring.shapes import Scorecard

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
_MOST_COLUMNS = 8
"""A breakdown with more values than this runs down the page, with the models across."""


@dataclass(frozen=True)
class _Table:
    caption: str
    header: list[str]
    measured: list[list[str]]
    published: list[list[str]]
    notes: list[str]


def paper_tables(cards: Sequence[Scorecard], style: Literal["markdown", "latex"]) -> str:
    """For each benchmark among `cards`, its main table and then one for each other breakdown."""
    render = {"markdown": _markdown, "latex": _latex}.get(style)
    if render is None:
        raise UsageError(f"There is no table format '{style}'. Use markdown or latex.")
    benchmarks: dict[str, list[Scorecard]] = {}
    for card in cards:
        benchmarks.setdefault(card["title"], []).append(card)
    tables = [render(table) for runs in benchmarks.values() for table in _tables(runs)]
    preamble = ["% Needs \\usepackage{booktabs} and \\usepackage{graphicx}."] if style == "latex" else []
    return "\n\n".join(preamble + tables) + "\n"


def _tables(cards: list[Scorecard]) -> Iterator[_Table]:
    titles = {each["tag"]: each["title"] for card in cards for each in card["breakdowns"] if each["rows"]}
    main = next(iter(titles), None)
    if main is not None and len(_values(cards, main)) > _MOST_COLUMNS:
        main = None
    yield _main_table(cards, main)
    for tag, title in titles.items():
        if tag != main:
            yield _breakdown_table(cards, tag, title)


def _main_table(cards: list[Scorecard], tag: str | None) -> _Table:
    values = _values(cards, tag)
    robust = any("robustness" in card["metrics"] for card in cards)
    measured, published = [], []
    for card in cards:
        accuracy, robustness = card["metrics"]["accuracy"], card["metrics"].get("robustness")
        interval = (
            "-" if accuracy["low"] is None else f"{_figure(accuracy['low'])}-{_figure(accuracy['high'])}"
        )
        row = [*_measured_row(card, tag, values), _figure(accuracy["value"]), interval]
        row += [_figure(robustness["value"] if robustness else None)] if robust else []
        measured.append([*row, f"{accuracy['n']:,}"])
    for figures in cards[0]["published"]:
        row = [*_published_row(figures, tag, values), _figure(figures["accuracy"]), "-"]
        published.append([*row, *([_figure(figures.get("robustness"))] if robust else []), "-"])
    header = ["Model", *values, "Overall", "95% interval", *(["Robustness"] if robust else []), "n"]
    notes = ["The interval is for the overall score on new videos like these.", *_notes(cards)]
    return _Table(f"{cards[0]['title']}: accuracy (%)", header, measured, published, notes)


def _breakdown_table(cards: list[Scorecard], tag: str, title: str) -> _Table:
    values = _values(cards, tag)
    caption = f"{cards[0]['title']}: accuracy (%) by {title[:1].lower() + title[1:]}"
    measured = [_measured_row(card, tag, values) for card in cards]
    published = [
        _published_row(figures, tag, values)
        for figures in cards[0]["published"]
        if tag in figures.get("breakdowns", {})
    ]
    if len(values) <= _MOST_COLUMNS:
        return _Table(caption, ["Model", *values], measured, published, [])
    header, *rows = map(list, zip([title, *values], *measured, *published, strict=True))
    return _Table(caption, header, rows, [], [])


def _scores(card: Scorecard, tag: str | None) -> dict[str, float | None]:
    return {
        row["name"]: row["value"] for each in card["breakdowns"] if each["tag"] == tag for row in each["rows"]
    }


def _values(cards: list[Scorecard], tag: str | None) -> list[str]:
    fullest_first = sorted((_scores(card, tag) for card in cards), key=len, reverse=True)
    return list(dict.fromkeys(value for scores in fullest_first for value in scores))


def _measured_row(card: Scorecard, tag: str | None, values: list[str]) -> list[str]:
    marks = ["simulated"] * card["simulated"] + ["incomplete"] * (not card["complete"])
    scores = _scores(card, tag)
    name = card["label"] + (f" ({', '.join(marks)})" if marks else "")
    return [name, *(_figure(scores.get(value)) for value in values)]


def _published_row(figures: Published, tag: str | None, values: list[str]) -> list[str]:
    scores = figures.get("breakdowns", {}).get(tag or "", {})
    return [f"{figures['name']} (published)", *(_figure(scores.get(value)) for value in values)]


def _notes(cards: list[Scorecard]) -> Iterator[str]:
    for card in cards:
        sample, sentences = card["sample"], []
        if sample["questions"] < sample["population"]:
            sentences.append(
                f"Scored on {sample['questions']:,} of {counted(sample['population'], 'question')}."
            )
        if possible := card["possible"]:
            sentences.append(
                f"Incomplete: {card['counts']['scored']:,} of {card['counts']['selected']:,} scored, "
                f"so accuracy on them all lies from {_figure(possible['lowest'])} "
                f"to {_figure(possible['highest'])}."
            )
        if other := card["other_reading"]:
            sentences.append(
                f"Judged by {card['grading']['judge']} with pass mark {card['grading']['pass_mark']}; with "
                f"{other['pass_mark']} the overall score is {_figure(other['metrics']['accuracy']['value'])}."
            )
        if sentences := sentences + card["deviations"]:
            yield f"Run {card['label']}: {' '.join(sentences)}"
    if cards[0]["published"] and cards[0]["published_source"]:
        yield f"Published figures: {cards[0]['published_source']}"


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f}"


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())


def _markdown(table: _Table) -> str:
    def escaped(text: str) -> str:
        return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", _one_line(text))

    rows = [[escaped(cell) for cell in row] for row in (table.header, *table.measured, *table.published)]
    first, *widths = (max(3, *map(len, column)) for column in zip(*rows, strict=True))
    rows.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in widths)])
    lines = [
        f"| {' | '.join([name.ljust(first), *map(str.rjust, cells, widths)])} |" for name, *cells in rows
    ]
    notes = "\n".join(f"- {escaped(note)}" for note in table.notes)
    return "\n\n".join(filter(None, [f"### {escaped(table.caption)}", "\n".join(lines), notes]))


def _latex(table: _Table) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"-(?=-)", "-{}", _one_line(text).translate(_LATEX_SPECIAL))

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
