"""Carries out one plan. `Execution._see_through` takes one question from the plan to its verdict."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, cast

from asynceval.core.digest import digest
from asynceval.core.errors import Halted, RunStopped, VideoError
from asynceval.core.question import Question
from asynceval.core.reasoning import split_reasoning
from asynceval.core.records import NO_CHOICE, Role, StopRecord, VerdictRecord
from asynceval.core.reply import Cause, Failure, Reply
from asynceval.core.request import Request, Shape, Text
from asynceval.core.text import dollars, well_formed
from asynceval.engine.attempts import PaidRequest, giving_up
from asynceval.engine.batching import Batcher, Batchers
from asynceval.engine.budget import Admission, Budget, OutOfBudget, Ticket
from asynceval.engine.plan import Ask, Grade, RunPlan, Step
from asynceval.engine.prefixes import Prefix, cacheable_tokens, shared_prefixes
from asynceval.engine.progress import Tracker
from asynceval.engine.reuse import Reuse
from asynceval.media import MediaLibrary
from asynceval.pool import Pool, Pools
from asynceval.scoring.graders import Grader, Verdict
from asynceval.store.reading import FolderView
from asynceval.store.writing import RunFolder

VERDICT_TRIES = 3
LOOKAHEAD_PER_DECODER = 8
"""Questions that are prepared or queued beyond those in flight, so that no decoder or pool sits idle."""
JUDGE_BACKLOG = 256
"""Replies that may wait for the judge, beyond those it is reading, before the model is held back."""
_READ_ON_THE_LOOP = 20_000
"""Characters. Reading a longer reply could stall the requests in flight."""

Stage = Literal["preparing", "following", "asking", "judging"]


@dataclass(slots=True)
class _Started:
    """A question on its way."""

    ticket: Ticket
    stage: Stage = "preparing"
    request: PaidRequest | None = None

    @property
    def role(self) -> Role:
        return "judge" if self.stage == "judging" else "model"


@dataclass(frozen=True)
class Shared:
    """What all the runs of one command draw on."""

    media: MediaLibrary
    pools: Pools
    batchers: Batchers
    budget: Budget
    admission: Admission
    reuse: Reuse
    notify: Callable[[str], None]
    questions: Counter[object] = field(default_factory=Counter)
    asking: Counter[object] = field(default_factory=Counter)
    """For each model's pool, the questions of all its runs, and those that it has now."""


class Execution:
    def __init__(self, plan: RunPlan, folder: RunFolder, shared: Shared) -> None:
        self.plan, self.folder = plan, folder
        self.tracker = Tracker(plan, folder, shared.media, shared.notify, budgeted=shared.budget.limited)
        self._shared, self._budget = shared, shared.budget
        self._senders: dict[Role, Pool | Batcher] = {
            model.role: shared.batchers.batcher(folder, model, lambda: self._at_stage["preparing"] > 0)
            if model.batch
            else shared.pools.pool(model.provider)
            for model in plan.models
        }
        for ask in plan.asks_with_media(folder.history):
            ask.prompter.announce(ask.entry.question, shared.media)
        shared.questions[self._senders.get("model")] += len(plan.entries)
        self._at_stage: Counter[Stage] = Counter()
        self._prefixes = shared_prefixes(plan, folder.history)
        self._has_twins = shared.reuse.has_twins(plan)
        self._started: dict[asyncio.Task[None], _Started] = {}
        self._feeder: asyncio.Task[None] | None = None
        self._room = asyncio.Event()
        self._closed: set[Role] = set()
        """The roles that nothing more may be sent to."""
        self._stalled: RunStopped | None = None
        self._crash: BaseException | None = None
        self._out_of_budget = self._needs_money = False

    async def _see_through(self, step: Step, started: _Started) -> None:
        """Raises RunStopped, Halted or OutOfBudget if the question has to be left for another time."""
        due: Step | None = step
        text = None
        while due:
            if self._has_twins and (copy := self._shared.reuse.find(self.plan, self.folder, due)):
                self.folder.record(copy)
            elif isinstance(due, Grade):
                if not await self._grade(due, text, started):
                    return
            elif reply := await self._ask(due, started):
                self.tracker.replied(reply)
                text = well_formed(reply.text)
            else:
                return
            due = self.plan.next_step(self.folder.history, step.place, step.trial)

    async def _ask(self, ask: Ask, started: _Started) -> Reply | None:
        question, prompter = ask.entry.question, ask.prompter
        if not prompter.has_media(question):
            return await self._ask_model(ask, started, prompter.text_request(question))
        try:
            async with AsyncExitStack() as leases:
                request, times = await prompter.request(question, ask.trial, self._shared.media, leases)
                prefix = self._prefixes.pop(ask.key, None)
                if prefix and cacheable_tokens(prompter.model.provider, request.shape):
                    return await self._ask_in_turn(ask, started, request, times, prefix)
                return await self._ask_model(ask, started, request, times)
        except VideoError as error:
            self.folder.record(giving_up("model", question.id, ask.key, Cause.VIDEO, str(error)))
            return None

    async def _ask_in_turn(
        self, ask: Ask, started: _Started, request: Request, times: list[list[float]], prefix: Prefix
    ) -> Reply | None:
        request = replace(request, cache_key=prefix.key)
        if prefix.being_written:
            self._move(started, "following")
        if not await prefix.take_turn():
            return await self._ask_model(ask, started, replace(request, cached=True), times)
        reply = None
        try:
            # A leader that has to wait for money lets the others go, as it may need their refunds.
            let_go = partial(prefix.release, warm=True)
            reply = await self._ask_model(ask, started, request, times, let_go)
        finally:
            prefix.release(warm=reply is not None)
        return reply

    async def _ask_model(
        self,
        ask: Ask,
        started: _Started,
        request: Request,
        times: list[list[float]] | None = None,
        before_waiting: Callable[[], None] | None = None,
    ) -> Reply | None:
        """`times` are those of the frames, and None if the request has no media."""
        model = ask.prompter.model
        fields: dict[str, Any] = {"max_output_tokens": model.settings.max_output_tokens}
        fields["frames"] = times or []
        if times is not None:
            shape = request.shape
            if not shape.is_guess:
                fields["expected_input"] = model.provider.estimate(shape).expected
                fields["expected_text"] = model.provider.estimate(Shape(shape.text_bytes)).expected
            fields["images"] = sum(view.count for view in shape.images)
        paid = PaidRequest(
            folder=self.folder,
            model=model,
            budget=self._budget,
            ticket=started.ticket,
            question=ask.entry.question.id,
            key=ask.key,
            worst=model.worst_case(request.shape, started.ticket.most_input) if model.tariff else None,
            fields=fields,
            keep_back=self.plan.judging_worst_case(ask) if self._budget.limited else 0.0,
            before_waiting=before_waiting,
        )
        self._move(started, "asking")
        reply = await self._send(request, paid, started, ask.place)
        if reply and reply.usage and times is not None:
            self._budget.note_billed(model, shape, reply.usage.input)
        return reply

    async def _grade(self, step: Grade, text: str | None, started: _Started) -> bool:
        """Whether the grader gave a verdict."""
        text = self.folder.at(step.reply.offset)["text"] if text is None else text
        is_long = len(text) > _READ_ON_THE_LOOP
        found = await asyncio.to_thread(_grade, step, text) if is_long else _grade(step, text)
        if not isinstance(found, Request):
            self.folder.record(found)
            return True
        self._move(started, "judging")
        paid = self.judging(step.entry.question, step.key, step.grader_id, found, started.ticket)
        for _ in range(VERDICT_TRIES):
            if (said := await self._send(found, paid, started, step.place)) is None:
                return False
            if step.key in self.folder.history.verdicts:
                return True
        why = f"it said {said and said.text[:80]!r}"
        if said and said.status == "truncated":
            why = "it was cut off: raise --judge-max-output-tokens"
        paid.give_up(Cause.MALFORMED, f"the judge gave no readable verdict in {VERDICT_TRIES} tries; {why}")
        return False

    def judging(
        self, question: Question, key: str, grader_id: str, request: Request, ticket: Ticket
    ) -> PaidRequest:
        judge, grader = self.plan.graders.judge, self.plan.graders.by_name[question.grader_name][grader_id]
        assert judge
        return PaidRequest(
            folder=self.folder,
            model=judge,
            budget=self._budget,
            ticket=ticket,
            question=question.id,
            key=key,
            worst=judge.worst_case(request.shape),
            fields={"grader": grader_id, "asked": _asked(self.plan, request)},
            read=lambda said: _read(grader, question, said.text) if said.status == "answered" else {},
        )

    async def _send(self, request: Request, paid: PaidRequest, started: _Started, place: int) -> Reply | None:
        role = paid.model.role
        if role in self._closed:
            raise Halted
        started.request = paid
        # Runs that share a pool advance by equal fractions.
        priority = (place << 30) // len(self.plan.entries)
        failed_before = paid.key in self.folder.history.given_up
        try:
            result = await self._senders[role].ask(request, paid, priority, failed_before=failed_before)
        except RunStopped as error:
            if role == "model":
                raise
            raise RunStopped(
                f"The judge stopped. The replies are kept, and are judged on the next run. {error}"
            ) from None
        except OutOfBudget:
            if self._budget.may_ask_again(started.ticket):
                return await self._send(request, paid, started, place)
            if paid.failure:
                cap = dollars(self._budget.cap)
                paid.give_up(Cause.BUDGET, f"{paid.failure.message} (a retry would not fit in {cap})")
            raise
        if isinstance(result, Failure):
            paid.give_up(result.cause, result.message)
            return None
        return result

    async def _after_twins(self, step: Step, started: _Started) -> None:
        """Another run may be buying the same reply or verdict at this moment."""
        async with AsyncExitStack() as stack:
            self._move(started, "following")
            self._budget.set_working(started.ticket, False)
            await stack.enter_async_context(self._shared.reuse.turn(step))
            self._budget.set_working(started.ticket, True)
            self._move(started, "preparing")
            await self._see_through(step, started)

    # What follows starts questions in sample order, as fast as the model and the judge take them.

    async def work(self) -> None:
        """Returns when nothing is left that can be done."""
        try:
            if self.tracker.precise_at is None and not self._closed:
                self._feeder = asyncio.create_task(self._feed())
                await asyncio.wait([self._feeder])
                if not self._feeder.cancelled():
                    self._feeder.result()
            self._shared.admission.leave(self.plan, stalled=self._stalled is not None)
            while self._started:
                await asyncio.wait(list(self._started))
        finally:
            tasks = [*self._started, *([self._feeder] if self._feeder else [])]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        if self._crash:
            raise self._crash

    def close(self, *roles: Role) -> None:
        """Sends nothing more to these. Requests in flight finish; a batch is left to be collected later."""
        if self._closed.issuperset(roles):
            return
        self._closed.update(roles)
        if self._feeder:
            self._feeder.cancel()
        for task, started in self._started.items():
            if started.role in roles and not (started.request and started.request.halt()):
                task.cancel()

    def stall(self, error: RunStopped, role: Role = "judge") -> None:
        """Answers that were bought are still judged if only the model has stopped."""
        self._stalled = self._stalled or error
        self._shared.admission.leave(self.plan, stalled=True)
        self.close("model", role)

    @property
    def is_open(self) -> bool:
        return not self._closed

    @property
    def waiting_for(self) -> str | None:
        """What holds the run up, in words."""
        for role, sender in self._senders.items():
            if self._at_stage["asking" if role == "model" else "judging"] and (waits := sender.waiting):
                _, commonest = max((count, kind) for kind, count in waits.items())
                return f"the judge's {commonest}" if role == "judge" else commonest
        if self._at_stage["preparing"] > self._at_stage["asking"]:
            for busy in self._shared.media.busy:
                return f"{busy.name} ({busy.done:,}/{busy.total:,} videos)"
        return "budget" if self._needs_money else None

    def stop_record(self, *, interrupted: bool) -> StopRecord:
        no_money = self._shared.admission.stop_message() if self._out_of_budget else None
        return self.tracker.stop_record(self._stalled, no_money, interrupted=interrupted)

    async def _feed(self) -> None:
        admission = self._shared.admission
        begin = self._after_twins if self._has_twins else self._see_through
        while upcoming := admission.upcoming(self.plan):
            while not (self._has_room() and self.tracker.may_start(upcoming.place)):
                self._room.clear()
                await self._room.wait()
            self._needs_money = True
            try:
                step, ticket = await admission.take(self.plan)
            except OutOfBudget:
                self._out_of_budget = True
                return
            finally:
                self._needs_money = False
            self._budget.set_working(ticket, True)
            self._at_stage["preparing"] += 1
            started = _Started(ticket)
            task = asyncio.create_task(begin(step, started))
            self._started[task] = started
            task.add_done_callback(partial(self._finish, step))

    def _has_room(self) -> bool:
        model, judge, at_stage = self._senders.get("model"), self._senders.get("judge"), self._at_stage
        if judge and at_stage["judging"] >= judge.capacity + JUDGE_BACKLOG:
            return False
        lookahead = LOOKAHEAD_PER_DECODER * max(2, self._shared.media.workers)
        ahead = at_stage["preparing"] + at_stage["asking"] + at_stage["following"] * self._has_twins
        # Of a pool that runs share, each has a part by its size, and whatever the others leave unused.
        capacity, others = model.capacity if model else 0, self._shared.asking[model] - at_stage["asking"]
        part = capacity * len(self.plan.entries) / self._shared.questions[model]
        unused = capacity - others if at_stage["preparing"] < lookahead else 0
        return ahead < max(part, unused) + lookahead

    def _count(self, stage: Stage, change: int) -> None:
        self._at_stage[stage] += change
        if stage == "asking":
            self._shared.asking[self._senders.get("model")] += change

    def _move(self, started: _Started, stage: Stage) -> None:
        self._count(started.stage, -1)
        self._count(stage, 1)
        started.stage = stage
        self._room.set()

    def _finish(self, step: Step, task: asyncio.Task[None]) -> None:
        started = self._started.pop(task)
        self._count(started.stage, -1)
        if started.request:
            started.request.abandon()
        error = Halted() if task.cancelled() else task.exception()
        if error is None:
            try:
                self.tracker.settled(step)
            except RunStopped as stop:
                self.stall(stop)
            if self.tracker.precise_at is not None:
                self.close("model", "judge")
        elif isinstance(error, RunStopped):
            self.stall(error, started.role)
        elif isinstance(error, OutOfBudget):
            self._out_of_budget = True
            if self._feeder:
                self._feeder.cancel()
        elif not isinstance(error, Halted):
            self._crash = self._crash or error
            self.close("model", "judge")
        self._shared.admission.finish(self.plan, started.ticket)
        self._room.set()


def take_free_steps(plan: RunPlan, folder: FolderView, reuse: Reuse) -> None:
    """Copies what other folders hold and grades what needs no request, whatever is left of the budget."""
    if not folder.history.replies and not reuse.has_sources(plan):
        return
    for step in plan.todo(folder.history):
        due: Step | None = step
        while due:
            found: Any = reuse.find(plan, folder, due)
            if found is None and isinstance(due, Grade):
                found = _grade(due, folder.at(due.reply.offset)["text"])
                if isinstance(found, Request):
                    found = _read_again(folder, due, _asked(plan, found))
            if found is None:
                break
            folder.record(found)
            due = plan.next_step(folder.history, step.place, step.trial)


def _grade(step: Grade, reply: str) -> VerdictRecord | Request:
    """The record of the grader's verdict, or else what it must ask the judge. Reasoning is never graded."""
    answer = split_reasoning(reply)[0]
    found = step.grader.grade(step.entry.question, answer) if answer.strip() else None
    return found if isinstance(found, Request) else _record(step, _fields(found) or {"choice": NO_CHOICE})


def _read_again(folder: FolderView, step: Grade, asked: str) -> VerdictRecord | None:
    """From what the judge said in a batch that was collected later, or to another version of the grader."""
    earlier = folder.history.unread.get(step.key) or folder.history.said.get((step.reply.serial, asked))
    if earlier is None or earlier.offset is None:
        return None
    read = _read(step.grader, step.entry.question, text := folder.at(earlier.offset)["text"])
    return _record(step, read | {"text": text, "asked": asked}) if read else None


def _asked(plan: RunPlan, request: Request) -> str:
    texts = [part.text for part in request.parts if isinstance(part, Text)]
    judge = plan.graders.judge
    return digest(judge and (judge.settings.name, judge.request_settings), texts, length=12)


def _record(step: Grade, fields: dict[str, Any]) -> VerdictRecord:
    names = {"key": step.key, "question": step.entry.question.id, "grader": step.grader_id}
    return cast(VerdictRecord, {"type": "verdict", "time": time.time(), "attempt": None, **names, **fields})


def _read(grader: Grader, question: Question, judge_said: str) -> dict[str, Any]:
    return _fields(grader.read(question, judge_said))


def _fields(verdict: Verdict | None) -> dict[str, Any]:
    if verdict is None:
        return {}
    fields = {"choice": verdict.choice, "score": verdict.score, "value": verdict.value}
    return {name: value for name, value in fields.items() if value is not None}
