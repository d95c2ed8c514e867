"""Sampling by video: questions that show the same media are drawn together, and share the prompt cache."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from asynceval.core.question import Question

BUNDLE_SIZE = 5
"""Beyond about this, one more question on a video saves less than its likeness to the others loses."""
_CORRELATION = 0.15
"""Of two results on one video. Real benchmarks have 0.06 to 0.2, and advice should err on the high side."""


def bundled(questions: Sequence[Question], shuffle: Callable[[str], float]) -> list[Question]:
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


def saving(questions: Sequence[Question], sampled: float, lone: float, first: float, later: float) -> float:
    """How many times fewer dollars bundles need for the same error, at this share of the benchmark.

    A request costs `lone` with no cache, `first` if it writes one and `later` if it reads one.
    """
    units: dict[str, list[Question]] = defaultdict(list)
    bundles: dict[str, list[Question]] = defaultdict(list)
    for question, together in zip(questions, bundled(questions, lambda _: 0), strict=True):
        units[question.family].append(question)
        bundles[together.unit].append(question)

    def cost_and_variance(members: list[list[Question]]) -> tuple[float, float]:
        cost = sum(first + later * (len(own) - 1) if len(own) > 1 else lone for own in members)
        return cost, sum(len(own) * (1 + _CORRELATION * (len(own) - 1)) for own in members)

    (cost, variance), (new_cost, new_variance) = (
        cost_and_variance(list(members.values())) for members in (units, bundles)
    )
    return cost / new_cost * (sampled + (1 - sampled) * variance / new_variance) if new_cost else 1.0
