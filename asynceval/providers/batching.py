"""What the batch APIs have in common."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import ClassVar
from urllib.parse import urlencode

from asynceval.core.reply import Action, Cause, Failure, Reply
from asynceval.core.request import Blob
from asynceval.providers.base import WHOLE_BATCH, Access, Body, ProviderError, Send
from asynceval.providers.bodies import Json
from asynceval.providers.error_bodies import error_in
from asynceval.providers.error_rules import BAD_REQUEST, QUEUE_FULL, Remedy, Rule, classify
from asynceval.providers.json_provider import JsonProvider
from asynceval.providers.limits import MB
from asynceval.providers.options import BatchOptions
from asynceval.providers.parsing import string, tables
from asynceval.providers.steps import Steps, json_object, required

Results = dict[str, Reply | Failure]

_CLOCK_SKEW = 600
"""Seconds by which the provider's clock may be behind ours."""
_LOOKS_FOR_RESULTS = 30
"""How often a batch that has ended is polled for results that its counts promise."""
_NO_SUCH_BATCH = Remedy(
    Action.STOP, Cause.REQUEST, "The batch or its route was not found: check the key and base URL."
)
_RULES = (
    Rule(_NO_SUCH_BATCH, (404,)),
    Rule(QUEUE_FULL, code="(token|request)_limit_exceeded|.*enqueued.*|.*concurrent.*batch.*"),
    Rule(QUEUE_FULL, (400, 429), message=r"enqueued|\bqueue\b|concurrent batch"),
)


def joined(entries: Sequence[Body], separator: bytes) -> list[bytes | Blob]:
    pieces: list[bytes | Blob] = []
    for entry in entries:
        pieces += (*entry, separator)
    return pieces[:-1]


def not_served(state: str) -> Failure:
    return Failure(
        action=Action.RETRY, cause=Cause.EXPIRED, message=f"The batch ended before this was served ({state})."
    )


class Batches(ABC):
    """The shared half of a BatchApi."""

    most_requests: ClassVar[int]
    most_bytes: ClassVar[int]
    id_field: ClassVar[str] = "custom_id"

    def __init__(self, provider: JsonProvider, options: BatchOptions) -> None:
        self.provider = provider
        self.max_requests = options.batch_max_requests or self.most_requests
        # A megabyte holds the separators and the envelope of the fullest batch.
        self.max_bytes = int(options.batch_max_mb * MB) if options.batch_max_mb else self.most_bytes - MB
        self._looks: Counter[str] = Counter()

    def steps(self, send: Send, access: Access) -> Steps:
        return Steps(self.provider, send, access, _RULES)

    @abstractmethod
    def result(self, line: Json) -> Reply | Failure:
        """Of one line of a batch's output."""

    def failure(self, error: object) -> Reply | Failure:
        return self.provider.classify(error_in(error))

    def whole_failure(self, data: object) -> Failure:
        error, model = error_in(data), self.provider.model
        result = classify(error, model, (*_RULES[1:], *self.provider.error_rules))
        return result if isinstance(result, Failure) else BAD_REQUEST.failure(error, model)

    def complete(self, batch_id: str, results: Results, served: int) -> Results | None:
        """None while a batch that has ended shows fewer results than it `served`: its files can lag."""
        if len(results) >= served:
            return results
        self._looks[batch_id] += 1
        if self._looks[batch_id] < _LOOKS_FOR_RESULTS:
            return None
        problem = f"The batch {batch_id} has ended, but the results of requests that it served are missing."
        lost = Failure(action=Action.FAIL, cause=Cause.MALFORMED, message=problem, maybe_billed=True)
        if not results:
            raise ProviderError(lost)  # It stays open, so that a later run can still collect it.
        return results | {WHOLE_BATCH: lost}

    async def start(self, steps: Steps, path: str, batch: Json, id_field: str, file_path: str) -> str:
        """Start a batch on an uploaded file, which a refusal must not leave behind."""
        try:
            return await steps.create(path, batch, id_field)
        except ProviderError as error:
            if not error.failure.maybe_billed:
                await self.discard(steps, file_path)
            raise

    async def collect(self, steps: Steps, path: str) -> Results:
        """A damaged line fails the download: skipping it would have its reply bought again."""
        try:
            content = await steps.download(path)
        except ProviderError as error:
            if error.failure.status == 404:
                return {}  # A file can be named before it is there.
            raise
        lines = (json_object(line) for line in content.split(b"\n") if line.strip())
        return {required(line, self.id_field): self.result(line) for line in lines}

    async def discard(self, steps: Steps, path: str) -> None:
        """Free the storage of a batch's input. Failing to must not lose its results."""
        with suppress(ProviderError):
            await steps.delete(path)


def is_before(created: float | None, since: float) -> bool:
    return created is not None and created < since - _CLOCK_SKEW


async def listed(steps: Steps, path: str, cursor_name: str) -> AsyncIterator[Json]:
    """The items of a list that is paged by the last id, newest first."""
    query = {"limit": "100"}
    while True:
        page = await steps.get(f"{path}?{urlencode(query)}")
        items = tables(page.get("data"))
        for item in items:
            yield item
        last = string(items[-1].get("id")) if items else None
        if not page.get("has_more") or not last or last == query.get(cursor_name):
            return
        query[cursor_name] = last
