"""Signing requests with tokens that expire. They are fetched in a thread, by one request for all."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from asynceval.core.reply import Action, Cause, Failure
from asynceval.core.text import printable
from asynceval.pool.redaction import Redactor
from asynceval.providers.base import Credential, HttpRequest, HttpResponse, Token

RENEWAL_MARGIN = 300.0
"""Seconds before its expiry at which a token is renewed; also the age, if the expiry is not known."""
SHORTEST_RENEWAL = 2.0
PROMPT_REFUSAL = 5.0
"""A later refusal may follow work that was billed, so sending it again must be a new attempt."""
Exchange = Callable[[HttpRequest], Awaitable[HttpResponse | Failure]]


@dataclass(slots=True)
class _Held:
    token: Token | None = None
    renew_at: float = -math.inf
    refused: bool = False
    failure: Failure | None = None
    """Of the last renewal."""
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class Signer:
    def __init__(self, redactor: Redactor, clock: Callable[[], float] = time.time) -> None:
        """The clock is the calendar's, by which tokens expire while a machine sleeps."""
        self._redactor = redactor
        self._clock = clock
        self._held: defaultdict[str, _Held] = defaultdict(_Held)

    async def send(
        self, request: HttpRequest, credential: Credential, exchange: Exchange
    ) -> HttpResponse | Failure:
        """A request that is refused at once is sent once more, with a new token."""
        held = self._held[credential.identity]
        for _ in range(2):
            token = await self._token(credential, held)
            if isinstance(token, Failure):
                return token
            signed = await asyncio.to_thread(credential.sign, request, token)
            sent = self._clock()
            response = await exchange(signed)
            if isinstance(response, Failure) or not credential.was_refused(response):
                break
            if held.token is token and not held.refused:
                held.refused, held.renew_at = True, -math.inf
            if self._clock() - sent > PROMPT_REFUSAL:
                break
        return response

    async def _token(self, credential: Credential, held: _Held) -> Token | Failure:
        async with held.lock:
            if self._clock() >= held.renew_at:
                await self._renew(credential, held)
        token = held.token
        is_usable = token and not held.refused and self._clock() < (token.expires or math.inf)
        # While a renewal fails, the old token may still be good.
        result = token if is_usable else held.failure or token
        assert result
        return result

    async def _renew(self, credential: Credential, held: _Held) -> None:
        try:
            token = await asyncio.to_thread(credential.fetch)
        except Exception as error:  # Each library has errors of its own.
            held.failure = self._failure(credential, error, has_worked=held.token is not None)
            held.renew_at = self._clock() + SHORTEST_RENEWAL
            return
        for secret in (token.value, token.key_id, token.session):
            self._redactor.add(secret)
        now = self._clock()
        life = token.expires - now if token.expires else 2 * RENEWAL_MARGIN
        held.token, held.refused, held.failure = token, False, None
        held.renew_at = now + max(life - RENEWAL_MARGIN, life / 2, SHORTEST_RENEWAL)

    def _failure(self, credential: Credential, error: Exception, *, has_worked: bool) -> Failure:
        said = " ".join(self._redactor.message(str(error)).split()[:80]).rstrip(".")
        message = printable(f"No token from {credential.source}: {said}.")
        if has_worked:  # Then it is more likely down than wrong.
            return Failure(action=Action.RETRY, cause=Cause.NETWORK, message=message)
        return Failure(action=Action.STOP, cause=Cause.AUTH, message=message)
