"""When a run may stop: once its headline is known closely enough."""

from collections.abc import Sequence

import numpy as np

from asynceval.core.layout import Layout
from asynceval.core.question import Question
from asynceval.core.records import References
from asynceval.core.results import PassMark, Result
from asynceval.scoring.categories import Categories
from asynceval.scoring.intervals import Tally, margin, share_interval
from asynceval.scoring.layouts import categories_among, main_metric
from asynceval.scoring.metrics import averaged
from asynceval.scoring.references import Estimator, values_by_id
from asynceval.scoring.regression import FEWEST_UNITS
from asynceval.scoring.rotation import one_per_question
from asynceval.scoring.table import Table

_GROWTH = 1.01
"""What is worked out afresh each time waits until the sample has grown by this much."""


class PrecisionRule:
    """Stops once both ends of the headline's full-benchmark interval are within `points` of it."""

    def __init__(
        self,
        points: float,
        population_units: int,
        layout: Layout,
        pass_mark: PassMark,
        selected: Sequence[Question],
        references: References | None = None,
    ) -> None:
        self._points, self._population_units = points, population_units
        self._metric, self._pass_mark = main_metric(layout), pass_mark
        self._by_category = self._metric["kind"] == "categories"
        self._category_count = len(categories_among(self._metric, selected)) if self._by_category else 0
        self._estimator = Estimator(references) if references else None
        self._by_id: dict[str, float] = {}
        self._tally = Tally()
        self._questions: list[Question] = []
        self._values: list[float] = []
        self._units: list[int] = []
        self._seen_units = self._scored_units = self._counted_units = 0
        self._next_look: float = FEWEST_UNITS

    def add(self, results: Sequence[Result]) -> bool:
        """Takes the next unit in sample order, never in order of arrival, which would favour fast replies.

        True means stop here. The last unit never does: that run has finished.
        """
        table = Table(one_per_question(results, self._pass_mark), self._pass_mark)
        rows, column = averaged(table, self._metric)
        values: list[float] = column.tolist()
        self._seen_units += 1
        self._scored_units += bool(table.results)
        self._counted_units += bool(values)
        if self._estimator:
            self._by_id |= values_by_id(table, self._metric)
        if self._by_category:
            self._questions += table.questions_at(rows)
            self._values += values
            self._units += [self._seen_units] * len(values)
        else:
            partial = sum(value * (1 - value) for value in values)
            self._tally = self._tally.plus(sum(values), len(values), partial=partial)
        if self._counted_units < self._next_look or self._seen_units >= self._population_units:
            return False
        if self._by_category or self._estimator:
            self._next_look = self._counted_units * _GROWTH
        if self._estimator and (fit := self._estimator.fit(self._by_id)):
            excess = margin(fit.mean, fit.interval) / self._points - 1
            # About a quarter of the growth still needed: few fits, and the last ones unit by unit.
            unasked = 1 - self._seen_units / self._population_units
            self._next_look = self._counted_units * (1 + excess * unasked / 2)
            return excess <= 0
        if self._by_category:
            categories = Categories.of(self._metric, self._questions)
            if len(categories.shares) < max(self._category_count, 1):
                return False
            self._tally = categories.tally(np.array(self._values), np.array(self._units))
        interval = share_interval(self._tally, self._scored_units / self._population_units)
        return margin(self._tally.mean, interval) <= self._points
