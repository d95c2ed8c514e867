"""A task as the engine uses it: with its graders, its scale and its examples."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any, ClassVar, Literal

from asynceval.core.errors import UsageError, did_you_mean
from asynceval.core.question import Question
from asynceval.core.results import DEFAULT_SCALE
from asynceval.core.text import printable
from asynceval.scoring.graders import Grader, gold_answer
from asynceval.scoring.graders.catalogue import READERS, readers
from asynceval.scoring.graders.choice import ChoiceJudge, ChoiceRule
from asynceval.scoring.graders.judged import ScoreJudge, YesNoJudge
from asynceval.scoring.graders.number import Tolerance
from asynceval.scoring.graders.reading import Extractor, Rule
from asynceval.scoring.graders.verdicts import Scale
from asynceval.tasks.base import Dataset, Task
from asynceval.tasks.grading import GradingOptions
from asynceval.tasks.options import TaskOptions
from asynceval.tasks.prompts import check_placeholders, columns_named
from asynceval.tasks.tables import Problems
from asynceval.tasks.writing import PromptWriter

Checked = Literal["a published score", "real rows", "a stand-in layout"]
RELEASE_DEFECTS = 0.02
"""With more bad rows than this for each good one, it is the wrong file and not a flawed release."""


class GradedTask(Task):
    checked: ClassVar[Checked | None] = None
    """What its loading and scoring were checked against."""
    needs_sound: ClassVar[bool] = False
    """A run that sends no sound is not the benchmark's own result."""
    deviations: ClassVar[Sequence[str]] = ()
    """How every run of it departs from the authors' protocol."""

    name: str = ""
    """Set by `load_task`. For a task in a file, it does not depend on where the file is."""
    takes_links: bool = False
    """Set where the run sends video, so that a table may give one by a URL that the host fetches."""
    cache_dir: Path | None = None
    """The run's, for the images that a table holds in its cells."""
    left_out: int = 0
    """The bad rows that the latest `load` passed over."""
    default_data: Path | None = None
    """Where the questions are if no data is given, and there is no release."""
    scale: Scale = DEFAULT_SCALE
    """The lowest and the highest score of `judge-score`."""
    tolerance: Tolerance = Tolerance()
    """How far from the gold answer a `number` may be."""

    def __init__(self, options: Mapping[str, Any], templates: Mapping[str, Path]) -> None:
        super().__init__(options, templates)
        self.notes = list(self._notes_on_templates)
        if isinstance(self.options, GradingOptions):
            self.scale = self.options.scale or self.scale
            self.tolerance = self.options.tolerance or self.tolerance

    def settle(self, problems: Problems, usable: int) -> None:
        """For `load`: raises for the bad rows, unless they are a release's few or the user skips them."""
        allowance = RELEASE_DEFECTS if self.release else 0
        problems.check(usable, math.inf if self.options.skip_bad_rows else allowance)
        self.left_out = len(problems.bad_rows)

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
        writer = self._writer
        extract = writer.template("judge_extract")
        return {
            "choice": (ChoiceRule(), ChoiceJudge(self.judge_prompt)),
            **{
                name: (Rule(reader), Extractor(reader, extract, writer.for_judge))
                for name, reader in readers(self.tolerance).items()
            },
            "judge-score": (ScoreJudge(self.judge_prompt, writer.template("judge_score"), self.scale),),
            "judge-yes-no": (YesNoJudge(writer.template("judge_yes_no"), writer.for_judge),),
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

    def example(self, question: Question) -> str:
        """The text that follows the media of a few-shot example."""
        return self._writer.example(question, self.prompt(question))

    def judge_prompt(self, question: Question, reply: str) -> str:
        """Asks for a score on the task's scale or, given options, for the letter that was chosen."""
        return self._writer.judge_prompt(question, reply)

    @property
    def _writer(self) -> PromptWriter:
        return PromptWriter(self.templates, self._users_columns, self.scale)


class WithDefaultGraders(GradedTask):
    """Stands for a plain `Task`, whose own `scale`, `name` or `example` may mean anything at all."""

    def __init__(self, task: Task) -> None:
        self._task, self.notes = task, list(task._notes_on_templates)
        options = getattr(task, "options", None)
        self.options = options if isinstance(options, TaskOptions) else TaskOptions()

    def load(self, data: Path) -> Dataset:
        return self._task.load(data)


# Looked up each time, since a task may set these as it loads.
for _member in {*vars(Task), *Task.__annotations__} - {"load", "_abc_impl"}:
    if not _member.startswith("__"):
        setattr(WithDefaultGraders, _member, property(attrgetter(f"_task.{_member}")))
