"""Which questions cannot be treated as independent: those linked by a video or a group."""

from collections.abc import Hashable, Sequence

from asynceval.core.question import Question


def cluster_numbers(questions: Sequence[Question]) -> list[int]:
    """For each question, its cluster's number, from 0. A question with several views links them all."""
    parents = list(range(len(questions)))

    def root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    first_with: dict[Hashable, int] = {}
    for index, question in enumerate(questions):
        parents[index] = root(first_with.setdefault(question.unit, index))
        for clip in question.clips:
            other = first_with.setdefault((clip.source.path, clip.source.member), index)
            parents[root(index)] = root(other)
    numbers: dict[int, int] = {}
    return [numbers.setdefault(root(index), len(numbers)) for index in range(len(questions))]


def count_clusters(questions: Sequence[Question]) -> int:
    return max(cluster_numbers(questions), default=-1) + 1
