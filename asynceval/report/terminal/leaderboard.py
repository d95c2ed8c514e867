"""Models by benchmarks."""

from rich.console import Group, RenderableType
from rich.text import Text

from asynceval.core.text import counted
from asynceval.report import leaderboard as words
from asynceval.report.markup import figure
from asynceval.report.terminal.parts import Cell, excerpt, facts, heading, table, text, view
from asynceval.scoring.leaderboard import Leaderboard, Standing

_MOST_ACROSS = 5
"""More columns than this go on in another table, so that 80 characters hold them."""


def leaderboard_view(board: Leaderboard, *, published: bool = False) -> RenderableType:
    rows, means = board["rows"], words.has_means(board)
    headers = ["\n".join(words.header_parts(benchmark)) for benchmark in board["benchmarks"]]
    headers += [*["Mean"] * means, "Cost"]
    lines: list[list[Cell]] = [
        [
            excerpt(row["label"], 60),
            *(_stacked(words.cell_parts(cell), cell["standing"] if cell else None) for cell in row["cells"]),
            *[_stacked(words.mean_parts(row["mean"]), row["mean"]["standing"] if row["mean"] else None)]
            * means,
            words.cost(row),
        ]
        for row in rows
    ]
    for name, values in words.published_rows(board).items() if published else ():
        lines.append([text(name, "dim"), *map(figure, values), *["-"] * (means + 1)])
    tables = -(-len(headers) // _MOST_ACROSS)
    across = -(-len(headers) // tables)
    simulated = [row["label"] for row in rows if row["simulated"]]
    notes = [*words.legend(board), *(words.sources(board) if published else ())]
    return view(
        heading(
            f"{counted(len(rows), 'model')} on {counted(len(board['benchmarks']), 'benchmark')}",
            *([f"SIMULATED: {', '.join(simulated)}"] if 0 < len(simulated) < len(rows) else []),
            simulated=len(simulated) == len(rows),
        ),
        *(
            table(
                ["Model", *headers[start : start + across]],
                ([name, *cells[start : start + across]] for name, *cells in lines),
            )
            for start in range(0, len(headers), across)
        ),
        Group(*(text(note, "dim") for note in notes)),
        facts(words.doubts(board), "yellow"),
    )


def _stacked(parts: list[str], standing: Standing) -> Text:
    score = text(parts[0], "bold green" if standing == "best" else "bold")
    return Text("\n").join([score, *(text(part, "dim") for part in parts[1:])])
