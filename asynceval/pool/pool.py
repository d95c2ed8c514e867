"""Getting one request answered by any of a model's endpoints."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol, TypeVar

from asynceval.core.errors import RunStopped, VideoError
from asynceval.core.reply import Action, Cause, Failure, Reply
from asynceval.core.request import Request, Text
from asynceval.pool.dispatch import Demand, Dispatcher
from asynceval.pool.estimates import Estimator
from asynceval.pool.health import PROBE_SECONDS
from asynceval.pool.member import Member, Slot
from asynceval.pool.redaction import Redactor
from asynceval.pool.retries import Tries, retry
from asynceval.pool.transport import Transport
from asynceval.pool.unmetered import Unmetered, endpoints_doing
from asynceval.pool.uploads import FileClient
from asynceval.providers.base import Access, FileApi, HttpResponse, Provider, ProviderError, Send

T = TypeVar("T")
FILE_CAUSES = (Cause.FILE_GONE, Cause.FILE_NOT_READY)


class Attempts(Protocol):
    """The caller's part in each paid attempt. Whatever these raise passes through `Pool.ask`."""

    async def ready(self) -> None:
        """Before an attempt queues for quota, and not again until that attempt has ended."""

    def begin(self) -> None:
        """Just before bytes are sent. If it raises, nothing is."""

    def end(self, result: Reply | Failure, seconds: float) -> None:
        """As soon as a begun attempt ends, unless it was cancelled."""


@dataclass(slots=True)
class Job:
    request: Request
    attempts: Attempts
    priority: int
    tokens: int
    tries: Tries
    ready: bool = False
    failed_at: Member | None = None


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
        self._clock = asyncio.get_running_loop().time

    @property
    def capacity(self) -> int:
        """The requests that it would keep in flight now."""
        return sum(member.concurrency.limit for member in self._members if not member.retired) or 1

    @property
    def in_flight(self) -> int:
        return sum(member.in_flight for member in self._members)

    def redact(self, text: str) -> str:
        return self._redactor.message(text)

    def halt(self) -> None:
        """Requests in flight finish; all others raise Halted."""
        self._dispatcher.halt()

    async def close(self) -> None:
        await self._dispatcher.close()

    async def ask(
        self, request: Request, attempts: Attempts, priority: int = 0, *, failed_before: bool = False
    ) -> Reply | Failure:
        """The final result. A lower priority goes first.

        Raises RunStopped once no member is usable, Halted after `halt`, and VideoError if media is gone.
        """
        if problem := self._provider.check(request):
            return Failure(action=Action.FAIL, cause=Cause.TOO_LARGE, message=problem)
        tokens = self._provider.estimate(request.shape).expected
        job = Job(request, attempts, priority, tokens, Tries(self._model.max_attempts, failed_before))
        result = await self._attempt(job)
        if isinstance(result, Reply):
            return result
        return await retry(result, partial(self._attempt, job), job.tries, self._dispatcher.sleep)

    async def _attempt(self, job: Job) -> Reply | Failure:
        self._dispatcher.raise_if_ended()
        if not job.ready:
            await job.attempts.ready()
            job.ready = True
        files = self._provider.files
        while True:
            if files and files.wanted_for(job.request):
                member = self._member_for_files(job)
                member.pinned += 1
                try:
                    request = await self._upload(job, member, files)
                    if isinstance(request, Failure):
                        return request
                    slot = await self._acquire(job, 0, member)
                finally:
                    member.pinned -= 1
            else:
                request = job.request
                size = sum(part.base64.size for part in request.parts if not isinstance(part, Text))
                slot = await self._acquire(job, size, job.failed_at and self._other_member(job.failed_at))
            if slot:
                try:
                    return await self._send(job, request, slot)
                finally:
                    self._dispatcher.release(slot)

    def _acquire(self, job: Job, size: int, member: Member | None) -> Awaitable[Slot | None]:
        # While nothing is being answered, only an untried question can show whether the endpoint is at fault.
        in_doubt = job.tries.faults and any(each.health.in_doubt for each in self._members)
        demand = Demand(partial(self._estimator.cost, job.tokens, job.request.cached), size, member)
        return self._dispatcher.acquire(demand, job.tries.faults if in_doubt else 0, job.priority)

    async def _send(self, job: Job, request: Request, slot: Slot) -> Reply | Failure:
        http = self._provider.build(request, slot.member.access)
        job.attempts.begin()
        job.ready = False
        began = self._clock()
        try:
            response = await self._transport.exchange(
                http, self._model.timeout, on_sent=partial(self._dispatcher.sent, slot)
            )
        except VideoError as error:
            lost = Failure(action=Action.FAIL, cause=Cause.VIDEO, message=str(error))
            job.attempts.end(lost, self._clock() - began)
            raise
        read = response if isinstance(response, Failure) else self._provider.read(response)
        result, now = self._redactor.result(read), self._clock()
        job.attempts.end(result, now - began)
        member = slot.member
        if isinstance(response, HttpResponse):
            member.quota.observe(self._provider.read_quota(response.headers, time.time()))
        if result.usage and result.usage.input:
            member.quota.settle(slot.charge, self._estimator.settle(job.tokens, request.cached, result.usage))
        if isinstance(result, Reply):
            member.succeeded(slot, now)
            self._dispatcher.answered()
        else:
            self._failed(job, request, slot, result)
        return result

    def _failed(self, job: Job, request: Request, slot: Slot, failure: Failure) -> None:
        member, now = slot.member, self._clock()
        if failure.cause is Cause.RATE_LIMIT and failure.action is Action.RETRY:
            self.rate_limited += 1
            member.rate_limited(slot, failure, job.tries, now)
        elif failure.cause in FILE_CAUSES:
            member.uploads.doubt(request)
            job.tries.strike(failure)
        else:
            if failure.cause is Cause.TIMEOUT:
                member.concurrency.ended(slot.charge.time, now, timed_out=True)
            if not failure.maybe_billed and not failure.usage:
                member.quota.settle(slot.charge, (1, 0, 0))
            member.failed(slot.serial, failure, job.tries, now)
            job.failed_at = member
        self._dispatcher.review(member)

    def _other_member(self, failed_at: Member) -> Member | None:
        """A broken member fails fast and so is always free: left to itself it would take every retry."""
        now = self._clock()
        others = [member for member in self._members if member is not failed_at and member.opens_at() <= now]
        return random.choice(others) if others else None

    def _member_for_files(self, job: Job) -> Member:
        """An upload belongs to one key, so a video's questions go where it already is."""
        now = self._clock()
        return min(
            self._members,
            key=lambda member: (
                max(now, member.opens_at()),
                member is job.failed_at,
                not member.uploads.holds(job.request),
                member.pinned + member.in_flight,
            ),
        )

    async def _upload(self, job: Job, member: Member, files: FileApi) -> Request | Failure:
        attach = partial(member.uploads.attach, job.request, self._file_client(member, files))
        result = await self._unmetered[member].persist(attach)
        if not isinstance(result, Failure):
            return result
        now = self._clock()
        if result.cause is Cause.VIDEO:
            job.tries.give_up()
        elif result.action is Action.STOP or (result.action is Action.RETRY and endpoints_doing(result)):
            member.stop(result, now)
            job.tries.excuse(0 if member.retired else min(member.opens_at() - now, PROBE_SECONDS))
        else:
            member.failed(member.health.sent(now), replace(result, action=Action.FAIL), job.tries, now)
        self._dispatcher.review(member)
        return result

    async def delete_uploads(self) -> None:
        """Delete the files that were uploaded with this pool's keys through this cache folder."""
        if files := self._provider.files:
            for member in self._members:
                try:
                    await member.uploads.delete_all(self._file_client(member, files))
                except ProviderError as error:
                    self._notify(f"Some uploaded videos were left to expire at {member.name}: {error}")

    def _file_client(self, member: Member, files: FileApi) -> FileClient:
        send = self._unmetered[member].send
        return FileClient(files, send, member.access, self._dispatcher.sleep, self._model.timeout)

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
