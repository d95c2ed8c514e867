"""What a run folder says happened to each question: the input of all scoring."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from asynceval.core.errors import UsageError
from asynceval.core.question import Question
from asynceval.core.records import Grading, InvocationRecord, Manifest, StopRecord

Outcome = Literal[
    "answered", "refused", "blocked", "truncated", "empty", "no_choice", "failed", "unjudged", "pending"
]
UNUSABLE: tuple[Outcome, ...] = ("refused", "blocked", "truncated", "empty", "no_choice")
"""Outcomes that count as wrong. `failed`, `unjudged` and `pending` are left out of the score."""


@dataclass(frozen=True, slots=True)
class PassMark:
    """The judge's score that counts as right: `>3` or `>=3`. A bare number means that or more."""

    score: float
    inclusive: bool

    @classmethod
    def parse(cls, text: str) -> "PassMark":
        written = text.replace(" ", "").replace("≥", ">=")
        try:
            score = float(written.removeprefix(">").removeprefix("="))
        except ValueError:
            score = math.nan
        if not 0 <= score <= 5:
            raise UsageError(f"The pass mark {text!r} is not a score from 0 to 5. Write '>3', '>=3' or '4'.")
        return cls(score, inclusive=not written.startswith(">") or written.startswith(">="))

    def passes(self, score: float) -> bool:
        return score >= self.score if self.inclusive else score > self.score

    def __str__(self) -> str:
        return f"{'>=' if self.inclusive else '>'}{self.score:g}"


@dataclass(slots=True)
class Result:
    """One trial of one question."""

    question: Question
    trial: int = 0
    outcome: Outcome = "pending"
    """`pending` is not yet asked, in flight, or waiting for its verdict."""
    choice: str | None = None
    score: float | None = None
    """The judge's, on its own scale."""
    value: float | None = None
    """From 0 to 1. Without one, the choice is compared with the gold answer."""
    graded_by: Literal["rules", "judge"] | None = None
    cost: float = 0.0
    """Of the reply and the verdict in use."""
    latency: float | None = None
    error: str | None = None
    reply_at: int | None = None
    """Where the journal holds the whole record; results stay small by leaving the text there."""
    verdict_at: int | None = None
    """Only for a judge's."""

    def correct(self, pass_mark: PassMark) -> bool | None:
        """None if the result is left out of the score."""
        if self.outcome != "answered":
            return False if self.outcome in UNUSABLE else None
        return self.choice == self.question.answer if self.score is None else pass_mark.passes(self.score)


@dataclass(slots=True)
class Spend:
    """Everything that the folder has paid for, whether or not the present selection uses it."""

    model: float = 0.0
    judge: float = 0.0
    unsettled: float = 0.0
    """The worst case of attempts that are in flight or whose fate is unknown."""
    unpriced: int = 0
    """Billed attempts with no known price, which the sums leave out."""
    overruns: int = 0
    """Attempts billed above their worst case."""
    requests: int = 0
    rate_limited: int = 0
    tokens: dict[str, dict[str, int]] = field(default_factory=lambda: {"model": {}, "judge": {}})
    """By role, the sums of Usage's fields."""

    @property
    def total(self) -> float:
        return self.model + self.judge + self.unsettled


@dataclass(frozen=True, slots=True, kw_only=True)
class RunResults:
    path: Path
    manifest: Manifest
    invocation: InvocationRecord
    """The latest."""
    grading: Grading
    """The one that `results` were graded by."""
    results: list[Result]
    """In sample order: a unit's questions side by side, and a question's trials too."""
    spend: Spend
    stop: StopRecord | None
    """None while the run is going, or if it was killed."""
    served_by: dict[str, int]
    """The models that replies name, with counts."""
    warnings: list[str]
    """About the videos, and about damage found while reading the folder."""

    def __repr__(self) -> str:
        """Short, since asyncio.run spells out its task's result on the way out, twice."""
        return f"<RunResults of {self.path}: {len(self.results)} results>"
