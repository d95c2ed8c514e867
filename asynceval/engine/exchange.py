"""Pays for and journals the attempts at one request, as the pool or a batch makes them."""

import time
from collections.abc import Callable
from typing import Any

from asynceval.core.errors import Halted
from asynceval.core.records import AttemptRecord, Role
from asynceval.core.reply import Action, Cause, Failure, Reply, Usage
from asynceval.core.text import well_formed
from asynceval.engine.budget import Budget, OutOfBudget, Ticket
from asynceval.engine.party import Party
from asynceval.scoring.verdicts import read_choice, read_score
from asynceval.store.writing import RunFolder


class Exchange:
    def __init__(
        self,
        folder: RunFolder,
        party: Party,
        budget: Budget,
        ticket: Ticket,
        *,
        question: str,
        key: str,
        context: dict[str, Any],
        worst: float | None,
        keep_back: float = 0.0,
        before_waiting: Callable[[], None] | None = None,
    ) -> None:
        self.party = party
        self.attempt: AttemptRecord | None = None
        """The one in flight."""
        self.failure: Failure | None = None
        """How the last attempt ended, if it failed."""
        self.halted = False
        self.failed_before = key in folder.history.given_up
        self._folder, self._budget, self._ticket = folder, budget, ticket
        self._question, self._key, self._context = question, key, context
        self._worst, self._keep_back, self._before_waiting = worst, keep_back, before_waiting

    async def ready(self) -> None:
        if self.halted:
            raise Halted
        if not self._ticket.try_hold(self._needed):
            if self._before_waiting:
                self._before_waiting()
            await self._ticket.wait_to_hold(self._needed)

    def begin(self, batch: str | None = None) -> None:
        if self.halted:
            raise Halted
        if not self._ticket.try_hold(self._needed):  # An overrun can raise it while the request is queued.
            raise OutOfBudget
        history = self._folder.history
        margin = history.overrun[self.party.role]
        attempt: AttemptRecord = {
            "type": "attempt",
            "time": time.time(),
            "attempt": history.next_number(),
            "role": self.party.role,
            "key": self._key,
            "question": self._question,
            "reserved": None if self._worst is None else self._worst * margin,
        }
        if margin != 1:
            attempt["margin"] = margin
        if batch:
            attempt.update({"batch": batch, "sent_to": self.party.model.name, "context": self._context})
        self._folder.record_attempt(attempt)
        self._ticket.hand_over(attempt["reserved"] or 0.0)
        self.attempt = attempt

    def end(self, result: Reply | Failure, seconds: float) -> None:
        attempt, self.attempt = self.attempt, None
        assert attempt
        settle(self._folder, self.party, attempt, self._context, result, seconds)
        self.failure = result if isinstance(result, Failure) else None
        if self.failure and self.failure.action is not Action.FAIL:
            self._ticket.try_hold(self._needed)  # The retry has first claim on its own refund.
        if self._budget.limited:
            self._budget.review()

    def abandon(self) -> None:
        """A request that is cancelled in flight may still be billed. A batch is collected later."""
        if self.attempt and "batch" not in self.attempt:
            message = "interrupted while in flight"
            lost = Failure(action=Action.FAIL, cause=Cause.INTERRUPTED, message=message, maybe_billed=True)
            self.end(lost, time.time() - self.attempt["time"])
            self.give_up(Cause.INTERRUPTED, message)

    def give_up(self, cause: Cause, message: str) -> None:
        record_giving_up(self._folder, self.party.role, self._question, self._key, cause, message)

    @property
    def _needed(self) -> float:
        overrun = self._folder.history.overrun
        return (self._worst or 0.0) * overrun[self.party.role] + self._keep_back * overrun["judge"]


def settle(
    folder: RunFolder,
    party: Party,
    attempt: AttemptRecord,
    context: dict[str, Any],
    result: Reply | Failure,
    seconds: float,
) -> None:
    record: Any = {
        "type": "failure" if isinstance(result, Failure) else "reply" if party.role == "model" else "verdict",
        "time": time.time(),
        "attempt": attempt["attempt"],
        "key": attempt["key"],
        "question": attempt["question"],
        "cost": party.cost(result, batch="batch" in attempt),
        "latency": round(seconds, 4),
    }
    if result.usage:
        record["usage"] = {name: count for name in Usage.__slots__ if (count := getattr(result.usage, name))}
    if isinstance(result, Failure):
        record.update(
            role=party.role,
            cause=result.cause,
            message=well_formed(result.message),
            status=result.status,
            final=False,
        )
    elif party.role == "model":
        record.update(
            context,
            serial=attempt["attempt"],
            status=result.status,
            text=well_formed(result.text),
            finish=result.finish,
            model=result.model,
            request_id=result.request_id,
        )
    else:
        record.update(
            grader=context["grader"],
            text=well_formed(result.text),
            model=result.model,
            request_id=result.request_id,
        )
        if result.status == "answered":
            record.update(_read_verdict(result.text, context["letters"]))
    folder.record(record)


def record_giving_up(
    folder: RunFolder, role: Role, question: str, key: str, cause: Cause, message: str
) -> None:
    folder.record(
        {
            "type": "failure",
            "time": time.time(),
            "attempt": None,
            "role": role,
            "key": key,
            "question": question,
            "cause": cause,
            "message": well_formed(message),
            "final": True,
        }
    )


def _read_verdict(text: str, letters: list[str]) -> dict[str, Any]:
    name, value = ("choice", read_choice(text, letters)) if letters else ("score", read_score(text))
    return {} if value is None else {name: value}
