"""How much to ask: when a run may stop, and what a sample of some size can be expected to show."""

import math
from statistics import NormalDist

from asynceval.scoring.intervals import Tally, share_interval, wilson
from asynceval.scoring.student import Z, critical_value

FEWEST_UNITS = 40

# What a forecast must assume before there are replies: the correlation between two results of one group,
# and between two others on one video; the same for two models' differences; and how often those differ.
SCORE_CORRELATIONS = (0.35, 0.05)
DIFFERENCE_CORRELATIONS = (0.15, 0.02)
DISAGREEMENT = 0.3
POWER = 0.8


class PrecisionRule:
    """Stops once both ends of the full-benchmark interval are within `points` of the score."""

    def __init__(self, points: float, population_units: int) -> None:
        self._points = points
        self._population_units = population_units
        self._tally = Tally()
        self._scored_units = 0
        self._seen_units = 0

    def add(self, correct: int, scored: int) -> bool:
        """Takes the next unit in sample order, never in order of arrival, which would favour fast replies.

        True means stop here. The last unit never does: that run has finished.
        """
        self._seen_units += 1
        if scored:
            self._scored_units += 1
            self._tally = self._tally.plus(correct, scored)
        if self._scored_units < FEWEST_UNITS or self._seen_units >= self._population_units:
            return False
        interval = share_interval(self._tally, self._scored_units / self._population_units)
        return _margin(self._tally.mean, interval) <= self._points


def expected_margin(
    questions: int, units: int, population_units: int, clusters: int, accuracy: float = 0.5
) -> tuple[float, float]:
    """The points to expect either side of the score: for the full benchmark, and for new videos."""
    if not questions:
        return 100.0, 100.0

    def margin(clusters: int, sampled: float) -> float:
        inflation = _inflation(questions, units, clusters, SCORE_CORRELATIONS)
        effective = max(questions / inflation * (Z / critical_value(clusters - 1)) ** 2, clusters)
        return _margin(accuracy, wilson(accuracy, effective, sampled))

    return margin(units, min(units / population_units, 1)), margin(clusters, 0)


def detectable_difference(questions: int, clusters: int, units: int | None = None) -> float:
    """The true gap, in points, that a comparison of two runs would find four times in five.

    Give `units` if the questions come in groups.
    """
    if not questions:
        return 100.0
    inflation = _inflation(questions, units or questions, clusters, DIFFERENCE_CORRELATIONS)
    errors = critical_value(clusters - 1) + NormalDist().inv_cdf(POWER)
    return min(100 * errors * math.sqrt(DISAGREEMENT * inflation / questions), 100.0)


def _inflation(questions: int, units: int, clusters: int, correlations: tuple[float, float]) -> float:
    in_group, on_video = correlations
    return (
        1 + in_group * (questions / units - 1) + on_video * max(questions / clusters - questions / units, 0)
    )


def _margin(share: float, interval: tuple[float, float]) -> float:
    return max(100 * share - interval[0], interval[1] - 100 * share)
