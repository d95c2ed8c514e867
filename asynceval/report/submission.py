"""A run's answers as the file that a leaderboard takes."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path

import orjson

from asynceval.core.errors import UsageError
from asynceval.core.layout import Submission
from asynceval.core.reasoning import split_reasoning
from asynceval.core.results import Result, RunResults
from asynceval.core.text import counted
from asynceval.report.exports import write_file
from asynceval.scoring.graders import GRADER_NAMES
from asynceval.store import RecordReader

Answer = str | int | None
_PLAIN: Submission = {"shape": "rows"}
_SHORT_ANSWERS = {name for name in GRADER_NAMES if not name.startswith("judge-")}


def export_submission(run: RunResults, path: Path) -> list[str]:
    """The first trial's answers, exactly as given, since a program reads them. Returns what they lack."""
    shape, suffix = run.manifest["layout"].get("submission", _PLAIN), path.suffix.lower()
    if suffix not in (".csv", ".json", ".jsonl"):
        raise UsageError(
            f"A submission cannot be written to '{path.name}'. End it with .csv, .json or .jsonl."
        )
    answers = dict(sorted(_answers(run, shape)))
    columns = shape.get("id", "id"), shape.get("answer", "answer")
    rows = [dict(zip(columns, pair, strict=True)) for pair in answers.items()]
    if suffix == ".csv":
        file = io.StringIO()
        csv.writer(file).writerows([columns, *answers.items()])
        content = file.getvalue().encode()
    elif suffix == ".jsonl":
        content = b"".join(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE) for row in rows)
    else:
        content = orjson.dumps(answers if shape["shape"] == "mapping" else rows, option=orjson.OPT_INDENT_2)
    write_file(path, lambda draft: draft.write_bytes(content))
    lacking = []
    if empty := sum(answer is None for answer in answers.values()):
        lacking.append(f"Left empty, as there is no answer: {counted(empty, 'question')}.")
    if len(answers) < (population := run.invocation["population"]["questions"]):
        lacking.append(f"The run holds only {len(answers):,} of the {counted(population, 'question')}.")
    return lacking


def _answers(run: RunResults, shape: Submission) -> Iterator[tuple[str, Answer]]:
    with RecordReader(run.path) as records:
        for result in run.results:
            question = result.question
            if result.trial or question.rotation_of:
                continue
            if result.choice or question.grader_name in _SHORT_ANSWERS:
                yield question.id, _written(result, shape)
                continue
            reply = {} if result.reply_at is None else records.at(result.reply_at)
            text = split_reasoning(reply["text"])[0].strip() if reply.get("status") == "answered" else ""
            yield question.id, text or None


def _written(result: Result, shape: Submission) -> Answer:
    options, form = result.question.options or {}, shape.get("choice", "letter")
    if result.choice is None or result.choice not in options or form == "letter":
        return result.choice
    return list(options).index(result.choice) if form == "index" else options[result.choice]
