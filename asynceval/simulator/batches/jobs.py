"""A batch in terms that no provider owns: requests that are answered later, at half price."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal

import orjson

from asynceval.simulator import faults
from asynceval.simulator.exchange import Rejection, happens
from asynceval.simulator.host import MB, Host
from asynceval.simulator.ledger import Entry
from asynceval.simulator.protocols.base import Headers, Json, Protocol, json_object

DAY = 86_400
State = Literal["running", "succeeded", "errored", "expired", "cancelled"]


@dataclass
class Item:
    id: str
    request: Json
    state: State = "running"
    status: int = 0
    result: Json = field(default_factory=dict)
    entry: Entry | None = None


@dataclass(kw_only=True)
class Job:
    protocol: Protocol
    headers: Headers
    items: list[Item]
    details: Json = field(default_factory=dict)
    """What the provider's own description of the batch needs."""
    model: str | None = None
    expires_whole: bool = False
    id: str = field(default_factory=lambda: secrets.token_hex(10))
    created: float = field(default_factory=time.time)
    ended: float | None = None
    refusal: Rejection | None = None
    """Why it was accepted and then failed as a whole."""
    late_polls: int = 0
    """How many more polls will find it ended, but without its output."""
    cancelled: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def owner(self) -> str:
        return self.protocol.key(self.headers)

    def count(self, state: State) -> int:
        return sum(item.state == state for item in self.items)

    def poll(self) -> bool:
        """Count a look at this batch, and say whether it finds the output."""
        if self.ended is not None and self.late_polls:
            self.late_polls -= 1
            return False
        return self.has_output

    @property
    def has_output(self) -> bool:
        return self.ended is not None and not self.late_polls

    def mark_delivered(self) -> None:
        for item in self.items:
            if item.entry is not None and item.state == "succeeded" and not item.entry.fault:
                item.entry.delivered = True


class Jobs:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._jobs: dict[str, Job] = {}
        self._tasks: list[asyncio.Task[None]] = []

    def check_size(self, protocol: Protocol, size: int) -> None:
        limit = self._host.settings().max_batch_mb
        limit = protocol.max_batch_mb if limit is None else limit
        if size > limit * MB:
            raise Rejection("too_large", f"The batch exceeds the maximum size of {limit:g} MB.")

    def submit(self, job: Job, max_items: int, on_end: Callable[[Job], None] = lambda _: None) -> Job:
        self._host.check_credit(job.model)
        if not 1 <= len(job.items) <= max_items:
            raise Rejection("invalid", f"A batch holds from 1 to {max_items} requests.")
        if len({item.id for item in job.items}) < len(job.items):
            raise Rejection("invalid", "The ids in a batch must be unique.", code="duplicate_custom_id")
        settings = self._host.settings(job.model or str(job.items[0].request.get("model")))
        self._host.ledger.batches += 1
        queued = sum(len(each.items) for each in self.owned_by(job.owner, job.protocol) if each.ended is None)
        if settings.batch_queue is not None and queued + len(job.items) > settings.batch_queue:
            message = "The limit of enqueued tokens is reached. Try again when some batches have ended."
            job.refusal = Rejection("queue_full", message, code="token_limit_exceeded")
            if not job.protocol.fails_batch_later:
                raise job.refusal
            job.items = []
        else:
            job.late_polls = settings.batch_late_polls
        self._jobs[job.id] = job
        self._tasks.append(asyncio.create_task(self._run(job, len(self._jobs), on_end)))
        return job

    def owned_by(self, key: str, *protocols: Protocol) -> list[Job]:
        """Newest first."""
        return [
            job for job in reversed(self._jobs.values()) if job.owner == key and job.protocol in protocols
        ]

    def find(self, key: str, job_id: str, *protocols: Protocol) -> Job:
        job = self._jobs.get(job_id.rpartition("_")[2])
        if job is None or job.owner != key or job.protocol not in protocols:
            raise Rejection("missing", f"No batch has the id {job_id}.")
        return job

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _run(self, job: Job, number: int, on_end: Callable[[Job], None]) -> None:
        seconds = 0 if job.refusal else self._host.settings(job.model).batch_seconds
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(job.cancelled.wait(), seconds)
        for place, item in enumerate(job.items):
            if (
                place == 0 or not job.expires_whole
            ):  # A change of settings must not split a whole batch's fate.
                settings = self._host.settings(job.model or str(item.request.get("model")))
            which = 0 if job.expires_whole else place
            if job.cancelled.is_set():
                item.state = "cancelled"
            elif happens(settings.batch_expiry_rate, "expiry", settings.seed, number, which):
                item.state = "expired"
            else:
                await self._answer(job, item)
            item.request = {}
            await asyncio.sleep(0)
        # Results come back in another order, so that matching them by position goes wrong.
        job.items.reverse()
        on_end(job)
        job.ended = time.time()

    async def _answer(self, job: Job, item: Item) -> None:
        host, protocol = self._host, job.protocol
        entry = item.entry = host.ledger.open(host.now(), protocol.name, job.owner, job.id)
        try:
            prompt = protocol.read(item.request, job.headers, job.model)
            attempt = host.receive(entry, prompt)
            host.check_access(job.owner, prompt.model)
            fault = faults.draw(host.settings(prompt.model), prompt, attempt)
            if fault and fault not in faults.BAD_ANSWERS:
                entry.fault = "server-error"
                raise faults.server_error()
            prompt = host.trimmed(protocol, prompt)
            usage = host.admit(protocol, job.owner, prompt, len(orjson.dumps(item.request)), latency=None)
            answer = await host.answer(protocol, job.owner, prompt, usage, entry, attempt)
            entry.fault = fault
            item.state, item.status = "succeeded", 200
            item.result = protocol.reply(faults.spoilt(answer, fault))
        except Rejection as rejection:
            item.state, entry.error = "errored", rejection.reason
            item.status, item.result = protocol.error(rejection)
        entry.status = item.status


def read_lines(data: bytes) -> list[Json]:
    return [json_object(line) for line in data.splitlines() if line.strip()]


def write_lines(lines: Iterable[Json]) -> bytes:
    return b"".join(orjson.dumps(line) + b"\n" for line in lines)
