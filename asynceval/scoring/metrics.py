"""The figures of a table of results: accuracy, robustness, breakdowns, distractors, latency and cost."""

import re
from collections.abc import Sequence

import numpy as np

from asynceval.core.layout import Breakdown, Layout, Robustness
from asynceval.core.question import Question
from asynceval.core.results import RunResults
from asynceval.scoring.intervals import share_interval
from asynceval.scoring.shapes import BreakdownScores, Distractor, Latency, Metrics, NamedEstimate
from asynceval.scoring.table import Column, Table, numbered, tallies


def headline(table: Table, layout: Layout, right: Column | None = None) -> Metrics:
    """`right` replaces the table's own column, to read it at another pass mark."""
    right = table.right if right is None else right
    metrics: Metrics = {"accuracy": table.estimate(right)}
    if "robustness" in layout:
        groups = _whole_groups(table, layout["robustness"])
        groups = groups[right[groups[:, 0]]]
        metrics["robustness"] = table.estimate(np.asarray(right[groups].all(axis=1)), groups[:, 0])
    return metrics


def funnel(table: Table, layout: Layout) -> list[NamedEstimate]:
    if "robustness" not in layout:
        return []
    groups = _whole_groups(table, layout["robustness"])
    if not len(groups):
        return []
    still_right = np.logical_and.accumulate(table.right[groups], axis=1)
    return [
        {"name": variant, **table.estimate(still_right[:, step], groups[:, 0])}
        for step, variant in enumerate(_primary_first(layout["robustness"]))
    ]


def _primary_first(rule: Robustness) -> list[str]:
    return list(dict.fromkeys([rule["primary"], *rule["variants"]]))


def _whole_groups(table: Table, rule: Robustness) -> Column:
    """A line for each trial of a group with every variant scored: the table's row for each variant."""
    steps = {variant: step for step, variant in enumerate(_primary_first(rule))}
    step = np.array(
        [steps.get(question.tag(rule["tag"]) or "", -1) for question in table.questions], np.int64
    )
    trial = np.array([result.trial for result in table.results], np.int64)
    rows = np.flatnonzero(step >= 0)
    names, line = np.unique((table.units * (trial.max(initial=0) + 1) + trial)[rows], return_inverse=True)
    groups = np.full((len(names), len(steps)), -1)
    groups[line, step[rows]] = rows
    whole: Column = groups[(groups >= 0).all(axis=1)]
    return whole


def slice_by(questions: Sequence[Question], breakdown: Breakdown) -> tuple[Column, Column, list[str]]:
    """The rows that have the tag, the number of each one's value, and the values in the order to show."""
    tag = breakdown["tag"]
    numbers, found = numbered([question.tag(tag) for question in questions])
    listed = {value: place for place, value in enumerate(breakdown.get("values", ()))}
    values = sorted(filter(None, found), key=lambda value: (listed.get(value, len(listed)), _natural(value)))
    places = {value: place for place, value in enumerate(values)}
    slices = np.array([places.get(value, -1) for value in found], np.int64)[numbers]
    rows = np.flatnonzero(slices >= 0)
    return rows, slices[rows], values


def _natural(value: str) -> tuple[list[str], str]:
    """Sorts "2" before "10"."""
    return [
        part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", value.casefold())
    ], value


def breakdowns(table: Table, layout: Layout) -> list[BreakdownScores]:
    scores: list[BreakdownScores] = []
    for breakdown in layout["breakdowns"]:
        rows, slices, values = slice_by(table.questions, breakdown)
        estimates = table.estimates(table.right[rows], rows, slices, len(values))
        named: list[NamedEstimate] = [{"name": v, **e} for v, e in zip(values, estimates, strict=True)]
        if named:
            scores.append({"tag": breakdown["tag"], "title": breakdown["title"], "rows": named})
    return scores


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
