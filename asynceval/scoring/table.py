"""Results as columns, so that any slice of them gets its score and intervals in a few array steps."""

from collections.abc import Container, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from asynceval.core.results import PassMark, Result
from asynceval.scoring.clusters import cluster_numbers
from asynceval.scoring.intervals import Tally, share_interval
from asynceval.scoring.shapes import Estimate, Interval

Column = NDArray[Any]


def settled_prefix(results: list[Result]) -> list[Result]:
    """The whole units before the first pending result. Later ones are those that happened to be quick."""
    end = next((index for index, result in enumerate(results) if result.outcome == "pending"), None)
    if end is None:
        return results
    unit = results[end].question.unit
    while end and results[end - 1].question.unit == unit:
        end -= 1
    return results[:end]


def numbered(values: Iterable[Hashable]) -> tuple[Column, list[Any]]:
    """A number for each value, and the distinct values in the order of their numbers."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values], np.int64), list(numbers)


def tallies(totals: Column, clusters: Column, slices: Column, count: int) -> list[Tally]:
    """For each of `count` slices, the tally of its rows' totals by cluster."""
    width = int(clusters.max(initial=0)) + 1
    cells, cell_of_row = np.unique(slices * width + clusters, return_inverse=True)
    total, size = np.bincount(cell_of_row, totals), np.bincount(cell_of_row)
    terms = (total, size, total * total, total * size, size * size)
    sums = [np.bincount(cells // width, term, count).tolist() for term in terms]
    return [Tally(*fields) for fields in zip(*sums, strict=True)]


class Table:
    """The scored ones among some results. `population_units` is the size of what they were drawn from."""

    def __init__(self, results: Sequence[Result], pass_mark: PassMark, population_units: int = 0) -> None:
        self.results = [result for result in results if result.correct(pass_mark) is not None]
        self.questions = [result.question for result in self.results]
        self.right = self.right_at(pass_mark)
        self.clusters = np.array(cluster_numbers(self.questions), np.int64)
        self.units, names = numbered(question.unit for question in self.questions)
        # Failures leave gaps in a full run, but do not make it a subset.
        subset = len(names) < population_units and (
            len({result.question.unit for result in results}) < population_units
        )
        self.sampled = len(names) / population_units if subset else None

    def right_at(self, pass_mark: PassMark) -> Column:
        return np.array([result.correct(pass_mark) for result in self.results], bool)

    @property
    def cluster_count(self) -> int:
        return len(np.unique(self.clusters))

    def drop(self, ids: Container[str]) -> None:
        """The rest remain the same fraction of a population that has lost all such questions."""
        rows = [row for row, question in enumerate(self.questions) if question.id not in ids]
        self.results = [self.results[row] for row in rows]
        self.questions = [result.question for result in self.results]
        self.right, self.clusters, self.units = self.right[rows], self.clusters[rows], self.units[rows]

    def estimate(self, hits: Column, rows: Column | slice = slice(None)) -> Estimate:
        """The share of true `hits`, of which there is one for each of `rows`."""
        return self.estimates(hits, rows, np.zeros(len(hits), np.int64), 1)[0]

    def estimates(self, hits: Column, rows: Column | slice, slices: Column, count: int) -> list[Estimate]:
        """The same for each of `count` slices; `slices` says which one each of `rows` is in."""
        by_cluster = tallies(hits, self.clusters[rows], slices, count)
        by_unit = by_cluster if self.sampled is None else tallies(hits, self.units[rows], slices, count)
        return list(map(self._estimate, by_cluster, by_unit))

    def _estimate(self, by_cluster: Tally, by_unit: Tally) -> Estimate:
        if not by_cluster.size:
            return {"value": None, "low": None, "high": None, "full_benchmark": None, "correct": 0, "n": 0}
        low, high = share_interval(by_cluster)
        full_benchmark: Interval | None = None
        if self.sampled is not None:
            ends = share_interval(by_unit, self.sampled)
            full_benchmark = {"low": ends[0], "high": ends[1]}
        return {
            "value": 100 * by_cluster.mean,
            "low": low,
            "high": high,
            "full_benchmark": full_benchmark,
            "correct": round(by_cluster.total),
            "n": round(by_cluster.size),
        }
