"""The question browser's data, in the shape that assets/questions.js reads."""

import base64
import gzip
from collections.abc import Hashable
from typing import Any

import orjson

from asynceval.core.question import Question
from asynceval.core.results import PassMark, Result
from asynceval.core.text import printable
from asynceval.report.html.frames import Strips, clip_row
from asynceval.report.html.grouping import Benchmark, Run, identity
from asynceval.store import RecordReader, read_prompts, read_video_digests

_LONGEST_TEXT = 16_000
_SHORTEST_TEXT = 250
_UNPACKED_BYTES = 48_000_000
"""What a browser unpacks and parses in well under a second."""

Row = dict[str, Any]


class QuestionData:
    """Each benchmark's questions, with every run's answers."""

    def __init__(self, benchmarks: list[Benchmark]) -> None:
        self.strips = Strips()
        self._text_limit = _LONGEST_TEXT
        self._longest = 0
        self._benchmarks = benchmarks

    @property
    def notes(self) -> list[str]:
        note = f"Texts over {self._text_limit:,} characters are shortened; the run folder has them whole."
        return [note] if self._longest > self._text_limit else []

    def packed(self, limit_bytes: int) -> str:
        """Gzipped JSON in base64, which no text can break out of. Long texts are cut until it fits."""
        while True:
            self.strips = Strips()
            rows = [self._rows(benchmark) for benchmark in self._benchmarks]
            plain = orjson.dumps({"benchmarks": rows, "strips": self.strips.rows})
            longest_kept = min(self._text_limit, self._longest)
            last_try = longest_kept <= _SHORTEST_TEXT
            if len(plain) <= _UNPACKED_BYTES or last_try:
                packed = base64.b64encode(gzip.compress(plain, compresslevel=5, mtime=0))
                if len(packed) <= limit_bytes or last_try:
                    return packed.decode()
            self._text_limit = max(_SHORTEST_TEXT, longest_kept // 2)

    def _rows(self, benchmark: Benchmark) -> Row:
        questions: dict[Hashable, Row] = {}
        for run in benchmark.runs:
            # Imported replies have no `input`, and did not answer our prompt.
            prompts = read_prompts(run.data.path) if run.card["settings"].get("input") else {}
            digests = read_video_digests(run.data.path)
            pass_mark = PassMark.parse(run.data.grading["pass_mark"])
            with RecordReader(run.data.path) as reader:
                for result in run.data.results:
                    question = result.question
                    if (key := identity(question)) not in questions:
                        questions[key] = self._question(question)
                    reply = {} if result.reply_at is None else reader.at(result.reply_at)
                    verdict = {} if result.verdict_at is None else reader.at(result.verdict_at)
                    answer = self._answer(result, pass_mark, reply, verdict) | {
                        "run": run.number,
                        "prompt": _place(questions[key]["prompts"], self._text(prompts.get(question.id))),
                        "strips": self.strips.add(
                            question, digests.get(question.id, []), reply.get("frames")
                        ),
                    }
                    questions[key]["answers"].append({k: v for k, v in answer.items() if v is not None})
        return {"runs": [_run(run) for run in benchmark.runs], "questions": list(questions.values())}

    def _question(self, question: Question) -> Row:
        kinds = question.distractors or {}
        return {
            "id": printable(question.id),
            "text": self._text(question.text),
            "gold": self._text(question.answer),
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
            "prompts": [],
            "answers": [],
        }

    def _answer(self, result: Result, pass_mark: PassMark, reply: Row, verdict: Row) -> Row:
        return {
            "trial": result.trial,
            "outcome": result.outcome,
            "correct": result.correct(pass_mark),
            "choice": result.choice,
            "score": result.score,
            "grader": result.graded_by,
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
        self._longest = max(self._longest, len(text))
        if len(text) > self._text_limit:
            half = self._text_limit // 2
            text = f"{text[:half]}\n[… {len(text) - 2 * half:,} characters left out …]\n{text[-half:]}"
        return printable(text)


def _run(run: Run) -> Row:
    return {
        "label": printable(run.label),
        "input": "none" if run.ablation == "no-video" else run.card["settings"].get("input"),
        "passMark": run.data.grading["pass_mark"],
        "trials": run.data.invocation["trials"],
    }


def _place(known: list[str], text: str | None) -> int | None:
    """Where the text is in `known`, to which it is added if new."""
    if not text:
        return None
    if text not in known:
        known.append(text)
    return known.index(text)
