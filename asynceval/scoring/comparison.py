"""Several runs side by side: a ranking of models, and the drops under ablations."""

from collections.abc import Sequence
from itertools import combinations, compress
from typing import Any

from asynceval.core.errors import UsageError
from asynceval.core.layout import ACCURACY, Breakdown, headline_of
from asynceval.core.results import PassMark, RunResults
from asynceval.scoring import metrics
from asynceval.scoring.caveats import caveats_of
from asynceval.scoring.intervals import holm
from asynceval.scoring.layouts import main_metric
from asynceval.scoring.pairing import Gaps, Pairing, chance_of_guessing, count_missing, scored_questions
from asynceval.scoring.rotation import is_rotated
from asynceval.scoring.scorecard import own_pass_mark
from asynceval.scoring.shapes import (
    AblationCell,
    AblationRow,
    AblationTable,
    Comparison,
    Pair,
    RankedRun,
    SettingDifference,
)
from asynceval.scoring.student import ALPHA
from asynceval.scoring.table import slice_by


def compare_runs(
    runs: Sequence[RunResults], pass_mark: PassMark | None = None, *, baseline: bool = False
) -> Comparison:
    """Without a `pass_mark`, each run is read at its own. With `baseline`, the first run is that."""
    if len(runs) < 2:
        raise UsageError("A comparison needs at least two runs. To see one, use `asynceval score`.")
    scored = [scored_questions(run) for run in runs]
    idle = [run for run, own in zip(runs, scored, strict=True) if not own]
    if idle and not baseline and len(runs) - len(idle) > 1:
        runs, scored = list(compress(runs, scored)), list(filter(None, scored))
    pairing = Pairing(runs, pass_mark, scored).checked()
    layout, headline = pairing.layout, headline_of(pairing.layout)
    measured = [metrics.measure_all(table, layout) for table in pairing.tables]
    # Rounded, so that the order in which values were added up breaks no tie.
    scores = [round(own[headline]["value"] or 0, 9) for own in measured]
    order = sorted(range(len(runs)), key=lambda index: -scores[index])
    pairs = _against_first(pairing, order) if baseline else all_pairs(pairing, order)
    notes = [f"{run.manifest['label']} is left out: it has scored nothing." for run in idle]
    notes += pairing.notes()
    if (
        len(
            {
                measured[0][headline]["n"] // runs[0].invocation["trials"],
                *(pair["difference"]["n"] for pair in pairs),
            }
        )
        > 1
    ):
        notes.append("The ranking uses what every run scored, and each pair all that those two share.")
    ranked: list[RankedRun] = []
    for index in order:
        run, table, label = runs[index], pairing.tables[index], pairing.labels[index]
        ties = [(pair["first"], pair["second"]) for pair in pairs if not pair["distinguishable"]]
        ranked.append(
            {
                "rank": 1 + sum(score > scores[index] for score in scores),
                "label": label,
                "model": run.manifest["model"],
                "path": str(run.path),
                "simulated": run.manifest["simulated"],
                "complete": not count_missing(run),
                "metrics": measured[index],
                "caveats": caveats_of(run, pass_mark or own_pass_mark(run), table.questions),
                "left_out": pairing.left_out[index],
                "latency": metrics.latency(table),
                "cost_per_1000_questions": metrics.cost_per_1000(table, run),
                "tied_with": [other for tie in ties if label in tie for other in tie if other != label],
            }
        )
    comparison: Comparison = {
        "title": layout["title"],
        "headline": headline,
        "titles": metrics.titles(layout, *pairing.tables),
        "questions": len(pairing.questions),
        "clusters": pairing.cluster_count,
        "runs": ranked,
        "pairs": pairs,
        "differing_settings": _differing_settings(pairing, pass_mark),
        "notes": notes,
    }
    if baseline:
        comparison["baseline"] = pairing.labels[0]
    return comparison


def all_pairs(pairing: Pairing, order: Sequence[int]) -> list[Pair]:
    return _pairs(pairing, {match: pairing.pair(*match) for match in combinations(order, 2)})


def _against_first(pairing: Pairing, order: Sequence[int]) -> list[Pair]:
    matches = {(index, 0): pairing.pair(index, 0) for index in order if index}
    pairs = _pairs(pairing, matches)
    for pair, gaps in zip(pairs, matches.values(), strict=True):
        pair["flipped"] = [
            {
                "id": gaps.questions[row].id,
                "text": gaps.questions[row].text,
                "baseline": 100 * float(gaps.second[row]),
                "new": 100 * float(gaps.first[row]),
            }
            for row in gaps.values.argsort(kind="stable").tolist()
            if gaps.values[row]
        ]
    return pairs


def _pairs(pairing: Pairing, matches: dict[tuple[int, int], Gaps]) -> list[Pair]:
    gaps = matches.values()
    differences = [own.overall() for own in gaps]
    adjusted = holm([1.0 if gap["p_value"] is None else gap["p_value"] for gap in differences])
    return [
        {
            "first": pairing.labels[first],
            "second": pairing.labels[second],
            "difference": difference,
            "p_adjusted": p_adjusted,
            "distinguishable": p_adjusted < ALPHA,
            "only_first": int((own.values > 0).sum()),
            "only_second": int((own.values < 0).sum()),
        }
        for (first, second), own, difference, p_adjusted in zip(
            matches, gaps, differences, adjusted, strict=True
        )
    ]


def _differing_settings(pairing: Pairing, pass_mark: PassMark | None = None) -> list[SettingDifference]:
    settings = [_settings(run, pass_mark) for run in pairing.runs]
    if len({run.manifest["model"] for run in pairing.runs}) == 1:
        # Between models another address goes without saying; for one model it may be the whole difference.
        for own, run in zip(settings, pairing.runs, strict=True):
            own["base_urls"] = run.invocation["base_urls"]
    differing = {
        name: [own.get(name) for own in settings]
        for name in dict.fromkeys(name for own in settings for name in own)
        if any(own.get(name) != settings[0].get(name) for own in settings)
    }
    if "judge" in differing:
        differing.pop("judge_settings_and_prompts", None)
    return [
        {"name": name, "values": dict(zip(pairing.labels, values, strict=True))}
        for name, values in differing.items()
    ]


def _settings(run: RunResults, pass_mark: PassMark | None) -> dict[str, Any]:
    """All that could move a score, besides the model."""
    return {
        "task": run.manifest["task"],
        "dataset_fingerprint": run.manifest["dataset"]["fingerprint"],
        "dataset_revision": run.manifest["dataset"]["revision"],
        **{name: value for name, value in run.manifest["settings"].items() if name != "model"},
        "max_output_tokens": run.invocation["max_output_tokens"],
        "trials": run.invocation["trials"],
        "options_rotated": is_rotated(run.results),
        "seed": run.invocation["seed"],
        "judge": run.grading["judge"],
        "judge_settings_and_prompts": run.grading["grader"],
        "extraction": run.grading["extraction"],
        "pass_mark": str(pass_mark or own_pass_mark(run)),
        "asynceval_version": run.invocation["version"],
    }


def ablation_drops(runs: Sequence[RunResults]) -> AblationTable:
    """The first run is the baseline. Drops are broken down as the paper's main table is."""
    if len(runs) < 2:
        raise UsageError("Ablation drops need a baseline run and at least one other.")
    pairing = Pairing(runs, own_pass_mark(runs[0])).checked()
    layout, metric = pairing.layout, main_metric(pairing.layout)
    none: Breakdown = {"tag": "", "title": ""}
    breakdown = next(iter(layout["breakdowns"]), none)
    columns: list[str] = []
    lines: list[AblationRow] = []
    for index, (run, table) in enumerate(zip(runs, pairing.tables, strict=True)):
        gaps = pairing.gaps(0, index)
        rows, slices, columns = slice_by(gaps.questions, breakdown["tag"], breakdown.get("values", ()))
        scores = metrics.sliced(table, *metrics.averaged(table, metric), breakdown)
        cells: list[AblationCell] = [
            {"accuracy": scores[name], "drop": drop if index else None}
            for name, drop in zip(columns, gaps.sliced(rows, slices, len(columns)), strict=True)
        ]
        lines.append(
            {
                "label": pairing.labels[index],
                "ablation": run.manifest["settings"].get("ablation"),
                "caveats": caveats_of(run, own_pass_mark(runs[0]), table.questions),
                "overall": {
                    "accuracy": metrics.measure(table, metric),
                    "drop": gaps.overall() if index else None,
                },
                "cells": cells,
            }
        )
    guessed = chance_of_guessing(runs[0], pairing.questions) if headline_of(layout) == ACCURACY else None
    notes = list(pairing.notes())
    if len({run.manifest["model"] for run in runs}) > 1:
        notes.append("The runs are of different models, so the drops are not the ablations' alone.")
    return {
        "title": layout["title"],
        "headline": headline_of(layout),
        "titles": metrics.titles(layout, *pairing.tables),
        "simulated": any(run.manifest["simulated"] for run in runs),
        "questions": len(pairing.questions),
        "chance": None if guessed is None else 100 * guessed / len(pairing.questions),
        "breakdown": breakdown["title"] if columns else None,
        "columns": columns,
        "rows": lines,
        "notes": notes,
    }
