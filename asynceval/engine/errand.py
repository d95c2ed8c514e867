"""One question's way from its frames to its verdict."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol

from asynceval.core.errors import Halted, RunStopped, VideoError
from asynceval.core.question import Question
from asynceval.core.records import NO_CHOICE, RULES
from asynceval.core.reply import Cause, Failure, Reply
from asynceval.core.request import Request
from asynceval.core.text import dollars, well_formed
from asynceval.engine.budget import Budget, OutOfBudget, Ticket
from asynceval.engine.costing import judging_worst_case
from asynceval.engine.exchange import Exchange, record_giving_up
from asynceval.engine.priming import Prefix, cacheable_tokens
from asynceval.engine.run import Job, Run
from asynceval.scoring.choices import extract_choice

VERDICT_TRIES = 3
_READ_ON_THE_LOOP = 20_000
"""Characters. Reading a longer reply could stall the requests in flight."""

Stage = Literal["preparing", "following", "asking", "judging"]


class Dispatcher(Protocol):
    """A pool, or a batcher."""

    @property
    def capacity(self) -> int: ...

    async def ask(
        self, request: Request, attempts: Exchange, priority: int = 0, *, failed_before: bool = False
    ) -> Reply | Failure: ...


@dataclass
class Desk:
    """What the errands of one run share."""

    run: Run
    budget: Budget
    on_move: Callable[[], None]
    on_reply: Callable[[Reply], None]
    model: Dispatcher | None = None
    judge: Dispatcher | None = None
    prefixes: dict[str, Prefix] = field(default_factory=dict)
    at_stage: dict[Stage, int] = field(
        default_factory=lambda: {"preparing": 0, "following": 0, "asking": 0, "judging": 0}
    )
    closed: set[str] = field(default_factory=set)
    """The roles that nothing more may be sent to."""


class Errand:
    __slots__ = ("_desk", "_order", "exchange", "job", "stage", "ticket")

    def __init__(self, desk: Desk, job: Job, ticket: Ticket, order: int) -> None:
        self.job, self.ticket = job, ticket
        self.exchange: Exchange | None = None
        self.stage: Stage = "preparing"
        self._desk, self._order = desk, order
        desk.at_stage["preparing"] += 1
        ticket.resume()

    async def run(self) -> None:
        """Raises RunStopped, Halted or OutOfBudget if the question has to be left for another time."""
        run, text = self._desk.run, None
        if run.needs_reply(self.job):
            reply = await self._get_reply()
            if reply is None:
                return
            self._desk.on_reply(reply)
            text = well_formed(reply.text)
        await self._grade(text)

    def leave(self) -> None:
        self._desk.at_stage[self.stage] -= 1
        if self.exchange:
            self.exchange.abandon()

    def _move(self, stage: Stage) -> None:
        self._desk.at_stage[self.stage] -= 1
        self._desk.at_stage[stage] += 1
        self.stage = stage
        self._desk.on_move()

    async def _get_reply(self) -> Reply | None:
        run, (entry, trial) = self._desk.run, self.job
        assert run.composer
        if not run.composer.shows_video(entry.question):
            return await self._ask_model(run.composer.text_request(entry.question), [])
        key = entry.reply_key(trial)
        try:
            async with AsyncExitStack() as leases:
                request, times = await run.composer.request(entry.question, trial, leases)
                prefix = self._desk.prefixes.pop(key, None)
                if prefix and cacheable_tokens(run.composer.party.provider, request.shape):
                    return await self._ask_in_turn(request, times, prefix)
                return await self._ask_model(request, times)
        except VideoError as error:
            record_giving_up(run.folder, "model", entry.question.id, key, Cause.VIDEO, str(error))
            return None

    async def _ask_in_turn(self, request: Request, times: list[list[float]], prefix: Prefix) -> Reply | None:
        if prefix.being_written:
            self._move("following")
        if not await prefix.take_turn():
            return await self._ask_model(replace(request, cache_key=prefix.key, cached=True), times)
        reply = None
        try:
            # A leader that has to wait for money lets the others go, as it may need their refunds.
            marked = replace(request, cache_key=prefix.key)
            reply = await self._ask_model(marked, times, lambda: prefix.release(warm=True))
        finally:
            prefix.release(warm=reply is not None)
        return reply

    async def _ask_model(
        self, request: Request, times: list[list[float]], before_waiting: Callable[[], None] | None = None
    ) -> Reply | None:
        desk, (entry, trial) = self._desk, self.job
        assert desk.run.composer
        assert desk.model
        party = desk.run.composer.party
        self._move("asking")
        exchange = Exchange(
            desk.run.folder,
            party,
            desk.budget,
            self.ticket,
            question=entry.question.id,
            key=entry.reply_key(trial),
            context={"max_output_tokens": party.model.max_output_tokens, "frames": times},
            worst=party.worst_case(request.shape) if party.tariff else None,
            keep_back=judging_worst_case(desk.run, entry.question) if desk.budget.limited else 0.0,
            before_waiting=before_waiting,
        )
        return await self._send(desk.model, request, exchange)

    async def _send(self, dispatcher: Dispatcher, request: Request, exchange: Exchange) -> Reply | None:
        if exchange.party.role in self._desk.closed:
            raise Halted
        self.exchange = exchange
        try:
            result = await dispatcher.ask(
                request, exchange, self._order, failed_before=exchange.failed_before
            )
        except RunStopped as error:
            message = exchange.party.with_flags(str(error))
            if exchange.party.role == "judge":
                message = (
                    f"The judge stopped. The replies are kept, and are judged on the next run. {message}"
                )
            raise RunStopped(message) from None
        except OutOfBudget:
            if exchange.failure:
                cap = dollars(self._desk.budget.cap)
                exchange.give_up(Cause.BUDGET, f"{exchange.failure.message} (a retry would not fit in {cap})")
            raise
        if isinstance(result, Reply):
            return result
        exchange.give_up(result.cause, exchange.party.with_flags(result.message))
        return None

    async def _grade(self, text: str | None) -> None:
        run, (entry, trial) = self._desk.run, self.job
        folder, question = run.folder, entry.question
        reply = folder.history.replies[entry.reply_key(trial)]
        if reply.status != "answered":
            return
        text = folder.text_of(reply) if text is None else text
        extraction = run.judging.grading["extraction"]
        if question.options and extraction != "judge":
            key = entry.verdict_key(reply.serial, RULES)
            if key not in folder.history.verdicts:
                if len(text) > _READ_ON_THE_LOOP:
                    choice = await asyncio.to_thread(extract_choice, text, question.options)
                else:
                    choice = extract_choice(text, question.options)
                folder.record(
                    {
                        "type": "verdict",
                        "time": time.time(),
                        "attempt": None,
                        "key": key,
                        "question": question.id,
                        "grader": RULES,
                        "choice": choice or NO_CHOICE,
                    }
                )
            if extraction == "rules" or folder.history.verdicts[key].choice != NO_CHOICE:
                return
        await self._ask_judge(question, text, entry.verdict_key(reply.serial, run.judging.grading["grader"]))

    async def _ask_judge(self, question: Question, text: str, key: str) -> None:
        desk, run = self._desk, self._desk.run
        assert desk.judge
        self._move("judging")
        request, exchange = judge_exchange(run, desk.budget, self.ticket, question, text, key)
        for _ in range(VERDICT_TRIES):
            if key in run.folder.history.verdicts:
                return
            verdict = await self._send(desk.judge, request, exchange)
            if verdict is None:
                return
        if key not in run.folder.history.verdicts:
            assert verdict
            cut_off = verdict.status == "truncated"
            why = (
                "it was cut off: raise --judge-max-output-tokens"
                if cut_off
                else f"it said {verdict.text[:80]!r}"
            )
            exchange.give_up(
                Cause.MALFORMED, f"the judge gave no readable verdict in {VERDICT_TRIES} tries; {why}"
            )


def judge_exchange(
    run: Run, budget: Budget, ticket: Ticket, question: Question, reply: str, key: str
) -> tuple[Request, Exchange]:
    judge = run.judging.judge
    assert judge
    request = run.judging.request(question, reply)
    context = {"grader": run.judging.grading["grader"], "letters": list(question.options or ())}
    worst = judge.worst_case(request.shape)
    return request, Exchange(
        run.folder, judge, budget, ticket, question=question.id, key=key, context=context, worst=worst
    )
