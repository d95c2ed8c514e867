"""Fills a task's templates for a question."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from asynceval.core.question import Question
from asynceval.core.results import DEFAULT_SCALE
from asynceval.scoring.graders.verdicts import Scale
from asynceval.tasks.prompts import (
    JUDGE_SCALE,
    JUDGE_SCORE,
    SPARE_TEMPLATES,
    TEMPLATES,
    fill,
    option_fields,
    quoted,
)

_BY_GRADER = {
    "multi-choice": "multi_choice",
    "yes-no": "yes_no",
    "exact": "exact",
    "number": "number",
    "relative-number": "number",
    "span": "span",
}


class PromptWriter(NamedTuple):
    templates: Mapping[str, str]
    columns: frozenset[str]
    """Those that the user's own templates name."""
    scale: Scale = DEFAULT_SCALE

    def template(self, name: str) -> str:
        text = self.templates[name] if name in self.templates else (TEMPLATES | SPARE_TEMPLATES)[name]
        return JUDGE_SCALE if text == JUDGE_SCORE and tuple(self.scale) != DEFAULT_SCALE else text

    def prompt(self, question: Question) -> str:
        name = _BY_GRADER.get(question.grader_name) or ("choice" if question.options else "open")
        text = question.text if name in ("choice", "multi_choice") else _with_options(question)
        return self._filled(self.template(name), question, question=text)

    def example(self, question: Question, prompt: str) -> str:
        values = {"question": question.text, "prompt": prompt, "answer": question.answer}
        return self._filled(self.template("example"), question, **values)

    def judge_prompt(self, question: Question, reply: str) -> str:
        if question.grader_name == "judge-score" or not question.options:
            return self.for_judge(self.template("judge_score"), question, reply)
        values = {"question": quoted(question.text), "reply": quoted(reply)}
        return self._filled(self.template("judge_choice"), question, quoted, **values)

    def for_judge(self, template: str, question: Question, reply: str) -> str:
        golds = [gold for gold in (question.answer, *question.alternatives) if gold]
        return self._filled(
            template,
            question,
            quoted,
            question=quoted(_with_options(question)),
            answer=" or ".join(map(quoted, golds or [""])),
            reply=quoted(reply),
            lowest=f"{self.scale[0]:g}",
            highest=f"{self.scale[1]:g}",
        )

    def _filled(
        self, template: str, question: Question, spell: Callable[[str], str] = str, /, **values: str
    ) -> str:
        if question.options:
            values = option_fields(question.options) | values
        if self.columns or question.fields:
            cells = {name: question.tag(name) or "" for name in self.columns} | dict(question.fields or {})
            values = {name: spell(cell) for name, cell in cells.items()} | values
        return fill(template, **values)


def _with_options(question: Question) -> str:
    if not question.options:
        return question.text
    return f"{question.text}\n{option_fields(question.options)['options']}"
