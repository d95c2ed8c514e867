"""The figures of a table of results: its metrics, breakdowns, distractors, latency and cost."""

import numpy as np

from asynceval.core.layout import ACCURACY, Breakdown, Layout, Metric, headline_of, metrics_of
from asynceval.core.results import RunResults
from asynceval.scoring.categories import Categories
from asynceval.scoring.groups import group_scores, variant_rows
from asynceval.scoring.intervals import share_interval
from asynceval.scoring.layouts import covers, main_metric
from asynceval.scoring.shapes import BreakdownScores, Distractor, Estimate, Latency, Metrics, NamedEstimate
from asynceval.scoring.table import Column, Table, is_binary, numbered, slice_by, tallies

_ROUNDING = 1e-9
"""An overlap of exactly 0.3 can come out a hair under it."""


def measure_all(table: Table, layout: Layout) -> Metrics:
    return {key: measure(table, metric) for key, metric in metrics_of(layout).items()}


def measure(table: Table, metric: Metric) -> Estimate:
    rows, values = averaged(table, metric)
    if metric["kind"] != "categories":
        return table.estimate(values, rows)
    categories = Categories.of(metric, table.questions_at(rows))
    estimate = table.estimate_from(
        categories.tally(values, table.clusters[rows]), categories.tally(values, table.units[rows])
    )
    return {**estimate, "correct": None, "n": len(np.unique(categories.rows))}


def averaged(table: Table, metric: Metric) -> tuple[Column, Column]:
    """What the metric averages: some of the table's rows, and a value from 0 to 1 for each."""
    rows = _covered(table, metric)
    match metric["kind"]:
        case "threshold":
            return rows, (table.worth[rows] >= metric["at_least"] - _ROUNDING).astype(float)
        case "groups":
            return group_scores(table, metric, rows)
        case "robustness":
            groups = variant_rows(table, metric, rows)
            groups = groups[table.worth[groups[:, 0]] == 1]
            return groups[:, 0], np.asarray((table.worth[groups] == 1).all(axis=1), float)
    return rows, table.worth[rows]


def by_question(table: Table, rows: Column, values: Column) -> tuple[Column, Column]:
    """A row of each question, and its mean over trials."""
    numbers, _ = numbered(question.id for question in table.questions_at(rows))
    means = np.bincount(numbers, values) / np.bincount(numbers)
    return rows[np.unique(numbers, return_index=True)[1]], means


def _covered(table: Table, metric: Metric) -> Column:
    if "where" in metric or "grader" in metric:
        return np.flatnonzero([covers(metric, question) for question in table.questions])
    return np.arange(len(table.questions))


def titles(layout: Layout, *tables: Table) -> dict[str, str]:
    """Of the metrics that are worth showing, the headline first."""
    metrics, headline = metrics_of(layout), headline_of(layout)
    named = {key: key[:1].upper() + key[1:].replace("_", " ") for key in (headline, *metrics)}
    if not all(is_binary(table.worth) for table in tables):
        named[ACCURACY] = "Mean score"
    main = metrics[headline]
    repeats = headline != ACCURACY and main["kind"] == "mean"
    if repeats and all(len(_covered(table, main)) == len(table.results) for table in tables):
        del named[ACCURACY]
    return {key: metrics[key].get("title", title) for key, title in named.items()}


def funnel(table: Table, layout: Layout) -> list[NamedEstimate]:
    metric = next((one for one in metrics_of(layout).values() if one["kind"] == "robustness"), None)
    if metric is None or not len(groups := variant_rows(table, metric, _covered(table, metric))):
        return []
    still_right = np.logical_and.accumulate(table.worth[groups] == 1, axis=1)
    return [
        {"name": variant, **table.estimate(still_right[:, step], groups[:, 0])}
        for step, variant in enumerate(metric["variants"])
    ]


def breakdowns(table: Table, layout: Layout) -> list[BreakdownScores]:
    """Each row is the plain mean of what the headline averages."""
    rows, values = averaged(table, main_metric(layout))
    scores: list[BreakdownScores] = []
    for breakdown in layout["breakdowns"]:
        named: list[NamedEstimate] = [
            {"name": name, **estimate} for name, estimate in sliced(table, rows, values, breakdown).items()
        ]
        if named:
            scores.append({"tag": breakdown["tag"], "title": breakdown["title"], "rows": named})
    return scores


def sliced(table: Table, rows: Column, values: Column, breakdown: Breakdown) -> dict[str, Estimate]:
    picks, slices, names = slice_by(table.questions_at(rows), breakdown["tag"], breakdown.get("values", ()))
    return dict(zip(names, table.estimates(values[picks], rows[picks], slices, len(names)), strict=True))


def distractors(table: Table) -> list[Distractor]:
    rows, offered, chosen = [], [], []
    for row, result in enumerate(table.results):
        kinds = result.question.distractors
        if kinds and result.outcome == "answered" and result.choice:
            picked = kinds.get(result.choice)
            for kind in set(kinds.values()):
                rows.append(row)
                offered.append(kind)
                chosen.append(kind == picked)
    slices, names = numbered(offered)
    errors = sum(chosen)
    found: list[Distractor] = []
    by_kind = tallies(np.array(chosen, bool), table.clusters[rows], slices, len(names))
    for kind, tally in zip(names, by_kind, strict=True):
        low, high = share_interval(tally)
        found.append(
            {
                "kind": kind,
                "offered": round(tally.size),
                "chosen": round(tally.total),
                "rate": 100 * tally.mean,
                "low": low,
                "high": high,
                "share_of_errors": 100 * tally.total / errors if errors else 0.0,
            }
        )
    return sorted(found, key=lambda distractor: (-distractor["chosen"], distractor["kind"]))


def latency(table: Table) -> Latency | None:
    seconds = [result.latency for result in table.results if result.latency is not None]
    if not seconds:
        return None
    median, p95 = np.percentile(seconds, [50, 95]).tolist()
    return {"median": median, "p95": p95}


def cost_per_1000(table: Table, run: RunResults) -> float | None:
    # A provider may report its costs though no price is known; imported replies have neither.
    priced = run.invocation["prices"].get("model") is not None or run.spend.model > 0
    if not table.results or run.spend.unpriced or not priced:
        return None
    return 1000 * sum(result.cost for result in table.results) / len(table.results)
