"""Models by benchmarks: the output of `asynceval table --json` (docs/tables.md)."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations
from statistics import fmean
from typing import Literal, TypedDict

from asynceval.core.layout import published_figure
from asynceval.core.results import RunResults
from asynceval.scoring.benchmarks import by_benchmark, told_apart
from asynceval.scoring.comparison import all_pairs
from asynceval.scoring.pairing import Pairing
from asynceval.scoring.scorecard import score_run
from asynceval.scoring.shapes import Caveat, Difference, Estimate, Referenced, Scorecard

Standing = Literal["best", "tied"] | None
"""`tied` cannot be told apart from the best. None is worse than it, or has no rival."""
_VIEWING = re.compile(r"(?<=\()(?:(?:\d+ frames|video)(?:, |(?=\)$)))+")


class Cell(Estimate):
    """A run's headline, on all that it scored."""

    standing: Standing
    subset: bool
    complete: bool
    caveats: list[Caveat]
    deviations: list[str]
    cost_usd: float
    label: str
    path: str
    referenced: Referenced | None


class Mean(TypedDict):
    """Of a row's headlines, which all weigh the same."""

    value: float
    low: float
    high: float
    standing: Standing


class Row(TypedDict):
    label: str
    model: str
    simulated: bool
    cells: list[Cell | None]
    """One for each benchmark."""
    mean: Mean | None
    """None unless there are several benchmarks with scores, and the row has a score on each."""
    cost_usd: float
    unpriced: int
    """Requests with no known price, which the cost leaves out."""


class Benchmark(TypedDict):
    title: str
    task: str
    headline: str
    metric: str
    """The headline's title."""
    published: dict[str, float]
    """By name. They were not measured here, and are for the whole benchmark."""
    published_source: str | None


class Leaderboard(TypedDict):
    benchmarks: list[Benchmark]
    rows: list[Row]
    """The highest mean first."""
    cost_usd: float
    unsettled_usd: float
    """The part of the cost that is the worst case of requests whose bill is unknown."""
    copied: int
    """Replies that were bought in other runs, which the cost leaves out."""


_Differences = dict[tuple[str, str], Difference]


def leaderboard(runs: Sequence[RunResults], cards: Sequence[Scorecard] | None = None) -> Leaderboard:
    """`cards` are the runs' scores, if the caller has them already."""
    card_of = dict(zip(map(id, runs), cards or map(score_run, runs), strict=True))
    groups = by_benchmark(runs)
    names = _row_names(list(groups.values()))
    rows: dict[str, Row] = {}
    benchmarks, differences = [], {}
    for column, (title, members) in enumerate(groups.items()):
        named = {names[id(run)]: run for run in members}
        own = {name: card_of[id(run)] for name, run in named.items()}
        benchmarks.append(_benchmark(title, list(own.values())))
        cells = {name: _cell(card) for name, card in own.items()}
        if scored := {name: run for name, run in named.items() if cells[name]["n"]}:
            differences[column] = _mark_best(scored, cells)
        for name, card in own.items():
            row = rows.setdefault(name, _empty_row(name, card["model"], len(groups)))
            row["cells"][column] = cells[name]
            row["simulated"] |= card["simulated"]
            row["cost_usd"] += card["cost_usd"]
            row["unpriced"] += card["spend"]["unpriced"]
    if len(differences) > 1:
        _add_means(rows, differences)
    for row in rows.values():
        first, *others = {cell["label"] for cell in row["cells"] if cell}
        if not others and len(first) > len(row["label"]) and first not in rows:
            row["label"] = first
    return {
        "benchmarks": benchmarks,
        "rows": sorted(rows.values(), key=_place),
        "cost_usd": sum(row["cost_usd"] for row in rows.values()),
        "unsettled_usd": sum(run.spend.unsettled for run in runs),
        "copied": sum(run.spend.copied for run in runs),
    }


def _row_names(groups: list[list[RunResults]]) -> dict[int, str]:
    """By each run's `id`. A model keeps one row though each benchmark shows it other frames."""
    families = defaultdict(list)
    for column, members in enumerate(groups):
        for run in members:
            families[_names(run)[0]].append((column, run))
    names: dict[int, str] = {}
    for family in families.values():
        columns, runs = zip(*family, strict=True)
        models = [run.manifest["model"] for run in runs]
        # The shortest kind of name that tells the most runs apart, and never joins two models.
        kinds = zip(*map(_names, runs), strict=True)
        fitting = [own for own in kinds if len(set(zip(own, models, strict=True))) == len(set(own))]
        chosen = max(fitting, key=lambda own: len(set(zip(own, columns, strict=True))))
        names |= zip(map(id, runs), chosen, strict=True)
    for members in groups:
        apart = told_apart([names[id(run)] for run in members], [run.path.resolve().name for run in members])
        names |= zip(map(id, members), apart, strict=True)
    return names


def _names(run: RunResults) -> list[str]:
    label = run.manifest["label"]
    details = run.manifest["model"], run.path.resolve().parent.name
    return [_VIEWING.sub("", label).removesuffix(" ()"), label, *(f"{label} ({one})" for one in details)]


def _empty_row(label: str, model: str, columns: int) -> Row:
    return {
        "label": label,
        "model": model,
        "simulated": False,
        "cells": [None] * columns,
        "mean": None,
        "cost_usd": 0.0,
        "unpriced": 0,
    }


def _benchmark(title: str, cards: list[Scorecard]) -> Benchmark:
    card = max(cards, key=lambda card: card["counts"]["scored"])
    figures = {each["name"]: published_figure(each, card["headline"]) for each in card["published"]}
    return {
        "title": title,
        "task": card["task"],
        "headline": card["headline"],
        "metric": card["titles"][card["headline"]],
        "published": {name: value for name, value in figures.items() if value is not None},
        "published_source": card["published_source"],
    }


def _cell(card: Scorecard) -> Cell:
    score = card["metrics"][card["headline"]]
    return {
        **score,
        "standing": None,
        "subset": score["full_benchmark"] is not None,
        "complete": card["complete"],
        "caveats": card["caveats"],
        "deviations": card["deviations"],
        "cost_usd": card["cost_usd"],
        "label": card["label"],
        "path": card["path"],
        "referenced": card.get("referenced"),
    }


def _mark_best(runs: dict[str, RunResults], cells: dict[str, Cell]) -> _Differences:
    """Returns the paired differences, each way round."""
    names = list(runs)
    if len(names) < 2:
        return {}
    differences: _Differences = {}
    beats = set()
    pairs = all_pairs(Pairing(list(runs.values())), range(len(names)))
    for (first, second), pair in zip(combinations(names, 2), pairs, strict=True):
        gap = pair["difference"]
        if gap["value"] is None or gap["low"] is None or gap["high"] is None:
            continue
        differences[first, second] = gap
        differences[second, first] = {**gap, "value": -gap["value"], "low": -gap["high"], "high": -gap["low"]}
        if pair["distinguishable"]:
            beats.add((first, second) if gap["value"] > 0 else (second, first))
    values = {
        name: (_progress(cells[name], cells.values()), round(cells[name]["value"] or 0, 9)) for name in names
    }
    best = max(names, key=values.__getitem__)
    for name in names:
        if (best, name) not in beats:
            cells[name]["standing"] = "best" if values[name] == values[best] else "tied"
    return differences


def _progress(cell: Cell, column: Iterable[Cell | None]) -> tuple[bool, bool]:
    """A lucky start must not put a run first: the complete ones lead, then those at least half as far."""
    return cell["complete"], cell["complete"] or 2 * cell["n"] >= max(one["n"] for one in column if one)


def _add_means(rows: dict[str, Row], differences: dict[int, _Differences]) -> None:
    means: dict[str, Mean] = {}
    values = {}
    for name, row in rows.items():
        cells = [cell for column in differences if (cell := row["cells"][column]) and cell["n"]]
        if len(cells) == len(differences):
            row["mean"] = means[name] = _mean(cells)
            columns = ([other["cells"][column] for other in rows.values()] for column in differences)
            values[name] = min(map(_progress, cells, columns)), round(means[name]["value"], 9)
    if len(means) < 2:
        return
    best = max(means, key=values.__getitem__)
    for name, mean in means.items():
        gaps = [own[best, name] for own in differences.values() if (best, name) in own]
        if len(gaps) < len(differences) or _mean(gaps)["low"] <= 0:
            mean["standing"] = "best" if values[name] == values[best] else "tied"


def _mean(parts: Sequence[Estimate | Difference]) -> Mean:
    """Benchmarks are independent, so the distances to their intervals' ends add in squares (Zou, Donner)."""
    values = [part["value"] or 0 for part in parts]
    below = math.dist(values, [part["low"] or 0 for part in parts]) / len(parts)
    above = math.dist(values, [part["high"] or 0 for part in parts]) / len(parts)
    return {
        "value": fmean(values),
        "low": fmean(values) - below,
        "high": fmean(values) + above,
        "standing": None,
    }


def _place(row: Row) -> tuple[int, float]:
    values = [cell["value"] for cell in row["cells"] if cell and cell["value"] is not None]
    return -len(values), -fmean(values or [0])
