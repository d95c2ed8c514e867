"""What a benchmark gives: its questions and its prompts. A new one need only write `load`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from asynceval.core.framing import FrameRule, VideoRule
from asynceval.core.layout import Layout
from asynceval.core.question import Question
from asynceval.core.records import Extraction
from asynceval.core.request import Image, Part, Text, Video
from asynceval.tasks.options import TaskOptions
from asynceval.tasks.prompts import TEMPLATES, columns_named, fill, load_templates
from asynceval.tasks.tables import Columns, Problems, Row, read_rows
from asynceval.tasks.writing import PromptWriter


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
    """Every other name is a plugin's to use as it likes, so new members go in `GradedTask`."""

    description: ClassVar[str] = ""
    frame_rule: ClassVar[FrameRule] = FrameRule(count=32, fps=1, max_side=720)
    video_rule: ClassVar[VideoRule] = VideoRule(max_side=720)
    native_video: ClassVar[bool] = False
    """The protocol sends video, not frames, to a model that prefers it."""
    strata: ClassVar[tuple[str, ...]] = ()
    """The tags that subsets are stratified by."""
    paper_extraction: ClassVar[Extraction | None] = None
    """How the paper finds the chosen letter, if the difference should be reported."""
    has_protocol: ClassVar[bool] = True
    """There is a published protocol that a run can deviate from."""
    default_templates: ClassVar[Mapping[str, str]] = TEMPLATES
    options_type: ClassVar[type[TaskOptions]] = TaskOptions

    templates: dict[str, str]
    """The text in use, by name. Names of the judge's templates start with `judge`."""
    request_options: dict[str, Any]
    """The task's options that change what a model is sent, as JSON values."""
    _users_columns: frozenset[str] = frozenset()
    _notes_on_templates: Sequence[str] = ()

    def __init__(self, options: Mapping[str, Any], templates: Mapping[str, Path]) -> None:
        """Raises UsageError for an unknown option, template name or placeholder."""
        self.options = self.options_type.parse(options)
        self.request_options = self.options.model_dump(mode="json")
        self._notes_on_templates = notes = list[str]()
        self.templates = load_templates(self.default_templates, templates, notes)
        self._users_columns = columns_named(self.templates) - columns_named(self.default_templates)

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

    def prompt(self, question: Question) -> str:
        """The text that follows the media."""
        return PromptWriter(self.templates, self._users_columns).prompt(question)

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
        """Asks for a score from 0 to 5 or, if the question has options, for the letter that was chosen."""
        return PromptWriter(self.templates, self._users_columns).judge_prompt(question, reply)
