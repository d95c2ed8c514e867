"""Grading by the score that the judge gives."""

from collections.abc import Callable
from dataclasses import dataclass

from asynceval.core.question import Question
from asynceval.core.request import Request, Text
from asynceval.scoring.graders.base import FIRST_JUDGE, Verdict
from asynceval.scoring.verdicts import TOP_SCORE, read_score


@dataclass(frozen=True)
class ScoreJudge:
    prompt: Callable[[Question, str], str]
    id = FIRST_JUDGE
    uses_judge = True

    def grade(self, question: Question, reply: str) -> Request:
        return Request([Text(self.prompt(question, reply))])

    def read(self, question: Question, judge_reply: str) -> Verdict | None:
        score = read_score(judge_reply)
        return None if score is None else Verdict(score=score, value=score / TOP_SCORE)
