"""Who grades a reply: the rules, the judge, or neither."""

from collections.abc import Iterable
from dataclasses import dataclass

from asynceval.core.digest import digest
from asynceval.core.errors import UsageError
from asynceval.core.question import Question
from asynceval.core.records import Extraction, Grading
from asynceval.core.request import Request, Shape, Text
from asynceval.core.results import PassMark
from asynceval.core.settings import Config
from asynceval.engine.party import Party
from asynceval.tasks.base import Task


@dataclass(frozen=True)
class Judging:
    task: Task
    judge: Party | None
    grading: Grading

    @classmethod
    def arrange(cls, task: Task, config: Config, questions: Iterable[Question]) -> "Judging":
        """Raises UsageError if the questions need a judge and there is none."""
        judge = Party.hire("judge", config.judge, config) if config.judge else None
        extraction: Extraction = config.extraction
        if judge is None:
            _check_no_judge_needed(task, extraction, questions)
            extraction = "rules"
        prompts = {name: text for name, text in task.templates.items() if name.startswith("judge")}
        return cls(
            task,
            judge,
            {
                "judge": judge.model.name if judge else None,
                "grader": digest(judge.model.name, judge.request_settings, prompts, length=12)
                if judge
                else None,
                "extraction": extraction,
                "pass_mark": str(PassMark.parse(config.pass_mark or ">3")),
            },
        )

    def may_ask_judge(self, question: Question) -> bool:
        return not question.options or self.grading["extraction"] != "rules"

    def request(self, question: Question, reply: str) -> Request:
        return Request([Text(self.task.judge_prompt(question, reply))])

    def shape(self, question: Question, reply_bytes: int) -> Shape:
        return Shape(self.request(question, "").shape.text_bytes + reply_bytes)

    def deviations(self, questions: Iterable[Question]) -> list[str]:
        ours, papers = self.grading["extraction"], self.task.paper_extraction
        if papers in (None, ours) or not any(question.options for question in questions):
            return []
        return [f"Chosen letters are found {_HOW[ours]}; the paper finds them {_HOW[papers or ours]}."]


_HOW = {"rules": "by rules alone", "auto": "by rules, then by the judge", "judge": "by the judge"}


def _check_no_judge_needed(task: Task, extraction: Extraction, questions: Iterable[Question]) -> None:
    if any(not question.options for question in questions):
        raise UsageError(
            "Open-ended questions need a judge to grade them. Name one with --judge PROVIDER/NAME."
        )
    if extraction == "judge" or (extraction == "auto" and task.paper_extraction == "judge"):
        raise UsageError(
            "A judge is needed to read which option a reply chose. Name one with --judge PROVIDER/NAME, or "
            "add --extraction rules, which counts a reply that the rules cannot read as making no choice."
        )
