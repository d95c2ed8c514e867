"""The format of a benchmark's TOML file (docs/benchmark-files.md), and what to say of mistakes in one."""

from pathlib import Path
from typing import Annotated, Any, Literal, get_type_hints

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from asynceval.core import layout
from asynceval.core.errors import UsageError, did_you_mean
from asynceval.core.text import printable
from asynceval.tasks.answers import AnswerFormat
from asynceval.tasks.graded import Checked
from asynceval.tasks.tables.values import shown
from asynceval.tasks.text_files import read_toml

MAX_BYTES = 1_000_000

Text = Annotated[str, Field(min_length=1)]
Several = Annotated[list[Text], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]
"""One text, or a list of them."""
Side = Annotated[int, Field(ge=16, le=8192)]
Rate = Annotated[float, Field(gt=0, le=1000)]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Hub(_Table):
    repositories: Several = Field(min_length=1)
    archives: Several = []
    subtitles: Text | None = None
    """The archive that holds them."""


class Sources(_Table):
    """For each, columns or patterns of them. A row uses the first that it can fill."""

    id: Several = ["id"]
    question: Several = Field(default=["question"], min_length=1)
    options: Several = ["options"]
    answer: Several = ["answer"]
    video: Several = ["video"]
    image: Several = []
    start: Several = []
    end: Several = []
    group: Several = []
    grader: Several = []
    subtitles: Several = []


class Tag(_Table):
    column: Several = Field(min_length=1)
    title: str | None = None
    values: list[str] = []
    """The order to show."""
    names: dict[str, str] = {}
    """What to call the file's values."""


class Frames(_Table):
    count: int = Field(default=32, ge=1, le=10_000)
    fps: Rate | None = None
    max_side: Side = 720


class Video(_Table):
    native: bool = True
    max_side: Side | None = None
    sound: Literal["needed", "sent", "removed"] = "sent"


class Declaration(_Table):
    title: Text
    description: str = ""
    checked: Checked | None = None
    files: Several = Field(min_length=1)
    leave_out: dict[str, Several] = {}
    grader: str | None = None
    answer_format: AnswerFormat = "auto"
    scale: list[float] | None = None
    tolerance: str | float | None = None
    pass_mark: str | None = None
    stratify: Several = []
    headline: str | None = None
    source: str | None = None
    release: Hub | None = None
    columns: Sources = Field(default_factory=Sources)
    breakdowns: dict[
        str,
        Annotated[
            Tag, BeforeValidator(lambda given: given if isinstance(given, dict) else {"column": given})
        ],
    ] = {}
    frames: Frames | None = None
    video: Video = Field(default_factory=Video)
    prompts: dict[str, Text] = {}
    metrics: dict[str, layout.Metric] = {}
    published: list[layout.Published] = []
    submission: layout.Submission | None = None


_TABLES: dict[str, Any] = {
    "": Declaration,
    "release": Hub,
    "columns": Sources,
    "breakdowns": Tag,
    "frames": Frames,
    "video": Video,
    "metrics": layout.Metric,
    "tables": layout.GroupTable,
    "published": layout.Published,
    "submission": layout.Submission,
}


def read_declaration(path: Path, notes: list[str]) -> Declaration:
    table = read_toml(path, limit=MAX_BYTES, notes=notes)
    if "files" not in table and table.keys() & {"task", "tasks", "model", "models"}:
        raise UsageError(f"{path} holds a run's settings, not a benchmark. Give it with --config.")
    try:
        return Declaration.model_validate(table)
    except ValidationError as error:
        raise mistakes(path, *map(_explained, error.errors())) from None


def mistakes(path: Path, *lines: str) -> UsageError:
    return UsageError(printable("\n  ".join([f"{path} is not a valid benchmark file:", *lines])))


def _explained(problem: Any) -> str:
    place = [str(part) for part in problem["loc"]]
    key = ".".join(place)
    if problem["type"] == "missing":
        return f"{key}: is required. Add it."
    if problem["type"] != "extra_forbidden":
        choices = problem.get("ctx", {}).get("expected", "").replace(" or", ",").replace("'", "").split(", ")
        hint = did_you_mean(str(problem["input"]), filter(None, choices))
        return f"{key}: cannot be {shown(problem['input'])}. {problem['msg']}.{hint}"
    table = _TABLES["tables" if "tables" in place[2:-1] else place[0] if place[1:] else ""]
    known = list(getattr(table, "model_fields", None) or get_type_hints(table))
    if place[-1] in Declaration.model_fields:
        return f"{key}: belongs at the top of the file. Move it above the first [table]."
    return f"{key}: is not a key.{did_you_mean(place[-1], known)} Known: {', '.join(known)}."
