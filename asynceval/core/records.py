"""The run folder's JSON, format version 1 (docs/run-folder.md). Fields may be added, never changed."""

from typing import Any, Literal, NotRequired, TypedDict

from asynceval.core.layout import Layout
from asynceval.core.reply import ReplyStatus

FORMAT_VERSION = 1
RULES = "rules"
"""The grader of verdicts that were read from the reply without a judge."""
NO_CHOICE = "-"
"""The choice of a reply that picks no option. Not X, which can be an option's letter."""

Role = Literal["model", "judge"]
Extraction = Literal["auto", "rules", "judge"]
StopReason = Literal["finished", "precision", "budget", "interrupted", "error"]


class DatasetEntry(TypedDict):
    path: str
    fingerprint: str
    revision: str | None


class Race(TypedDict):
    runs: list[str]
    """The names of the entrants' folders."""
    sample: int | None
    """The race's own. That in `config` is how far this run has been asked to go."""


class Manifest(TypedDict):
    format: int
    created: float
    task: str
    model: str
    """PROVIDER/NAME."""
    label: str
    """The model and its condition, to tell runs apart in a table."""
    simulated: bool
    dataset: DatasetEntry
    settings: dict[str, Any]
    """Every setting that shapes a request, flat. `input`, `frames` (a count), `fps`, `max_side`, `quality`
    and `ablation` are always there, except in a run of imported replies."""
    layout: Layout
    versions: dict[str, str]
    title: NotRequired[str]
    """The user's name for this use of the task."""
    config: NotRequired[dict[str, Any]]
    """What `resume` continues from. Never a key or a header."""
    updated: NotRequired[float]
    race: NotRequired[Race]


class Grading(TypedDict):
    judge: str | None
    """PROVIDER/NAME."""
    grader: str | None
    """A hash of the judge, its settings and its prompts."""
    extraction: Extraction
    pass_mark: str
    scale: NotRequired[list[float]]
    """The lowest and the highest score of the judge, if not 0 and 5."""
    graders: NotRequired[dict[str, list[str]]]
    """For each name that a question gives, the ids of its graders in order."""


class Population(TypedDict):
    """What the selection was drawn from: the benchmark after any filters."""

    questions: int
    units: int
    strata: list[str]
    """The tags that the order is stratified by."""


class References(TypedDict):
    """Other runs' results. Each list has an entry for all that the headline averages, in sample order."""

    folders: list[str]
    late: bool
    """They were chosen when the run already had replies."""
    ids: list[str]
    units: list[int]
    strata: list[int]
    weights: list[float]
    values: dict[str, list[float | None]]
    """By label, from 0 to 1."""


class InvocationRecord(TypedDict):
    type: Literal["invocation"]
    time: float
    version: str
    selected: list[str]
    """Question ids, in sample order."""
    population: Population
    seed: int
    trials: int
    grading: Grading
    max_output_tokens: int | None
    base_urls: list[str]
    quota: dict[str, float]
    """The model's `rpm`, `tpm`, `output_tpm` and `rpd`, where given, over all its endpoints."""
    prices: dict[str, dict[str, float] | None]
    """By role, in dollars per million tokens; None where the price is unknown."""
    budget: float | None
    deviations: list[str]
    """Each way in which the run departs from the paper's protocol."""
    notes: list[str]
    left_out: NotRequired[int]
    """Rows of the data that could not be read, and are in no population."""
    references: NotRequired[References]


class AttemptRecord(TypedDict):
    type: Literal["attempt"]
    time: float
    attempt: int
    role: Role
    key: str
    question: str
    reserved: float | None
    """The worst case, which counts as spent until a later record settles the attempt."""
    margin: NotRequired[float]
    """What the estimate was multiplied by, after a provider billed above its worst case."""
    batch: NotRequired[str]
    sent_to: NotRequired[str]
    """The PROVIDER/NAME that holds the batch."""
    context: NotRequired[dict[str, Any]]
    """What the result's record will need, if it arrives in a later process."""


class Origin(TypedDict):
    """Where, when and for how much a copied record was bought."""

    folder: str
    time: float
    cost: float | None


class Settlement(TypedDict):
    time: float
    attempt: int | None
    """None if nothing was sent."""
    key: str
    question: str
    usage: NotRequired[dict[str, int]]
    """The fields of Usage that are not zero."""
    cost: NotRequired[float | None]
    """None if the price or the usage is unknown, or whether the request was served at all."""
    latency: NotRequired[float]
    model: NotRequired[str | None]
    request_id: NotRequired[str | None]
    simulated: NotRequired[bool]
    origin: NotRequired[Origin]
    """In a copy, which has no attempt or cost of its own."""


class ReplyRecord(Settlement):
    type: Literal["reply"]
    serial: int
    """Tells apart the replies under one key: a truncated one, and the one that replaced it."""
    status: ReplyStatus
    text: str
    reasoning: NotRequired[str]
    streamed: NotRequired[bool]
    finish: NotRequired[str | None]
    max_output_tokens: NotRequired[int]
    frames: NotRequired[list[list[float]]]
    """For each view that was sent as frames, their times in the source, in the order sent.

    The views of few-shot examples follow the question's own.
    """
    images: NotRequired[int]
    expected_input: NotRequired[int]
    expected_text: NotRequired[int]
    """With media: how many images the request held, and the estimates of all its tokens and its text's."""


class VerdictRecord(Settlement):
    type: Literal["verdict"]
    grader: str
    choice: NotRequired[str]
    """The answer that was found in the reply, such as a letter or a number."""
    value: NotRequired[float]
    """From 0 to 1."""
    score: NotRequired[float]
    """A verdict with no `choice`, `value` or `score` was paid for but could not be read."""
    text: NotRequired[str]
    status: NotRequired[ReplyStatus]
    """These two are the judge's reply."""
    asked: NotRequired[str]
    """A hash of the judge and its prompt. Another grader that would ask the same reads `text` instead."""


class ProbeRecord(Settlement):
    """The answer to a tiny request that showed whether an endpoint works."""

    type: Literal["probe"]
    role: Role


class FailureRecord(Settlement):
    type: Literal["failure"]
    role: Role
    cause: str
    message: str
    status: NotRequired[int | None]
    final: bool
    """The invocation gave up on this request."""


class BatchRecord(TypedDict):
    type: Literal["batch"]
    time: float
    role: Role
    batch: str
    """Our own tag, as in its attempts."""
    id: str
    """The provider's."""


class AuditRecord(TypedDict):
    """A second judge graded the replies. The headline score keeps the invocation's judge."""

    type: Literal["audit"]
    time: float
    grading: Grading


class WarningRecord(TypedDict):
    """Something about a video that bears on the score, such as HDR colours."""

    type: Literal["warning"]
    time: float
    message: str


class WaitingRecord(TypedDict):
    type: Literal["waiting"]
    time: float
    reason: str | None
    """What holds the run up, in words. None once nothing does."""


class StopRecord(TypedDict):
    type: Literal["stop"]
    time: float
    reason: StopReason
    message: str
    questions: NotRequired[int]
    """After a precision stop, how many of the selected questions make up the sample."""


Record = (
    InvocationRecord
    | AttemptRecord
    | ReplyRecord
    | VerdictRecord
    | FailureRecord
    | ProbeRecord
    | BatchRecord
    | AuditRecord
    | WarningRecord
    | WaitingRecord
    | StopRecord
)
