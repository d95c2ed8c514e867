"""A time-out that counts only the time in which this process runs."""

import asyncio
from types import TracebackType
from typing import Self


class Watchdog:
    """Counts ticks, so that a suspension of any length is one tick, and what arrived during it is read.

    Raises TimeoutError.
    """

    def __init__(self, seconds: float) -> None:
        self._left = seconds
        self.counted = 0.0
        """Seconds since it began."""
        self._step = min(1.0, seconds / 10)
        self._timeout = asyncio.Timeout(None)
        self._loop = asyncio.get_running_loop()

    async def __aenter__(self) -> Self:
        await self._timeout.__aenter__()
        self._timer = self._loop.call_later(self._step, self._tick)
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._timer.cancel()
        await self._timeout.__aexit__(kind, error, trace)

    def restart(self, seconds: float) -> None:
        self._left = seconds

    def _tick(self) -> None:
        if self._left <= 0:
            self._timeout.reschedule(self._loop.time())
        else:
            self._left -= self._step
            self.counted += self._step
            self._timer = self._loop.call_later(self._step, self._tick)
