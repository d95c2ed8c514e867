"""The plan of one run: read-only, keyed, and the only answer to what is left of it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

from asynceval.core.digest import digest
from asynceval.core.errors import UsageError
from asynceval.core.question import Question
from asynceval.core.records import Extraction, Grading, InvocationRecord, Manifest
from asynceval.core.request import Request, Shape
from asynceval.core.results import DEFAULT_SCALE, PassMark
from asynceval.engine.prompt import Prompter
from asynceval.media import MediaLibrary
from asynceval.providers.hosted import HostedModel
from asynceval.scoring.graders import FIRST_JUDGE, Grader, in_use
from asynceval.store.history import History, KnownReply
from asynceval.store.questions import Entry
from asynceval.tasks.graded import GradedTask

REPLY_BYTES_PER_TOKEN = 2
"""What is kept back for the judge to read a reply of full length. A longer one asks for more later."""
UNGRADED = "none"
"""The graders of a question that only a judge could grade, and that has no gold answer to give it."""


class Ask(NamedTuple):
    entry: Entry
    trial: int
    place: int
    """The question's position in the run's order."""
    key: str
    prompter: Prompter


class Grade(NamedTuple):
    entry: Entry
    trial: int
    place: int
    key: str
    reply: KnownReply
    grader_id: str
    grader: Grader


Step = Ask | Grade
Turn = tuple[float, str, int]


@dataclass(frozen=True)
class Graders:
    """Those that a run uses."""

    judge: HostedModel | None
    by_name: Mapping[str, Mapping[str, Grader]]
    """For each name that a question gives, its graders in order, by the ids that their verdicts go by."""
    record: Grading

    @classmethod
    def choose(
        cls,
        task: GradedTask,
        questions: Sequence[Question],
        judge: HostedModel | None,
        extraction: Extraction,
        pass_mark: str | None,
    ) -> "Graders":
        """Raises UsageError if the questions need a judge and there is none."""
        offered = {**task.graders, UNGRADED: ()}
        lists = {name: offered[name] for name in sorted({question.grader_name for question in questions})}
        judge_id = None
        if judge:
            judge.base_urls()
            prompts = {name: text for name, text in task.templates.items() if name.startswith("judge")}
            judge_id = digest(judge.settings.name, judge.request_settings, prompts, length=12)
        else:
            _check_no_judge_needed(task, lists, extraction)
            extraction = "rules"

        def stored_id(grader: Grader) -> str:
            if not grader.uses_judge:
                return grader.id
            return str(judge_id) if grader.id == FIRST_JUDGE else digest(judge_id, grader.id, length=12)

        by_name = {
            name: {stored_id(grader): grader for grader in in_use(graders, extraction)}
            for name, graders in lists.items()
        }
        record: Grading = {
            "judge": judge.settings.name if judge else None,
            "grader": judge_id,
            "extraction": extraction,
            "pass_mark": str(PassMark.parse(task.pass_mark if pass_mark is None else pass_mark, task.scale)),
            "graders": {name: list(graders) for name, graders in by_name.items()},
        }
        if tuple(task.scale) != DEFAULT_SCALE:
            record["scale"] = list(task.scale)
        return cls(judge, by_name, record)

    @property
    def judge_ids(self) -> set[str]:
        return {name for of in self.by_name.values() for name, grader in of.items() if grader.uses_judge}

    def judge_requests(self, question: Question, reply: str) -> Iterator[tuple[str, Request]]:
        """What the judge would be asked, and under which id, if every grader before passed the reply on."""
        for name, grader in self.by_name[question.grader_name].items():
            if grader.uses_judge and isinstance(request := grader.grade(question, reply), Request):
                yield name, request

    def judge_shapes(self, question: Question, reply_bytes: int) -> list[Shape]:
        requests = self.judge_requests(question, "") if self.judge else ()
        return [Shape(request.shape.text_bytes + reply_bytes) for _, request in requests]

    def worst_case(self, question: Question, reply_bytes: int) -> float:
        judge, shapes = self.judge, self.judge_shapes(question, reply_bytes)
        return sum(judge.worst_case(shape) or 0.0 for shape in shapes) if judge else 0.0


@dataclass(frozen=True, kw_only=True, eq=False)
class RunPlan:
    """One model on one benchmark under one condition."""

    path: Path
    manifest: Manifest
    invocation: InvocationRecord
    task: GradedTask
    entries: Sequence[Entry]
    """In sample order, with a unit's questions side by side."""
    graders: Graders
    prompter: Prompter | None
    """None if the replies are all there is to be, and only grading is left."""
    tests_cap: bool = False
    """Its replies may be cut off on purpose."""
    purpose: Literal["run", "probe", "audit"] = "run"
    """A probe asks one question and an audit adds verdicts. Neither changes what a folder's score covers."""
    precision: float | None = None
    tried: int = 0
    """How many of the first entries have had their turn in this command. What failed there stays failed."""
    order: Sequence[Sequence[Question]] = ()
    """The units of the whole benchmark, of which `entries` are a prefix."""
    experiment: Path | None = None
    """The folder that lists this run with others, all under one budget."""
    uncounted: float = 0.0
    """What the folder has cost that the budget leaves out."""
    earlier_requests: Mapping[str, str]
    """By question id, the hashes that the folder holds and that this plan replaces or does not select."""

    @property
    def models(self) -> list[HostedModel]:
        return [model for model in (self.prompter and self.prompter.model, self.graders.judge) if model]

    def todo(self, history: History) -> Iterator[Step]:
        """The next step of each trial of each question that has one, in order."""
        steps = (
            step
            for place in range(len(self.entries))
            for trial in range(self.invocation["trials"])
            if (step := self.next_step(history, place, trial))
        )
        if self.purpose == "probe":
            return islice((step for step in steps if isinstance(step, Ask)), 1)
        return steps

    def asks(self, history: History) -> Iterator[Ask]:
        return (step for step in self.todo(history) if isinstance(step, Ask))

    def asks_with_media(self, history: History) -> Iterator[Ask]:
        if any(entry.digests for entry in self.entries):
            yield from (ask for ask in self.asks(history) if ask.prompter.has_media(ask.entry.question))

    async def check_limits(self, history: History, media: MediaLibrary) -> None:
        """Refuses a protocol that cannot fit the provider, before anything is spent."""
        for ask in self.asks_with_media(history):
            await ask.prompter.check_limits(ask.entry.question, media)

    def next_step(self, history: History, place: int, trial: int) -> Step | None:
        if place < self.tried:
            return None
        entry = self.entries[place]
        key = entry.reply_key(trial)
        reply = history.reply(key, self.invocation["max_output_tokens"])
        if reply is None:
            return Ask(entry, trial, place, key, self.prompter) if self.prompter else None
        if reply.status != "answered":
            return None
        graders = self.graders.by_name[entry.question.grader_name]
        due = history.verdict(entry, reply, graders)
        if not isinstance(due, str):
            return None
        return Grade(entry, trial, place, entry.verdict_key(reply.serial, due), reply, due, graders[due])

    def turn(self, step: Step) -> Turn:
        """Orders the steps of several runs: by the fraction done, with all models on a question together."""
        return step.place / len(self.entries), step.entry.question.id, step.trial

    def judging_worst_case(self, ask: Ask) -> float:
        longest = ask.prompter.model.settings.max_output_tokens * REPLY_BYTES_PER_TOKEN
        return self.graders.worst_case(ask.entry.question, longest)


def _check_no_judge_needed(
    task: GradedTask, lists: Mapping[str, Sequence[Grader]], extraction: Extraction
) -> None:
    if any(grader.uses_judge for graders in lists.values() for grader in in_use(graders, "rules")):
        raise UsageError(
            "Open-ended questions need a judge model to grade them. Name one with --judge PROVIDER/NAME."
        )
    if extraction == "judge" or (extraction == "auto" and task.paper_extraction == "judge"):
        raise UsageError(
            "A judge model is needed to extract the answer from each reply. Name one with --judge "
            "PROVIDER/NAME. Or add --extraction rules to use text matching alone, which counts a reply as "
            "wrong if it finds no answer there."
        )
