"""The question browser's data, in the shape that the page's scripts read."""

import base64
import gzip
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import Any

import orjson

from asynceval.core.question import Clip, Question, Source
from asynceval.core.results import PassMark, Result
from asynceval.core.text import printable
from asynceval.report.html.frames import SeenSource, Strips, clip_row
from asynceval.report.html.grouping import Answers, Benchmark, Run, Sent
from asynceval.store import RecordReader

_LONGEST_TEXT = 16_000
_SHORTEST_TEXT = 250
_UNPACKED_BYTES = 48_000_000
"""What a browser unpacks and parses in well under a second."""
_MOSTLY_RIGHT = 0.5
"""The worth from which the filters take a partly right answer as right."""

Row = dict[str, Any]


class QuestionRows:
    """Reads questions' texts from the journals. Without `strips`, it leaves out what the models saw."""

    def __init__(self, strips: Strips | None, text_limit: int = sys.maxsize) -> None:
        self.strips, self.text_limit = strips, text_limit
        self.longest = 0

    def read(self, benchmark: Benchmark, questions: Iterable[Answers]) -> Iterator[Row]:
        with ExitStack() as stack:
            journals = {run: stack.enter_context(RecordReader(run.data.path)) for run in benchmark.runs}
            marks = {run: PassMark.of(run.data.grading) for run in benchmark.runs}
            for answers in questions:
                row = self._question(answers[0][1].question)
                for run, result in answers:
                    answer = self._answer(run, result, marks[run], journals[run], row["prompts"])
                    row["answers"].append(
                        {name: value for name, value in answer.items() if value is not None}
                    )
                yield row

    def _question(self, question: Question) -> Row:
        kinds = question.distractors or {}
        return {
            "id": printable(question.id),
            "text": self._text(question.text),
            "gold": self._text(question.answer),
            "alternatives": list(map(self._text, question.alternatives)),
            "options": [
                [printable(letter), self._text(text), printable(kinds.get(letter, ""))]
                for letter, text in (question.options or {}).items()
            ],
            "tags": [
                [printable(name), self._text(value)]
                for name in question.tags or ()
                for value in question.tag_values(name)
            ],
            "clips": [clip_row(clip) for clip in question.clips],
            "images": [clip_row(Clip(image)) for image in question.images],
            "grader": question.grader,
            "rotationOf": self._text(question.rotation_of),
            "prompts": [],
            "answers": [],
        }

    def _answer(
        self, run: Run, result: Result, pass_mark: PassMark, journal: RecordReader, prompts: list[str]
    ) -> Row:
        reply = {} if result.reply_at is None else journal.at(result.reply_at)
        verdict = {} if result.verdict_at is None else journal.at(result.verdict_at)
        sent = run.files.sent.get(result.question.id) or Sent("", [])
        strips = None
        if self.strips and reply:
            strips = self.strips.add(run, result.question, sent, reply.get("frames") or [])
        worth = result.worth(pass_mark)
        return {
            "run": run.number,
            "trial": result.trial,
            "outcome": result.outcome,
            "correct": None if worth is None else worth >= _MOSTLY_RIGHT,
            "value": round(worth, 3) if worth and worth < 1 else None,
            "choice": self._text(result.choice),
            "score": result.score,
            "grader": result.graded_by,
            # Imported replies have no `input`, and did not answer our prompt.
            "prompt": _place(prompts, self._text(sent.prompt)) if run.card["settings"].get("input") else None,
            "strips": strips or None,
            "reasoning": self._text(reply.get("reasoning")),
            "reply": self._text(reply.get("text")),
            "verdict": self._text(verdict.get("text")),
            "error": self._text(result.error),
            "latency": None if result.latency is None else round(result.latency, 2),
            "cost": float(f"{result.cost:.2g}") or None,
        }

    def _text(self, text: str | None) -> str | None:
        """Cuts from the middle, since a long reply gives its answer at one end."""
        if text is None:
            return None
        self.longest = max(self.longest, len(text))
        if len(text) > self.text_limit:
            half = self.text_limit // 2
            text = f"{text[:half]}\n[… {len(text) - 2 * half:,} characters left out …]\n{text[-half:]}"
        return printable(text)


def benchmark_row(benchmark: Benchmark, rows: QuestionRows) -> Row:
    questions = list(rows.read(benchmark, benchmark.questions))
    return {"key": benchmark.key, "runs": list(map(_run, benchmark.runs)), "questions": questions}


def pack_questions(
    benchmarks: list[Benchmark], limit_bytes: int, length_of: Callable[[Source], float | None]
) -> tuple[str, list[SeenSource], list[str]]:
    """Gzipped JSON in base64, which no text can break out of; the sources to draw; and any notes.

    Long texts are cut until it fits.
    """
    text_limit = _LONGEST_TEXT
    while True:
        rows = QuestionRows(strips := Strips(length_of), text_limit)
        by_key = {benchmark.key: benchmark_row(benchmark, rows) for benchmark in benchmarks}
        strip_rows, sources = strips.by_source()
        plain = orjson.dumps({"benchmarks": by_key, "strips": strip_rows})
        longest_kept = min(text_limit, rows.longest)
        last_try = longest_kept <= _SHORTEST_TEXT
        if len(plain) <= _UNPACKED_BYTES or last_try:
            packed = base64.b64encode(gzip.compress(plain, compresslevel=5, mtime=0))
            if len(packed) <= limit_bytes or last_try:
                note = (
                    f"Texts over {text_limit:,} characters are shortened; `asynceval view` shows them whole."
                )
                return packed.decode(), sources, [note] if rows.longest > text_limit else []
        text_limit = max(_SHORTEST_TEXT, longest_kept // 2)


def _run(run: Run) -> Row:
    grading = run.data.grading
    return {
        "label": printable(run.label),
        "blind": run.ablation == "no-video",
        "system": printable(run.card["settings"].get("system") or ""),
        "passMark": None if grading["pass_mark"] == "mean" else grading["pass_mark"],
        "topScore": grading.get("scale", [0, 5])[1],
        "trials": run.data.invocation["trials"],
    }


def _place(known: list[str], text: str | None) -> int | None:
    """Where the text is in `known`, to which it is added if new."""
    if not text:
        return None
    if text not in known:
        known.append(text)
    return known.index(text)
