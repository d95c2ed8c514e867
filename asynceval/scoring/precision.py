"""When a run may stop: once its headline is known closely enough."""

from collections.abc import Sequence

from asynceval.core.layout import Layout
from asynceval.core.question import Question
from asynceval.core.results import PassMark, Result
from asynceval.scoring import planning


class PrecisionRule:
    """Stops once both ends of the headline's full-benchmark interval are within `points` of it."""

    def __init__(
        self,
        points: float,
        population_units: int,
        layout: Layout,
        pass_mark: PassMark,
        selected: Sequence[Question],
    ) -> None:
        self._rule, self._pass_mark = planning.PrecisionRule(points, population_units), pass_mark

    def add(self, results: Sequence[Result]) -> bool:
        """Takes the next unit in sample order, never in order of arrival, which would favour fast replies."""
        marks = [result.correct(self._pass_mark) for result in results]
        return self._rule.add(marks.count(True), len(marks) - marks.count(None))
