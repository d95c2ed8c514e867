"""The table of models by benchmarks, in words that the terminal and each kind of file share."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import orjson

from asynceval.core.errors import UsageError
from asynceval.core.text import dollars
from asynceval.report.exports import csv_cell, write_file
from asynceval.report.markup import STYLES, Stacked, Style, TextTable, figure, render
from asynceval.scoring.leaderboard import Benchmark, Cell, Leaderboard, Mean, Row
from asynceval.scoring.scorecard import copied_note
from asynceval.scoring.shapes import Referenced

_MARKS = {
    "best": ("*", "the best"),
    "tied": ("=", "cannot be told apart from the best"),
    "subset": ("s", "a subset of the benchmark"),
    "incomplete": ("i", "incomplete"),
    "caveat": ("!", "see the caveat below"),
    "deviation": ("d", "departs from the benchmark's protocol"),
}


def _marks(cell: Cell) -> list[str]:
    holds = {
        "subset": cell["subset"],
        "incomplete": not cell["complete"],
        "caveat": cell["caveats"],
        "deviation": cell["deviations"],
    }
    return [mark for mark in _MARKS if mark == cell["standing"] or holds.get(mark)]


def cell_parts(cell: Cell | None) -> list[str]:
    """The score with its marks, its interval and its count."""
    if cell is None:
        return ["-"]
    if not cell["n"]:
        return ["no score" if cell["complete"] else "no score yet"]
    signs = "".join(_MARKS[mark][0] for mark in _marks(cell))
    parts = [f"{figure(cell['value'])} {signs}".strip(), _interval(cell), f"n={cell['n']:,}"]
    if found := cell["referenced"]:
        parts += [f"full {figure(found['value'])}", _interval(found)]
    return parts


def mean_parts(mean: Mean | None) -> list[str]:
    if mean is None:
        return ["-"]
    sign = _MARKS[mean["standing"]][0] if mean["standing"] else ""
    return [f"{figure(mean['value'])} {sign}".strip(), _interval(mean)]


def _interval(score: Cell | Mean | Referenced) -> str:
    return f"{figure(score['low'])}-{figure(score['high'])}"


def has_means(board: Leaderboard) -> bool:
    return any(row["mean"] for row in board["rows"])


def _has_references(board: Leaderboard) -> bool:
    return any(cell and cell["referenced"] for row in board["rows"] for cell in row["cells"])


def header_parts(benchmark: Benchmark) -> list[str]:
    return [benchmark["title"], *([benchmark["metric"]] if benchmark["metric"] != "Accuracy" else [])]


def row_name(row: Row) -> str:
    return row["label"] + " (simulated)" * row["simulated"]


def cost(row: Row) -> str:
    if not row["unpriced"]:
        return dollars(row["cost_usd"])
    return f"over {dollars(row['cost_usd'])}" if row["cost_usd"] else "unknown"


def published_rows(board: Leaderboard) -> dict[str, list[float | None]]:
    figures = [benchmark["published"] for benchmark in board["benchmarks"]]
    return {f"{name} (published)": [own.get(name) for own in figures] for each in figures for name in each}


def legend(board: Leaderboard) -> Iterator[str]:
    yield "Scores are in percent, with a 95% confidence interval for new videos like these and a count (n)."
    if _has_references(board):
        yield "After 'full' come the estimate for the full benchmark from reference runs, and its interval."
    if has_means(board):
        yield "The mean weighs every benchmark the same."
    used = {
        mark for row in board["rows"] for cell in row["cells"] if cell and cell["n"] for mark in _marks(cell)
    }
    used |= {row["mean"]["standing"] or "" for row in board["rows"] if row["mean"]}
    if marks := [" ".join(words) for mark, words in _MARKS.items() if mark in used]:
        yield f"Marks: {'; '.join(marks)}."
    yield from cost_notes(board)


def cost_notes(board: Leaderboard) -> Iterator[str]:
    if unsettled := board["unsettled_usd"]:
        yield f"The cost includes {dollars(unsettled)}, the worst case of requests whose bill is unknown."
    if board["copied"]:
        yield copied_note(board["copied"])


def doubts(board: Leaderboard) -> Iterator[tuple[str, str]]:
    """Each caveat and deviation once for a benchmark, with the models that it is about."""
    for column, benchmark in enumerate(board["benchmarks"]):
        cells = {row["label"]: cell for row in board["rows"] if (cell := row["cells"][column])}
        about = defaultdict(list)
        for label, cell in cells.items():
            for caveat in cell["caveats"]:
                about["Caveat", caveat["message"]].append(label)
            for deviation in cell["deviations"]:
                about["Deviation", deviation].append(label)
        for (kind, message), labels in about.items():
            who = "" if len(labels) == len(cells) else f", {', '.join(labels)}"
            yield kind, f"{benchmark['title']}{who}: {message}"


def sources(board: Leaderboard) -> Iterator[str]:
    for benchmark in board["benchmarks"]:
        if benchmark["published"]:
            origin = f" Source: {source.rstrip('.')}." if (source := benchmark["published_source"]) else ""
            yield f"Published figures for {benchmark['title']} were not measured here.{origin}"


def write_leaderboard(board: Leaderboard, path: Path, *, published: bool = False) -> None:
    suffix = path.suffix.lower()
    if suffix == ".json":
        content = orjson.dumps(board, option=orjson.OPT_INDENT_2)
    elif suffix == ".csv":
        content = _csv(board, published=published).encode("utf-8-sig")
    elif suffix in STYLES:
        content = _markup(board, STYLES[suffix], published=published).encode()
    else:
        raise UsageError(
            f"Cannot tell a format from '{path.name}'. End the name with .md, .tex, .csv or .json. "
            "For a page, use `asynceval report`."
        )
    write_file(path, lambda draft: draft.write_bytes(content))


def _markup(board: Leaderboard, style: Style, *, published: bool) -> str:
    def joined(parts: list[str], score: Cell | Mean | None = None) -> str:
        if not score or not parts[1:]:
            return Stacked(parts[0], parts[1:])
        value, _, marks = parts[0].partition(" ")
        return Stacked(value, parts[1:], marks, bold=score["standing"] == "best")

    means = has_means(board)
    header = ["Model", *(joined(header_parts(one)) for one in board["benchmarks"]), *["Mean"] * means, "Cost"]
    measured = [
        [
            row_name(row),
            *(joined(cell_parts(cell), cell) for cell in row["cells"]),
            *[joined(mean_parts(row["mean"]), row["mean"])] * means,
            cost(row),
        ]
        for row in board["rows"]
    ]
    figures = published_rows(board) if published else {}
    below = [[name, *map(figure, values), *["-"] * (means + 1)] for name, values in figures.items()]
    notes = [*legend(board), *(f"{kind} on {words}" for kind, words in doubts(board))]
    notes += sources(board) if published else []
    return render([TextTable("Models by benchmarks", header, measured, below, notes)], style)


def _csv(board: Leaderboard, *, published: bool) -> str:
    """A row for each model, with the figures in full."""
    parts = [
        "",
        " low",
        " high",
        " n",
        " marks",
        *[" full", " full low", " full high"] * _has_references(board),
    ]
    titles = [benchmark["title"] + part for benchmark in board["benchmarks"] for part in parts]
    lines: list[list[object]] = [["model", *titles, "mean", "mean low", "mean high", "cost_usd"]]
    for row in board["rows"]:
        line: list[object] = [row_name(row)]
        for cell in row["cells"]:
            own = (
                [cell["value"], cell["low"], cell["high"], cell["n"], " ".join(_marks(cell))] if cell else []
            )
            if found := cell and cell["referenced"]:
                own += [found["value"], found["low"], found["high"]]
            line += [*own, *[None] * (len(parts) - len(own))]
        line += [mean["value"], mean["low"], mean["high"]] if (mean := row["mean"]) else [None] * 3
        lines.append([*line, None if row["unpriced"] else row["cost_usd"]])
    for name, values in published_rows(board).items() if published else ():
        figures = [one for value in values for one in (value, *[None] * (len(parts) - 1))]
        lines.append([name, *figures, *[None] * 4])
    file = io.StringIO()
    csv.writer(file).writerows(map(csv_cell, line) for line in lines)
    return file.getvalue()
