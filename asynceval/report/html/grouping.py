"""Sorting a report's runs into benchmarks, and pairing each ablation with its baseline."""

import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from asynceval.core.question import Question
from asynceval.core.results import Result, RunResults
from asynceval.report.html.activity import Activity
from asynceval.scoring.benchmarks import by_benchmark
from asynceval.scoring.pairing import unique_labels
from asynceval.scoring.scorecard import score_run
from asynceval.scoring.shapes import Estimate, Scorecard
from asynceval.store.questions import Media, example_media, read_rows

_PAGE_IDS = ("table", "questions", "results", "tabs", "theme", "live", "written")


class Sent(NamedTuple):
    prompt: str
    digests: list[str]
    """Of the question's clips and then its images; empty where the run recorded none."""
    examples: Sequence[Media] = ()


class RunFiles:
    """What the page needs of a run folder besides its results, read on first use."""

    def __init__(self, path: Path, activity: Activity | None = None) -> None:
        self._path, self._activity = path, activity

    @property
    def activity(self) -> Activity:
        self._activity = self._activity or Activity.read(self._path)
        return self._activity

    @cached_property
    def sent(self) -> dict[str, Sent]:
        return {
            row["id"]: Sent(
                "\n\n".join(filter(None, (row.get("before"), row.get("prompt")))),
                [media.get("digest", "") for media in (*row.get("clips", ()), *row.get("images", ()))],
                example_media(row),
            )
            for row in read_rows(self._path)
        }


@dataclass(frozen=True, eq=False)
class Run:
    number: int
    """From 1 within its benchmark. Charts show it, so that colour is never the only cue."""
    label: str
    """Unique within its benchmark."""
    data: RunResults
    card: Scorecard
    files: RunFiles

    @property
    def ablation(self) -> str | None:
        return self.data.manifest["settings"].get("ablation")

    @property
    def done(self) -> int:
        counts = self.card["counts"]
        return counts["scored"] + counts.get("unscored", 0)

    @property
    def headline(self) -> Estimate:
        return self.card["metrics"][self.card["headline"]]


Answers = list[tuple[Run, Result]]


@dataclass(frozen=True, eq=False)
class Benchmark:
    title: str
    key: str
    """Its name in the page's address."""
    runs: list[Run]

    @property
    def state(self) -> list[object]:
        """Compares equal, and quickly, for as long as there is nothing new to draw."""
        return [self.title, *((run.label, id(run.card)) for run in self.runs)]

    @property
    def unablated(self) -> list[Run]:
        return [run for run in self.runs if not run.ablation]

    @cached_property
    def questions(self) -> list[Answers]:
        """For each question that any run has, its results in all of them."""
        found: dict[Hashable, Answers] = {}
        for run in self.runs:
            for result in run.data.results:
                found.setdefault(_identity(result.question), []).append((run, result))
        return list(found.values())


def scored(data: RunResults) -> tuple[Scorecard, RunFiles]:
    return score_run(data), RunFiles(data.path)


def group_runs(
    runs: Sequence[RunResults], score: Callable[[RunResults], tuple[Scorecard, RunFiles]] = scored
) -> list[Benchmark]:
    distinct = {(run.path.resolve(), run.grading["grader"]): run for run in runs}.values()
    benchmarks: list[Benchmark] = []
    for title, members in by_benchmark(list(distinct)).items():
        labelled = enumerate(zip(unique_labels(members), members, strict=True), 1)
        key = _key(members[0].manifest["layout"]["title"], [earlier.key for earlier in benchmarks])
        benchmarks.append(
            Benchmark(title, key, [Run(n, label, run, *score(run)) for n, (label, run) in labelled])
        )
    return benchmarks


def baseline_of(ablated: Run, benchmark: Benchmark) -> Run | None:
    """The same model's unablated run with the nearest settings; on a tie, the one stored beside it."""
    settings = ablated.data.manifest["settings"]

    def distance(run: Run) -> tuple[int, bool]:
        theirs = run.data.manifest["settings"]
        differing = sum(theirs.get(name) != settings.get(name) for name in {*theirs, *settings})
        return differing, run.data.path.parent != ablated.data.path.parent

    same_model = [run for run in benchmark.unablated if run.card["model"] == ablated.card["model"]]
    return min(same_model, key=distance, default=None)


def _key(title: str, taken: list[str]) -> str:
    key = "-".join(re.findall("[a-z0-9]+", title.lower())) or "benchmark"
    while key in taken or key in _PAGE_IDS or key.endswith("-data"):
        key += f"-{len(taken) + 1}"
    return key


def _identity(question: Question) -> Hashable:
    """The order of the options counts, since the page shows them as they were asked."""
    return question.id, question.text, question.answer, tuple((question.options or {}).items())
