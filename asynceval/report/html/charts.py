"""Scores arranged for the template's charts. Every figure comes from the scoring package."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from asynceval.core.errors import UsageError
from asynceval.core.layout import Published
from asynceval.report.html.axes import Axis, linear_axis, price_axis
from asynceval.report.html.grouping import Benchmark, Run, baseline_of
from asynceval.scoring.comparison import ablation_drops, compare_runs
from asynceval.scoring.shapes import AblationTable, Comparison, Difference, NamedEstimate, Scorecard

MOST_ROWS = 40
"""A user's column can hold a different value for every question."""


@dataclass(frozen=True)
class Bar:
    run: Run | None
    """None for a published figure."""
    value: float | None
    low: float | None = None
    high: float | None = None
    count: str = ""
    paper: str = ""
    """Whose published figure it is."""


Rows = dict[str, list[Bar]]


@dataclass(frozen=True)
class Chart:
    title: str
    rows: Rows
    left_out: int = 0


@dataclass(frozen=True)
class Drops:
    baseline: Run
    table: AblationTable
    rows: Rows
    axis: Axis


@dataclass(frozen=True)
class CostPlot:
    points: list[tuple[Run, float]]
    axis: Axis
    left_out: list[Run]


def published(benchmark: Benchmark) -> list[Published]:
    return next((run.card["published"] for run in benchmark.runs if run.card["published"]), [])


def breakdowns(benchmark: Benchmark) -> list[Chart]:
    titles = {part["tag"]: part["title"] for run in benchmark.runs for part in run.card["breakdowns"]}
    return [chart for tag, title in titles.items() if (chart := _breakdown(benchmark, tag, title)).rows]


def funnel(benchmark: Benchmark) -> Rows:
    rows = _estimates(benchmark, lambda card: card["funnel"])
    return {f"+ {name}" if step else name: bars for step, (name, bars) in enumerate(rows.items())}


def distractors(benchmark: Benchmark) -> Rows:
    rows: Rows = {}
    for run in benchmark.runs:
        for kind in run.card["distractors"]:
            bar = Bar(run, kind["rate"], kind["low"], kind["high"], f"{kind['chosen']:,}/{kind['offered']:,}")
            rows.setdefault(kind["kind"], []).append(bar)
    return rows


def ablations(benchmark: Benchmark) -> tuple[list[Drops], list[str]]:
    """A chart for each baseline, and why any ablated run is in none."""
    charts, problems = [], []
    pairs = [(run, baseline_of(run, benchmark)) for run in benchmark.runs if run.ablation]
    for run, baseline in pairs:
        if baseline is None:
            problems.append(f"{run.label} has no baseline here. Add that model's run without an ablation.")
    for baseline in benchmark.unablated:
        if ablated := [run for run, its_baseline in pairs if its_baseline is baseline]:
            try:
                charts.append(_drops(baseline, ablated))
            except UsageError as error:
                problems.append(str(error))
    return charts, problems


def comparison(benchmark: Benchmark) -> tuple[Comparison | None, list[str]]:
    """Of the runs without an ablation, with the notes that go with it or the reason there is none."""
    if len(benchmark.unablated) < 2:
        return None, []
    try:
        compared = compare_runs([run.data for run in benchmark.unablated])
    except UsageError as error:
        return None, [str(error)]
    return compared, compared["notes"]


def cost_plot(benchmark: Benchmark) -> CostPlot:
    points, left_out = [], []
    for run in benchmark.runs:
        cost = run.card["spend"]["per_1000_questions"]
        if cost is None or run.card["metrics"]["accuracy"]["value"] is None:
            left_out.append(run)
        else:
            points.append((run, cost))
    return CostPlot(points, price_axis([cost for _, cost in points] or [0]), left_out)


def _estimates(benchmark: Benchmark, pick: Callable[[Scorecard], Iterable[NamedEstimate]]) -> Rows:
    rows: Rows = {}
    for run in benchmark.runs:
        for row in pick(run.card):
            bar = Bar(run, row["value"], row["low"], row["high"], f"{row['correct']:,}/{row['n']:,}")
            rows.setdefault(row["name"], []).append(bar)
    return rows


def _breakdown(benchmark: Benchmark, tag: str, title: str) -> Chart:
    rows = _estimates(
        benchmark,
        lambda card: (row for part in card["breakdowns"] if part["tag"] == tag for row in part["rows"]),
    )
    for paper in published(benchmark):
        for name, value in paper.get("breakdowns", {}).get(tag, {}).items():
            if name in rows:
                rows[name].append(Bar(None, value, paper=paper["name"]))
    return Chart(title, dict(list(rows.items())[:MOST_ROWS]), max(0, len(rows) - MOST_ROWS))


def _drops(baseline: Run, ablated: list[Run]) -> Drops:
    table = ablation_drops([run.data for run in [baseline, *ablated]])
    names = ["All questions", *table["columns"][:MOST_ROWS]]
    rows: Rows = {name: [] for name in names}
    for run, row in zip(ablated, table["rows"][1:], strict=True):
        for name, cell in zip(names, [row["overall"], *row["cells"]], strict=False):
            if cell["drop"]:
                rows[name].append(_drop_bar(run, cell["drop"]))
    ends = (end or 0 for bars in rows.values() for bar in bars for end in (bar.low, bar.value, bar.high))
    return Drops(baseline, table, rows, linear_axis(ends))


def _drop_bar(run: Run, drop: Difference) -> Bar:
    return Bar(run, drop["value"], drop["low"], drop["high"], f"n={drop['n']:,}")
