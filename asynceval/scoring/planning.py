"""What a sample of some size can be expected to show, before there are any replies."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

from asynceval.core.layout import Layout
from asynceval.core.question import Question
from asynceval.core.records import References
from asynceval.core.results import PassMark
from asynceval.scoring.categories import Categories
from asynceval.scoring.clusters import count_clusters
from asynceval.scoring.intervals import margin, wilson
from asynceval.scoring.layouts import covers, main_metric
from asynceval.scoring.references import Estimator
from asynceval.scoring.student import Z, critical_value

# What a forecast must assume before there are replies: the correlation between two results of one group,
# and between two others on one video; the same for two models' differences; and how often those differ.
SCORE_CORRELATIONS = (0.35, 0.05)
DIFFERENCE_CORRELATIONS = (0.15, 0.02)
DISAGREEMENT = 0.3
POWER = 0.8
PARTIAL_SPREAD = 0.45
"""The variance of values between 0 and 1, as a share of that of right or wrong ones."""


class Forecast(NamedTuple):
    """In points of the headline."""

    margin_full_benchmark: float
    margin_new_videos: float
    detectable_difference: float


def forecast(
    selected: Sequence[Question],
    population_units: int,
    layout: Layout,
    pass_mark: PassMark,
    references: References | None = None,
) -> Forecast:
    metric = main_metric(layout)
    questions = [one for one in selected if not one.rotation_of and covers(metric, one)]
    units, clusters = len({question.unit for question in questions}), count_clusters(questions)
    groups = len({question.family for question in questions})
    partial = {"span", "relative-number", *(["judge-score"] if pass_mark.mean else [])}
    spreads = [PARTIAL_SPREAD if question.grader_name in partial else 1 for question in questions]
    count, spread = len(questions), sum(spreads) / len(spreads) if spreads else 1
    if metric["kind"] == "groups":
        count, spread = groups, PARTIAL_SPREAD if metric.get("tables") else 1
    elif metric["kind"] == "threshold":
        spread = 1
    elif metric["kind"] == "categories" and len(weights := Categories.of(metric, questions).weights):
        spread *= count * float(weights @ weights)
    # A metric over some of the questions has the same fraction of its own population.
    own_population = population_units * units / len({one.unit for one in selected}) if units else 0
    left = Estimator(references).variance_left([one.id for one in questions]) if references else 1
    full, _ = expected_margin(count, units, own_population, clusters, spread=spread * left, groups=groups)
    _, new = expected_margin(count, units, own_population, clusters, spread=spread, groups=groups)
    return Forecast(full, new, detectable_difference(count, clusters, groups, spread))


def expected_margin(
    questions: int,
    units: int,
    population_units: float,
    clusters: int,
    accuracy: float = 0.5,
    spread: float = 1,
    groups: int | None = None,
) -> tuple[float, float]:
    """The points to expect either side of the score: for the full benchmark, and for new videos.

    Give `groups` if a unit can hold several groups or lone questions.
    """
    if not questions:
        return 100.0, 100.0

    def either_side(clusters: int, sampled: float) -> float:
        inflation = _inflation(questions, groups or units, clusters, SCORE_CORRELATIONS)
        effective = max(questions / inflation * (Z / critical_value(clusters - 1)) ** 2, clusters)
        return margin(accuracy, wilson(accuracy, effective / spread, sampled))

    return either_side(units, min(units / population_units, 1)), either_side(clusters, 0)


def detectable_difference(
    questions: int, clusters: int, units: int | None = None, spread: float = 1
) -> float:
    """The true gap, in points, that a comparison of two runs would find four times in five.

    Give `units` if the questions come in groups.
    """
    if not questions:
        return 100.0
    inflation = _inflation(questions, units or questions, clusters, DIFFERENCE_CORRELATIONS)
    errors = critical_value(clusters - 1) + NormalDist().inv_cdf(POWER)
    return min(100 * errors * math.sqrt(DISAGREEMENT * spread * inflation / questions), 100.0)


def _inflation(questions: int, units: int, clusters: int, correlations: tuple[float, float]) -> float:
    in_group, on_video = correlations
    return (
        1 + in_group * (questions / units - 1) + on_video * max(questions / clusters - questions / units, 0)
    )
