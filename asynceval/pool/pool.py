"""Getting one request answered by any of a model's endpoints."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Literal, TypeVar

from asynceval.core.errors import RunStopped, VideoError
from asynceval.core.reply import Action, Cause, Failure, Reply
from asynceval.core.request import Request, Text
from asynceval.pool.billing import Doubt
from asynceval.pool.concurrency import MOST
from asynceval.pool.dispatch import Demand, Dispatcher
from asynceval.pool.estimates import Estimator
from asynceval.pool.inquiry import Attempts, Inquiry
from asynceval.pool.member import Member, Slot
from asynceval.pool.oversize import Oversize, too_large
from asynceval.pool.quota import Cost
from asynceval.pool.redaction import Redactor
from asynceval.pool.retries import Tries, retry
from asynceval.pool.transport import TimeLimit, Transport
from asynceval.pool.unmetered import Unmetered
from asynceval.pool.uploads import FileClient, describe_uploads
from asynceval.pool.witnesses import PROBE, Witnesses
from asynceval.providers.base import Access, Dimension, FileApi, HttpResponse, Provider, ProviderError, Send

T = TypeVar("T")
FILE_CAUSES = (Cause.FILE_GONE, Cause.FILE_NOT_READY)
Wait = Literal["quota", "uploads", "retries"]


class Pool:
    def __init__(
        self,
        provider: Provider,
        members: Sequence[Member],
        transport: Transport,
        redactor: Redactor,
        notify: Callable[[str], None],
    ) -> None:
        self.rate_limited = 0
        """429s so far."""
        self._provider = provider
        self._model = provider.model
        self._members = members
        self._transport = transport
        self._redactor = redactor
        self._notify = notify
        self._dispatcher = Dispatcher(members, notify)
        self._unmetered = {
            member: Unmetered(provider.model, transport, redactor, self._dispatcher.sleep)
            for member in members
        }
        self._estimator = Estimator(provider.quota_rules, provider.model.max_output_tokens)
        self._witnesses = Witnesses(lambda: not any(member.up for member in members))
        self._doubt = Doubt()
        self._oversize = Oversize()
        self._waiting: Counter[Wait] = Counter()
        """Outside the queue: for an upload, or for the time of a retry."""
        self._limit = TimeLimit(self._model.timeout, self._model.flag("timeout"))
        self._clock = asyncio.get_running_loop().time

    @property
    def capacity(self) -> int:
        """The requests that it would keep in flight now, and those that wait to be tried again."""
        slots = sum(member.concurrency.limit for member in self._members if not member.retired) or 1
        return slots + min(self._waiting["quota"] + self._waiting["retries"], MOST)

    @property
    def waiting(self) -> dict[str, int]:
        """How many requests wait for each cause. A free slot is none, nor a retry while others are sent."""
        waits = {"quota": 0, "retries": 0}
        if not self.in_flight:
            waits = {"quota": self._waiting["quota"], "retries": self._waiting["retries"]}
        up = [member for member in self._members if member.up]
        if not up:
            waits["server to recover"] = (
                waits.pop("retries") + self._dispatcher.queued + self._witnesses.waiting
            )
        elif any(member.in_flight < member.concurrency.limit and not member.sending_bytes for member in up):
            waits["quota"] += self._dispatcher.queued
        waits[describe_uploads({member.uploads for member in self._members})] = self._waiting["uploads"]
        return {cause: count for cause, count in waits.items() if count}

    @property
    def in_flight(self) -> int:
        return sum(member.in_flight for member in self._members)

    @property
    def reported_limits(self) -> dict[Dimension, float]:
        """The first member's limits a minute, as its headers gave them."""
        return self._members[0].quota.reported

    def redact(self, text: str) -> str:
        return self._redactor.message(text)

    def redacted(self, result: Reply | Failure) -> Reply | Failure:
        """For the results of a batch. Those of `ask` already are."""
        return self._redactor.result(result)

    def halt(self) -> None:
        """Requests in flight finish; all others raise Halted."""
        self._dispatcher.halt()

    async def close(self) -> None:
        await self._dispatcher.close()

    async def ask(
        self,
        request: Request,
        attempts: Attempts,
        priority: int = 0,
        *,
        failed_before: bool = False,
        deadline: float = math.inf,
    ) -> Reply | Failure:
        """The final result. A lower priority goes first.

        No attempt takes longer than `deadline` seconds, and no fault is tried again after that time.
        Raises RunStopped once no member is usable, Halted after `halt`, and VideoError if media is gone.
        """
        if problem := self._provider.check(request):
            return Failure(action=Action.FAIL, cause=Cause.TOO_LARGE, message=problem)
        tokens = self._provider.estimate(request.shape).expected
        tries = Tries(self._model.max_attempts, failed_before)
        limit = (
            self._limit if deadline >= self._limit.seconds else TimeLimit(deadline, "the limit for a trial")
        )
        inquiry = Inquiry(request, attempts, priority, tokens, tries, limit, self._clock() + deadline)
        result = await self._attempt(inquiry)
        if isinstance(result, Reply):
            return result
        result = await retry(result, partial(self._attempt, inquiry), tries, partial(self._rest, inquiry))
        if isinstance(result, Failure) and self._witnesses.only_probes_succeed(tries):
            for member in self._members:
                member.retire(f"It answers a line of text, but fails every question: {result.message}")
                self._dispatcher.review(member)
        return result

    @contextmanager
    def _waiting_for(self, cause: Wait) -> Iterator[None]:
        self._waiting[cause] += 1
        try:
            yield
        finally:
            self._waiting[cause] -= 1

    async def _rest(self, inquiry: Inquiry, seconds: float) -> None:
        if not inquiry.rate_limited:
            seconds = min(seconds, inquiry.ends_at - self._clock())
        with self._waiting_for("quota" if inquiry.rate_limited else "retries"):
            await self._dispatcher.sleep(seconds)

    async def _attempt(self, inquiry: Inquiry) -> Reply | Failure:
        """One attempt at the request itself, after as many probes as it takes to find a witness."""
        witnesses, tries = self._witnesses, inquiry.tries
        while True:
            self._dispatcher.raise_if_ended()
            if not inquiry.ready:
                await inquiry.attempts.ready()
                inquiry.ready = True
            with ExitStack() as held:
                if witnesses.needed_by(tries):
                    async with witnesses.turn_to_probe(tries):
                        admitted = await self._admit(inquiry, held)
                else:
                    admitted = await self._admit(inquiry, held)
                if isinstance(admitted, Failure):
                    return admitted
                request, slot = admitted
                probe = witnesses.needed_by(tries)
                result = await self._send(inquiry, PROBE if probe else request, slot)
            if isinstance(result, Failure) and not inquiry.rate_limited and self._clock() >= inquiry.ends_at:
                tries.give_up()
                return result
            if not probe:
                return result

    async def _admit(self, inquiry: Inquiry, held: ExitStack) -> tuple[Request, Slot] | Failure:
        """The request as it is to be sent, and leave to send it, which lasts as long as `held`."""
        files, request, slot = self._provider.files, inquiry.request, None
        while slot is None:
            if files and files.wanted_for(inquiry.request):
                shunned = None if inquiry.rate_limited else inquiry.failed_at  # A 429 is not worth an upload.
                member = self._dispatcher.member_for_files(inquiry.request, shunned)
                held.enter_context(member.uploads.in_use(inquiry.request))
                member.pinned += 1
                try:
                    attached = await self._upload(inquiry, member, files)
                    if isinstance(attached, Failure):
                        return attached
                    request, slot = attached, await self._acquire(inquiry, 0, member)
                finally:
                    member.pinned -= 1
            else:
                size = sum(part.base64.size for part in request.parts if not isinstance(part, Text))
                other = inquiry.failed_at and self._dispatcher.other_member(inquiry.failed_at)
                slot = await self._acquire(inquiry, size, other)
        held.callback(self._dispatcher.release, slot)
        return request, slot

    def _acquire(self, inquiry: Inquiry, size: int, member: Member | None) -> Awaitable[Slot | None]:
        # While nothing is being answered, an untried question best shows whether the endpoint is at fault.
        faults = inquiry.tries.faults
        rank = faults if faults and any(each.health.in_doubt for each in self._members) else 0
        demand = Demand(partial(self._cost, inquiry), size, member)
        return self._dispatcher.acquire(demand, rank, inquiry.priority)

    async def _send(self, inquiry: Inquiry, request: Request, slot: Slot) -> Reply | Failure:
        member, probe = slot.member, request is PROBE
        http = self._provider.build(request, member.access)
        inquiry.begin(request if probe else None)
        began, serial = self._clock(), self._witnesses.sent()
        try:
            response = await self._transport.exchange(
                http, inquiry.limit, on_sent=partial(self._dispatcher.sent, slot)
            )
        except VideoError as error:
            lost = Failure(action=Action.FAIL, cause=Cause.VIDEO, message=str(error))
            inquiry.attempts.end(lost, self._clock() - began)
            raise
        finally:
            self._witnesses.ended(serial)
        now = self._clock()
        result = self._read(response, now - (slot.sent_at or began), probe=probe)
        inquiry.attempts.end(result, now - began)
        if isinstance(response, HttpResponse):
            member.quota.observe(self._provider.read_quota(response.headers, time.time()))
        if result.usage and result.usage.input and not probe:
            cost = self._estimator.settle(inquiry.tokens, request.cached, result.usage)
            member.quota.settle(slot.charge, cost)
        # A host that finds fault with a probe has at least read it.
        if isinstance(result, Reply) or (probe and (result.action is Action.FAIL or result.usage)):
            member.succeeded(slot, now)
            self._witnesses.answered(serial, probe=probe)
            self._oversize.answered(0 if probe else inquiry.tokens)
            self._dispatcher.answered()
        else:
            if result.cause is Cause.RATE_LIMIT and not probe and self._never_fits(inquiry, slot, now):
                result = too_large(result)
            self._failed(inquiry, request, slot, serial, result)
        return result

    def _never_fits(self, inquiry: Inquiry, slot: Slot, now: float) -> bool:
        """After a 429."""
        inquiry.first_refused = min(inquiry.first_refused, now)
        if slot.member.quota.holds_only(slot.charge):
            suspected = inquiry.tries.failed_before or slot.charge.cost[1] > slot.member.quota.tpm
            self._oversize.refused_alone(inquiry.tokens, now - inquiry.first_refused, suspected=suspected)
        return self._oversize.known(inquiry.tokens)

    def _cost(self, inquiry: Inquiry) -> Cost:
        if self._oversize.known(inquiry.tokens):
            return 1, 0, 0  # It will be refused, so no minute is emptied for it.
        return self._estimator.cost(inquiry.tokens, inquiry.request.cached)

    def _read(self, response: HttpResponse | Failure, waited: float, *, probe: bool) -> Reply | Failure:
        status = None if isinstance(response, Failure) else response.status
        result = response if isinstance(response, Failure) else self._provider.read(response)
        if isinstance(result, Failure):
            result = self._doubt.marked(result, status, waited)
        elif not probe and result.status != "blocked":
            self._doubt.answered(waited)
        return self.redacted(result)

    def _failed(self, inquiry: Inquiry, request: Request, slot: Slot, serial: int, failure: Failure) -> None:
        member, now, probe = slot.member, self._clock(), request is PROBE
        tries = Tries(1) if probe else inquiry.tries
        inquiry.failed_at = None if failure.cause in FILE_CAUSES else member
        inquiry.rate_limited = failure.cause is Cause.RATE_LIMIT and failure.action is Action.RETRY
        if inquiry.rate_limited:
            self.rate_limited += 1
            member.rate_limited(slot, failure, tries, now)
        elif (
            failure.cause is Cause.STREAM_ONLY
            and not inquiry.told_to_stream
            and self._provider.switch_to_streams()
        ):
            inquiry.told_to_stream = True
            member.health.passed_over(slot.serial)
            tries.excuse(0)
        elif failure.cause in FILE_CAUSES:
            member.uploads.doubt(request)
            tries.strike(failure)
        else:
            if failure.cause is Cause.TIMEOUT:
                member.concurrency.ended(slot.charge.time, now, timed_out=True)
            if not failure.maybe_billed and not failure.usage:
                member.quota.settle(slot.charge, (1, 0, 0))
            if member.is_fault(failure):
                self._witnesses.faulted(serial, failure, tries)
                member.faulted(slot, failure, tries, now, probe=probe)
            else:
                member.refused(slot.serial, failure, tries, now)
        self._dispatcher.review(member)

    async def _upload(self, inquiry: Inquiry, member: Member, files: FileApi) -> Request | Failure:
        attach = partial(member.uploads.attach, inquiry.request, self._file_client(member, files))
        with self._waiting_for("uploads"):
            result = await self._unmetered[member].persist(attach)
        if isinstance(result, Failure):
            member.upload_failed(result, inquiry.tries, self._clock())
            self._dispatcher.review(member)
        return result

    async def delete_uploads(self) -> None:
        """Delete the files that this owner has used, unless another still claims them."""
        if files := self._provider.files:
            for member in self._members:
                try:
                    await member.uploads.delete_all(self._file_client(member, files))
                except ProviderError as error:
                    self._notify(f"Some uploaded videos were left to expire at {member.name}: {error}")

    def _file_client(self, member: Member, files: FileApi) -> FileClient:
        send = self._unmetered[member].send
        return FileClient(files, send, member.access, self._dispatcher.sleep, self._limit)

    async def call(self, operation: Callable[[Send, Access], Awaitable[T]], *, repeatable: bool = True) -> T:
        """Run a step of a batch on the first member, outside the quota.

        Raises ProviderError, or RunStopped if the user must act. A step that is not `repeatable` is never
        tried again once it may have been served. The others are tried for the whole patience, since a day
        of polling is bound to meet a bad minute.
        """
        member = self._members[0]
        steps = self._unmetered[member]
        step = partial(operation, steps.send, member.access)
        result = await steps.persist(step, repeatable=repeatable, patient=repeatable)
        if not isinstance(result, Failure):
            return result
        if result.action is Action.STOP:
            raise RunStopped(self.redact(f"{member.name}: {member.explain(result)}"))
        raise ProviderError(result)
