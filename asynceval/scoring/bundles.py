"""Sampling by video: questions that show the same media are drawn together, and share the prompt cache."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from asynceval.core.question import Question

BUNDLE_SIZE = 5
"""Beyond about this, one more question on a video saves less than its likeness to the others loses."""
_CORRELATION = 0.15
"""Of two results on one video. Real benchmarks have 0.06 to 0.2, and advice should err on the high side."""


def bundled(questions: Sequence[Question], shuffle: Callable[[str], float | str]) -> list[Question]:
    """Groups stay whole. Other windows of a video share no frames, so they count as other videos."""
    groups: dict[str, list[Question]] = defaultdict(list)
    for question in questions:
        groups[question.family].append(question)
    alike: dict[Hashable, list[str]] = defaultdict(list)
    for name in sorted(groups, key=shuffle):
        alike[frozenset((one.clips, one.images) for one in groups[name] if one.sources) or name].append(name)
    bundles: dict[str, str] = {}
    for names in alike.values():
        count = min(max(round(sum(len(groups[name]) for name in names) / BUNDLE_SIZE), 1), len(names))
        for members in (names[start::count] for start in range(count)):
            bundles |= dict.fromkeys(members, min(members)) if len(members) > 1 else {}
    return [replace(question, bundle=bundles.get(question.family)) for question in questions]


def saving(questions: Sequence[Question], sampled: float, first: float, later: float) -> float:
    """How many times fewer dollars bundles need for the same error, at this share of the benchmark.

    `first` and `later` are what a bundle's questions would cost, as shares of what one costs now.
    """
    before = Counter(question.unit for question in questions).values()
    after = Counter(question.unit for question in bundled(questions, str)).values()
    if len(after) == len(before):
        return 1.0
    cost = sum(first + later * (size - 1) if size > 1 else 1 for size in after) / len(questions)
    variance, new_variance = (
        sum(size * (1 + _CORRELATION * (size - 1)) for size in sizes) for sizes in (before, after)
    )
    return (sampled + (1 - sampled) * variance / new_variance) / cost
