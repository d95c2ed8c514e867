"""Sorting runs by the benchmark that they are of."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from pathlib import PurePath

from asynceval.core.errors import UsageError
from asynceval.core.layout import headline_of
from asynceval.core.results import RunResults
from asynceval.scoring.comparison import compare_runs
from asynceval.scoring.pairing import identity
from asynceval.scoring.shapes import Comparison


def by_benchmark(runs: Sequence[RunResults]) -> dict[str, list[RunResults]]:
    """By a unique title. Runs of one task go together if they have the same dataset or share a question."""
    groups: list[tuple[Hashable, set[Hashable], list[RunResults]]] = []
    for run in runs:
        manifest = run.manifest
        kind = manifest["task"], headline_of(manifest["layout"])
        # An id alone is not enough: two datasets can both have a question 1.
        marks = {manifest["dataset"]["fingerprint"], *(identity(result.question) for result in run.results)}
        for own_kind, own_marks, members in groups:
            if own_kind == kind and not own_marks.isdisjoint(marks):
                own_marks.update(marks)
                members.append(run)
                break
        else:
            groups.append((kind, marks, [run]))
    benchmarks = [own for _, _, members in groups for own in _by_title(members)]
    manifests = [members[0].manifest for members in benchmarks]
    titles = told_apart(
        [manifest["layout"]["title"] for manifest in manifests],
        [PurePath(manifest["dataset"]["path"]).name for manifest in manifests],
    )
    return dict(zip(titles, benchmarks, strict=True))


def _by_title(runs: list[RunResults]) -> list[list[RunResults]]:
    """A suite can put the same questions to a model twice, under two titles."""
    titles = [run.manifest["layout"]["title"] for run in runs]
    labels = [run.manifest["label"] for run in runs]
    if len(set(zip(titles, labels, strict=True))) == len(set(labels)):
        return [runs]
    return [
        [run for run, own in zip(runs, titles, strict=True) if own == title]
        for title in dict.fromkeys(titles)
    ]


def compare_by_benchmark(runs: Sequence[RunResults], notify: Callable[[str], None]) -> list[Comparison]:
    """At least one comparison. `notify` is told of the benchmarks that have none."""
    groups = by_benchmark(runs)
    if len(groups) in (1, len(runs)):
        return [compare_runs(runs)]
    if len({run.manifest["label"] for run in runs}) == len(runs):
        with suppress(UsageError):  # Runs of different tasks can still be of the same questions.
            return [compare_runs(runs)]
    comparisons: list[Comparison] = []
    for title, members in groups.items():
        try:
            comparisons.append({**compare_runs(members), "title": title})
        except UsageError as error:
            notify(f"{title}: {error}")
    if not comparisons:
        raise UsageError("No benchmark has runs that can be compared.")
    return comparisons


def told_apart(names: list[str], details: list[str]) -> list[str]:
    """A repeated name gets its detail, or its position if the detail repeats too."""
    pairs = list(zip(names, details, strict=True))
    name_uses, pair_uses = Counter(names), Counter(pairs)
    return [
        name if name_uses[name] == 1 else f"{name} ({detail if pair_uses[name, detail] == 1 else position})"
        for position, (name, detail) in enumerate(pairs, 1)
    ]
