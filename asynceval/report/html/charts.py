"""Scores arranged for the template's charts. Every figure comes from the scoring package."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from asynceval.core.errors import UsageError
from asynceval.core.layout import Published
from asynceval.report.html.axes import PERCENT, Axis, linear_axis, price_axis
from asynceval.report.html.grouping import Benchmark, Run, baseline_of
from asynceval.scoring.comparison import ablation_drops
from asynceval.scoring.shapes import AblationTable, Difference, Estimate, NamedEstimate, Scorecard

MOST_ROWS = 40
"""A user's column can hold a different value for every question."""
_BADGE_WIDTH, _BADGE_HEIGHT = 4, 8
"""In percent of the plot."""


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
    p: float | None = None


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
class Spot:
    """Runs whose badges would cover each other, and so stand side by side, each at its own height."""

    x: float
    y: float
    runs: list[tuple[Run, float]]


@dataclass(frozen=True)
class CostPlot:
    points: list[tuple[Run, float]]
    spots: list[Spot]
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


def cost_plot(benchmark: Benchmark) -> CostPlot:
    costs = {run: run.card["spend"]["per_1000_questions"] for run in benchmark.runs}
    points = [
        (run, cost) for run, cost in costs.items() if cost is not None and run.headline["low"] is not None
    ]
    axis = price_axis([cost for _, cost in points] or [0])
    spots: list[Spot] = []
    for run, cost in sorted(points, key=lambda point: point[1]):  # Side by side, the cheaper stays left.
        x, y = axis.at(cost), PERCENT.at(run.headline["value"] or 0)
        near = (
            s
            for s in spots
            if abs(s.x - x) < _BADGE_WIDTH * (len(s.runs) + 1) / 2 and abs(s.y - y) < _BADGE_HEIGHT
        )
        if (spot := next(near, None)) is None:
            spots.append(spot := Spot(x, y, []))
        spot.runs.append((run, y))
    return CostPlot(points, spots, axis, [run for run in costs if run not in dict(points)])


def metric_titles(benchmark: Benchmark) -> dict[str, str]:
    """The headline's first."""
    return {key: title for run in benchmark.runs for key, title in run.card["titles"].items()}


def count(estimate: Estimate) -> str:
    right, total = estimate["correct"], estimate["n"]
    return f"n={total:,}" if right is None else f"{right:,}/{total:,}"


def _estimates(benchmark: Benchmark, pick: Callable[[Scorecard], Iterable[NamedEstimate]]) -> Rows:
    rows: Rows = {}
    for run in benchmark.runs:
        for row in pick(run.card):
            bar = Bar(run, row["value"], row["low"], row["high"], count(row))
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
    return Bar(run, drop["value"], drop["low"], drop["high"], f"n={drop['n']:,}", p=drop["p_value"])
