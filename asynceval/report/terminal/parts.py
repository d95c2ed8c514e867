"""The pieces of every view. Strings reach rich only through `text`, so none is read as markup."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

from asynceval.core.text import dollars, printable
from asynceval.scoring.shapes import Caveat, Difference, Estimate

Cell = str | Text
MISSING = "n/a"
CI = "95% CI"
MAX_ROWS = 30
"""Longer lists are cut, with a line that says so."""


def text(words: Cell, style: str = "") -> Text:
    """One line of literal text."""
    if isinstance(words, Text):
        return words
    return Text(" ".join(printable(words).split()), style=style, overflow="fold")


def excerpt(words: str, length: int = 110) -> str:
    return words if len(words) <= length else words[: length - 3].rstrip() + "..."


class _Trimmed(Group):
    """Without the spaces that rich pads lines with."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for line in console.render_lines(Group(*self.renderables), options, pad=False):
            length = cell_len("".join(segment.text for segment in line).rstrip())
            yield from Segment.adjust_line_length(line, length)
            yield Segment.line()


def view(*blocks: RenderableType | None) -> Group:
    """The blocks that are present, with a blank line between them."""
    spaced = [part for block in blocks if block is not None for part in (Text(), block)]
    return _Trimmed(*spaced[1:])


def heading(title: str, *details: str, simulated: bool) -> Group:
    lines = [text(title, "bold cyan"), *(text(detail) for detail in details)]
    if simulated:
        lines.append(text("SIMULATED: these scores say nothing about any real model.", "bold yellow"))
    return Group(*lines)


def table(headers: Sequence[str], rows: Iterable[Sequence[Cell]], *, left: int = 1) -> Table:
    """The first `left` columns hold words, and the others figures. Cells wrap, and are never cut."""
    made = Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1), border_style="dim"
    )
    for index, header in enumerate(headers):
        title = Text("\n").join(text(line) for line in header.split("\n"))
        made.add_column(title, justify="left" if index < left else "right", overflow="fold")
    for row in rows:
        made.add_row(*map(text, row))
    return made


def facts(rows: Iterable[tuple[Cell, Cell]], style: str = "dim") -> Table | None:
    """Names and values side by side; None if there are none."""
    made = Table.grid(padding=(0, 2))
    made.add_column(no_wrap=True)
    made.add_column(overflow="fold")
    for name, value in rows:
        made.add_row(text(name, style), text(value))
    return made if made.row_count else None


def remarks(
    notes: Iterable[str], warnings: Iterable[str] = (), deviations: Iterable[str] = ()
) -> Table | None:
    return facts(
        [
            *((text("Warning", "bold yellow"), warning) for warning in warnings),
            *((text("Deviation", "yellow"), deviation) for deviation in deviations),
            *(("Note", note) for note in notes),
        ]
    )


def caveats(found: Iterable[Caveat]) -> Table | None:
    return facts((text("Caveat", "bold red"), caveat["message"]) for caveat in found)


def caveats_by_run(runs: Iterable[tuple[str, Iterable[Caveat]]]) -> Table | None:
    sharing: dict[str, tuple[Caveat, list[str]]] = {}
    for name, found in runs:
        for caveat in found:
            sharing.setdefault(caveat["message"], (caveat, []))[1].append(name)
    return caveats(
        {**one, "message": f"{', '.join(names)}: {one['message']}"} for one, names in sharing.values()
    )


def count(estimate: Estimate) -> str:
    right = "" if estimate["correct"] is None else f"{estimate['correct']:,}/"
    return f"{right}{estimate['n']:,}"


def with_rest(shown: RenderableType, total: int) -> RenderableType:
    """`shown` holds the first MAX_ROWS of `total` rows."""
    if total <= MAX_ROWS:
        return shown
    return Group(shown, text(f"... and {total - MAX_ROWS:,} more.", "dim"))


def percent(value: float | None) -> str:
    return MISSING if value is None else f"{value:.1f}%"


def points(value: float | None, plus: str = "+") -> str:
    return MISSING if value is None else f"{value:{plus}z.1f}"


def difference_cells(difference: Difference, plus: str = "+") -> list[str]:
    """The difference in points, and its interval."""
    low, high = difference["low"], difference["high"]
    span = MISSING if low is None or high is None else f"{points(low, plus)} to {points(high, plus)}"
    return [points(difference["value"], plus), span]


def p_value(value: float | None) -> str:
    if value is None:
        return MISSING
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def price(amount: float | None) -> str:
    return "unknown" if amount is None else dollars(amount)


class EstimateColumns:
    """Score, count and intervals. The full-benchmark column appears only where some estimate has one."""

    def __init__(self, estimates: Iterable[Estimate]) -> None:
        estimates = list(estimates)
        self.subset = any(estimate["full_benchmark"] for estimate in estimates)
        counted = "Count" if any(estimate["correct"] is None for estimate in estimates) else "Right"
        self.headers = ["Score", counted, CI, *([f"Full benchmark\n{CI}"] if self.subset else [])]

    def cells(self, estimate: Estimate) -> list[Cell]:
        cells: list[Cell] = [
            text(percent(estimate["value"]), "bold"),
            count(estimate),
            _interval(estimate["low"], estimate["high"]),
        ]
        if self.subset:
            full = estimate["full_benchmark"]
            cells.append(_interval(full["low"], full["high"]) if full else MISSING)
        return cells

    def legend(self) -> Group:
        lines = [f"{CI}: the confidence interval for the score on new videos like these."]
        if self.subset:
            lines.append("Full benchmark: the interval for the score if all its questions were asked.")
        return Group(*(text(line, "dim") for line in lines))


def estimates_table(header: str, named: Sequence[tuple[str, Estimate]]) -> Group:
    columns = EstimateColumns(estimate for _, estimate in named)
    rows = ([name, *columns.cells(estimate)] for name, estimate in named)
    return Group(table([header, *columns.headers], rows), columns.legend())


def _interval(low: float | None, high: float | None) -> str:
    return MISSING if low is None or high is None else f"{low:.1f}-{high:.1f}"
