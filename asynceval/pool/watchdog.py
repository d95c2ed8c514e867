"""A time-out that counts only the time in which this process runs."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Watchdog:
    """Counts ticks, so that a suspension of any length is one tick, and what arrived during it is read."""

    def __init__(self, seconds: float, timeout: asyncio.Timeout) -> None:
        self._left = seconds
        self.counted = 0.0
        self._step = min(1.0, seconds / 10)
        self._timeout = timeout
        self._loop = asyncio.get_running_loop()
        self._timer = self._loop.call_later(self._step, self._tick)

    def restart(self, seconds: float) -> None:
        self._left = seconds

    def stop(self) -> None:
        self._timer.cancel()

    def _tick(self) -> None:
        if self._left <= 0:
            self._timeout.reschedule(self._loop.time())
        else:
            self._left -= self._step
            self.counted += self._step
            self._timer = self._loop.call_later(self._step, self._tick)


@asynccontextmanager
async def watched(seconds: float) -> AsyncIterator[Watchdog]:
    """Raises TimeoutError."""
    async with asyncio.timeout(None) as timeout:
        watchdog = Watchdog(seconds, timeout)
        try:
            yield watchdog
        finally:
            watchdog.stop()
