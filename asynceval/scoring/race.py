"""Which models cannot win, decided at looks that are fixed before any reply."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from asynceval.core.results import RunResults
from asynceval.scoring.layouts import categories_among, main_metric
from asynceval.scoring.pairing import Pairing
from asynceval.scoring.regression import FEWEST_UNITS
from asynceval.scoring.student import ALPHA

LOOKS = 11


class Defeat(NamedTuple):
    by: int
    """The place of the run that leads it."""
    points: float


def looks(population_units: int, selected_units: int) -> list[int]:
    """After how many units. They go by the benchmark, so a larger --sample keeps the earlier ones."""
    planned = np.geomspace(FEWEST_UNITS, max(population_units, FEWEST_UNITS), LOOKS).round()
    return [*sorted({int(units) for units in planned if units < selected_units}), selected_units]


def defeats(runs: Sequence[RunResults], entrants: int, categories: int = 0) -> dict[int, Defeat]:
    """By place, the runs that another leads beyond doubt. All hold the same prefix of the order.

    The chance that the best of `entrants` is ever among them is under ALPHA. On the whole benchmark no
    sampling error is left and one lucky answer would decide, so there a lead must hold for new videos.
    A mean of `categories` is not judged until it has them all.
    """
    pairing, metric = Pairing(runs), main_metric(runs[0].manifest["layout"])
    population = runs[0].invocation["population"]["units"]
    whole = len({result.question.unit for result in runs[0].results}) == population
    found: dict[int, Defeat] = {}
    for first, second in combinations(range(len(runs)), 2):
        gaps = pairing.pair(first, second)
        if categories and not whole and len(categories_among(metric, gaps.questions)) < categories:
            continue
        gap = gaps.overall() if whole else gaps.on_benchmark()
        # The p-value is two-sided, and only one side can drop the best model.
        level = ALPHA / (entrants - 1) * (1 if whole else 2 / LOOKS)
        if gap["value"] and gap["p_value"] is not None and gap["p_value"] < level:
            ahead, behind = (first, second) if gap["value"] > 0 else (second, first)
            if behind not in found or abs(gap["value"]) > found[behind].points:
                found[behind] = Defeat(ahead, abs(gap["value"]))
    # Failures leave each pair its own questions, so leads can go round in a circle.
    return found if len(found) < len(runs) else {}
