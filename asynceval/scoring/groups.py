"""Metrics that score a group of questions as one."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from asynceval.core.layout import GroupTable, Metric
from asynceval.core.question import Question
from asynceval.scoring.layouts import covers, has_tags
from asynceval.scoring.table import Column, Table, numbered


def group_scores(table: Table, metric: Metric, rows: Column) -> tuple[Column, Column]:
    """For each trial of each whole group among `rows`: its last question's row, and its score."""
    broken = {question.family for question in table.gaps if covers(metric, question)}
    groups: dict[tuple[str, int], list[int]] = defaultdict(list)
    for row in rows.tolist():
        groups[table.questions[row].family, table.results[row].trial].append(row)
    right = (table.worth == 1).tolist()
    places = [(len(question.id), question.id) for question in table.questions]  # "7-9" before "7-10"
    lasts, scores = [], []
    for (family, _), members in groups.items():
        members.sort(key=places.__getitem__)
        score = _score(metric, table.questions[members[-1]], [right[row] for row in members])
        if score is not None and family not in broken:
            lasts.append(members[-1])
            scores.append(score)
    return np.array(lasts, np.int64), np.array(scores, float)


def _score(metric: Metric, last: Question, right: list[bool]) -> float | None:
    """None for a group that a filter has cut, so that its table no longer fits."""
    tables = [table for table in metric.get("tables", ()) if has_tags(last, table.get("where", {}))]
    if not tables:
        return float(all(right))
    table = next((table for table in tables if len(table["scores"]) == len(right) + 1), None)
    return None if table is None else table["scores"][_reached(table, right)] / 100


def _reached(table: GroupTable, right: Sequence[bool]) -> int:
    count = 0
    for size in table.get("steps", [len(right)]):
        found = sum(right[count : count + size])
        count += found
        if found < size:
            break
    return count


def variant_rows(table: Table, metric: Metric, rows: Column) -> Column:
    """A line for each trial of a group with every variant scored: the table's row for each variant."""
    steps = {variant: step for step, variant in enumerate(metric["variants"])}
    tag = metric["tag"]
    step = np.array([steps.get(question.tag(tag) or "", -1) for question in table.questions], np.int64)
    trial = np.array([result.trial for result in table.results], np.int64)
    rows = rows[step[rows] >= 0]
    families, _ = numbered(question.family for question in table.questions)
    names, line = np.unique((families * (trial.max(initial=0) + 1) + trial)[rows], return_inverse=True)
    groups = np.full((len(names), len(metric["variants"])), -1)
    groups[line, step[rows]] = rows
    whole: Column = groups[(groups >= 0).all(axis=1)]
    return whole
