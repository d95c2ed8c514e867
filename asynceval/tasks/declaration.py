"""The format of a benchmark's TOML file (docs/benchmark-files.md), and what to say of mistakes in one."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, get_type_hints

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from asynceval.core import layout
from asynceval.core.errors import UsageError, did_you_mean
from asynceval.core.text import printable
from asynceval.tasks.answers import AnswerFormat
from asynceval.tasks.graded import Checked
from asynceval.tasks.tables.values import as_text, shown
from asynceval.tasks.text_files import read_toml

MAX_BYTES = 1_000_000

Text = Annotated[str, Field(min_length=1)]
Several = Annotated[list[Text], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]
"""One text, or a list of them."""
Values = Annotated[
    list[Text],
    BeforeValidator(lambda given: list(map(as_text, given if isinstance(given, list) else [given]))),
]
"""The same, of cells, which may be numbers or booleans."""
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
    deviations: Several = []
    files: Several = Field(min_length=1)
    leave_out: dict[str, Values] = {}
    grader: str | None = None
    answer_format: AnswerFormat = "auto"
    scale: Any = None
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
_HOW_TO_WRITE = {"list_type": " Put it in square brackets.", "string_type": " Put it in quotes."}


def read_declaration(path: Path, notes: list[str]) -> Declaration:
    table = read_toml(path, limit=MAX_BYTES, notes=notes)
    if "files" not in table and table.keys() & {"task", "tasks", "model", "models"}:
        raise UsageError(f"{path} holds a run's settings, not a benchmark. Give it with --config.")
    try:
        declared = Declaration.model_validate(table)
    except ValidationError as error:
        raise mistakes(path, *map(_explained, error.errors())) from None
    if lines := list(_undeclared(declared)):
        raise mistakes(path, *lines)
    return declared


def values_named(declared: Declaration) -> Iterator[tuple[str, str, list[str]]]:
    """Each key by which a metric picks questions, with its tag and its values."""
    for name, metric in declared.metrics.items():
        for where in (
            metric.get("where", {}),
            *(table.get("where", {}) for table in metric.get("tables", ())),
        ):
            yield from ((f"metrics.{name}.where", tag, values) for tag, values in where.items())
        if "tag" in metric:
            for values in metric.get("merge", {}).values():
                yield f"metrics.{name}.merge", metric["tag"], values


def _undeclared(declared: Declaration) -> Iterator[str]:
    """A misspelt name would otherwise match nothing, and change a score in silence."""
    tags = [("stratify", tag) for tag in declared.stratify]
    tags += [(f"metrics.{name}.tag", one["tag"]) for name, one in declared.metrics.items() if "tag" in one]
    tags += [(key, tag) for key, tag, _ in values_named(declared) if key.endswith("where")]
    tags += [("published.breakdowns", tag) for one in declared.published for tag in one.get("breakdowns", ())]
    for key, tag in dict.fromkeys(tags):
        if tag not in declared.breakdowns:
            yield unknown(key, tag, "breakdown", declared.breakdowns)
    if declared.metrics:  # Without them, the graders decide which there are.
        known = [layout.ACCURACY, *declared.metrics]
        for name in {name: None for one in declared.published for name in one.get("metrics", ())}:
            if name not in known:
                yield unknown("published.metrics", name, "metric", known)


def unknown(key: str, name: str, kind: str, known: Collection[str]) -> str:
    return f"{key}: '{name}' is not a {kind}.{did_you_mean(name, known)} Known: {', '.join(known) or 'none'}."


def mistakes(path: Path, *lines: str) -> UsageError:
    return UsageError(printable("\n  ".join([f"{path} is not a valid benchmark file:", *lines])))


def _explained(problem: Any) -> str:
    place = [str(part) for part in problem["loc"]]
    key = ".".join(place)
    if problem["type"] == "missing":
        return f"{key}: is required. Add it."
    if problem["type"] != "extra_forbidden":
        choices = problem.get("ctx", {}).get("expected", "").replace(" or", ",").replace("'", "").split(", ")
        hint = _HOW_TO_WRITE.get(problem["type"]) or did_you_mean(
            str(problem["input"]), filter(None, choices)
        )
        return f"{key}: cannot be {shown(problem['input'])}. {problem['msg']}.{hint}"
    table = _TABLES["tables" if "tables" in place[2:-1] else place[0] if place[1:] else ""]
    known = list(getattr(table, "model_fields", None) or get_type_hints(table))
    if place[-1] in Declaration.model_fields:
        return f"{key}: belongs at the top of the file. Move it above the first [table]."
    return f"{key}: is not a key.{did_you_mean(place[-1], known)} Known: {', '.join(known)}."
