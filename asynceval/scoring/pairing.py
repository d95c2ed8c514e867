"""Lining several runs up on the questions that all of them scored."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from asynceval.core.errors import UsageError
from asynceval.core.question import Question
from asynceval.core.results import PassMark, Result, RunResults
from asynceval.core.text import counted, printable
from asynceval.scoring.clusters import cluster_numbers
from asynceval.scoring.intervals import paired_difference
from asynceval.scoring.scorecard import FEW_CLUSTERS, few_clusters_note, own_pass_mark
from asynceval.scoring.shapes import Difference
from asynceval.scoring.table import Column, Table, settled_prefix, tallies


def identity(question: Question) -> Hashable:
    """Equal for the same question with the same gold answer, in whatever order its options were shown."""
    options = question.options or {}
    return (
        question.id,
        question.text,
        options.get(question.answer, question.answer),
        *sorted(options.values()),
    )


def scored_questions(run: RunResults) -> dict[Hashable, list[Result]]:
    """The trials of each question in the run's settled prefix that has all of them scored."""
    trials: dict[str, list[Result]] = defaultdict(list)
    for result in settled_prefix(run.results):
        trials[result.question.id].append(result)
    pass_mark = own_pass_mark(run)
    return {
        identity(results[0].question): results
        for results in trials.values()
        if all(result.correct(pass_mark) is not None for result in results)
    }


def unique_labels(runs: Sequence[RunResults]) -> list[str]:
    """Each run's label, with its folder's name and then its position where that is needed."""
    labels = [run.manifest["label"] for run in runs]
    for marks in ([f"({run.path.name})" for run in runs], [f"#{place + 1}" for place in range(len(runs))]):
        uses = Counter(labels)
        labels = [f"{a} {mark}" if uses[a] > 1 else a for a, mark in zip(labels, marks, strict=True)]
    return labels


class Pairing:
    """For each run a table of the shared questions, and its share of right trials on each of them."""

    def __init__(self, runs: Sequence[RunResults], pass_mark: PassMark | None = None) -> None:
        self.runs = runs
        self.labels = unique_labels(runs)
        scored = [scored_questions(run) for run in runs]
        shared = [key for key in scored[0] if all(key in other for other in scored[1:])]
        if not shared:
            raise UsageError(self._nothing_shared([len(own) for own in scored]))
        self.questions = [scored[0][key][0].question for key in shared]
        self.left_out = [len(own) - len(shared) for own in scored]
        self.clusters = np.array(cluster_numbers(self.questions), np.int64)
        self.cluster_count = int(self.clusters.max()) + 1
        # What differently filtered runs share is not a fair sample of any one benchmark.
        populations = {run.invocation["population"]["units"] for run in runs}
        population = populations.pop() if len(populations) == 1 else 0
        self.tables = [
            Table(
                [result for key in shared for result in own[key]], pass_mark or own_pass_mark(run), population
            )
            for run, own in zip(runs, scored, strict=True)
        ]
        self.scores = [table.right.reshape(len(shared), -1).mean(axis=1) for table in self.tables]
        ids = [{results[0].question.id for results in own.values()} for own in scored]
        self._changed = len(set.intersection(*ids)) - len(shared)

    def difference(self, first: int, second: int) -> Difference:
        return overall_difference(self.scores[first] - self.scores[second], self.clusters)

    def differences(
        self, first: int, second: int, rows: Column, slices: Column, count: int
    ) -> list[Difference]:
        gaps = (self.scores[first] - self.scores[second])[rows]
        return list(map(paired_difference, tallies(gaps, self.clusters[rows], slices, count)))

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
                yield f"{label} is incomplete: {counted(missing, 'result')} failed, unjudged or pending."
        if self.cluster_count < min(FEW_CLUSTERS, len(self.questions)):
            yield few_clusters_note(self.cluster_count)

    def _nothing_shared(self, sizes: list[int]) -> str:
        listed = "; ".join(
            f"{label} has {size:,} of {run.manifest['task']}"
            for label, run, size in zip(self.labels, self.runs, sizes, strict=True)
        )
        return (
            "The runs share no scored question with the same id, text and gold answer "
            f"({printable(listed)}). Finish them, or run them with the same data, --seed and filters."
        )


def count_missing(run: RunResults) -> int:
    pass_mark = own_pass_mark(run)
    return sum(result.correct(pass_mark) is None for result in run.results)


def overall_difference(gaps: Column, clusters: Column) -> Difference:
    return paired_difference(tallies(gaps, clusters, np.zeros(len(gaps), np.int64), 1)[0])


def chance_of_guessing(questions: Sequence[Question], trials: int = 1) -> float | None:
    """How many of the questions a uniform guess gets right in every trial. None if any is open-ended."""
    if not all(question.options for question in questions):
        return None
    return sum(float(len(question.options or ())) ** -trials for question in questions)
