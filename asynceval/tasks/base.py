"""What the engine asks of a benchmark. A new one need only write `load`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

from asynceval.core.errors import UsageError, did_you_mean
from asynceval.core.framing import FrameRule, VideoRule
from asynceval.core.layout import Layout
from asynceval.core.question import Question
from asynceval.core.records import Extraction
from asynceval.core.request import Image, Part, Text, Video
from asynceval.core.results import DEFAULT_SCALE
from asynceval.core.text import printable
from asynceval.scoring.graders import Grader, gold_answer
from asynceval.scoring.graders.catalogue import READERS, readers
from asynceval.scoring.graders.choice import ChoiceJudge, ChoiceRule
from asynceval.scoring.graders.judged import ScoreJudge, YesNoJudge
from asynceval.scoring.graders.number import Tolerance
from asynceval.scoring.graders.reading import Extractor, Rule
from asynceval.scoring.graders.verdicts import Scale
from asynceval.tasks.grading import GradingOptions
from asynceval.tasks.options import TaskOptions
from asynceval.tasks.prompts import (
    JUDGE_SCALE,
    JUDGE_SCORE,
    SPARE_TEMPLATES,
    TEMPLATES,
    check_placeholders,
    columns_named,
    fill,
    load_templates,
    option_fields,
    quoted,
)
from asynceval.tasks.tables import Columns, Problems, Row, read_rows

Checked = Literal["a published score", "real rows", "a stand-in layout"]
RELEASE_DEFECTS = 0.02
"""With more bad rows than this for each good one, it is the wrong file and not a flawed release."""
_PROMPTS = {
    "multi-choice": "multi_choice",
    "yes-no": "yes_no",
    "exact": "exact",
    "number": "number",
    "relative-number": "number",
    "span": "span",
}


@dataclass(frozen=True, kw_only=True)
class Dataset:
    questions: list[Question]
    layout: Layout
    notes: list[str] = field(default_factory=list)
    """What the user should know about this copy of the data, such as why it has no robustness score."""


@dataclass(frozen=True, kw_only=True)
class Release:
    """Where a benchmark is on Hugging Face. Paths are glob patterns inside the repository."""

    repositories: tuple[str, ...]
    """Its name, then any former ones."""
    questions: tuple[str | tuple[str, ...], ...]
    """All that `load` reads. Of several patterns in a tuple, the first that matches is used."""
    archives: tuple[str, ...] = ()
    """Zip and tar files that hold videos. Videos that lie loose in the repository need no pattern."""
    edition: str = ""
    """Added to the folder's name, to keep apart two encodings of the same videos."""
    within: Callable[[str], str] = lambda path: ""
    """Given a video's usual path, text that the folders of a namesake in an archive must contain."""


class Task(ABC):
    description: ClassVar[str] = ""
    checked: ClassVar[Checked | None] = None
    """What its loading and scoring were checked against."""
    frame_rule: ClassVar[FrameRule] = FrameRule(count=32, fps=1, max_side=720)
    video_rule: ClassVar[VideoRule] = VideoRule(max_side=720)
    native_video: ClassVar[bool] = False
    """The protocol sends video, not frames, to a model that prefers it."""
    needs_sound: ClassVar[bool] = False
    """A run that sends no sound is not the benchmark's own result."""
    strata: ClassVar[tuple[str, ...]] = ()
    """The tags that subsets are stratified by."""
    paper_extraction: ClassVar[Extraction | None] = None
    """How the paper finds the chosen letter, if the difference should be reported."""
    has_protocol: ClassVar[bool] = True
    """There is a published protocol that a run can deviate from."""
    default_templates: ClassVar[Mapping[str, str]] = TEMPLATES
    options_type: ClassVar[type[TaskOptions]] = TaskOptions

    name: str = ""
    """Set by `load_task`. For a task in a file, it does not depend on where the file is."""
    takes_links: bool = False
    """Set where the run sends video, so that a table may give one by a URL that the host fetches."""
    default_data: Path | None = None
    """Where the questions are if no data is given, and there is no release."""
    scale: Scale = DEFAULT_SCALE
    """The lowest and the highest score of `judge-score`."""
    tolerance: Tolerance = Tolerance()
    """How far from the gold answer a `number` may be."""
    templates: dict[str, str]
    """The text in use, by name. Names of the judge's templates start with `judge`."""
    request_options: dict[str, Any]
    """The task's options that change what a model is sent, as JSON values."""

    def __init__(self, options: Mapping[str, Any], templates: Mapping[str, Path]) -> None:
        """Raises UsageError for an unknown option, template name or placeholder."""
        self.options = self.options_type.parse(options)
        self.request_options = self.options.model_dump(mode="json")
        self.notes: list[str] = []
        self.templates = load_templates(self.default_templates, templates, self.notes)
        self._users_columns = columns_named(self.templates) - columns_named(self.default_templates)
        if isinstance(self.options, GradingOptions):
            self.scale = self.options.scale or self.scale
            self.tolerance = self.options.tolerance or self.tolerance

    @property
    def release(self) -> Release | None:
        """What to download when no data is given."""
        return None

    @abstractmethod
    def load(self, data: Path) -> Dataset:
        """Raises one UsageError that lists every problem. A missing video is not one: it fails later."""

    def rows(self, path: Path, columns: Columns, problems: Problems) -> Iterator[Row]:
        """For `load`: the rows of a table in any format, read as the task's options say."""
        return read_rows(path, columns, problems, encoding=self.options.encoding, sheet=self.options.sheet)

    def settle(self, problems: Problems, usable: int) -> None:
        """For `load`: raises for the bad rows, unless they are a release's few or the user skips them."""
        allowance = RELEASE_DEFECTS if self.release else 0
        problems.check(usable, math.inf if self.options.skip_bad_rows else allowance)

    @property
    def placeholders(self) -> frozenset[str]:
        """For `load`: the columns that the templates name, whose cells belong in `Question.fields`."""
        return columns_named(self.templates)

    @cached_property
    def pass_mark(self) -> str:
        """Unless the run sets one."""
        return ">3" if tuple(self.scale) == DEFAULT_SCALE else "mean"

    @property
    def graders(self) -> Mapping[str, Sequence[Grader]]:
        """By the name that a question gives, its graders in order."""
        extract = self._template("judge_extract")
        return {
            "choice": (ChoiceRule(), ChoiceJudge(self.judge_prompt)),
            **{
                name: (Rule(reader), Extractor(reader, extract, self._judge_text))
                for name, reader in readers(self.tolerance).items()
            },
            "judge-score": (ScoreJudge(self.judge_prompt, self._template("judge_score"), self.scale),),
            "judge-yes-no": (YesNoJudge(self._template("judge_yes_no"), self._judge_text),),
        }

    def check_questions(self, questions: Iterable[Question]) -> None:
        """Raises UsageError for a grader or a placeholder that is unknown, or a gold that cannot be met."""
        graders, columns = self.graders, set[str]()
        for question in questions:
            if self._users_columns:
                columns.update(question.fields or (), question.tags or ())
            if (name := question.grader_name) not in graders:
                raise UsageError(
                    printable(f"Question '{question.id}' names the grader '{name}', which this task lacks.")
                    + f"{did_you_mean(name, graders)} It has: {', '.join(graders)}."
                )
            for gold in (question.answer, *question.alternatives) if name in READERS else ():
                try:
                    gold_answer(name, gold, question.options)
                except ValueError as error:
                    raise UsageError(printable(f"Question '{question.id}': the answer {error}")) from None
        check_placeholders(self._users_columns, columns)

    def prompt(self, question: Question) -> str:
        """The text that follows the media."""
        name = _PROMPTS.get(question.grader_name) or ("choice" if question.options else "open")
        if question.options and name not in ("choice", "multi_choice"):
            return self._filled(self._template(name), question, question=_with_options(question))
        return self._filled(self._template(name), question, question=question.text)

    def example(self, question: Question) -> str:
        """The text that follows the media of a few-shot example."""
        values = {"question": question.text, "prompt": self.prompt(question), "answer": question.answer}
        return self._filled(self._template("example"), question, **values)

    def arrange(self, question: Question, views: Sequence[Sequence[Image | Video]]) -> list[Part]:
        """All that precedes the prompt, given the media of each clip (or no views at all).

        It may depend only on the views and the question's `clips` and `subtitles`: the reply's key and
        the prompt cache rely on that.
        """
        parts: list[Part] = []
        for number, (clip, view) in enumerate(zip(question.clips, views, strict=False), 1):
            if clip.label or len(views) > 1:
                parts.append(Text(fill(self.templates["view"], label=clip.label or f"Video {number}")))
            parts.extend(view)
        return parts

    def judge_prompt(self, question: Question, reply: str) -> str:
        """Asks for a score on the task's scale or, given options, for the letter that was chosen."""
        if question.grader_name == "judge-score" or not question.options:
            return self._judge_text(self._template("judge_score"), question, reply)
        values = {"question": quoted(question.text), "reply": quoted(reply)}
        return self._filled(self._template("judge_choice"), question, quoted, **values)

    def _judge_text(self, template: str, question: Question, reply: str) -> str:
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

    def _template(self, name: str) -> str:
        text = self.templates[name] if name in self.templates else (TEMPLATES | SPARE_TEMPLATES)[name]
        return JUDGE_SCALE if text == JUDGE_SCORE and tuple(self.scale) != DEFAULT_SCALE else text

    def _filled(
        self, template: str, question: Question, spell: Callable[[str], str] = str, /, **values: str
    ) -> str:
        if question.options:
            values = option_fields(question.options) | values
        if self._users_columns or question.fields:
            cells = {name: question.tag(name) or "" for name in self._users_columns} | dict(
                question.fields or {}
            )
            values = {name: spell(cell) for name, cell in cells.items()} | values
        return fill(template, **values)


def _with_options(question: Question) -> str:
    return (
        f"{question.text}\n{option_fields(question.options)['options']}"
        if question.options
        else question.text
    )
