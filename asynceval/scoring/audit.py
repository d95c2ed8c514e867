"""How far two gradings of the same replies agree, and what the choice of judge does to the score."""

import numpy as np

from asynceval.core.errors import UsageError
from asynceval.core.records import NO_CHOICE
from asynceval.core.results import PassMark, Result, RunResults
from asynceval.core.text import counted
from asynceval.scoring.blind import gold_answer
from asynceval.scoring.pairing import overall_difference
from asynceval.scoring.scorecard import own_pass_mark
from asynceval.scoring.shapes import Audit, Disagreement, PassMarkScores
from asynceval.scoring.table import Column, Table

# Both readings of 3 are in use, and they differ from their neighbours only on a judge's half marks.
PASS_MARKS = tuple(map(PassMark.parse, (">=1", ">=2", ">=3", ">3", ">=4", ">=5")))


def audit_judges(first: RunResults, second: RunResults) -> Audit:
    """`first` and `second` are one folder, read under two gradings."""
    pass_mark = own_pass_mark(first)
    pairs = _scored_by_both(first, second, pass_mark)
    population = first.invocation["population"]["units"]
    one, other = (Table([pair[side] for pair in pairs], pass_mark, population) for side in (0, 1))
    # Replies that no judge saw agree by construction, and would flatter the agreement.
    judged = np.array(["judge" in (a.graded_by, b.graded_by) for a, b in pairs], bool)
    right, other_right = one.right[judged], other.right[judged]
    names = _names(first, second)
    notes = []
    if missing := len(first.results) - len(pairs):
        notes.append(f"Left out: {counted(missing, 'result')} that one or both gradings did not score.")
    if pairs and not judged.any():
        notes.append("No reply was graded by a judge. Use --extraction judge to have one read them all.")
    return {
        "title": first.manifest["layout"]["title"],
        "label": first.manifest["label"],
        "simulated": first.manifest["simulated"],
        "first": names[0],
        "second": names[1],
        "pass_mark": str(pass_mark),
        "compared": len(right),
        "agreement": one.estimate(right == other_right, judged),
        "kappa": cohens_kappa(right, other_right),
        "only_first": int((right & ~other_right).sum()),
        "only_second": int((~right & other_right).sum()),
        "difference": overall_difference(one.right.astype(float) - other.right, one.clusters),
        "pass_marks": _at_each_pass_mark(one, other, pass_mark),
        "disagreements": [
            _disagreement(a, b, pass_mark)
            for a, b in pairs
            if a.correct(pass_mark) != b.correct(pass_mark) or _letter(a) != _letter(b)
        ],
        "notes": notes,
    }


def cohens_kappa(first: Column, second: Column) -> float | None:
    if not len(first):
        return None
    by_chance = first.mean() * second.mean() + (1 - first.mean()) * (1 - second.mean())
    return None if by_chance == 1 else float(((first == second).mean() - by_chance) / (1 - by_chance))


def _scored_by_both(
    first: RunResults, second: RunResults, pass_mark: PassMark
) -> list[tuple[Result, Result]]:
    if first.path.resolve() != second.path.resolve():
        raise UsageError("An audit sets two gradings of one run side by side. For two runs, use `compare`.")
    others = {(result.question.id, result.trial): result for result in second.results}
    return [
        (result, other)
        for result in first.results
        if (other := others.get((result.question.id, result.trial)))
        and result.reply_at == other.reply_at
        and None not in (result.correct(pass_mark), other.correct(pass_mark))
    ]


def _names(*runs: RunResults) -> list[str]:
    first, second = gradings = [run.grading for run in runs]
    names = [
        str(run.grading["judge"]) if any(result.graded_by == "judge" for result in run.results) else "rules"
        for run in runs
    ]
    if names[0] != names[1]:
        return names
    if first["extraction"] != second["extraction"]:
        marks = [f"extraction {grading['extraction']}" for grading in gradings]
    elif first["grader"] != second["grader"]:
        marks = [f"settings {(grading['grader'] or 'none')[:8]}" for grading in gradings]
    else:
        marks = ["first", "second"]
    return [f"{name} ({mark})" for name, mark in zip(names, marks, strict=True)]


def _at_each_pass_mark(one: Table, other: Table, own: PassMark) -> list[PassMarkScores]:
    has_scores = any(result.score is not None for result in one.results)
    marks = {own, *PASS_MARKS} if has_scores else {own}
    return [
        {
            "pass_mark": str(mark),
            "first": one.estimate(one.right_at(mark)),
            "second": other.estimate(other.right_at(mark)),
        }
        for mark in sorted(marks, key=lambda mark: (mark.score, not mark.inclusive))
    ]


def _letter(result: Result) -> str | None:
    return None if result.choice == NO_CHOICE else result.choice


def _verdict(result: Result) -> str:
    return (_letter(result) or "no choice") if result.score is None else f"{result.score:g}"


def _disagreement(first: Result, second: Result, pass_mark: PassMark) -> Disagreement:
    return {
        "id": first.question.id,
        "trial": first.trial,
        "text": first.question.text,
        "answer": gold_answer(first.question),
        "first": _verdict(first),
        "second": _verdict(second),
        "first_correct": bool(first.correct(pass_mark)),
        "second_correct": bool(second.correct(pass_mark)),
        "reply_at": first.reply_at,
    }
