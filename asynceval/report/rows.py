"""A run as one row for each trial of each question (the columns are in docs/grading.md)."""

from collections.abc import Iterator
from typing import Any

from asynceval.core.question import NOTHING
from asynceval.core.reasoning import split_reasoning
from asynceval.core.records import NO_CHOICE
from asynceval.core.results import PassMark, Result, RunResults
from asynceval.store import RecordReader

Row = dict[str, Any]

COLUMNS: dict[str, Any] = {
    "id": str,
    "trial": int,
    "group": str,
    "question": str,
    "options": dict[str, str],
    "gold": str,
    "reply": str,
    "outcome": str,
    "correct": bool,
    "choice": str,
    "distractor": str,
    "score": float,
    "pass_mark": str,
    "graded_by": str,
    "verdict": str,
    "error": str,
    "finish": str,
    "cost_usd": float,
    "latency_seconds": float,
    "input_tokens": int,
    "cached_tokens": int,
    "output_tokens": int,
    "reasoning_tokens": int,
    "videos": list[str],
    "frame_times": list[list[float]],
    "task": str,
    "run": str,
    "model": str,
    "served_by": str,
    "simulated": bool,
    "value": float,
    "grader": str,
    "reasoning": str,
    "rotation_of": str,
}
"""What every row holds, with the type of each value that is not None. The question's tags follow."""


def tag_columns(run: RunResults) -> dict[str, str]:
    """Each tag's column: its own name, with `tag_` before it where that is taken."""
    tags = dict.fromkeys(tag for result in run.results for tag in result.question.tags or NOTHING)
    columns: dict[str, str] = {}
    for tag in tags:
        column = tag
        while column in COLUMNS or (column != tag and (column in tags or column in columns.values())):
            column = f"tag_{column}"
        columns[tag] = column
    return columns


def result_rows(run: RunResults) -> list[Row]:
    """In sample order and all with the same keys, ready for `pandas.DataFrame`."""
    return list(iter_rows(run))


def iter_rows(run: RunResults) -> Iterator[Row]:
    """The same rows one at a time, since all the replies of a long run may not fit in memory."""
    pass_mark = PassMark.of(run.grading)
    tags = tag_columns(run)
    with RecordReader(run.path) as records:
        for result in run.results:
            reply = {} if result.reply_at is None else records.at(result.reply_at)
            verdict = {} if result.verdict_at is None else records.at(result.verdict_at)
            row = _row(run, result, pass_mark, reply, verdict)
            yield row | {column: result.question.tag(tag) for tag, column in tags.items()}


def _row(run: RunResults, result: Result, pass_mark: PassMark, reply: Row, verdict: Row) -> Row:
    question, usage = result.question, reply.get("usage")
    unpriced = any(record.get("cost", 0) is None for record in (reply, verdict))
    return {
        "id": question.id,
        "trial": result.trial,
        "group": question.group,
        "question": question.text,
        "options": dict(question.options) if question.options else None,
        "gold": question.answer,
        "reply": reply.get("text"),
        "outcome": result.outcome,
        "correct": result.correct(pass_mark),
        "choice": None if result.choice == NO_CHOICE else result.choice,
        "distractor": (question.distractors or NOTHING).get(result.choice or NO_CHOICE),
        "score": result.score,
        "pass_mark": None if result.score is None else str(pass_mark),
        "graded_by": result.graded_by,
        "verdict": verdict.get("text"),
        "error": result.error,
        "finish": reply.get("finish"),
        "cost_usd": None if unpriced else result.cost,
        "latency_seconds": result.latency,
        **{
            f"{kind}_tokens": usage.get(kind, 0) if usage else None
            for kind in ("input", "cached", "output", "reasoning")
        },
        "videos": [clip.source.name for clip in question.clips],
        "frame_times": (times := reply.get("frames")) and times[: len(result.question.clips)],
        "task": run.manifest["task"],
        "run": run.manifest["label"],
        "model": run.manifest["model"],
        "served_by": reply.get("model"),
        "simulated": run.manifest["simulated"],
        "value": result.worth(pass_mark),
        "grader": question.grader_name,
        "reasoning": reply.get("reasoning") or split_reasoning(reply.get("text", ""))[1] or None,
        "rotation_of": question.rotation_of,
    }
