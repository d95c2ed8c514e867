"""Which questions cannot be treated as independent: those linked by a video or a group."""

from collections.abc import Hashable, Sequence

from asynceval.core.question import Question


def cluster_numbers(questions: Sequence[Question], units: Sequence[Hashable] = ()) -> list[int]:
    """For each question, its cluster's number, from 0. A question with several views links them all.

    `units` saves looking up each question's unit again.
    """
    parents = list(range(len(questions)))

    def root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    first_with: dict[Hashable, int] = {}
    for index, unit in enumerate(units or [question.unit for question in questions]):
        parents[index] = own = first_with.setdefault(unit, index)
        for clip in questions[index].clips:
            other = first_with.setdefault((clip.source.path, clip.source.member), index)
            if other != own:
                parents[root(own)] = root(other)
    numbers: dict[int, int] = {}
    return [numbers.setdefault(root(index), len(numbers)) for index in range(len(questions))]


def count_clusters(questions: Sequence[Question]) -> int:
    return max(cluster_numbers(questions), default=-1) + 1
