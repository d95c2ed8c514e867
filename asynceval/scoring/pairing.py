"""Lining several runs up on the questions that all of them scored."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from asynceval.core.errors import UsageError
from asynceval.core.layout import Metric, metrics_of
from asynceval.core.question import Question
from asynceval.core.results import MISSING, PassMark, Result, RunResults
from asynceval.core.text import counted, printable
from asynceval.scoring.categories import Categories
from asynceval.scoring.intervals import paired_difference
from asynceval.scoring.layouts import main_metric
from asynceval.scoring.metrics import averaged, by_question
from asynceval.scoring.rotation import is_rotated, one_per_question
from asynceval.scoring.scorecard import FEW_CLUSTERS, few_clusters_note, own_pass_mark
from asynceval.scoring.shapes import Difference
from asynceval.scoring.table import Column, Table, is_binary, settled_prefix, tallies, tally

Scored = dict[Hashable, list[Result]]


def identity(question: Question) -> Hashable:
    """Equal for the same question with the same gold answer, in whatever order its options were shown."""
    options = question.options or {}
    return (
        question.id,
        question.text,
        options.get(question.answer, question.answer),
        *sorted(options.values()),
    )


def scored_questions(run: RunResults) -> Scored:
    """The trials of each question in the run's settled prefix that has all of them scored."""
    trials: dict[str, list[Result]] = defaultdict(list)
    pass_mark = own_pass_mark(run)
    for result in settled_prefix(one_per_question(run.results, pass_mark)):
        trials[result.question.id].append(result)
    return {
        identity(results[0].question): results
        for results in trials.values()
        if all(result.worth(pass_mark) is not None for result in results)
    }


def unique_labels(runs: Sequence[RunResults]) -> list[str]:
    """Each run's label, with its folder's or experiment's name and then its position where that is needed."""
    labels = [run.manifest["label"] for run in runs]
    kinds = [f"({run.path.name})" for run in runs], [f"({run.path.resolve().parent.name})" for run in runs]
    folders = max(kinds, key=lambda marks: len(set(zip(labels, marks, strict=True))))
    for marks in (folders, [f"#{place + 1}" for place in range(len(runs))]):
        uses = Counter(labels)
        labels = [f"{a} {mark}" if uses[a] > 1 else a for a, mark in zip(labels, marks, strict=True)]
    return labels


class Gaps:
    """The first table's headline minus the second's, for each question or group, with trials averaged."""

    def __init__(self, first: Table, second: Table, metric: Metric, *, each_trial: bool = False) -> None:
        """The tables have the same questions in the same order. `each_trial` pairs their trials too."""
        self._metric = metric
        (rows, self.first), (other_rows, self.second) = averaged(first, metric), averaged(second, metric)
        binary = is_binary(self.first) and is_binary(self.second)
        if not each_trial:
            rows, self.first = by_question(first, rows, self.first)
            _, self.second = by_question(second, other_rows, self.second)
        self.questions = first.questions_at(rows)
        self.values: Column = self.first - self.second
        self._clusters, self._units, self._sampled = first.clusters[rows], first.units[rows], first.sampled
        sizes = float(np.abs(self.values).sum())
        self._win = 1 if binary or not sizes else float(self.values @ self.values) / sizes

    def overall(self) -> Difference:
        """With the interval for new videos."""
        return self._difference(self._clusters, 0)

    def by_unit(self, *, finite: bool) -> Difference:
        """With the interval for the whole benchmark if `finite`, or else for endless units like these."""
        return self._difference(self._units, (self._sampled or 0) * finite)

    def _difference(self, clusters: Column, sampled: float) -> Difference:
        if self._metric["kind"] != "categories":
            return paired_difference(tally(self.values, clusters), self._win, sampled)
        categories = Categories.of(self._metric, self.questions)
        difference = paired_difference(categories.tally(self.values, clusters), self._win, sampled)
        return {**difference, "n": len(np.unique(categories.rows))}

    def sliced(self, rows: Column, slices: Column, count: int) -> list[Difference]:
        by_slice = tallies(self.values[rows], self._clusters[rows], slices, count)
        return [paired_difference(one, self._win) for one in by_slice]


class Pairing:
    """For each run, a table of the questions that all of them scored. The first run's headline is used."""

    def __init__(
        self, runs: Sequence[RunResults], pass_mark: PassMark | None = None, scored: Sequence[Scored] = ()
    ) -> None:
        """`scored` saves finding each run's scored questions again."""
        self.runs, self._pass_mark = runs, pass_mark
        self.labels = unique_labels(runs)
        self.layout = runs[0].manifest["layout"].copy()
        declared = metrics_of(self.layout)
        for run in runs[1:]:
            declared |= {k: v for k, v in metrics_of(run.manifest["layout"]).items() if k not in declared}
        self.layout["metrics"] = declared
        self._scored = scored = scored or [scored_questions(run) for run in runs]
        shared = [key for key in scored[0] if all(key in other for other in scored[1:])]
        self.questions = [scored[0][key][0].question for key in shared]
        self.left_out = [len(own) - len(shared) for own in scored]
        # What differently filtered runs share is not a fair sample of any one benchmark.
        populations = {run.invocation["population"]["units"] for run in runs}
        population = populations.pop() if len(populations) == 1 else 0
        self.tables = [
            Table(
                [result for key in shared for result in own[key]], pass_mark or own_pass_mark(run), population
            )
            for run, own in zip(runs, scored, strict=True)
        ]
        self.cluster_count = self.tables[0].cluster_count
        kept = {question.id for question in self.questions}
        asked = (result.question for run in runs for result in run.results)
        gaps = [question for question in asked if (question.rotation_of or question.id) not in kept]
        for table in self.tables:
            table.gaps = gaps.copy()
        ids = [{results[0].question.id for results in own.values()} for own in scored]
        self._changed = len(set.intersection(*ids)) - len(shared)

    def checked(self) -> "Pairing":
        """Raises UsageError if the runs share nothing."""
        if self.questions:
            return self
        listed = "; ".join(
            f"{label} has {len(own):,} of {run.manifest['task']}"
            for label, run, own in zip(self.labels, self.runs, self._scored, strict=True)
        )
        raise UsageError(
            "The runs share no scored question with the same id, text and gold answer "
            f"({printable(listed)}). Finish them, or run them with the same data, --seed and filters."
        )

    def gaps(self, first: int, second: int) -> Gaps:
        return Gaps(self.tables[first], self.tables[second], main_metric(self.layout))

    def pair(self, first: int, second: int) -> Gaps:
        """On all that these two share, so that an unfinished third run does not blur their difference."""
        if not (self.left_out[first] and self.left_out[second]):
            return self.gaps(first, second)
        runs, scored = [self.runs[first], self.runs[second]], [self._scored[first], self._scored[second]]
        one, other = Pairing(runs, self._pass_mark, scored).tables
        return Gaps(one, other, main_metric(self.layout))

    def notes(self) -> Iterator[str]:
        if self._changed:
            yield (
                f"Left out: {counted(self._changed, 'question')} with the same id in every run but another "
                "text or gold answer."
            )
        for label, left_out in zip(self.labels, self.left_out, strict=True):
            if left_out > self._changed:
                yield f"{label} scored {counted(left_out, 'more question')} than the runs share."
        for label, run in zip(self.labels, self.runs, strict=True):
            if missing := count_missing(run):
                yield f"{label} is incomplete: {counted(missing, 'result')} failed, not judged or pending."
        if self.cluster_count < min(FEW_CLUSTERS, len(self.questions)):
            yield few_clusters_note(self.cluster_count)


def count_missing(run: RunResults) -> int:
    return sum(result.outcome in MISSING for result in run.results)


def chance_of_guessing(run: RunResults, questions: Sequence[Question], trials: int = 1) -> float | None:
    """How many of the questions a uniform guess gets right in every trial. None if that is not known."""
    if is_rotated(run.results) or not all(one.grader_name in ("choice", "yes-no") for one in questions):
        return None
    return sum(float(len(question.options or ()) or 2) ** -trials for question in questions)
