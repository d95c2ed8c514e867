"""What every grader is, and which of a question's graders a run uses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from asynceval.core.question import Question
from asynceval.core.records import Extraction
from asynceval.core.request import Request

FIRST_JUDGE = "judge"
"""The id of the judge's graders in the first release. Their verdicts go by the judge's own hash."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Verdict:
    choice: str | None = None
    """The answer that was found in the reply, such as a letter or a number. NO_CHOICE if there is none."""
    score: float | None = None
    """The judge's, on its own scale. A pass mark applies to it."""
    value: float | None = None
    """From 0 to 1. None if the question has no gold answer."""


class Grader(Protocol):
    @property
    def id(self) -> str:
        """Covers its version and its prompt: under a new id, stored replies are graded again."""

    @property
    def uses_judge(self) -> bool:
        return False

    def grade(self, question: Question, reply: str) -> Verdict | Request | None:
        """A verdict, or what to ask the judge. None leaves the reply to the next grader."""

    def read(self, question: Question, judge_reply: str) -> Verdict | None:
        """None if the judge's reply is unreadable, which is never a pass or a fail."""
        return None


def in_use(graders: Sequence[Grader], extraction: Extraction) -> Sequence[Grader]:
    """The rules, then the judge. Where a question has both, `extraction` can keep just one kind."""
    kept = [grader for grader in graders if grader.uses_judge == (extraction == "judge")]
    return graders if extraction == "auto" or not kept else kept
