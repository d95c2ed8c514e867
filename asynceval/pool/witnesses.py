"""Telling a bad question from a bad endpoint, by whether other requests are answered meanwhile."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from asynceval.core.reply import Failure
from asynceval.core.request import Request, Text
from asynceval.pool.retries import Tries

PROBE = Request([Text("Reply with OK.")])
"""Sent when nothing else is left that could show whether an endpoint works."""
UNWITNESSED_FAULTS = 2
"""A request that fails this often with nothing answered in between waits until something is."""
MOST_FAILED_AMONG_PROBES = 32


class Witnesses:
    """Numbers a pool's attempts as they are sent: errors come back sooner than replies."""

    def __init__(self, all_down: Callable[[], bool]) -> None:
        self._all_down = all_down
        self._serial = self._last_answered = self._last_question_answered = 0
        self._failed_among_probes = 0
        self._in_flight: set[int] = set()
        self._one_ended = asyncio.Event()
        self._turn = asyncio.Lock()
        self.waiting = 0

    def sent(self) -> int:
        self._serial += 1
        self._in_flight.add(self._serial)
        return self._serial

    def ended(self, serial: int) -> None:
        self._in_flight.discard(serial)
        self._one_ended.set()

    def answered(self, serial: int, *, probe: bool) -> None:
        self._last_answered = max(self._last_answered, serial)
        if not probe:
            self._last_question_answered = max(self._last_question_answered, serial)
            self._failed_among_probes = 0

    def faulted(self, serial: int, failure: Failure, tries: Tries) -> None:
        tries.costly = failure.maybe_billed
        tries.unwitnessed = 1 if self._last_answered > tries.last_fault else tries.unwitnessed + 1
        tries.first_fault, tries.last_fault = tries.first_fault or serial, serial

    def needed_by(self, tries: Tries) -> bool:
        if self._last_answered >= tries.last_fault:
            return False
        return tries.unwitnessed >= UNWITNESSED_FAULTS or (tries.costly and self._all_down())

    @asynccontextmanager
    async def turn_to_probe(self, tries: Tries) -> AsyncIterator[None]:
        """Entered by one request at a time, once it has a witness or nothing in flight can become one."""
        self.waiting += 1
        try:
            await self._turn.acquire()
        finally:
            self.waiting -= 1
        try:
            while self.needed_by(tries) and max(self._in_flight, default=0) > tries.last_fault:
                self._one_ended.clear()
                await self._one_ended.wait()
            yield
        finally:
            self._turn.release()

    def only_probes_succeed(self, given_up: Tries) -> bool:
        """Whether so many questions in a row have failed that it is hardly their own doing."""
        if not given_up.failed_before and given_up.first_fault > self._last_question_answered:
            self._failed_among_probes += 1
        return self._failed_among_probes >= MOST_FAILED_AMONG_PROBES
