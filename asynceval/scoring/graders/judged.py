"""Grading by the judge's own opinion: a score, or right or wrong."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from asynceval.core.digest import digest
from asynceval.core.question import Question
from asynceval.core.request import Request, Text
from asynceval.core.results import DEFAULT_SCALE
from asynceval.scoring.graders.base import FIRST_JUDGE, Verdict
from asynceval.scoring.graders.reading import Filler
from asynceval.scoring.graders.verdicts import Scale, read_pass, read_score


@dataclass(frozen=True)
class ScoreJudge:
    prompt: Callable[[Question, str], str]
    template: str
    scale: Scale
    uses_judge = True

    @cached_property
    def id(self) -> str:
        low, high = map(float, self.scale)
        if (low, high) == DEFAULT_SCALE:
            return FIRST_JUDGE
        return f"judge-score-{digest(self.template, low, high, length=8)}"

    def grade(self, question: Question, reply: str) -> Request:
        return Request([Text(self.prompt(question, reply))])

    def read(self, question: Question, judge_reply: str) -> Verdict | None:
        low, high = self.scale
        score = read_score(judge_reply, self.scale)
        return None if score is None else Verdict(score=score, value=(score - low) / (high - low))


@dataclass(frozen=True)
class YesNoJudge:
    template: str
    fill: Filler
    uses_judge = True

    @cached_property
    def id(self) -> str:
        return f"judge-yes-no-{digest(self.template, length=8)}"

    def grade(self, question: Question, reply: str) -> Request:
        return Request([Text(self.fill(self.template, question, reply))])

    def read(self, question: Question, judge_reply: str) -> Verdict | None:
        passed = read_pass(judge_reply)
        return None if passed is None else Verdict(value=float(passed))
