"""Sorting a report's runs into benchmarks, and pairing each ablation with its baseline."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath

from asynceval.core.question import Question
from asynceval.core.results import RunResults
from asynceval.scoring.scorecard import score_run
from asynceval.scoring.shapes import Scorecard


@dataclass(frozen=True)
class Run:
    number: int
    """From 1 within its benchmark. Charts show it, so that colour is never the only cue."""
    data: RunResults
    card: Scorecard

    @property
    def label(self) -> str:
        return self.data.manifest["label"]

    @property
    def ablation(self) -> str | None:
        return self.data.manifest["settings"].get("ablation")


@dataclass(frozen=True)
class Benchmark:
    title: str
    runs: list[Run]

    @property
    def unablated(self) -> list[Run]:
        return [run for run in self.runs if not run.ablation]


@dataclass
class _Group:
    marks: set[Hashable] = field(default_factory=set)
    runs: list[RunResults] = field(default_factory=list)


def identity(question: Question) -> Hashable:
    """An id alone is not enough: two datasets can both have a question 1."""
    return question.id, question.text, question.answer, tuple((question.options or {}).items())


def group_runs(runs: Sequence[RunResults]) -> list[Benchmark]:
    """Runs of one task go together if they have the same dataset or share a question."""
    groups: list[_Group] = []
    for run in {(run.path.resolve(), run.grading["grader"]): run for run in runs}.values():
        found = {run.manifest["dataset"]["fingerprint"], *(identity(r.question) for r in run.results)}
        marks = {(run.manifest["task"], mark) for mark in found}
        group = next((group for group in groups if not group.marks.isdisjoint(marks)), None)
        if group is None:
            groups.append(group := _Group())
        group.marks.update(marks)
        group.runs.append(run)
    manifests = [group.runs[0].manifest for group in groups]
    titles = _told_apart(
        [manifest["layout"]["title"] for manifest in manifests],
        [PurePath(manifest["dataset"]["path"]).name for manifest in manifests],
    )
    return [Benchmark(title, _scored(group.runs)) for title, group in zip(titles, groups, strict=True)]


def baseline_of(ablated: Run, benchmark: Benchmark) -> Run | None:
    """The same model's unablated run with the nearest settings; on a tie, the one stored beside it."""
    settings = ablated.data.manifest["settings"]

    def distance(run: Run) -> tuple[int, bool]:
        theirs = run.data.manifest["settings"]
        differing = sum(theirs.get(name) != settings.get(name) for name in {*theirs, *settings})
        return differing, run.data.path.parent != ablated.data.path.parent

    same_model = [run for run in benchmark.unablated if run.card["model"] == ablated.card["model"]]
    return min(same_model, key=distance, default=None)


def _scored(runs: list[RunResults]) -> list[Run]:
    labels = _told_apart([run.manifest["label"] for run in runs], [run.path.resolve().name for run in runs])
    named = [
        replace(run, manifest={**run.manifest, "label": label})
        for run, label in zip(runs, labels, strict=True)
    ]
    return [Run(number, run, score_run(run)) for number, run in enumerate(named, 1)]


def _told_apart(names: list[str], details: list[str]) -> list[str]:
    """A repeated name gets its detail, or its position if the detail repeats too."""
    pairs = list(zip(names, details, strict=True))
    name_uses, pair_uses = Counter(names), Counter(pairs)
    return [
        name if name_uses[name] == 1 else f"{name} ({detail if pair_uses[name, detail] == 1 else position})"
        for position, (name, detail) in enumerate(pairs, 1)
    ]
