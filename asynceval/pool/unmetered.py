"""Steps of uploads and batches, which draw on no quota and are not journalled."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from asynceval.core.reply import Action, Cause, Failure
from asynceval.core.settings import Model
from asynceval.pool.health import FREE_RETRIES, passing_stop, unreachable
from asynceval.pool.redaction import Redactor
from asynceval.pool.retries import Sleep, Tries, backoff, believable_hint, retry
from asynceval.pool.transport import DOWNLOAD_BYTES, TimeLimit, Transport
from asynceval.providers.base import HttpRequest, HttpResponse, ProviderError

T = TypeVar("T")


def endpoints_doing(failure: Failure) -> bool:
    return failure.cause is Cause.RATE_LIMIT or unreachable(failure) or failure.status in (502, 503, 529)


class Unmetered:
    """For one endpoint."""

    def __init__(self, model: Model, transport: Transport, redactor: Redactor, sleep: Sleep) -> None:
        self._model = model
        self._transport = transport
        self._redactor = redactor
        self._sleep = sleep
        self._limit = TimeLimit(model.timeout, model.flag("timeout"))
        self._reached = self._served = False

    async def send(self, request: HttpRequest) -> HttpResponse:
        response = await self._transport.exchange(request, self._limit, max_bytes=DOWNLOAD_BYTES)
        if isinstance(response, Failure):
            raise ProviderError(self._redactor.failure(response))
        self._reached = self._reached or response.status < 500
        self._served = self._served or response.status < 300
        return response

    async def persist(
        self, step: Callable[[], Awaitable[T]], *, repeatable: bool = True, patient: bool = False
    ) -> T | Failure:
        """An outage is waited out only at an address that has been seen to work.

        For a `patient` step, any failure that may pass counts as an outage.
        """
        clock = asyncio.get_running_loop().time
        tries, deadline = Tries(self._model.max_attempts), clock() + self._model.patience

        async def attempt() -> T | Failure:
            try:
                return await step()
            except ProviderError as error:
                failure = self._redactor.failure(error.failure)
            if self._served and passing_stop(failure):
                tries.strike(failure)
            elif (
                failure.action is not Action.RETRY
                or failure.cause is Cause.QUEUE_FULL
                or (failure.maybe_billed and not repeatable)
            ):
                tries.give_up()
            elif self._reached and clock() < deadline and (patient or endpoints_doing(failure)):
                tries.excuse((believable_hint(failure) or 0) + backoff(tries.excused + 1, FREE_RETRIES[1]))
            else:
                tries.strike(failure)
            return failure

        first = await attempt()
        return await retry(first, attempt, tries, self._sleep) if isinstance(first, Failure) else first
