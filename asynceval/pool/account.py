"""One quota, and what the endpoints that draw on it share."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from asyncio_throttle import Throttler

from asynceval.core.settings import Endpoint
from asynceval.pool.daily import DailyCount
from asynceval.pool.quota import Quota


class Account:
    def __init__(self, daily_folder: Path) -> None:
        self.quota = Quota()
        self.daily: DailyCount | None = None
        self.turn = asyncio.Lock()
        """Endpoints wait for quota one at a time and in order, so none starves and only one polls."""
        self.wake_waiter: Callable[[], None] = lambda: None
        """Tells the endpoint whose turn it is that the quota has changed."""
        self._daily_folder = daily_folder
        self._throttler = Throttler(1, retry_interval=0.005)

    def join(self, endpoint: Endpoint, day_zone: str) -> None:
        """Where endpoints state different limits, the lowest holds."""
        self.quota.give(endpoint)
        if endpoint.rpd and (self.daily is None or endpoint.rpd < self.daily.limit):
            self.daily = DailyCount(self._daily_folder, endpoint.rpd, day_zone)

    async def throttle(self) -> None:
        """Some providers judge requests by the second, so catching up must not put too many into one."""
        if (rpm := self.quota.rpm) and rpm >= 60:
            self._throttler.rate_limit = int(rpm // 60)
            self._throttler.period = self._throttler.rate_limit * 60 / rpm
            await self._throttler.acquire()
